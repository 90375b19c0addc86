package housekeeping

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"virga/internal/bufferpool"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/objectlog/internal/batch"
	"virga/objectlog/internal/extent"
	"virga/objectlog/internal/segment"
	"virga/objectlog/storage"
)

const (
	// A block of a merged segment ends with its extent, or once it is at least this long.
	leastBlockBytes = smallestExtent / 2
	// footerBytesPerRun is enough for a run's block, and for its topic apart from the name.
	footerBytesPerRun = 64
	// Among manyRuns, one below leastCompressedBytes is not compressed until a later merge has made
	// it longer. Calling the compressor for each would cost more than all the rest of building them.
	manyRuns             = 1024
	leastCompressedBytes = 16 << 10
)

// staging is the buffer of one merged segment. A merge keeps no input in memory. It copies each
// input's batches, as they arrive, to about where they will lie in the segment, and then builds
// the segment in the same buffer. So nearly all of a worker's memory goes to the size of its output.
type staging struct {
	class  segmentClass
	runs   []extentRun
	buffer []byte
}

// place returns where in the buffer an extent's batches are staged, given where the last
// extent's end. It leaves room before them for the frames of the blocks that they will take.
func place(e *metapb.Extent, start ids.Offset, after int) (from, to int) {
	size := int(e.BytesFrom(start))
	from = after + segment.FrameBytes*(2+size/leastBlockBytes)
	return from, from + size
}

// allocate makes the buffer, and appends to blocks those that must be read into it.
func (s *staging) allocate(blocks []blockRead) []blockRead {
	end, footer, extents := segment.HeaderBytes, extentOverheadBytes, 0
	for i, run := range s.runs {
		for _, e := range run.extents {
			_, end = place(e, run.start, end)
		}
		footer, extents = footer+footerBytesPerRun, extents+len(run.extents)
		if i == 0 || run.partition.Topic != s.runs[i-1].partition.Topic {
			footer += len(run.topic.name)
		}
	}
	s.buffer = bufferpool.Uncleared(end + footer + end/leastBlockBytes*footerBytesPerRun)
	end, blocks = segment.HeaderBytes, slices.Grow(blocks, extents)
	for _, run := range s.runs {
		for _, e := range run.extents {
			var at int
			at, end = place(e, run.start, end)
			for base, span := range e.SpansFrom(run.start) {
				next := at + int(span.GetBytes())
				if e.HasSegment() {
					blocks = append(blocks, newBlockRead(extent.SpanRef{Extent: e, Span: span, Base: base}, s.buffer[at:at:next]))
				}
				at = next
			}
		}
	}
	return blocks
}

// stage reads the runs' batches into their buffers, verified and stamped. It returns the damage or
// disk failure of each extent that it could not read.
func (m *merger) stage(ctx context.Context, all []*staging) (map[*metapb.Extent]error, error) {
	var blocks []blockRead
	for _, s := range all {
		blocks = s.allocate(blocks)
	}
	// The lock also keeps compressed blocks from being expanded many at a time.
	var mu sync.Mutex
	unread := map[*metapb.Extent]error{}
	err := m.readAll(ctx, m.planReads(blocks), false, func(read *rangeRead) {
		mu.Lock()
		defer mu.Unlock()
		for _, block := range read.blocks {
			batches, err := read.decode(block.SpanRef)
			if err != nil {
				unread[block.Extent] = err
				continue
			}
			for b := range batches.From(block.Base) {
				block.into = b.AppendTo(block.into)
			}
		}
		read.data = nil
	})
	return unread, err
}

// build makes the merged segment of the staged batches. An extent that could not be read stays
// where it is, and splits its run in two. One that is lost for good becomes an empty batch.
func (m *merger) build(s *staging, unread map[*metapb.Extent]error) *output {
	out := m.newOutput(s.class.level, s.class.destination, s.buffer)
	out.inputs = len(m.inputs)
	if s.class.level == metapb.LevelIntermediate {
		out.tier, out.origin = s.class.tier, m.origin
		if len(s.runs) >= manyRuns {
			out.writer.CompressFrom(leastCompressedBytes)
		}
	}
	end := segment.HeaderBytes
	for _, run := range s.runs {
		var r *runWriter
		for ; len(run.extents) > 0; run.extents = run.extents[1:] {
			e := run.extents[0]
			var from int
			from, end = place(e, run.start, end)
			var first batch.Batch
			rest, err := s.buffer[from:end], unread[e]
			switch {
			case err == nil:
				first, rest, err = unstagedBatch(e, run.start, rest)
			case errors.Is(err, storage.ErrPermanentlyLost):
				rest = nil
				first, err = emptyBatchFor(e)
			}
			if err != nil {
				r = nil
				m.noteUnread(e, err)
				continue
			}
			if r == nil {
				r = out.beginRun(run)
			}
			r.addInput(e)
			if first != nil {
				out.writer.KeepClear(end-len(rest), len(first))
				r.addBatch(first)
			}
			for len(rest) > 0 {
				out.writer.KeepClear(end-len(rest), 0)
				var b batch.Batch
				b, rest, _ = batch.Next(rest) // stage has split the same bytes
				r.addBatch(b)
			}
		}
	}
	return out
}

// unstagedBatch returns an extent's first batch if that is not as it was staged: a marker, or the
// batch that the partition's start lies in. rest is the staged batches that follow.
func unstagedBatch(e *metapb.Extent, start ids.Offset, staged []byte) (first batch.Batch, rest []byte, err error) {
	if e.GetMarker() != nil {
		marker, err := extent.SpanRef{Extent: e, Span: e.GetSpans()[0], Base: ids.Offset(e.GetBase())}.Marker()
		for b := range marker.StampedFrom(start) {
			first = b
		}
		return first, nil, err
	}
	for rest = staged; len(rest) > 0 && ids.Offset(e.GetBase()) < start; {
		b, after, err := batch.Next(rest)
		switch {
		case err != nil || b.BaseOffset() >= start:
			return nil, rest, err
		case b.LastOffset() >= start:
			first, err = trimBatch(b, start)
			return bytes.Clone(first), after, err
		}
		rest = after
	}
	return nil, rest, nil
}

// noteUnread records that an extent stays in its segment.
func (m *merger) noteUnread(e *metapb.Extent, cause error) {
	if errors.Is(cause, errFreed) {
		return
	}
	m.damage = cmp.Or(m.damage, extentError(m.metrics, e, cause))
	input := m.inputs[metapb.SegmentID(e.GetSegment())]
	if input != nil && !errors.Is(cause, errDiskFailure) {
		input.damaged = true
	}
}
