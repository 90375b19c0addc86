package state

import (
	"sort"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// freshView is the part of a freshLog that belongs to one view of the store.
type freshView struct {
	log *freshLog
	// span is the view's FreshLog row. segments are the rows that it spans, numbered from first.
	span     *metapb.FreshLog
	segments []*metapb.FreshSegment
	first    segmentNumber
}

// fresh returns the fresh log as these rows have it.
func (r *rows) fresh() *freshView {
	if r.freshView != nil {
		return r.freshView
	}
	if indexed, ok := r.store.(indexedReader); ok {
		r.log = indexed.log
	}
	v := &freshView{span: getOrZero[metapb.FreshLog](r, freshLogKey())}
	if r.log == nil || !v.use(r.log) {
		v.use(r.readFreshLog())
	}
	r.freshView = v
	return v
}

// use takes the view's segments from log, and reports whether that has them all.
func (v *freshView) use(log *freshLog) bool {
	log.mu.RLock()
	defer log.mu.RUnlock()
	from, to := log.countThrough(v.span.GetFolded()), log.countThrough(v.span.GetLast())
	v.log, v.segments, v.first = log, log.segments[from:to], log.first+segmentNumber(from)
	return log.dropped <= v.span.GetFolded() && v.span.GetLast() <= log.last
}

// freshExtents is one partition's records in a freshView, in order of offset. It includes those
// whose extents have been removed.
type freshExtents struct {
	view *freshView
	refs []extentRef
}

func (v *freshView) partition(p ids.Partition) freshExtents {
	v.log.mu.RLock()
	var refs []extentRef
	part := v.log.partition(p)
	if part != nil {
		refs = part.refs
	}
	v.log.mu.RUnlock()
	before := func(n int) int {
		return sort.Search(len(refs), func(i int) bool { return refs[i].segment.since(v.first) >= n })
	}
	return freshExtents{v, refs[before(0):before(len(v.segments))]}
}

// nextPartition returns the topic's first partition in [from, to) that may have records, or to.
func (v *freshView) nextPartition(topic ids.Topic, from, to int32) int32 {
	v.log.mu.RLock()
	defer v.log.mu.RUnlock()
	return v.log.topics[topic].next(from, to)
}

func (f freshExtents) len() int { return len(f.refs) }

func (f freshExtents) at(i int) freshExtent {
	return extentAt(f.view.segments[f.refs[i].segment.since(f.view.first)], f.refs[i].position)
}

// search returns the position of the first record that ends after offset.
func (f freshExtents) search(offset int64) int {
	return sort.Search(f.len(), func(i int) bool { return f.at(i).end > offset })
}

// totals returns the partition's current totals, given its stored Bounds. Whoever stores those
// includes every record so far, so a record that ends after them is newer than they are.
func (f freshExtents) totals(row *metapb.Bounds) totals {
	if f.len() > 0 {
		last := f.at(f.len() - 1)
		if last.end > row.GetEnd() {
			return last.totals
		}
	}
	return totals{row.GetEnd(), row.GetBytes(), row.GetDiskOnlyBytes()}
}

// setIn puts the totals into bounds, and returns those.
func (t totals) setIn(bounds *metapb.Bounds) *metapb.Bounds {
	bounds.End, bounds.Bytes, bounds.DiskOnlyBytes = t.end, t.bytes, t.diskOnlyBytes
	return bounds
}

// replay returns a producer's current state, given its row, which may be nil.
func (f freshExtents) replay(id ids.Producer, row *metapb.Producer) *metapb.Producer {
	state, through := row, row.GetThrough()
	for i := f.search(through); i < f.len(); i++ {
		e := f.at(i)
		for b := range e.producerBatches() {
			if b.producer == id && b.Base >= through {
				state = b.addTo(state, e.writtenMs())
			}
		}
	}
	return state
}

// addTo returns a producer's state after the batch. It may change and return the state before.
func (b freshBatch) addTo(state *metapb.Producer, nowMs int64) *metapb.Producer {
	if b.restarts || state == nil {
		state = &metapb.Producer{Id: int64(b.producer)}
	}
	if state.GetEpoch() != b.epoch {
		state.Epoch, state.Recent = b.epoch, nil
	}
	state.WrittenMs, state.MarkerMs = nowMs, 0
	state.AddBatch(b.RecentBatch)
	return state
}
