//go:build system

package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionAPIs = []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}

var transactionScenarios = []scenario{
	sweep("transactions/isolation", playIsolation, transactionAPIs...),
	sweep("transactions/offsets", playTransactionalOffsets, transactionAPIs...),
	sweep("transactions/fencing", playFencing, transactionAPIs...),
	// When rounds overlap, Kafka can refuse a write with the code that is meant for
	// another round's version: INVALID_TXN_STATE for TRANSACTION_ABORTABLE, or the reverse.
	{name: "transactions/refusals", play: playTransactionRefusals, sweep: transactionAPIs, alone: true},
	sweep("transactions/describe", playDescribeTransactions, kmsg.DescribeTransactions, kmsg.ListTransactions),
	sweep("transactions/timeout", playTransactionTimeout, kmsg.EndTxn),
	sweep("transactions/epochs", playProducerEpochs, transactionAPIs...),
	sweep("transactions/members", playTransactionalMembers, kmsg.TxnOffsetCommit, kmsg.EndTxn),
}

// A transactor is a transactional producer. From EndTxn v5 on it speaks as KIP-890
// has it: partitions and groups join a transaction unannounced, and each
// transaction has an epoch of its own.
type transactor struct {
	producer
	s        *session
	name     string
	implicit bool
	// sequences are by partition, so a transactor writes to one topic.
	sequences map[int32]int32
}

func initTransactions(name string, millis int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: &name, TransactionTimeoutMillis: millis, ProducerID: -1, ProducerEpoch: -1}
}

func (s *session) transactor(short string) *transactor {
	x := &transactor{s: s, name: s.name(short), implicit: s.version(kmsg.EndTxn) >= 5, sequences: map[int32]int32{}}
	if !x.implicit {
		s.versions[kmsg.Produce] = 11
	}
	s.await("a producer id", func() bool {
		s.call(findCoordinator(1, x.name))
		resp := s.call(initTransactions(x.name, foreverMillis)).(*kmsg.InitProducerIDResponse)
		x.producer = producer{resp.ProducerID, resp.ProducerEpoch}
		if err := kerr.ErrorForCode(resp.ErrorCode); !kerr.IsRetriable(err) && resp.ErrorCode != kerr.ConcurrentTransactions.Code {
			must(err)
		}
		return resp.ErrorCode == 0
	})
	s.alias("producer", x.id)
	return x
}

func (x transactor) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	}
}

func (x transactor) addGroup(g group) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: string(g)}
}

func (x transactor) produce(t topic, partition int32) *kmsg.ProduceRequest {
	b := batch{producer: &x.producer, sequence: x.sequences[partition], spoil: func(b *kmsg.RecordBatch) { b.Attributes |= transactionalBit }}
	return with(t.produce(partition, b.of(2)), func(r *kmsg.ProduceRequest) { r.TransactionID = &x.name })
}

func (x transactor) commitOffset(g group, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: string(g), Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: t.name, TopicID: t.id,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

func (x transactor) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}
}

func (x transactor) describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}
}

func (x *transactor) write(label string, t topic, partition int32) {
	if !x.implicit {
		x.s.ask(label, x.add(t, partition))
	}
	x.s.ask(label, x.produce(t, partition))
	x.sequences[partition] += 2
}

