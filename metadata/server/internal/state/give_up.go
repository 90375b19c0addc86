package state

import (
	"bytes"
	"math"

	"google.golang.org/protobuf/proto"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// A gap is served as empty batches, each of which covers up to emptyBatchOffsets.
const (
	emptyBatchBytes   = 61
	emptyBatchOffsets = math.MaxInt32
)

// giveUp records ranges that a gateway could not read as gaps. Those that have changed since
// are listed in Result.Conflicts.
func (ex *execution) giveUp(c *metapb.GiveUp) error {
	if err := ex.cluster().RequireLevel2("giving up offsets"); err != nil {
		return err
	}
	refs := ex.newSegmentRefs()
	for i, d := range c.GetRanges() {
		if !ex.recordGap(refs, d) {
			ex.result.Conflicts = append(ex.result.Conflicts, int32(i))
		}
	}
	refs.flush()
	return nil
}

// recordGap puts a gap in the place of a damaged range, and reports whether it could.
func (ex *execution) recordGap(refs *segmentRefs, d *metapb.DamagedRange) bool {
	p, from, to := d.GetRange().Partition(), d.GetRange().GetFrom(), d.GetRange().GetTo()
	x := ex.partition(p)
	bounds := x.bounds
	if !ex.topic(p.Topic).HasPartition(p.Index) || from < 0 || from >= to || to <= bounds.GetStart() || to > bounds.GetEnd() {
		return false
	}
	var old []*metapb.Extent
	for e := range x.extents(ids.Offset(from)) {
		if e.GetBase() >= to || len(old) > maxRemovedExtents {
			break
		}
		old = append(old, e)
	}
	gap := &metapb.Extent{
		Base: from, Gap: true, LeaderEpoch: int32(bounds.EpochAt(ids.Offset(from))),
		Spans: []*metapb.Span{{Offsets: to - from, Bytes: int32((to-from-1)/emptyBatchOffsets+1) * emptyBatchBytes, MaxTimestamp: -1}},
	}
	added := []*metapb.Extent{gap}
	if len(d.GetSegment()) > 0 {
		if len(old) != 1 || !bytes.Equal(old[0].GetSegment(), d.GetSegment()) {
			return false
		}
		intact, aligned := extentsAround(old[0], from, to)
		if !aligned {
			return false
		}
		// Retention removes the gap when it would have removed the records.
		gap.WrittenMs, added = old[0].NewestMs(), append(added, intact...)
	} else if len(old) > maxRemovedExtents || len(old) > 0 && (old[0].GetBase() < from || int64(old[len(old)-1].End()) > to) {
		// A hole is damage to one member's rows. The members that still have the extents
		// remove them, so that all have the same index again.
		return false
	}
	for _, e := range old {
		refs.removeExtent(x, x.locate(e), ex.nowMs)
	}
	for _, e := range added {
		if int64(e.End()) <= bounds.GetStart() {
			continue
		}
		e.Index = ex.index
		ex.addExtent(x, e)
		segment := refs.segmentOf(e)
		if segment != nil {
			segment.Extents++
			segment.LiveBytes += e.Bytes()
		}
	}
	ex.putBounds(x, nil)
	return true
}

// extentsAround returns extents for e's spans before from and after to. aligned is false unless
// a span begins at from and one ends at to.
func extentsAround(e *metapb.Extent, from, to int64) (around []*metapb.Extent, aligned bool) {
	first, last := -1, -1
	base := e.GetBase()
	for i, span := range e.GetSpans() {
		if base == from {
			first = i
		}
		base += span.GetOffsets()
		if base == to {
			last = i
		}
	}
	if first < 0 || last < 0 {
		return nil, false
	}
	before, after := proto.CloneOf(e), proto.CloneOf(e)
	before.Spans, after.Base, after.Spans = before.Spans[:first], to, after.Spans[last+1:]
	for _, part := range []*metapb.Extent{before, after} {
		if len(part.GetSpans()) > 0 {
			around = append(around, part)
		}
	}
	return around, true
}
