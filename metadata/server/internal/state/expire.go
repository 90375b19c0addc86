package state

import (
	"virga/internal/ids"
	"virga/internal/metapb"
)

// MaxExpiredExtents is the most extents that one Expire command deletes.
const MaxExpiredExtents = maxRemovedExtents

// expire applies retention. It advances each partition's start offset, unless the properties
// have changed since the planner decided on it. It then deletes extents below the start,
// including those that an earlier Trim left.
func (ex *execution) expire(c *metapb.Expire) {
	refs, room := ex.newSegmentRefs(), MaxExpiredExtents
	for _, expiry := range c.GetPartitions() {
		p := expiry.GetRange().Partition()
		topic := ex.storedTopic(p.Topic)
		if !topic.HasPartition(p.Index) {
			continue
		}
		x := ex.partition(p)
		bounds := x.bounds
		if bounds.GetDroppedTo() < bounds.GetStart() {
			// A user may have trimmed these records, so do not delay removing their bytes.
			expiry.MaxRewriteDelayMs = 0
		}
		if ex.propertiesUnchanged(topic, expiry.GetRevisions()) {
			bounds.Start = max(bounds.GetStart(), min(expiry.GetRange().GetTo(), bounds.GetEnd()))
		}
		if bounds.GetDroppedTo() < bounds.GetStart() {
			room -= ex.dropBelowStart(refs, x, expiry, room)
			ex.putBounds(x, nil)
		}
	}
	refs.flush()
}

// dropBelowStart deletes about limit extents and aborted transactions that lie below the
// partition's start, and returns how many it deleted. It resumes at Bounds.DroppedTo, so that
// the scan does not step over the tombstones of earlier calls.
func (ex *execution) dropBelowStart(refs *segmentRefs, x *partitionIndex, expiry *metapb.PartitionExpiry, limit int) (rows int) {
	p, bounds := x.id, x.bounds
	from, to := ids.Offset(bounds.GetDroppedTo()), ids.Offset(bounds.GetStart())
	compaction := get[metapb.CompactionState](&ex.rows, compactionKey(p))
	for e := range x.extents(from) {
		if e.GetBase() >= bounds.GetStart() {
			break
		}
		if rows >= limit {
			to = max(from, ids.Offset(e.GetBase()))
			break
		}
		rows++
		segment := refs.segmentOf(e)
		wastedMs := ex.nowMs
		if expiry.GetMaxRewriteDelayMs() > 0 && segment != nil {
			left := expiry.GetRetentionMs() - max(0, ex.nowMs-max(0, segment.GetNewestMs()))
			wastedMs += min(max(left, 0), expiry.GetMaxRewriteDelayMs())
		}
		if int64(e.End()) > bounds.GetStart() {
			markWaste(segment, wastedMs)
			break
		}
		refs.removeExtent(x, x.locate(e), wastedMs)
		if e.GetBase() < compaction.GetCleanOffset() {
			compaction.CleanBytes = max(0, compaction.GetCleanBytes()-e.Bytes())
		}
	}
	if compaction != nil {
		ex.put(compactionKey(p), compaction)
	}
	// Allow at least one aborted transaction, or the extents could always use up the limit.
	room := max(limit-rows, 0) + 1
	aborts := ex.dropAborts(p, from, to, room)
	if aborts < room {
		bounds.DroppedTo = int64(to)
	}
	return rows + aborts
}

// forgetProducers deletes the rows of those listed producers that are still expired.
func (ex *execution) forgetProducers(c *metapb.ForgetProducers) {
	for _, idle := range c.GetPartitions() {
		x := ex.partition(ids.Partition{Topic: metapb.TopicID(idle.GetTopic()), Index: idle.GetIndex()})
		for _, id := range idle.GetIds() {
			// The row is current unless the producer has batches in the fresh log, and then it stays.
			producer := get[metapb.Producer](&ex.rows, producerKey(x.id, ids.Producer(id)))
			if producer != nil && ProducerExpired(producer, ex.nowMs, c.GetExpiryMs()) {
				ex.deleteProducer(x, ids.Producer(id))
			}
		}
	}
}

// ProducerExpired reports whether a partition may delete a producer's row: the producer has no
// open transaction there, and has not written for expiryMs.
func ProducerExpired(producer *metapb.Producer, nowMs, expiryMs int64) bool {
	return producer.FirstOpen == nil && nowMs-producer.GetWrittenMs() >= expiryMs
}
