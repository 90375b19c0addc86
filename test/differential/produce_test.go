//go:build system

package differential

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var produceScenarios = []scenario{
	sweep("produce/codecs", playCodecs, kmsg.Produce, kmsg.Fetch),
	sweep("produce/requests", playProduceRequests, kmsg.Produce),
	sweep("produce/bad-batches", playBadBatches, kmsg.Produce),
	sweep("produce/topic-rules", playTopicRules, kmsg.Produce),
	sweep("produce/expansion", playExpansion),
	sweep("produce/producer-ids", playProducerIDs, kmsg.InitProducerID),
	sweep("produce/idempotence", playIdempotence),
	sweep("produce/pipelining", playPipelining),
}

func playCodecs(s *session) {
	t := s.topic("t", int32(len(codecs)))
	rs := records(4)
	rs[0].Key, rs[1].Value = nil, nil
	rs[2].Key, rs[2].Value = []byte{}, []byte{}
	rs[3].Headers = []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: ""}}
	for i, c := range codecs {
		s.ask(c.name, t.produce(int32(i), batch{codec: c}.encode(rs...)))
		s.ask(c.name+", large", t.produce(int32(i), batch{codec: c}.sized(300_000)))
		s.ask(c.name, t.fetch(0, int32(i)))
	}
}

func playProduceRequests(s *session) {
	t, u, ghost := s.topic("t", 2), s.topic("u", 1), s.ghost()
	good := batch{}.of(2)
	acks := func(t topic, acks int16) kmsg.Request {
		return with(t.produce(0, good), func(r *kmsg.ProduceRequest) { r.Acks = acks })
	}
	for _, n := range []int16{1, -1, 2, -2} {
		s.ask(fmt.Sprint("acks=", n), acks(t, n))
	}
	s.ask("an unknown topic", ghost.produce(0, good))
	s.ask("an unknown partition", t.produce(2, good))
	s.ask("a negative partition", t.produce(-1, good))
	s.ask("good and bad together", with(t.produce(1, good), func(r *kmsg.ProduceRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: 7, Records: good})
		r.Topics = slices.Concat(r.Topics, ghost.produce(0, good).Topics, u.produce(0, good).Topics)
	}))
	s.ask("no topics", &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis})

	s.send("main", acks(t, 0))
	s.ask("behind acks=0", acks(t, 1))
	s.send("main", acks(ghost, 0)).record("acks=0 with an error")
	s.ask("what was stored", t.fetch(0, 0, 1))
}

// playBadBatches gives each batch a partition of its own, so that one difference
// stays one. Null records are missing because Kafka never answers them.
func playBadBatches(s *session) {
	type bad struct {
		label string
		data  []byte
	}
	good := batch{}.of(3)
	flipped := slices.Clone(good)
	flipped[len(flipped)-2]++
	cases := []bad{
		{"a bad checksum", flipped},
		{"cut short", good[:len(good)-1]},
		{"half a header", good[:30]},
		{"no bytes", []byte{}},
		{"two batches", slices.Concat(good, good)},
	}
	for _, c := range []codec{plain, gzip} {
		spoiled := func(label string, spoil func(*kmsg.RecordBatch)) {
			cases = append(cases, bad{c.name + ", " + label, batch{codec: c, spoil: spoil}.of(3)})
		}
		spoiled("a count too high", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 4, 3 })
		spoiled("a count too low", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 })
		spoiled("a count of zero", func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 0, -1 })
		spoiled("a last offset that lies", func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 9 })
		spoiled("a base offset", func(b *kmsg.RecordBatch) { b.FirstOffset = 5 })
		spoiled("a leader epoch", func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 5 })
		spoiled("a highest time that lies", func(b *kmsg.RecordBatch) { b.MaxTimestamp += 50 })
		spoiled("no time", func(b *kmsg.RecordBatch) { b.FirstTimestamp, b.MaxTimestamp = -1, 1 })
		spoiled("magic 3", func(b *kmsg.RecordBatch) { b.Magic = 3 })
		spoiled("a control batch", func(b *kmsg.RecordBatch) { b.Attributes |= controlBit })
		spoiled("the broker's time", func(b *kmsg.RecordBatch) { b.Attributes |= logAppendTimeBit })
		spoiled("a transaction with no id", func(b *kmsg.RecordBatch) { b.Attributes |= transactionalBit })
		spoiled("a producer with no sequence", func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = math.MaxInt32, 0 })
		spoiled("records cut short", func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-10] })
	}
	disordered := records(3)
	disordered[1].OffsetDelta, disordered[2].OffsetDelta = 2, 1
	cases = append(cases,
		bad{"uncompressed, offsets out of order", batch{}.encode(disordered...)},
		bad{"gzip, offsets out of order", batch{codec: gzip}.encode(disordered...)},
		bad{"bytes behind gzip", batch{codec: gzip, spoil: func(b *kmsg.RecordBatch) { b.Records = append(b.Records, "junk"...) }}.of(3)},
		bad{"an unknown codec", batch{spoil: func(b *kmsg.RecordBatch) { b.Attributes = 5 }}.of(3)},
		bad{"not gzip", batch{spoil: func(b *kmsg.RecordBatch) { b.Attributes = 1 }}.of(3)})

	t := s.topic("t", int32(len(cases)), "retention.ms=-1") // one batch is from 1970
	for i, c := range cases {
		s.ask(c.label, t.produce(int32(i), c.data))
		s.ask("after "+c.label, t.fetch(0, int32(i)))
	}
}

