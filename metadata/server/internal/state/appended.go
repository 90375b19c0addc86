package state

import (
	"iter"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// Appended is what a commit added to its partitions. It never changes, so the feed can turn it into
// messages later, and only for the partitions that some gateway reads.
type Appended struct {
	segment    *metapb.FreshSegment
	boundsRows []*metapb.Bounds
}

// Changes yields the change to each wanted partition. a may be nil.
func (a *Appended) Changes(wanted func(ids.Partition) bool) iter.Seq[*metapb.PartitionChange] {
	return func(yield func(*metapb.PartitionChange) bool) {
		if a == nil {
			return
		}
		var change *metapb.PartitionChange
		n := -1
		for _, e := range extentsOf(a.segment) {
			n++
			p := e.id()
			if change != nil && change.GetId().Partition() != p {
				if !yield(change) {
					return
				}
				change = nil
			}
			if change == nil && wanted(p) {
				change = newChange(a.segment.GetTopics()[e.topic], p.Index, a.segment.GetShared().GetIndex())
			}
			if change != nil {
				change.Bounds, change.Extents = e.currentBounds(a.boundsRows[n]), append(change.Extents, e.message())
			}
		}
		if change != nil {
			yield(change)
		}
	}
}

// newChange makes a change, its id and room for one extent in a single allocation.
func newChange(topic []byte, partition int32, index uint64) *metapb.PartitionChange {
	all := &struct {
		change  metapb.PartitionChange
		id      metapb.PartitionID
		extents [1]*metapb.Extent
	}{id: metapb.PartitionID{Topic: topic, Index: partition}}
	all.change.Id, all.change.Index, all.change.Extents = &all.id, index, all.extents[:0]
	return &all.change
}
