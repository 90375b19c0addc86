package metapb

import (
	"iter"
	"math"

	"virga/internal/ids"
)

// End returns the offset after the extent's last.
func (e *Extent) End() ids.Offset {
	end := e.GetBase()
	for _, s := range e.GetSpans() {
		end += s.GetOffsets()
	}
	return ids.Offset(end)
}

// Bytes returns the size of the extent's batches.
func (e *Extent) Bytes() int64 { return e.BytesFrom(ids.Offset(e.GetBase())) }

// BytesFrom returns the size of the spans that reach offset or lie past it.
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

// SpansFrom yields the spans that reach offset or lie past it, each with its
// first offset.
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
