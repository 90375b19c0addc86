package metapb

import (
	"iter"
	"math"

	"virga/internal/ids"
)

// End returns the offset after the extent's last offset.
func (e *Extent) End() ids.Offset {
	end := e.GetBase()
	for _, s := range e.GetSpans() {
		end += s.GetOffsets()
	}
	return ids.Offset(end)
}

// HasSegment reports whether the extent's batches are stored. Those of a transaction marker or
// a gap are made from its row.
func (e *Extent) HasSegment() bool { return e.GetMarker() == nil && !e.GetGap() }

// Bytes returns the size of the extent's batches.
func (e *Extent) Bytes() int64 { return e.BytesFrom(ids.Offset(e.GetBase())) }

// BytesFrom returns the size of the spans that contain offset or come after it.
func (e *Extent) BytesFrom(offset ids.Offset) (n int64) {
	for _, s := range e.SpansFrom(offset) {
		n += int64(s.GetBytes())
	}
	return n
}

// MaxTimestamp returns the highest timestamp of the extent's records.
func (e *Extent) MaxTimestamp() int64 {
	highest := int64(math.MinInt64)
	for _, s := range e.GetSpans() {
		highest = max(highest, s.GetMaxTimestamp())
	}
	return highest
}

// SpansFrom yields the spans that contain offset or come after it, each with its first offset.
func (e *Extent) SpansFrom(offset ids.Offset) iter.Seq2[ids.Offset, *Span] {
	return func(yield func(ids.Offset, *Span) bool) {
		base := ids.Offset(e.GetBase())
		for _, s := range e.GetSpans() {
			end := base + ids.Offset(s.GetOffsets())
			if end > offset && !yield(base, s) {
				return
			}
			base = end
		}
	}
}

// NewestMs returns the time from which retention measures the extent's age: its highest
// timestamp or, if its records have none, the time at which it was written.
func (e *Extent) NewestMs() int64 {
	highest := e.MaxTimestamp()
	if highest >= 0 {
		return highest
	}
	return e.GetWrittenMs()
}

// FirstMs returns the [Extent.NewestMs] of the fresh extent that e's first records came from.
// Unlike NewestMs, it does not advance when a merge adds newer records.
func (e *Extent) FirstMs() int64 {
	if e.GetBeganMs() != 0 {
		return e.GetBeganMs()
	}
	return e.NewestMs()
}

// AbortedTransaction returns the transaction that e aborts. It returns nil unless e is the
// abort marker of a transaction that wrote to the partition.
func (e *Extent) AbortedTransaction() *AbortedTransaction {
	m := e.GetMarker()
	if m == nil || m.GetCommit() || m.First == nil {
		return nil
	}
	return &AbortedTransaction{Producer: m.GetProducer(), First: m.GetFirst(), Marker: e.GetBase()}
}

// IsLive reports whether a segment has been committed and not freed. An unknown one has an empty row.
func (s *Segment) IsLive() bool { return s.GetIndex() != 0 && s.GetFreedIndex() == 0 }
