//go:build system

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// resume asks for the next epoch as the producer that x is. Kafka has it ask
// again while it aborts the open transaction.
func (x *transactor) resume(label string) *kmsg.InitProducerIDResponse {
	req := with(initTransactions(x.name, foreverMillis), func(r *kmsg.InitProducerIDRequest) { r.ProducerID, r.ProducerEpoch = x.id, x.epoch })
	var resp *kmsg.InitProducerIDResponse
	x.s.await("the abort", func() bool {
		resp = x.s.call(req).(*kmsg.InitProducerIDResponse)
		return resp.ErrorCode != kerr.ConcurrentTransactions.Code || !x.s.broker.isKafka
	})
	x.s.note(label, x.s.normalize(resp))
	return resp
}

func playProducerEpochs(s *session) {
	t, x := s.topic("t", 1), s.transactor("x")
	first := *x
	x.epoch = x.resume("with nothing open").ProducerEpoch
	first.resume("the same again")
	x.write("left open", t, 0)
	second := *x
	x.epoch, x.sequences = x.resume("with a transaction open").ProducerEpoch, map[int32]int32{}
	second.resume("the same again")
	first.resume("two epochs behind")
	s.ask("after resuming", x.describe())

	x.end("an abort of nothing", false)
	x.end("an abort of nothing, again", false)
	s.ask("a commit of nothing", x.endRequest(true))
	x.write("aborted", t, 0)
	held := *x
	x.end("aborted", false)
	s.ask("the abort again", held.endRequest(false))
	s.ask("a commit after the abort", held.endRequest(true))
	s.ask("after a marker", &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}})
	x.write("the next one", t, 0)
	s.ask("outside the open transaction", t.produce(0, batch{producer: &x.producer, sequence: x.sequences[0]}.of(1)))
	s.ask("under another's name", with(x.produce(t, 0), func(r *kmsg.ProduceRequest) { r.TransactionID = new(s.name("other")) }))
	for _, timestamp := range []int64{t0, highestTime} {
		s.ask("by time", with(t.listOffsets(timestamp, 0), func(r *kmsg.ListOffsetsRequest) { r.IsolationLevel = 1 }))
	}
	s.ask("an abort held back", held.endRequest(false))
	s.ask("an empty id", initTransactions("", foreverMillis))
}

func playTransactionalMembers(s *session) {
	t, x := s.topic("t", 2), s.transactor("x")
	ask := func(label string, g group, generation int32, member string, instance *string) {
		if !x.implicit {
			s.call(x.addGroup(g))
		}
		s.ask(label, with(x.commitOffset(g, t, 0, 1), func(r *kmsg.TxnOffsetCommitRequest) {
			r.Generation, r.MemberID, r.InstanceID = generation, member, instance
		}))
	}
	ask("a generation of an unknown group", s.group("unknown"), 1, "m", nil)

	m := s.member("m", s.group("classic"), t)
	m.instance = new("instance")
	m.join("a static member")()
	ask("before the sync", m.group, m.generation, m.id, m.instance)
	ask("another generation", m.group, m.generation+1, m.id, m.instance)
	ask("no generation", m.group, -1, m.id, nil)
	ask("a stranger", m.group, m.generation, "stranger", nil)
	ask("a replaced member", m.group, m.generation, "stranger", m.instance)
	ask("an unknown instance", m.group, m.generation, m.id, new("other"))
	ask("no member", m.group, -1, "", nil)

	c := s.consumer("c", s.group("consumer"))
	c.beat(c.join(t))
	s.settle(2, c)
	for _, ahead := range []int32{0, 1} {
		ask(fmt.Sprint("a consumer, ahead by ", ahead), c.group, c.epoch+ahead, c.id, nil)
	}
	ask("a consumer in epoch 0", c.group, 0, c.id, nil)
	ask("a stranger to consumers", c.group, c.epoch, "stranger", nil)
	ask("no consumer", c.group, -1, "", nil)

	s.call(m.sync(m))
	s.ask("a plain commit meanwhile", m.commit(7))
	s.ask("all offsets, stable", with(m.group.allOffsets(), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
	x.end("the commit", true)
	s.ask("the later of the two", m.group.allOffsets())
	s.ask("the consumer's", c.group.allOffsets())
}

func playTransactionTimeout(s *session) {
	t, x := s.topic("t", 1), s.transactor("x")
	x.epoch = s.call(initTransactions(x.name, 1)).(*kmsg.InitProducerIDResponse).ProducerEpoch
	if x.implicit {
		s.call(x.produce(t, 0))
	} else {
		s.call(x.add(t, 0))
	}
	s.await("the abort", func() bool {
		return s.call(x.describe()).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State == "CompleteAbort"
	})
	s.ask("timed out", x.describe())
	s.ask("timed out", x.produce(t, 0))
	s.ask("a commit after the timeout", x.endRequest(true))
	s.ask("an abort after the timeout", x.endRequest(false))
	x.resume("after the timeout")
}
