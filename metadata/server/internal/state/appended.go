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
		var m *changeMessages
		n := -1
		for _, e := range extentsOf(a.segment) {
			n++
			p := e.id()
			if m != nil && m.id.Partition() != p {
				if !yield(&m.change) {
					return
				}
				m = nil
			}
			switch {
			case m != nil:
				m.change.Extents = append(m.change.Extents, e.message())
			case wanted(p):
				m = newChange(&e, a.boundsRows[n])
			default:
				continue
			}
			e.setIn(&m.bounds)
		}
		if m != nil {
			yield(&m.change)
		}
	}
}

// changeMessages lets one allocation hold a change and its first extent, which a Fetch reads together.
type changeMessages struct {
	change  metapb.PartitionChange
	id      metapb.PartitionID
	extents [1]*metapb.Extent
	bounds  metapb.Bounds
	first   extentMessages
}

func newChange(e *freshExtent, boundsRow *metapb.Bounds) *changeMessages {
	m := &changeMessages{}
	m.id.Topic, m.id.Index, m.extents[0] = e.segment.GetTopics()[e.topic], e.partition, e.messageIn(&m.first)
	m.change.Id, m.change.Index, m.change.Extents, m.change.Bounds = &m.id, e.segment.GetShared().GetIndex(), m.extents[:], &m.bounds
	boundsRow.CopyTo(&m.bounds)
	return m
}
