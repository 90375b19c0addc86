package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/google/btree"

	"virga/internal/bucket"
	"virga/internal/diskfs"
	"virga/internal/fault"
	"virga/internal/ids"
)

// ErrNoCopy means that the disk does not have the segment.
var ErrNoCopy = errors.New("the disk has no copy of the segment")

// Entry is one row of a listing.
type Entry struct {
	ID    ids.Segment
	Bytes int64
}

// volume is one file. The index's lock guards all but its number.
type volume struct {
	number uint64
	// appender is set until the volume's last record is written.
	appender *appender
	// segments has every segment that was put here, some of which have since gone.
	segments []ids.Segment
	// live and dead count the bytes that the index refers to, and those wasted.
	live, dead int64
	// firstDeath and lastDeath are when dead first and last grew.
	firstDeath, lastDeath time.Time
}

func (v *volume) name() string { return volumeName(v.number) }

func (v *volume) waste(n int64) {
	if n > 0 {
		v.dead, v.lastDeath = v.dead+n, time.Now()
		v.firstDeath = cmp.Or(v.firstDeath, v.lastDeath)
	}
}

// Index finds and reads a directory's segments. It writes nothing.
type Index struct {
	dir diskfs.FS
	identity

	mu      sync.Mutex
	records *btree.BTreeG[record]
	volumes map[uint64]*volume
	// last is the highest number that a volume has had.
	last uint64
}

func newIndex(dir diskfs.FS, id identity) *Index {
	const degree = 32
	return &Index{dir: dir, identity: id, volumes: map[uint64]*volume{}, records: btree.NewG(degree, func(a, b record) bool {
		return cmp.Or(cmp.Compare(a.id.Generation, b.id.Generation), cmp.Compare(a.id.Epoch, b.id.Epoch),
			cmp.Compare(a.id.Lease, b.id.Lease), cmp.Compare(a.id.Serial, b.id.Serial)) < 0
	})}
}

// Browse indexes a directory, which a running node may be using.
func Browse(dir diskfs.FS) (*Index, error) {
	id, err := readIdentity(dir)
	if err != nil {
		return nil, err
	}
	x := newIndex(dir, id)
	_, err = x.load(func(diskfs.File, *volume, scanned) error { return nil })
	return x, err
}

// load scans every volume and shows it to seen. It returns the records that
// later ones replace.
func (x *Index) load(seen func(diskfs.File, *volume, scanned) error) (replaced []record, err error) {
	numbers, err := volumeNumbers(x.dir)
	if err != nil {
		return nil, err
	}
	for _, number := range numbers {
		v := &volume{number: number}
		err := x.use(v, func(f diskfs.File) error {
			s, err := scan(f, v, x.salt)
			if err != nil {
				return err
			}
			wasted := s.size - s.marks
			for _, r := range s.records {
				if old, ok := x.insert(r); ok {
					replaced = append(replaced, old)
				}
				wasted -= r.size()
			}
			v.waste(wasted)
			x.volumes[number], x.last = v, number
			return seen(f, v, s)
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return replaced, nil
}

// use opens a volume for one call, so that no number of them runs out of descriptors.
func (x *Index) use(v *volume, do func(diskfs.File) error) error {
	f, err := x.dir.Open(v.name())
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}

// insert returns the record that r replaces. The caller holds the lock.
func (x *Index) insert(r record) (old record, replaced bool) {
	r.volume.live += r.size()
	r.volume.segments = append(r.volume.segments, r.id)
	if old, replaced = x.records.ReplaceOrInsert(r); replaced {
		old.die()
	}
	return old, replaced
}

func (r record) die() {
	r.volume.live -= r.size()
	r.volume.waste(r.size())
}

func (x *Index) find(id ids.Segment) (record, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.records.Get(record{id: id})
}

// visit opens a segment's record, and follows it if it moves meanwhile.
func (x *Index) visit(id ids.Segment, do func(record, io.ReaderAt) error) error {
	for last := (record{}); ; {
		r, ok := x.find(id)
		if !ok || r == last {
			return ErrNoCopy
		}
		switch err := x.use(r.volume, func(f diskfs.File) error { return do(r, f) }); {
		case errors.Is(err, syscall.EIO): // how a drive reports a sector that fails its own checksum
			return fault.Damaged.Errorf("cannot read segment %s: %w", id, err)
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		last = r
	}
}

// ID returns the disk's id.
func (x *Index) ID() ids.Disk { return x.disk }

// Read is [bucket.Bucket.Get] for a segment. Bytes that fail a checksum,
// or that the drive cannot read, give fault.Damaged.
func (x *Index) Read(id ids.Segment, position, length int64) (data []byte, err error) {
	err = x.visit(id, func(r record, f io.ReaderAt) error {
		n, err := bucket.Span(r.length, position, length)
		if err == nil && n > 0 {
			data, err = r.read(f, position, n)
		}
		return err
	})
	return data, err
}

// Verify checks a segment from end to end.
func (x *Index) Verify(id ids.Segment) error { return x.visit(id, record.verify) }

// List returns up to limit of the segments that follow after, in order.
func (x *Index) List(after ids.Segment, limit int) (entries []Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.records.AscendGreaterOrEqual(record{id: after}, func(r record) bool {
		if r.id != after {
			entries = append(entries, Entry{ID: r.id, Bytes: r.length})
		}
		return len(entries) < limit
	})
	return entries
}

// Usage is what a disk holds.
type Usage struct {
	Segments int
	// LiveBytes are in segments, and DeadBytes wait to be reclaimed.
	LiveBytes, DeadBytes int64
}

// Usage returns what the disk holds.
func (x *Index) Usage() Usage {
	x.mu.Lock()
	defer x.mu.Unlock()
	u := Usage{Segments: x.records.Len()}
	for _, v := range x.volumes {
		u.LiveBytes, u.DeadBytes = u.LiveBytes+v.live, u.DeadBytes+v.dead
	}
	return u
}
