package state

import (
	"bytes"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// maxRemovedExtents limits the extents that one command removes. In the worst case each is the
// last of its segment, and costs six row writes.
const maxRemovedExtents = metapb.MaxSwapRows

// segmentRefs tracks how many extents refer to each segment that one command touches. The
// command changes the rows in memory, and then calls flush to write each of them once.
type segmentRefs struct {
	ex      *execution
	entries map[ids.Segment]*refEntry
}

// refEntry is one segment's row in a segmentRefs.
type refEntry struct {
	row *metapb.Segment
	// storedWasteKey is the segment's key in the waste queue before this command, or nil.
	storedWasteKey []byte
}

func (ex *execution) newSegmentRefs() *segmentRefs {
	return &segmentRefs{ex: ex, entries: map[ids.Segment]*refEntry{}}
}

// segment returns a segment's row for the caller to change, or nil if the segment is unknown
// or freed.
func (l *segmentRefs) segment(id ids.Segment) *metapb.Segment {
	entry := l.entries[id]
	if entry == nil {
		row := get[metapb.Segment](&l.ex.rows, segmentKey(id))
		if row == nil || row.GetFreedIndex() != 0 {
			return nil
		}
		entry = &refEntry{row: row, storedWasteKey: wasteKey(id, row)}
		l.entries[id] = entry
	}
	return entry.row
}

// add starts tracking a new segment, and puts it in the queue for its location and level.
func (l *segmentRefs) add(id ids.Segment, row *metapb.Segment, contents *metapb.SegmentContents) {
	row.Index, row.CommittedMs = l.ex.index, l.ex.nowMs
	contents.Segment, contents.Index, contents.CommittedMs = id.Append(nil), l.ex.index, l.ex.nowMs
	l.entries[id] = &refEntry{row: row}
	l.ex.put(contentsKey(id, row), contents)
}

// segmentOf returns the row of the extent's segment, or nil for a transaction marker or a gap.
func (l *segmentRefs) segmentOf(e *metapb.Extent) *metapb.Segment {
	if !e.HasSegment() {
		return nil
	}
	return l.segment(metapb.SegmentID(e.GetSegment()))
}

// removeExtent deletes an extent, and subtracts it from its segment and from the bounds. The
// caller must store those. The extent's bytes count as waste from wastedMs on.
func (l *segmentRefs) removeExtent(x *partitionIndex, e storedExtent, wastedMs int64) {
	if !e.GetPlacement().InBucket() {
		l.ex.leavesDisks = true
	}
	l.ex.deleteExtent(x, e)
	l.unref(e.Extent, wastedMs)
}

// unref subtracts an extent from its segment's counts.
func (l *segmentRefs) unref(e *metapb.Extent, wastedMs int64) {
	s := l.segmentOf(e)
	if s != nil {
		s.Extents--
		s.LiveBytes -= e.Bytes()
		markWaste(s, wastedMs)
	}
}

// markWaste records that a merged segment holds waste from atMs on, unless it has an earlier
// such time already.
func markWaste(s *metapb.Segment, atMs int64) {
	if s.GetLevel() != metapb.LevelFresh && (s.GetWasteSinceMs() == 0 || atMs < s.GetWasteSinceMs()) {
		s.WasteSinceMs = atMs
	}
}

// flush stores the segments' rows, frees those that have no extent left, and updates the waste
// queue. The map's order does not affect the result, because no two segments share a key.
func (l *segmentRefs) flush() {
	for id, entry := range l.entries {
		if entry.row.GetExtents() == 0 {
			l.ex.tx.Delete(contentsKey(id, entry.row))
			l.ex.free(id, entry.row)
		} else {
			l.ex.put(segmentKey(id), entry.row)
		}
		key := wasteKey(id, entry.row)
		if !bytes.Equal(key, entry.storedWasteKey) {
			if entry.storedWasteKey != nil {
				l.ex.tx.Delete(entry.storedWasteKey)
			}
			if key != nil {
				l.ex.tx.Set(key, id.Append(nil))
			}
		}
	}
}
