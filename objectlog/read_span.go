package objectlog

import (
	"context"
	"errors"
	"io"

	"virga/cache"
	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/objectlog/internal/extent"
	"virga/objectlog/storage"
)

// errSegmentMissing means that an extent's segment is not in the bucket. Housekeeping may
// have replaced the extent since it was looked up, so a new lookup can help.
var errSegmentMissing = fault.Damaged.New("a segment is missing from the bucket")

// spanRead is a span to be read through the cache.
type spanRead struct {
	extent.SpanRef
	// catchUp is set if the reader is far behind the partition's end. The cache keeps such
	// reads apart, so that they do not evict the tail.
	catchUp bool
}

// cacheRange tells the cache where the span's block is.
func (l *Log) cacheRange(span spanRead) cache.Range {
	return l.cacheRangeWithKey(span, metapb.SegmentID(span.Extent.GetSegment()).Key())
}

func (l *Log) cacheRangeWithKey(span spanRead, key string) cache.Range {
	id, block := metapb.SegmentID(span.Extent.GetSegment()), span.Span.GetBlock()
	r := cache.Range{
		Key: key, ObjectSize: span.Extent.GetSegmentBytes(), From: l.options.Storage.Source(id, span.Extent.GetPlacement()),
		Position: block.GetPosition(), Length: int64(block.GetLength()), Exact: span.Extent.GetMerged(), CatchUp: span.catchUp,
	}
	switch url := span.Extent.GetForeignBucket(); {
	case url != "":
		// Segment ids are unique only within a cluster. And the rest of a fresh segment's chunk is
		// likely to be other topics', which are dear to bring from another region.
		r.Key, r.From, r.Exact = url+"#"+r.Key, foreignSegment{l, url, r.Key}, true
	case !span.Extent.GetMerged():
		r.Writer = id.Lease
	}
	return r
}

// foreignSegment is a [cache.Source] for one segment of a read replica.
type foreignSegment struct {
	log      *Log
	url, key string
}

func (s foreignSegment) Get(ctx context.Context, _ string, position, length int64) ([]byte, error) {
	return s.log.options.ReadForeign(ctx, s.url, s.key, position, length)
}

// loadSpan returns the span's batches, verified. Bytes that fail verification may have
// been corrupted in transit or in a cache, so it reads them once more from their source.
func (l *Log) loadSpan(ctx context.Context, span spanRead) (extent.Batches, error) {
	return (&spanLoader{Log: l, source: l.options.Cache}).load(ctx, span)
}

// blockSource is the cache, or a reader of it.
type blockSource interface {
	Read(context.Context, cache.Range) ([]byte, error)
	Reload(context.Context, cache.Range) ([]byte, error)
}

// spanLoader loads spans one after another, as [Log.loadSpan] does.
type spanLoader struct {
	*Log
	source blockSource
	// segment is the last span's. The next is often in the same one, and so has the same key.
	segment ids.Segment
	key     string
}

func (l *spanLoader) load(ctx context.Context, span spanRead) (extent.Batches, error) {
	if span.Extent.GetMarker() != nil {
		return span.Marker()
	}
	if span.Extent.GetGap() {
		return span.Gap()
	}
	batches, err := l.loadWith(ctx, span, l.source.Read)
	if errors.Is(err, fault.Damaged) && !errors.Is(err, errSegmentMissing) {
		batches, err = l.loadWith(ctx, span, l.source.Reload)
	}
	return batches, err
}

// loadWith is one attempt of load. Records that are recorded as lost with their
// disks come back as empty batches, not as an error.
func (l *spanLoader) loadWith(ctx context.Context, span spanRead, read func(context.Context, cache.Range) ([]byte, error)) (extent.Batches, error) {
	id := metapb.SegmentID(span.Extent.GetSegment())
	if l.key == "" || id != l.segment {
		l.segment, l.key = id, id.Key()
	}
	stored, err := read(ctx, l.cacheRangeWithKey(span, l.key))
	switch {
	case errors.Is(err, bucket.ErrNotFound):
		return extent.Batches{}, errSegmentMissing
	case errors.Is(err, storage.ErrLost):
		return span.Gap()
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, fault.Damaged):
		return extent.Batches{}, l.reportDamage(span, err)
	case err != nil:
		return extent.Batches{}, fault.Unavailable.Errorf("cannot read a segment: %w", err)
	}
	batches, err := span.Decode(stored)
	if err != nil {
		return extent.Batches{}, l.reportDamage(span, err)
	}
	return batches, nil
}

// reportDamage counts and logs a damaged span, and returns the error for the client.
func (l *Log) reportDamage(span spanRead, cause error) error {
	at := l.cacheRange(span)
	l.metrics.damaged.Inc()
	l.damageLog.Do(func() {
		l.options.Logger.Error("stored records are damaged and will not be served", "key", at.Key, "position", at.Position, "error", cause)
	})
	return fault.Damaged.Errorf("object %s is damaged at position %d: %w", at.Key, at.Position, cause)
}
