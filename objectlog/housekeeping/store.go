package housekeeping

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"virga/cache"
	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
)

// callTimeout bounds each call to the bucket, retries included.
const callTimeout = time.Minute

// store is where segments are kept. Jobs reach their bytes through nothing else.
type store struct {
	bucket  bucket.Bucket
	cache   *cache.Cache
	metrics *metrics
}

// read returns bytes of the segment that holds e. With shared, they may come from
// the cache, for a job that wants a small part of each of many fresh segments.
func (s *store) read(ctx context.Context, e *metapb.Extent, position, length int64, shared bool) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	key := metapb.SegmentID(e.GetSegment()).Key()
	if shared && !e.GetMerged() {
		data, err = s.cache.Read(ctx, cache.Range{Key: key, ObjectSize: e.GetSegmentBytes(), Position: position, Length: length, Replay: true})
		data = bytes.Clone(data) // or it would keep its whole chunk alive
	} else {
		data, err = s.bucket.Get(ctx, key, position, length)
	}
	if errors.Is(err, bucket.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fault.Damaged.Wrap(err)
	}
	s.metrics.readBytes.Add(float64(len(data)))
	return data, err
}

// write stores a merged segment durably.
func (s *store) write(ctx context.Context, id ids.Segment, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.bucket.Put(ctx, id.Key(), data); err != nil {
		return err
	}
	s.metrics.writtenBytes.Add(float64(len(data)))
	return nil
}

// remove deletes freed segments, in one request where the bucket allows.
func (s *store) remove(ctx context.Context, segments [][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	keys := make([]string, len(segments))
	for i, id := range segments {
		keys[i] = metapb.SegmentID(id).Key()
	}
	if err := s.bucket.Delete(ctx, keys...); err != nil {
		return err
	}
	s.metrics.deletedSegments.Add(float64(len(keys)))
	return nil
}

// list visits every segment. Other objects are not housekeeping's.
func (s *store) list(ctx context.Context, visit func(*metapb.Object) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(callTimeout, cancel)
	defer stalled.Stop()
	for object, err := range s.bucket.List(ctx, ids.SegmentPrefix) {
		if id, ours := ids.ParseSegmentKey(object.Key); err == nil && ours {
			err = visit(&metapb.Object{Segment: id.Append(nil), Bytes: object.Size})
		}
		if err != nil {
			return err
		}
		stalled.Reset(callTimeout)
	}
	return nil
}
