package kv

import (
	"bytes"
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/google/btree"
)

// The limits on what one command may write. They are constants, not options, so that
// every node rejects the same commands.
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

// Tx buffers writes in memory on top of a Reader. Its reads see those writes. It is not
// safe for concurrent use, even for reading.
type Tx struct {
	base Reader
	// writes has the last write of each key.
	writes []Write
	// slots is a hash table from key to position in writes, plus 1; 0 is an empty slot.
	// Unlike a map, it copies no key. Its size is a power of two, and it is at most half
	// full.
	slots []int32
	// order indexes a prefix of writes by key. Most commands never scan, so only Scan
	// brings it up to date.
	order      *btree.BTreeG[sortedKey]
	bytes      int
	hasLongKey bool
}

// sortedKey is an item of Tx.order: a key and its index in Tx.writes.
type sortedKey struct {
	key   []byte
	index int
}

// NewTx returns an empty Tx over base.
func NewTx(base Reader) *Tx { return &Tx{base: base} }

// Grow makes room for that many more keys.
func (t *Tx) Grow(keys int) {
	t.writes = slices.Grow(t.writes, keys)
	need := 2 * (len(t.writes) + keys)
	if need > len(t.slots) {
		const fewest = 16
		t.slots = make([]int32, max(fewest, 1<<bits.Len(uint(need-1))))
		for at, w := range t.writes {
			*t.slot(w.Key) = int32(at + 1)
		}
	}
}

// The seed keeps clients from choosing keys that collide. No result depends on it.
var hashSeed = maphash.MakeSeed()

// slot returns the key's slot, or the empty one that it would take.
func (t *Tx) slot(key []byte) *int32 {
	for i := maphash.Bytes(hashSeed, key); ; i++ {
		s := &t.slots[i&uint64(len(t.slots)-1)]
		if *s == 0 || bytes.Equal(t.writes[*s-1].Key, key) {
			return s
		}
	}
}

// Set writes a key. The Tx, and later the store, keep both slices, so the caller must
// never change them.
func (t *Tx) Set(key, value []byte) { t.addWrite(Write{Key: key, Value: value}) }

// Delete removes a key. The slice is kept, as by Set.
func (t *Tx) Delete(key []byte) { t.addWrite(Write{Key: key, Deleted: true}) }

func (t *Tx) addWrite(w Write) {
	t.Grow(1)
	slot := t.slot(w.Key)
	if *slot != 0 {
		old := &t.writes[*slot-1]
		t.bytes += len(w.Value) - len(old.Value)
		*old = w
		return
	}
	t.writes = append(t.writes, w)
	*slot = int32(len(t.writes))
	t.bytes += len(w.Key) + len(w.Value)
	t.hasLongKey = t.hasLongKey || len(w.Key) > MaxKeyBytes
}

// MergeFrom moves other's writes to t, and leaves other empty.
func (t *Tx) MergeFrom(other *Tx) {
	if len(t.writes) == 0 {
		base := t.base
		*t = *other
		t.base = base
	} else {
		t.Grow(len(other.writes))
		for _, w := range other.writes {
			t.addWrite(w)
		}
	}
	other.Discard()
}

// Discard forgets every write.
func (t *Tx) Discard() { *t = Tx{base: t.base} }

// Writes yields the last write of each key, in the order in which the keys were first
// written.
func (t *Tx) Writes() iter.Seq[Write] { return slices.Values(t.writes) }

// Sorted returns the writes in key order.
func (t *Tx) Sorted() []Write {
	return slices.SortedFunc(t.Writes(), func(a, b Write) int { return bytes.Compare(a.Key, b.Key) })
}

// Size returns the number of keys written, and the total bytes of those keys and their
// values.
func (t *Tx) Size() (keys, size int) { return len(t.writes), t.bytes }

// ExceedsLimits reports whether t holds more than one command may write.
func (t *Tx) ExceedsLimits() bool {
	return t.hasLongKey || t.bytes > MaxCommandBytes || len(t.writes) > MaxCommandKeys
}

// Wrote reports whether t itself has set or deleted a key.
func (t *Tx) Wrote(key []byte) bool { return len(t.writes) > 0 && *t.slot(key) != 0 }

// Get implements [Reader].
func (t *Tx) Get(key []byte) ([]byte, bool, error) {
	if len(t.writes) > 0 {
		slot := *t.slot(key)
		if slot != 0 {
			w := t.writes[slot-1]
			return w.Value, !w.Deleted, nil
		}
	}
	return t.base.Get(key)
}

// Scan implements [Reader]. It does not see writes that visit makes.
func (t *Tx) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if t.order == nil {
		const degree = 16
		t.order = btree.NewG(degree, func(a, b sortedKey) bool { return bytes.Compare(a.key, b.key) < 0 })
	}
	for at := t.order.Len(); at < len(t.writes); at++ {
		t.order.ReplaceOrInsert(sortedKey{t.writes[at].Key, at})
	}
	var pending []Write
	t.order.AscendRange(sortedKey{key: from}, sortedKey{key: to}, func(p sortedKey) bool {
		pending = append(pending, t.writes[p.index])
		return true
	})
	return ScanWithOverlay(t.base, from, to, visit, func() (page []Write) {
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
