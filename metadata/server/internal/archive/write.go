package archive

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"virga/internal/bucket"
	"virga/metadata/server/kv"
)

const (
	// partBytes is the size at which rows are written out as a part, and so the most that a Writer
	// buffers.
	partBytes = 4 << 20
	// putTimeout bounds how long an outage keeps a view of the store open.
	putTimeout = 20 * time.Second

	// A snapshot is due once the deltas since the last one cost as much to read as a new one,
	// where each request counts as requestBytes. So snapshots at most double what is written, and
	// a restore's time depends on the size of the metadata and not on its age. The minimums keep
	// small snapshots from being frequent.
	requestBytes   = 64 << 10
	minDeltaBudget = 256 * requestBytes
	minDeltas      = 64
)

// Next returns the start of a header for the link that follows l.
func (l Link) Next(kind Kind) Link {
	next := Link{
		Kind: kind, Cluster: l.Cluster, Number: l.Number + 1, Generation: l.Generation, Index: l.Index, Snapshot: l.Snapshot,
		Time: time.UnixMilli(time.Now().UnixMilli()), deltaBudget: l.deltaBudget, upload: rand.Uint64(),
	}
	if kind == Snapshot {
		next.Snapshot = next.Number
	}
	return next
}

// NextEmpty returns the header of a link without rows that follows l.
func (l Link) NextEmpty(kind Kind, writer uint64) Link {
	next := l.Next(kind)
	next.Writer, next.Closed = writer, l.Closed
	return next
}

// SnapshotDue reports whether the link after l should be a snapshot.
func (l Link) SnapshotDue() bool {
	return l.Snapshot == 0 || l.deltaBudget <= 0 && l.Number-l.Snapshot >= minDeltas
}

// Writer streams one link to the bucket.
type Writer struct {
	// AfterPart, if set, is called each time that a part has been stored. Its error ends the link.
	AfterPart func() error

	bucket bucket.Bucket
	link   Link
	rows   []byte
	bytes  int64
}

// NewWriter starts a link.
func NewWriter(b bucket.Bucket, l Link) *Writer { return &Writer{bucket: b, link: l} }

// Add copies a row into the link.
func (w *Writer) Add(ctx context.Context, row kv.Write) error {
	if cap(w.rows)-len(w.rows) < len(row.Key)+len(row.Value) {
		w.rows = slices.Grow(w.rows, min(len(w.rows), partBytes-len(w.rows))+len(row.Key)+len(row.Value)) // append would add only a quarter
	}
	w.rows = appendRow(w.rows, row)
	if len(w.rows) < partBytes {
		return nil
	}
	err := w.store(ctx, w.bucket.Put, w.link.part(w.link.parts))
	w.link.parts++
	w.bytes, w.rows = w.bytes+int64(len(w.rows)), w.rows[:0]
	if err == nil && w.AfterPart != nil {
		err = w.AfterPart()
	}
	return err
}

// AddKeys copies the rows that r has under keys into the link, and a deletion for each of the rest.
func (w *Writer) AddKeys(ctx context.Context, r kv.Reader, keys []string) error {
	for _, key := range keys {
		value, found, err := r.Get([]byte(key))
		if err == nil {
			err = w.Add(ctx, kv.Write{Key: []byte(key), Value: value, Deleted: !found})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Finish adds the link to the chain, or returns [bucket.ErrExists] if its number is taken.
// [Prune] later removes the parts of a link that failed.
func (w *Writer) Finish(ctx context.Context) (Link, error) {
	size := w.bytes + int64(len(w.rows))
	if w.link.Kind == Snapshot {
		w.link.deltaBudget = max(size, minDeltaBudget)
	} else {
		w.link.deltaBudget -= max(size, requestBytes)
	}
	return w.link, w.store(ctx, w.bucket.Create, w.link)
}

func (w *Writer) store(ctx context.Context, write func(context.Context, string, []byte) error, header Link) error {
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	return write(ctx, header.key(), header.encode(w.rows))
}

// restart drops the rows that have been added. [Prune] removes their parts.
func (w *Writer) restart() {
	w.link.upload, w.link.parts, w.rows, w.bytes = rand.Uint64(), 0, w.rows[:0], 0
}
