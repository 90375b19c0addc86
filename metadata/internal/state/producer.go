package state

import (
	"math"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
)

// recentBatches is how many batches an idempotent client may have in flight,
// and so how many it can send again.
const recentBatches = 5

// admit decides whether a batch gets the offsets from base on, and if so
// records it for its producer.
func (a *applier) admit(p ids.Partition, b *metapb.CommitBatch, base ids.Offset, expiryMs int64) *metapb.Verdict {
	if b.GetTransactional() {
		return refused(fault.InvalidTransaction)
	}
	accepted := &metapb.Verdict{Base: int64(base)}
	if b.GetProducer() < 0 {
		return accepted
	}
	key := producerKey(p, ids.Producer(b.GetProducer()))
	producer := get[metapb.Producer](&a.rows, key)
	if expiryMs > 0 && a.nowMs-producer.GetWrittenMs() >= expiryMs {
		producer = nil
	}
	if verdict := checkSequence(producer, b); verdict != nil {
		return verdict
	}
	var recent []*metapb.RecentBatch
	if producer.GetEpoch() == b.GetEpoch() {
		recent = producer.GetRecent()
	}
	recent = append(recent, &metapb.RecentBatch{Sequence: b.GetSequence(), Records: b.GetRecords(), Base: int64(base), MaxTimestamp: b.GetMaxTimestamp()})
	a.put(key, &metapb.Producer{Id: b.GetProducer(), Epoch: b.GetEpoch(), Recent: recent[max(0, len(recent)-recentBatches):], WrittenMs: a.nowMs})
	return accepted
}

// checkSequence returns nil if the batch is the producer's next. It follows
// Kafka, except that a batch ahead of its turn is only called early until its
// last try: its predecessor may be on its way through another gateway.
func checkSequence(producer *metapb.Producer, b *metapb.CommitBatch) *metapb.Verdict {
	if producer != nil && b.GetEpoch() < producer.GetEpoch() {
		return refused(fault.StaleProducerEpoch)
	}
	var next int32
	if b.GetEpoch() == producer.GetEpoch() {
		for _, r := range producer.GetRecent() {
			if r.GetSequence() == b.GetSequence() && r.GetRecords() == b.GetRecords() {
				return &metapb.Verdict{Duplicate: true, Base: r.GetBase(), FirstTimestamp: r.GetMaxTimestamp()}
			}
			next = (r.GetSequence() + r.GetRecords()) & math.MaxInt32
		}
	}
	// Sequences wrap, so half of the circle counts as ahead.
	ahead := (b.GetSequence()-next)&math.MaxInt32 < math.MaxInt32/2
	switch {
	case b.GetSequence() == next:
		return nil
	case ahead && !b.GetLastTry():
		return refused(fault.EarlySequence)
	case producer == nil:
		return nil // its state has expired, and it carries on where it was
	default:
		return refused(fault.OutOfOrderSequence)
	}
}