// end waits for Kafka's markers, which it writes after it has answered.
func (x *transactor) end(label string, commit bool) {
	if resp := x.s.ask(label, x.endRequest(commit)).(*kmsg.EndTxnResponse); x.implicit && resp.ErrorCode == 0 {
		x.producer, x.sequences = producer{resp.ProducerID, resp.ProducerEpoch}, map[int32]int32{}
	}
	x.s.await("the markers", func() bool {
		return !x.s.broker.isKafka ||
			!strings.HasPrefix(x.s.call(x.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State, "Prepare")
	})
}

func playIsolation(s *session) {
	t, x, y := s.topic("t", 2), s.transactor("x"), s.transactor("y")
	for i, commit := range []bool{false, true, false} {
		label := fmt.Sprint("transaction ", i)
		x.write(label, t, 0)
		x.write(label, t, 1)
		x.end(label, commit)
	}
	x.write("left open", t, 0)
	y.write("behind the open one", t, 0)
	y.end("behind the open one", true)

	committed := func(offset int64, maxBytes int32) kmsg.Request {
		return with(t.fetch(offset, 0), func(r *kmsg.FetchRequest) { r.IsolationLevel, r.MaxBytes = 1, maxBytes })
	}
	s.ask("uncommitted", t.fetch(0, 0, 1))
	for offset := range int64(15) {
		s.ask(fmt.Sprint("committed, from ", offset), committed(offset, plentyBytes))
		s.ask(fmt.Sprint("committed, one batch from ", offset), committed(offset, 1))
	}
	s.ask("uncommitted", t.listOffsets(latest, 0, 1))
	s.ask("committed", with(t.listOffsets(latest, 0, 1), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	s.ask("an open transaction", &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}})
	x.end("the open one", true)
	s.ask("once all have ended", committed(9, plentyBytes))
}

func playTransactionalOffsets(s *session) {
	t, g, x := s.topic("t", 1), s.group("g"), s.transactor("x")
	stable := func() kmsg.Request {
		return with(g.offsets(t, 0), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true })
	}
	s.call(g.commit(t, 1, 0))
	for i, commit := range []bool{false, true} {
		label := fmt.Sprint("transaction ", i)
		if !x.implicit {
			s.ask(label, x.addGroup(g))
		}
		s.ask(label, x.commitOffset(g, t, 0, int64(5+i)))
		s.ask(label+", an unknown partition", x.commitOffset(g, t, 1, 9))
		s.ask(label+", an unknown topic", x.commitOffset(g, s.ghost(), 0, 9))
		s.ask(label+", pending", g.offsets(t, 0))
		s.ask(label+", pending and asked to be stable", stable())
		x.end(label, commit)
		s.ask(label+", ended", stable())
	}
}

func playFencing(s *session) {
	t, g, old := s.topic("t", 1), s.group("g"), s.transactor("x")
	old.write("the first producer", t, 0)
	successor := s.transactor("x")
	s.note("the successor has the id and a later epoch", successor.id == old.id && successor.epoch > old.epoch)
	s.ask("fenced", old.add(t, 0))
	s.ask("fenced", old.addGroup(g))
	s.ask("fenced", old.produce(t, 0))
	s.ask("fenced", old.commitOffset(g, t, 0, 1))
	s.ask("fenced", old.endRequest(true))
	successor.write("the successor", t, 0)
	successor.end("the successor", true)
	s.ask("what was committed", with(t.fetch(0, 0), func(r *kmsg.FetchRequest) { r.IsolationLevel = 1 }))
}

func playTransactionRefusals(s *session) {
	t, g, x := s.topic("t", 2), s.group("g"), s.transactor("x")
	s.ask("no timeout", initTransactions(s.name("y"), 0))
	s.ask("a timeout over the limit", initTransactions(s.name("y"), 900_001))
	s.ask("nothing to commit", x.endRequest(true))
	if !x.implicit {
		s.ask("a partition that was not added", x.produce(t, 1))
		s.ask("a group that was not added", x.commitOffset(g, t, 0, 1))
		s.ask("known and unknown partitions", x.add(t, 0, 2))
	}
	stranger, impostor := *x, *x
	stranger.name, impostor.producer = s.name("unknown"), *s.producer()
	for i, other := range []transactor{stranger, impostor} {
		label := []string{"an unknown transactional id", "another producer id"}[i]
		s.ask(label, other.add(t, 0))
		s.ask(label, other.addGroup(g))
		s.ask(label, other.endRequest(true))
	}

	x.write("a transaction", t, 0)
	before := *x
	x.end("a transaction", true)
	s.ask("the commit again", before.endRequest(true))
	s.ask("an abort after the commit", before.endRequest(false))
	s.ask("a batch after the commit", before.produce(t, 0))
}

func playDescribeTransactions(s *session) {
	s.call(initProducer()) // so that none of these is producer 0, which a refusal shows
	t, idle, open, done := s.topic("t", 2), s.transactor("idle"), s.transactor("open"), s.transactor("done")
	open.write("open", t, 0)
	open.write("open", t, 1)
	done.write("done", t, 0)
	done.end("done", true)
	s.ask("known and unknown ids", &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{idle.name, open.name, done.name, s.name("unknown"), ""}})
	list := func(label string, change func(*kmsg.ListTransactionsRequest)) {
		s.list(label, with(kmsg.NewPtrListTransactionsRequest(), change))
	}
	list("all", func(*kmsg.ListTransactionsRequest) {})
	list("by state", func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Nonsense"} })
	list("by producer", func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{done.id} })
	list("by pattern", func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new(".*-open") })
	list("a bad pattern", func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("[") })
	open.end("open", false)
}
