package kv

import (
	"bytes"
	"iter"
	"slices"

	"github.com/google/btree"
)

// What one command may write. The limits are constants of the state machine, so
// that every node refuses the same commands whatever its options.
const (
	MaxCommandBytes = 4 << 20
	MaxCommandKeys  = 20_000
	// MaxKeyBytes fits a Kafka string and a prefix, within Badger's own limit.
	MaxKeyBytes = 64_000
)

// Write is a pending change to one key.
type Write struct {
	Key, Value []byte
	Deleted    bool
}

// Tx holds writes in memory on top of a Reader, and reads through them. Not even
// its reads are safe for concurrent use.
type Tx struct {
	base Reader
	// writes has the last write of each key, and places says where.
	writes []Write
	places map[string]int
	// order sorts the first of the places. Most commands never scan, so it is
	// brought up to date only when one does.
	order   *btree.BTreeG[place]
	bytes   int
	longKey bool
}

type place struct {
	key []byte
	at  int
}

// NewTx returns an empty Tx over base.
func NewTx(base Reader) *Tx { return &Tx{base: base} }

// Grow makes room for that many more keys, in a Tx that has none yet.
func (t *Tx) Grow(keys int) {
	if len(t.writes) == 0 {
		t.writes, t.places = make([]Write, 0, keys), make(map[string]int, keys)
	}
}

// Set writes a key. Both slices are kept, by the store too, and must never change.
func (t *Tx) Set(key, value []byte) { t.put(Write{Key: key, Value: value}) }

// Delete removes a key. The slice is kept, as by Set.
func (t *Tx) Delete(key []byte) { t.put(Write{Key: key, Deleted: true}) }

func (t *Tx) put(w Write) {
	if at, found := t.places[string(w.Key)]; found {
		t.bytes += len(w.Value) - len(t.writes[at].Value)
		t.writes[at] = w
		return
	}
	if t.places == nil {
		t.places = map[string]int{}
	}
	t.places[string(w.Key)] = len(t.writes)
	t.writes = append(t.writes, w)
	t.bytes += len(w.Key) + len(w.Value)
	t.longKey = t.longKey || len(w.Key) > MaxKeyBytes
}

// Absorb moves other's writes to t, and leaves other empty.
func (t *Tx) Absorb(other *Tx) {
	if len(t.writes) == 0 {
		base := t.base
		*t = *other
		t.base = base
	} else {
		for _, w := range other.writes {
			t.put(w)
		}
	}
	other.Discard()
}

// Discard forgets every write.
func (t *Tx) Discard() { *t = Tx{base: t.base} }

// Writes yields the last write of each key, in the order of their first.
func (t *Tx) Writes() iter.Seq[Write] { return slices.Values(t.writes) }

// Sorted returns the writes in key order.
func (t *Tx) Sorted() []Write {
	return slices.SortedFunc(t.Writes(), func(a, b Write) int { return bytes.Compare(a.Key, b.Key) })
}

// Size returns how many keys are written, and their bytes with their values.
func (t *Tx) Size() (keys, size int) { return len(t.writes), t.bytes }

// Oversize reports whether t holds more than one command may write.
func (t *Tx) Oversize() bool {
	return t.longKey || t.bytes > MaxCommandBytes || len(t.writes) > MaxCommandKeys
}

// Get implements [Reader].
func (t *Tx) Get(key []byte) ([]byte, bool, error) {
	if at, found := t.places[string(key)]; found {
		return t.writes[at].Value, !t.writes[at].Deleted, nil
	}
	return t.base.Get(key)
}

// Scan implements [Reader]. It does not see writes that visit makes.
func (t *Tx) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if t.order == nil {
		const degree = 16
		t.order = btree.NewG(degree, func(a, b place) bool { return bytes.Compare(a.key, b.key) < 0 })
	}
	for at := t.order.Len(); at < len(t.writes); at++ {
		t.order.ReplaceOrInsert(place{t.writes[at].Key, at})
	}
	var pending []Write
	t.order.AscendRange(place{key: from}, place{key: to}, func(p place) bool {
		pending = append(pending, t.writes[p.at])
		return true
	})
	return ScanUnder(t.base, from, to, visit, func() (page []Write) {
		page, pending = pending, nil
		return page
	})
}

// Empty is a Reader with no keys. A Tx over it is a whole store for a test.
type Empty struct{}

// Get implements [Reader].
func (Empty) Get([]byte) ([]byte, bool, error) { return nil, false, nil }

// Scan implements [Reader].
func (Empty) Scan(_, _ []byte, _ func(key, value []byte) bool) error { return nil }
