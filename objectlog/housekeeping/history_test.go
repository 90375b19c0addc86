package housekeeping_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"virga/cmd/virga/node"
	"virga/cmd/virga/node/nodetest"
	"virga/internal/testkit/buckettest"
	"virga/metadata/server/kv"
)

// countedStore counts the rows that are read from a store.
type countedStore struct {
	kv.Store
	rows *atomic.Int64
}

func (s countedStore) View(read func(kv.Reader) error) error {
	return s.Store.View(func(r kv.Reader) error { return read(countedReader{r, s.rows}) })
}

type countedReader struct {
	kv.Reader
	rows *atomic.Int64
}

func (r countedReader) Get(key []byte) ([]byte, bool, error) {
	r.rows.Add(1)
	return r.Reader.Get(key)
}

func (r countedReader) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	return r.Reader.Scan(from, to, func(key, value []byte) bool { r.rows.Add(1); return visit(key, value) })
}

// meanSeconds spans three merges.
const meanSeconds = 18

// footprint is what steady writes have left behind. Sizes rise and fall, so they
// are the highest that was seen.
type footprint struct {
	segmentBytes, archiveBytes int64
	// metadataBytes is the mean of the last meanSeconds instead. A merge or a fold that is a second
	// late raises it by a tenth, and a longer history would have the higher peak by chance alone.
	metadataBytes int64
	// heapBytes is what a restart frees, apart from the cache.
	heapBytes int64
	// What that restart takes until it serves.
	startRows, startRequests int64
	// writes is how often each byte went to the bucket.
	writes float64
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools outlast one
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// writeSteadily writes to eight partitions once a second.
func writeSteadily(t *testing.T, seconds int, retention string) (f footprint) {
	synctest.Test(t, func(t *testing.T) {
		var rows, requests atomic.Int64
		m := newMeter()
		r := newRig(t, m.attach, littleMemory, nodetest.Set("housekeeping.interval.ms", "1000"), nodetest.Set("merge.after.ms", "5000"),
			func(c *node.Config) { c.Store = countedStore{c.Store, &rows} })
		r.create("t", 8, retention)
		store, _ := r.Disk()
		for second := range seconds {
			r.writeAll("t", 8, 500)
			time.Sleep(time.Second)
			var metadata, archive int64
			err := store.View(func(view kv.Reader) error {
				return kv.ScanAll(view, func(key, value []byte) bool { metadata += int64(len(key) + len(value)); return true })
			})
			if err != nil {
				r.Fatal(err)
			}
			for _, o := range r.Bucket.Objects("archive/") {
				archive += o.Size
			}
			if second >= seconds-meanSeconds {
				f.metadataBytes += metadata / meanSeconds
			}
			f.segmentBytes, f.archiveBytes = max(f.segmentBytes, r.bucketBytes()), max(f.archiveBytes, archive)
		}
		written := float64(m.written.Load())
		f.writes = written / (written - r.Metric("virga_housekeeping_written_bytes_total"))

		time.Sleep(20 * time.Second) // for jobs to end, which would go on during the start
		f.heapBytes = heapBytes() - int64(r.Metric("virga_cache_bytes"))
		r.Stop()
		rows.Store(0)
		r.inject(func(buckettest.Call) buckettest.Fault {
			requests.Add(1)
			return buckettest.Fault{Delay: time.Millisecond}
		})
		r.Restart()
		f.startRows, f.startRequests = rows.Load(), requests.Load()
		f.heapBytes -= heapBytes()
	})
	t.Logf("after %d s with %s: %+v", seconds, retention, f)
	return f
}

// These are not parallel, because they measure the heap.

func TestSizesLevelOffUnderRetention(t *testing.T) {
	checkLevel(t, 50, "retention.ms=20000")
}

// checkLevel compares a history with one that is ten times as long.
func checkLevel(t *testing.T, seconds int, retention string) (young, old footprint) {
	young, old = writeSteadily(t, seconds, retention), writeSteadily(t, 10*seconds, retention)
	for name, sizes := range map[string][2]int64{
		"metadata": {young.metadataBytes, old.metadataBytes}, "segments": {young.segmentBytes, old.segmentBytes},
	} {
		if sizes[1] > sizes[0]*6/5 {
			t.Errorf("%s grew from %d to %d bytes", name, sizes[0], sizes[1])
		}
	}
	if old.heapBytes > young.heapBytes+1<<20 {
		t.Errorf("the heap grew from %d to %d bytes", young.heapBytes, old.heapBytes)
	}
	if old.writes > 2 {
		t.Errorf("segments that expire as a whole were rewritten: each byte was written %.2f times", old.writes)
	}
	return young, old
}

func TestAStartDoesNoMoreAtTenTimesTheHistory(t *testing.T) {
	young, old := writeSteadily(t, 30, "retention.ms=-1"), writeSteadily(t, 300, "retention.ms=-1")
	if old.segmentBytes < 5*young.segmentBytes || old.startRows > young.startRows*3/2 || old.startRequests > young.startRequests*3/2 {
		t.Error("want far more records, and about the same rows and requests")
	}
}
