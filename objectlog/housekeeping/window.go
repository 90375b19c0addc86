package housekeeping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/objectlog/internal/batch"
	"virga/objectlog/internal/extent"
	"virga/objectlog/storage"
)

const (
	parallelReads = 32
	// readsPerStep is the number of reads between two checkpoints, so that a window of many
	// small reads does not outlast the job's lease.
	readsPerStep = 8 * parallelReads
	// Blocks at most maxGapBytes apart are read in one request, as long as all such gaps
	// together stay below a tenth of the window.
	maxGapBytes = 256 << 10
	// extentOverheadBytes is the memory assumed for an extent's index row.
	extentOverheadBytes = metapb.ExtentMemoryBytes
)

// memoryBytes is the memory that an extent takes in a window.
func memoryBytes(e *metapb.Extent) int64 {
	var stored int64
	for _, s := range e.GetSpans() {
		stored += int64(s.GetBlock().GetLength())
	}
	return max(stored, e.Bytes()) + extentOverheadBytes
}

// window holds the stored bytes of the extents that a compaction works on at once.
type window struct {
	// reads has each segment's reads, in the order of their positions.
	reads   map[ids.Segment][]*rangeRead
	metrics *metrics
}

// blockRead is a span whose block is to be read.
type blockRead struct {
	extent.SpanRef
	// position is the block's, kept here because it is sorted by.
	position int64
	// into is where a merge wants the span's batches.
	into []byte
}

func newBlockRead(span extent.SpanRef, into []byte) blockRead {
	return blockRead{SpanRef: span, position: span.Span.GetBlock().GetPosition(), into: into}
}

// rangeRead is one read of a segment's bytes, which covers one or more blocks.
type rangeRead struct {
	extent   *metapb.Extent
	from, to int64
	blocks   []blockRead
	data     []byte
	damage   error
}

// decode returns the batches of a span whose block the read covers.
func (r *rangeRead) decode(s extent.SpanRef) (extent.Batches, error) {
	if r.damage != nil {
		return extent.Batches{}, r.damage
	}
	block := s.Span.GetBlock()
	return s.Decode(r.data[block.GetPosition()-r.from:][:block.GetLength()])
}

// planReads returns reads that cover the blocks, each segment's in the order of their positions.
func (j *job) planReads(blocks []blockRead) (reads []*rangeRead) {
	spare := j.windowBytes / 10
	for _, blocks := range bySegment(blocks) {
		slices.SortFunc(blocks, func(a, b blockRead) int { return cmp.Compare(a.position, b.position) })
		var last *rangeRead
		for i, b := range blocks {
			from, to := b.position, b.position+int64(b.Span.GetBlock().GetLength())
			if last == nil || from-last.to > min(maxGapBytes, spare) || to-last.from > j.readBytes() && to > last.to {
				last = &rangeRead{extent: b.Extent, from: from, to: from, blocks: blocks[i:i]}
				reads = append(reads, last)
			}
			spare -= max(0, from-last.to)
			last.to, last.blocks = max(last.to, to), last.blocks[:len(last.blocks)+1]
		}
	}
	return reads
}

// bySegment returns the blocks of each segment.
func bySegment(blocks []blockRead) [][]blockRead {
	var counts []int
	numbers, numberOf := map[ids.Segment]int32{}, make([]int32, len(blocks))
	for i, b := range blocks {
		id := metapb.SegmentID(b.Extent.GetSegment())
		n, known := numbers[id]
		if !known {
			n = int32(len(counts))
			numbers[id], counts = n, append(counts, 0)
		}
		numberOf[i] = n
		counts[n]++
	}
	segments := make([][]blockRead, len(counts))
	for n, count := range counts {
		segments[n] = make([]blockRead, 0, count)
	}
	for i, n := range numberOf {
		segments[n] = append(segments[n], blocks[i])
	}
	return segments
}

// readAll does the reads, and passes each to done, if that is set, from several goroutines. Damage
// and disk failures are not returned, but left in the reads that they affect.
func (j *job) readAll(ctx context.Context, reads []*rangeRead, useCache bool, done func(*rangeRead)) error {
	for some := range slices.Chunk(reads, readsPerStep) {
		if err := j.checkpoint(ctx); err != nil {
			return err
		}
		if err := j.readParts(ctx, some, useCache, done); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) readParts(ctx context.Context, reads []*rangeRead, useCache bool, done func(*rangeRead)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	inFlight := semaphore.NewWeighted(j.readBytes())
	for _, p := range reads {
		weight := min(p.to-p.from, j.readBytes())
		if err := inFlight.Acquire(ctx, weight); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer inFlight.Release(weight)
			err := j.read(ctx, p, useCache)
			if err == nil && done != nil {
				done(p)
			}
			return err
		})
		// A few rounds of reads that time out would outlast the lease, and never be reported.
		if err := j.renew(ctx); err != nil {
			return cmp.Or(group.Wait(), err)
		}
	}
	return group.Wait()
}

