package state

import (
	"iter"
	"maps"
	"slices"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// partitionIndex is one partition's bounds, extents and producers: its rows, with its records in
// the fresh log on top. [Index] has the rules. Every query, and every command but a commit and a
// fold, goes through it.
//
// A command that changes the partition uses one partitionIndex at a time, and ends with putBounds.
type partitionIndex struct {
	r      *rows
	id     ids.Partition
	bounds *metapb.Bounds
	fresh  freshExtents
	// afterFound is the position after the record that freshEndingAt looked at last, which ends at foundEnd.
	afterFound int
	foundEnd   int64
	// removed is read when it is first needed. removedChanged is set if putBounds must store it.
	removed        removedRanges
	removedChanged bool
}

func (r *rows) partition(p ids.Partition) *partitionIndex {
	return r.partitionWith(p, getOrZero[metapb.Bounds](r, boundsKey(p)))
}

// partitionWith takes the partition's stored Bounds, and changes them.
func (r *rows) partitionWith(p ids.Partition, row *metapb.Bounds) *partitionIndex {
	fresh := r.fresh().partition(p)
	return &partitionIndex{r: r, id: p, bounds: fresh.totals(row).setIn(row), fresh: fresh}
}

// busyPartition is partition for one that commits have probably cached, which saves reading Badger.
func (ex *execution) busyPartition(p ids.Partition) *partitionIndex {
	part := ex.log.partition(p)
	if part == nil || part.row == nil || ex.tx.Wrote(boundsKey(p)) {
		return ex.partition(p)
	}
	return ex.partitionWith(p, part.row.Copy())
}

func (r *rows) bounds(p ids.Partition) *metapb.Bounds { return r.partition(p).bounds }

func (x *partitionIndex) removedRanges() removedRanges {
	if x.removed == nil {
		x.removed = x.r.removedRanges(x.id, x.bounds)
	}
	return x.removed
}

// nextFresh returns the first record from position i on that has not been removed, and its position.
// If there is none, that is the number of records.
func (x *partitionIndex) nextFresh(i int) (freshExtent, int) {
	for i < x.fresh.len() {
		e := x.fresh.at(i)
		kept := x.removedRanges().skip(e.base)
		if kept == e.base {
			return e, i
		}
		i = max(i+1, x.fresh.search(kept))
	}
	return freshExtent{}, i
}

// extents yields the extents in order, starting with the one that contains from.
func (x *partitionIndex) extents(from ids.Offset) iter.Seq[*metapb.Extent] {
	return func(yield func(*metapb.Extent) bool) {
		next, more := int64(from), true
		e, i := x.nextFresh(x.fresh.search(next))
		// yieldFresh yields records for as long as they begin at or before an offset.
		yieldFresh := func(limit *int64) {
			for ; more && i < x.fresh.len() && e.base <= *limit; e, i = x.nextFresh(i + 1) {
				more, next = yield(e.message()), e.end
			}
		}
		// A reader near the end needs no scan of the store, which costs far more than the rest.
		yieldFresh(&next)
		if more && next < x.bounds.GetEnd() {
			scan(x.r, extentPrefix(x.id), extentKey(x.id, ids.Offset(next)), func(row *metapb.Extent) bool {
				yieldFresh(&row.Base)
				more = more && yield(row)
				return more
			})
			yieldFresh(&x.bounds.End)
		}
	}
}

// freshEndingAt returns the record that ends at an offset, unless there is none or it has been
// removed. after is the end of the record before it, or zero.
func (x *partitionIndex) freshEndingAt(end ids.Offset) (e freshExtent, after int64, found bool) {
	if x.fresh.len() == 0 || x.removedRanges().has(int64(end-1)) {
		return e, 0, false
	}
	// A swap asks for one record after another.
	i, after := x.afterFound, x.foundEnd
	if i < x.fresh.len() {
		e = x.fresh.at(i)
	}
	if e.end != int64(end) {
		i, after = x.fresh.search(int64(end-1)), 0
		if i == x.fresh.len() {
			return e, 0, false
		}
		e = x.fresh.at(i)
		if i > 0 {
			after = x.fresh.at(i - 1).end
		}
	}
	x.afterFound, x.foundEnd = i+1, e.end
	return e, after, e.end == int64(end)
}

// storedExtent is an extent, and how its partition has it.
type storedExtent struct {
	*metapb.Extent
	// fresh is set for a record of the fresh log. after is then the end of the record before it, or zero.
	fresh bool
	after int64
}

// locate finds out how the partition has one of its extents.
func (x *partitionIndex) locate(e *metapb.Extent) storedExtent {
	_, after, fresh := x.freshEndingAt(e.End())
	return storedExtent{e, fresh, after}
}

// extentEndingAt returns the extent whose last offset is just before end, or one that is nil. A
// fresh one is built in room.
func (x *partitionIndex) extentEndingAt(end ids.Offset, room *extentMessages) storedExtent {
	if e, after, ok := x.freshEndingAt(end); ok {
		return storedExtent{e.messageIn(room), true, after}
	}
	return storedExtent{Extent: get[metapb.Extent](x.r, extentKey(x.id, end-1))}
}

// producer returns a producer's state in the partition, or nil.
func (x *partitionIndex) producer(id ids.Producer) *metapb.Producer {
	return x.fresh.replay(id, get[metapb.Producer](x.r, producerKey(x.id, id)))
}

// producers yields the partition's producers in order of id, starting at from.
func (x *partitionIndex) producers(from ids.Producer) iter.Seq[*metapb.Producer] {
	return func(yield func(*metapb.Producer) bool) {
		fresh := x.freshProducers(from)
		pending, more := slices.Sorted(maps.Keys(fresh)), true
		scan(x.r, producerPrefix(x.id), producerKey(x.id, from), func(row *metapb.Producer) bool {
			id := ids.Producer(row.GetId())
			for ; more && len(pending) > 0 && pending[0] <= id; pending = pending[1:] {
				more = yield(fresh[pending[0]])
			}
			more = more && (fresh[id] != nil || yield(row))
			return more
		})
		for ; more && len(pending) > 0; pending = pending[1:] {
			more = yield(fresh[pending[0]])
		}
	}
}

// freshProducers returns the state of each producer from an id on that has batches in the fresh log.
func (x *partitionIndex) freshProducers(from ids.Producer) map[ids.Producer]*metapb.Producer {
	states := map[ids.Producer]*metapb.Producer{}
	for i := range x.fresh.len() {
		e := x.fresh.at(i)
		for b := range e.producerBatches() {
			if b.producer < from {
				continue
			}
			state := states[b.producer]
			if state == nil {
				state = get[metapb.Producer](x.r, producerKey(x.id, b.producer))
			}
			if b.Base >= state.GetThrough() {
				state = b.addTo(state, e.writtenMs())
			}
			states[b.producer] = state
		}
	}
	return states
}

// addExtent stores an extent as a row of its own, and adds its bytes to the bounds.
func (ex *execution) addExtent(x *partitionIndex, e *metapb.Extent) {
	ex.put(extentKey(x.id, e.End()-1), e)
	x.bounds.AddExtentBytes(e)
}

// deleteExtent deletes one of the partition's extents, and subtracts its bytes from the bounds.
// Commands call [segmentRefs.removeExtent].
func (ex *execution) deleteExtent(x *partitionIndex, e storedExtent) {
	x.bounds.SubtractExtentBytes(e.Extent)
	x.removedChanged = x.removedChanged || e.fresh || x.bounds.GetHasRemoved()
	if !e.fresh {
		ex.tx.Delete(extentKey(x.id, e.End()-1))
		return
	}
	// The range reaches back to the record before, so that markers do not keep ranges apart.
	x.removed = x.removed.with(e.after, int64(e.End()))
}

// putProducer stores a producer's state as of the partition's end.
func (ex *execution) putProducer(x *partitionIndex, producer *metapb.Producer) {
	ex.putProducerThrough(x.id, producer, x.bounds.GetEnd())
}

func (ex *execution) putProducerThrough(p ids.Partition, producer *metapb.Producer, end int64) {
	if ex.keepsFreshLog() {
		producer.Through = end
	}
	ex.put(producerKey(p, ids.Producer(producer.GetId())), producer)
}

// deleteProducer forgets a producer, unless it has batches in the fresh log, which would bring
// it back.
func (ex *execution) deleteProducer(x *partitionIndex, id ids.Producer) {
	if x.fresh.len() > 0 {
		fresh := x.fresh.view.log.partition(x.id).producer(id)
		if fresh != nil && fresh.last.since(x.fresh.view.first) >= 0 {
			return
		}
	}
	ex.tx.Delete(producerKey(x.id, id))
}

// putBounds stores a partition's bounds, and adds the change to those that the feed sends to
// gateways. appended lists the extents just added at the partition's end, if any.
func (ex *execution) putBounds(x *partitionIndex, appended []*metapb.Extent) {
	if len(appended) > 0 {
		x.bounds.RecordEpoch(ids.LeaderEpoch(appended[0].GetLeaderEpoch()), ids.Offset(appended[0].GetBase()))
	}
	if x.removedChanged {
		// Nothing before the first record needs a range of its own any more.
		first := x.bounds.GetEnd()
		if x.fresh.len() > 0 {
			first = x.fresh.at(0).base
		}
		ex.putRemovedRanges(x.id, x.bounds, x.removedRanges().with(0, first))
	}
	ex.put(boundsKey(x.id), x.bounds)
	ex.changes.Partitions = append(ex.changes.Partitions, &metapb.PartitionChange{
		Id: metapb.NewPartitionID(x.id), Index: ex.index, Bounds: x.bounds, Extents: appended,
	})
}