func playTopicRules(s *session) {
	small := s.topic("small", 1, "max.message.bytes=1000")
	overhead := len(batch{}.sized(900)) - 900
	s.ask("at the size limit", small.produce(0, batch{}.sized(1000-overhead)))
	s.ask("a byte over the size limit", small.produce(0, batch{}.sized(1001-overhead)))
	s.ask("under the limit once compressed", small.produce(0, batch{codec: gzip}.sized(5000)))
	s.ask("what was stored", small.fetch(0, 0))

	compacted := s.topic("compacted", 1, "cleanup.policy=compact")
	keyless := records(3)
	keyless[1].Key = nil
	s.ask("no key", compacted.produce(0, batch{}.encode(keyless...)))
	s.ask("no key, compressed", compacted.produce(0, batch{codec: gzip}.encode(keyless...)))
	s.ask("keys", compacted.produce(0, batch{}.of(2)))

	hour := time.Hour.Milliseconds()
	bounded := s.topic("bounded", 1, fmt.Sprint("message.timestamp.before.max.ms=", hour/2))
	s.ask("too old", bounded.produce(0, batch{}.at(0, hour+hour/2)))
	s.ask("too new", bounded.produce(0, batch{}.at(hour+hour/2, 9*hour)))
	s.ask("within bounds", bounded.produce(0, batch{}.at(hour+hour/2)))

	stamped := s.topic("stamped", 1, "message.timestamp.type=LogAppendTime")
	s.ask("the broker's time", stamped.produce(0, batch{}.at(1, 9*hour)))
	s.ask("the broker's time, compressed", stamped.produce(0, batch{codec: gzip}.of(2)))
	s.ask("the broker's time", stamped.fetch(0, 0))
	s.ask("the broker's time", stamped.listOffsets(t0+5, 0))
}

func playExpansion(s *session) {
	rs := records(65)
	value := make([]byte, 1<<20)
	for i := range rs {
		rs[i].Value = value
	}
	t := s.topic("t", 1)
	s.ask("63 MiB once expanded", t.produce(0, batch{codec: zstd}.encode(rs[:63]...)))
	s.ask("65 MiB once expanded", t.produce(0, batch{codec: zstd}.encode(rs...)))
}

func playProducerIDs(s *session) {
	p := s.producer()
	s.ask("a new one", initProducer())
	s.ask("another", initProducer())
	again := func(id int64, epoch int16) kmsg.Request {
		return with(initProducer(), func(r *kmsg.InitProducerIDRequest) { r.ProducerID, r.ProducerEpoch = id, epoch })
	}
	s.ask("with the old one", again(p.id, p.epoch))
	s.ask("an id with no epoch", again(p.id, -1))
	s.ask("an epoch with no id", again(-1, 0))
	s.ask("an empty transactional id", with(initProducer(), func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = new("") }))
}

func playIdempotence(s *session) {
	t, p := s.topic("t", 2), s.producer()
	send := func(label string, p *producer, sequence int32, count int) {
		s.ask(label, t.produce(0, batch{producer: p, sequence: sequence}.of(count)))
	}
	for sequence := int32(0); sequence < 14; sequence += 2 {
		send("in order", p, sequence, 2)
	}
	for sequence := int32(4); sequence < 14; sequence += 2 {
		send(fmt.Sprint("again from ", sequence), p, sequence, 2)
	}
	send("again, too old to remember", p, 2, 2)
	send("again, with another count", p, 12, 3)
	send("a gap", p, 15, 1)
	send("in order after the gap", p, 14, 1)
	s.ask("each partition has its own sequence", t.produce(1, batch{producer: p}.of(1)))

	next := &producer{p.id, p.epoch + 1}
	send("a new epoch that does not start at 0", next, 15, 1)
	send("a new epoch", next, 0, 1)
	send("the old epoch", p, 15, 1)
	send("the old epoch's last batch again", p, 14, 1)

	send("an unknown producer from 7", s.producer(), 7, 1)
	wrapping := s.producer()
	send("up to the last sequence", wrapping, math.MaxInt32-1, 2)
	send("around to 0", wrapping, 0, 1)
	s.ask("what was stored", t.fetch(0, 0, 1))
}

func playPipelining(s *session) {
	t, p := s.topic("t", 1), s.producer()
	var replies []*pending
	for sequence := range int32(20) {
		replies = append(replies, s.send("main", t.produce(0, batch{producer: p, sequence: sequence}.of(1))), s.send("main", metadata()))
	}
	replies = append(replies, s.send("main", t.listOffsets(latest, 0)), s.send("main", t.fetch(0, 0)))
	for i, reply := range replies {
		reply.record(fmt.Sprint("request ", i))
	}
}