// errFreed is for a segment that another job or a trim freed after the lookup. That is no damage.
var errFreed = errors.New("the segment has been freed")

// read fills in the data of p, or its damage.
func (j *job) read(ctx context.Context, p *rangeRead, useCache bool) (err error) {
	p.data, err = j.store.read(ctx, p.extent, p.from, p.to-p.from, useCache)
	// A compaction's temporary segments are not in the index.
	if errors.Is(err, bucket.ErrNotFound) && p.extent.GetIndex() != 0 {
		rows, lookupErr := j.Metadata.Segments(ctx, metapb.SegmentID(p.extent.GetSegment()))
		if lookupErr != nil {
			return lookupErr
		}
		if !rows[0].IsLive() {
			err = errFreed
		}
	}
	if errors.Is(err, errFreed) || errors.Is(err, fault.Damaged) || errors.Is(err, errUnreadable) || errors.Is(err, errDiskFailure) {
		p.damage, err = err, nil
	}
	return err
}

// readWindow reads the blocks of extents, those of fresh segments through the cache. Damage and
// disk failures are not returned here, but by window.batches for the extents that they affect.
func (j *job) readWindow(ctx context.Context, extents []*metapb.Extent) (*window, error) {
	var blocks []blockRead
	for _, e := range extents {
		for _, s := range e.GetSpans() {
			if s.GetBlock() != nil {
				blocks = append(blocks, newBlockRead(extent.SpanRef{Extent: e, Span: s}, nil))
			}
		}
	}
	w, reads := &window{reads: map[ids.Segment][]*rangeRead{}, metrics: j.metrics}, j.planReads(blocks)
	for _, r := range reads {
		id := metapb.SegmentID(r.extent.GetSegment())
		w.reads[id] = append(w.reads[id], r)
	}
	return w, j.readAll(ctx, reads, true, nil)
}

// extentError counts an extent that could not be read if it is damaged, and names it in the error.
func extentError(m *metrics, e *metapb.Extent, cause error) error {
	if errors.Is(cause, fault.Damaged) && !errors.Is(cause, errDiskFailure) {
		m.damaged.Inc()
	}
	return fmt.Errorf("offset %d in object %s: %w", e.GetBase(), metapb.SegmentID(e.GetSegment()).Key(), cause)
}

// batches returns an extent's batches, verified and stamped, without the records below
// offset start. A gap, or an extent that is permanently lost, has one empty batch.
func (w *window) batches(e *metapb.Extent, start ids.Offset) (all []batch.Batch, err error) {
	defer func() {
		if err != nil {
			err = extentError(w.metrics, e, err)
		}
	}()
	for base, span := range e.SpansFrom(start) {
		batches, err := w.span(extent.SpanRef{Extent: e, Span: span, Base: base})
		if e.GetGap() || errors.Is(err, storage.ErrPermanentlyLost) {
			gap, err := emptyBatchFor(e)
			return []batch.Batch{gap}, err
		}
		if err != nil {
			return nil, err
		}
		for b := range batches.StampedFrom(start) {
			if b.BaseOffset() < start {
				if b, err = trimBatch(b, start); err != nil {
					return nil, err
				}
			}
			all = append(all, b)
		}
	}
	return all, nil
}

// emptyBatchFor returns the batch that takes a consumer past an extent whose records are gone.
func emptyBatchFor(e *metapb.Extent) (batch.Batch, error) {
	return batch.NewEmpty(e.End()-1, e.End()-1, ids.LeaderEpoch(e.GetLeaderEpoch()))
}

// span decodes a span from the bytes that were read for it.
func (w *window) span(s extent.SpanRef) (extent.Batches, error) {
	if s.Extent.GetMarker() != nil {
		return s.Marker()
	}
	if s.Extent.GetGap() {
		return s.Gap()
	}
	reads, block := w.reads[metapb.SegmentID(s.Extent.GetSegment())], s.Span.GetBlock()
	return reads[sort.Search(len(reads), func(i int) bool { return reads[i].to > block.GetPosition() })].decode(s)
}

// trimBatch returns the batch without its records below offset start, so that trimmed
// records leave storage too.
func trimBatch(b batch.Batch, start ids.Offset) (batch.Batch, error) {
	h := b.Header()
	if h.BaseSequence >= 0 {
		h.BaseSequence = (h.BaseSequence + ids.Sequence(start-h.BaseOffset)) & (1<<31 - 1)
	}
	h.BaseOffset = start
	shorter, err := b.Select(
		func(r batch.Record) bool { return r.Offset >= start },
		func(kept []batch.Record) (batch.Batch, error) { return batch.Encode(h, kept) })
	if errors.Is(err, fault.BatchTooLarge) {
		return b, nil
	}
	return shorter, err
}
