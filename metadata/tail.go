package metadata

import (
	"slices"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// tail is the cached end of one partition. It is created empty before the feed is subscribed
// to the partition, so that it receives a change that arrives ahead of the lookup's result.
type tail struct {
	// index is the command index as of which bounds and extents are correct.
	index  uint64
	bounds *metapb.Bounds
	// extents are consecutive and reach the partition's end. Readers share the slice.
	extents []*metapb.Extent
	// minIndex is the index of this gateway's last write to the partition. The tail is not
	// used until index reaches it, because it would hide an acknowledged write.
	minIndex uint64
	// rewrittenIndex is the last index at which existing extents may have been replaced or
	// removed.
	rewrittenIndex uint64
	catchUp        catchUpCache
}

// upToDate reports whether t, which may be nil, has been filled and includes this gateway's
// own writes. Only then may it answer lookups.
func (t *tail) upToDate() bool { return t != nil && t.bounds != nil && t.index >= t.minIndex }

// lookup puts in result the extents from offset to the partition's end, and reports whether the
// tail has them all. It also reports false for an offset outside the cached bounds, because only a
// linearizable read may report an offset as out of range.
func (t *tail) lookup(offset ids.Offset, result *metapb.LookupResult) bool {
	if !t.upToDate() {
		return false
	}
	first, end := t.bounds.GetEnd(), t.bounds.GetEnd()
	result.Bounds, result.Next = t.bounds, end
	if int64(offset) == end {
		return true // without a look at the extents, which may be cold
	}
	if len(t.extents) > 0 {
		first = t.extents[0].GetBase()
	}
	if int64(offset) < max(first, t.bounds.GetStart()) || int64(offset) > end {
		return false
	}
	i := len(t.extents)
	for i > 0 && t.extents[i-1].End() > offset {
		i--
	}
	result.Extents = slices.Clip(t.extents[i:])
	return true
}

// lookupCommitted is lookup for a read_committed reader, and also lists the aborted
// transactions. A tail reaches the partition's end, so it holds the marker of every aborted
// transaction that affects the reader.
func (t *tail) lookupCommitted(offset ids.Offset, result *metapb.LookupResult) bool {
	if !t.upToDate() {
		return false
	}
	stable := t.bounds.LastStableOffset()
	result.AbortsKnownTo = int64(stable)
	if offset >= stable && int64(offset) <= t.bounds.GetEnd() {
		// The reader has nothing to read yet, so the tail need not reach back to offset.
		result.Bounds, result.Next = t.bounds, int64(offset)
		return true
	}
	if !t.lookup(offset, result) {
		return false
	}
	for _, e := range result.GetExtents() {
		if e.GetMerged() && max(e.GetBase(), int64(offset)) < t.bounds.GetAbortsEnd() {
			return false // a merged extent may contain abort markers, which only the leader can list
		}
		abort := e.AbortedTransaction()
		if abort != nil {
			result.Aborts = append(result.Aborts, abort)
		}
	}
	metapb.SortAborts(result.GetAborts())
	return true
}
