package metadata

import (
	"slices"
	"sync"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/internal/sleep"
)

// Each tail keeps an equal share of maxTailExtents, but at least minExtentsPerTail and at most
// maxExtentsPerTail. A reader that is further behind uses the catchUpCache or asks the leader.
const (
	maxTailExtents    = 1 << 17
	minExtentsPerTail = 2
	maxExtentsPerTail = 256
)

// tailCache holds the newest extents of each partition that the feed is subscribed to, so that
// a reader at the end of a partition needs no call to the leader.
type tailCache struct {
	mu sync.Mutex
	// feed is the running feed. While it is nil, byPartition stays empty.
	feed        *metapb.FeedID
	byPartition ids.PartitionMap[*tail]
	watches     ids.PartitionMap[watchSet]
	// catchUpSpans counts the spans and aborts in all catch-up caches. It can be too high,
	// because dropping a cache does not reduce it until storeCatchUp clears them all.
	catchUpSpans int
}

func newTailCache() *tailCache { return &tailCache{} }

// reset drops every tail and switches to another feed, or to none if feed is nil.
func (tc *tailCache) reset(feed *metapb.FeedID) {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	tc.feed, tc.byPartition = feed, ids.PartitionMap[*tail]{}
	for p := range tc.watches.All() {
		tc.wake(p)
	}
}

func (tc *tailCache) invalidate(p ids.Partition) {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	tc.byPartition.Delete(p)
	tc.wake(p)
}

// apply updates the tails with changes from the feed, and wakes the readers of the changed
// partitions.
func (tc *tailCache) apply(changes *metapb.Changes) {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	for _, change := range changes.GetPartitions() {
		p := change.GetId().Partition()
		t := tc.byPartition.Get(p)
		if t != nil && change.GetIndex() > t.index {
			extents := change.GetExtents()
			if len(extents) > 0 && extents[0].GetBase() == t.bounds.GetEnd() {
				extents = append(t.extents, extents...)
			} else {
				extents, t.rewrittenIndex, t.catchUp = slices.Clone(extents), change.GetIndex(), catchUpCache{}
			}
			t.index, t.bounds, t.extents = change.GetIndex(), change.GetBounds(), tc.trimToNewest(extents)
		}
		tc.wake(p)
	}
	for _, id := range changes.GetDeletedTopics() {
		topic := metapb.TopicID(id)
		for p := range tc.byPartition.All() {
			if p.Topic == topic {
				tc.byPartition.Delete(p)
			}
		}
		for p := range tc.watches.All() {
			if p.Topic == topic {
				tc.wake(p)
			}
		}
	}
}

// trimToNewest returns as many of the last extents as one tail may keep. The caller holds
// tc.mu.
func (tc *tailCache) trimToNewest(extents []*metapb.Extent) []*metapb.Extent {
	keep := min(max(maxTailExtents/tc.byPartition.Len(), minExtentsPerTail), maxExtentsPerTail)
	return extents[max(0, len(extents)-keep):]
}

// expectCommit stops the tails of a commit's partitions from answering until the feed has
// delivered the command at index.
func (tc *tailCache) expectCommit(commit *metapb.Commit, index uint64) {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	for _, part := range commit.GetPartitions() {
		tc.expect(part.GetId().Partition(), index)
	}
}

// expectMarkers is expectCommit for the partitions to which a command appended transaction
// markers.
func (tc *tailCache) expectMarkers(marked []*metapb.TopicPartitions, index uint64) {
	tc.mu.Lock()
	defer tc.mu.Unlock()
	for p := range metapb.EachPartition(marked) {
		tc.expect(p, index)
	}
}

// expect is expectCommit for one partition. Trackers report it as changed, so that a Fetch that
// begins now sees the write. One that already waits is left for the feed to wake. The caller holds
// tc.mu.
func (tc *tailCache) expect(p ids.Partition, index uint64) {
	t := tc.byPartition.Get(p)
	if t == nil {
		return
	}
	t.minIndex = max(t.minIndex, index)
	if t.index < index {
		for w := range tc.watches.Get(p).all {
			w.mark(p)
		}
	}
}

// cacheMiss is a lookup that the cache could not answer.
type cacheMiss struct {
	// position is the lookup's index in the caller's slice.
	position int
	// tail is where to store the leader's result. It is nil if no feed is running.
	tail *tail
	// bytes is how many bytes of extents this lookup needs: its share of totalBytes.
	bytes int64
}

// read fills in the results of the lookups that the cache can answer, first from the tails and
// then from the catch-up caches. It returns the other lookups as misses, with the feed to
// subscribe to them. Unless fresh is set, every lookup is a miss. The lookups that are behind
// their tails share totalBytes equally.
func (tc *tailCache) read(lookups []*metapb.ExtentLookup, totalBytes int64, results []CachedLookupResult, fresh bool) (misses []cacheMiss, feed *metapb.FeedID) {
	found := make([]metapb.LookupResult, len(lookups))
	tc.mu.Lock()
	defer tc.mu.Unlock()
	for i, lookup := range lookups {
		p := lookup.GetId().Partition()
		t := tc.byPartition.Get(p)
		if t == nil && tc.feed != nil {
			t = &tail{}
			tc.byPartition.Set(p, t)
		}
		lookupInTail := t.lookup
		if lookup.GetReadCommitted() {
			lookupInTail = t.lookupCommitted
		}
		if fresh && lookupInTail(ids.Offset(lookup.GetOffset()), &found[i]) {
			results[i] = CachedLookupResult{LookupResult: &found[i], FromTail: true}
		} else {
			misses = append(misses, cacheMiss{position: i, tail: t})
		}
	}
	behind := misses
	misses = misses[:0]
	for _, m := range behind {
		m.bytes = max(m.tail.minReadahead(len(behind)), min(lookups[m.position].GetBytes(), totalBytes/int64(len(behind))))
		result := m.tail.lookupCatchUp(lookups[m.position], m.bytes)
		if result != nil && fresh {
			results[m.position] = CachedLookupResult{LookupResult: result}
		} else {
			misses = append(misses, m)
		}
	}
	return misses, tc.feed
}

// storeResult caches the leader's result for a lookup in t, unless t was dropped while the
// lookup was in flight.
func (tc *tailCache) storeResult(lookup *metapb.ExtentLookup, t *tail, result *metapb.LookupResult, answer *metapb.Answer) {
	p := lookup.GetId().Partition()
	tc.mu.Lock()
	defer tc.mu.Unlock()
	switch {
	case t == nil || tc.byPartition.Get(p) != t:
		return
	case result.GetBounds() == nil || !answer.GetSubscribed():
		tc.byPartition.Delete(p)
		return
	case answer.GetIndex() <= t.index:
	case t.upToDate():
		// The feed keeps this tail current. Replacing it with the result for a reader
		// that is far behind would take it away from the readers at the end.
	default:
		*t = tail{index: answer.GetIndex(), rewrittenIndex: answer.GetIndex(), bounds: result.GetBounds(), minIndex: t.minIndex}
		if result.GetNext() == result.GetBounds().GetEnd() {
			t.extents = slices.Clone(tc.trimToNewest(result.GetExtents()))
		}
	}
	tc.storeCatchUp(t, lookup, result, answer.GetIndex())
}

// wake signals every Watch of p. The caller holds tc.mu.
func (tc *tailCache) wake(p ids.Partition) {
	for w := range tc.watches.Get(p).all {
		w.mark(p)
		sleep.Wake(w.changed)
	}
}
