package state

import (
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
)

func compactionKey(p ids.Partition) []byte { return partitionKey(p, 'c') }

func (r *rows) compaction(p ids.Partition) *metapb.CompactionState {
	return getOrZero[metapb.CompactionState](r, compactionKey(p))
}

// swap points ranges of partitions at a merged segment that a job has written. Each range is
// replaced only if its extents are still the ones that the job read. The others are listed in
// Result.Conflicts.
//
// One segment may take several swaps. The first registers the segment, with the same checks as
// a commit. The later ones require that the segment has not been freed.
func (ex *execution) swap(c *metapb.Swap) error {
	id, refs := metapb.SegmentID(c.GetSegment()), ex.newSegmentRefs()
	n := c.GetNew()
	if n != nil {
		if err := ex.checkNewSegment(id, ex.cluster()); err != nil {
			return err
		}
		if n.GetContents() == nil || n.GetLevel() != metapb.LevelIntermediate && n.GetLevel() != metapb.LevelFinal {
			return fault.InvalidRequest.Errorf("merged segment %s has no contents or no level", id)
		}
		if err := ex.checkNewReplicas(id, n.GetPlacement().Replicas()); err != nil {
			return err
		}
		row := &metapb.Segment{Bytes: n.GetBytes(), Merged: true, Level: n.GetLevel(), NewestMs: n.GetNewestMs(), UnswappedExtents: n.GetContents().GetExtents(), Placement: n.GetPlacement()}
		refs.add(id, row, n.GetContents())
	}
	if !refs.segment(id).GetMerged() {
		return fault.Conflict.Errorf("segment %s has been freed", id)
	}
	var topic *metapb.Topic
	var old oldExtents
	for i, r := range c.GetReplacements() {
		if !coversRange(r) {
			return fault.InvalidRequest.Errorf("the extents of a swap do not cover offsets %d to %d", r.GetRange().GetFrom(), r.GetRange().GetTo())
		}
		p := r.GetRange().Partition()
		if topic == nil || topic.TopicID() != p.Topic {
			topic = ex.storedTopic(p.Topic)
		}
		if !topic.HasPartition(p.Index) || !ex.replaceRange(refs, id, r, &old) {
			ex.result.Conflicts = append(ex.result.Conflicts, int32(i))
		}
	}
	refs.flush()
	return nil
}

// coversRange reports whether a replacement is well formed: the new extents are contiguous,
// and both they and the old extents end exactly where the range does.
func coversRange(r *metapb.Replacement) bool {
	ends, extents, to := r.GetOldEnds(), r.GetExtents(), r.GetRange().GetTo()
	if len(ends) == 0 || len(ends) != len(r.GetOldIndexes()) || ends[len(ends)-1] != to || len(extents) == 0 {
		return false
	}
	next := max(extents[0].GetBase(), r.GetRange().GetFrom())
	for _, e := range extents {
		if e.GetBase() != next || int64(e.End()) <= next {
			return false
		}
		next = int64(e.End())
	}
	return next == to
}

// replaceRange replaces a range's old extents with the new ones in segment id. It returns
// false, and changes nothing, if the range has changed since the job read it.
func (ex *execution) replaceRange(refs *segmentRefs, id ids.Segment, r *metapb.Replacement, old *oldExtents) bool {
	p := r.GetRange().Partition()
	x := ex.busyPartition(p)
	if !old.find(x, r) || r.GetCompaction() != nil && !ex.recordCompaction(p, r.GetCompaction()) {
		return false
	}
	for _, e := range old.extents {
		refs.removeExtent(x, e, ex.nowMs)
	}
	segment := refs.segment(id)
	for _, e := range r.GetExtents() {
		segment.UnswappedExtents--
		if e.GetBase() < x.bounds.GetStart() {
			markWaste(segment, ex.nowMs)
		}
		if int64(e.End()) <= x.bounds.GetStart() {
			continue
		}
		e.Segment, e.SegmentBytes, e.Placement, e.Merged, e.Index = id.Append(nil), segment.GetBytes(), segment.GetPlacement(), true, ex.index
		ex.addExtent(x, e)
		segment.Extents++
		segment.LiveBytes += e.Bytes()
	}
	ex.putBounds(x, nil)
	return true
}

// oldExtents has the extents that a replacement is to remove. A swap's replacements use it in turn.
type oldExtents struct {
	extents []storedExtent
	room    []extentMessages
}

// find looks a replacement's extents up, and reports whether they are still as the job read them.
// Extents that have since fallen below the partition's start may be missing.
func (old *oldExtents) find(x *partitionIndex, r *metapb.Replacement) bool {
	if len(old.room) < len(r.GetOldEnds()) {
		old.room = make([]extentMessages, max(len(r.GetOldEnds()), 2*len(old.room)))
	}
	base := r.GetRange().GetFrom()
	old.extents = old.extents[:0]
	for i, end := range r.GetOldEnds() {
		e := x.extentEndingAt(ids.Offset(end), &old.room[i])
		switch {
		case e.Extent != nil && e.GetIndex() == r.GetOldIndexes()[i] && e.GetBase() == base:
			old.extents = append(old.extents, e)
		case e.Extent != nil || end > x.bounds.GetStart() || end <= base:
			return false
		}
		base = end
	}
	return r.GetExtents()[0].GetBase() <= max(r.GetRange().GetFrom(), x.bounds.GetStart())
}

// recordCompaction stores the progress of a compaction pass, and deletes the aborted
// transactions whose markers the pass removed. It returns false, and changes nothing, if
// another pass has begun or the topic's properties have changed.
func (ex *execution) recordCompaction(p ids.Partition, c *metapb.CompactionStep) bool {
	row, progress := ex.compaction(p), c.GetProgress()
	if !ex.propertiesUnchanged(ex.topic(p.Topic), c.GetRevisions()) || !c.GetFirst() && row.GetPass() != progress.GetPass() {
		return false
	}
	row.Pass = progress.GetPass()
	// Until the pass reaches the old clean offset, tombstones that it has not seen lie ahead of
	// it, so the old delete horizon must be kept.
	if progress.GetCleanOffset() >= row.GetCleanOffset() {
		row.CleanOffset, row.CleanBytes = progress.GetCleanOffset(), progress.GetCleanBytes()
		if c.GetLast() {
			row.DeleteHorizonMs = 0
		}
	}
	row.DeleteHorizonMs = metapb.EarlierMs(row.GetDeleteHorizonMs(), progress.GetDeleteHorizonMs())
	ex.put(compactionKey(p), row)
	for _, marker := range c.GetAborts() {
		for class := range abortClasses(ex.bounds(p)) {
			key := abortKey(p, class, ids.Offset(marker))
			if _, stored := ex.raw(key); stored {
				ex.tx.Delete(key)
			}
		}
	}
	return true
}
