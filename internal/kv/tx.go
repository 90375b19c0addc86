package kv

import (
	"bytes"
	"iter"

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

// Tx holds writes in memory on top of a Reader, and reads through them.
type Tx struct {
	base    Reader
	writes  *btree.BTreeG[Write]
	bytes   int
	longKey bool
}

// NewTx returns an empty Tx over base.
func NewTx(base Reader) *Tx {
	const degree = 16
	return &Tx{base: base, writes: btree.NewG(degree, func(a, b Write) bool { return bytes.Compare(a.Key, b.Key) < 0 })}
}

// Set writes a key. The Tx keeps both slices.
func (t *Tx) Set(key, value []byte) { t.put(Write{Key: key, Value: value}) }

// Delete removes a key. The Tx keeps the slice.
func (t *Tx) Delete(key []byte) { t.put(Write{Key: key, Deleted: true}) }

func (t *Tx) put(w Write) {
	old, _ := t.writes.ReplaceOrInsert(w)
	t.bytes += len(w.Key) + len(w.Value) - len(old.Key) - len(old.Value)
	t.longKey = t.longKey || len(w.Key) > MaxKeyBytes
}

// Absorb repeats other's writes in t.
func (t *Tx) Absorb(other *Tx) {
	for w := range other.Writes() {
		t.put(w)
	}
}

// Discard forgets every write.
func (t *Tx) Discard() {
	t.writes.Clear(false)
	t.bytes, t.longKey = 0, false
}

// Writes yields the pending writes in key order.
func (t *Tx) Writes() iter.Seq[Write] {
	return func(yield func(Write) bool) { t.writes.Ascend(yield) }
}

// Size returns how many keys are written, and their bytes with their values.
func (t *Tx) Size() (keys, size int) { return t.writes.Len(), t.bytes }

// Oversize reports whether t holds more than one command may write.
func (t *Tx) Oversize() bool {
	return t.longKey || t.bytes > MaxCommandBytes || t.writes.Len() > MaxCommandKeys
}

// Get implements [Reader].
func (t *Tx) Get(key []byte) ([]byte, bool, error) {
	if w, ok := t.writes.Get(Write{Key: key}); ok {
		return w.Value, !w.Deleted, nil
	}
	return t.base.Get(key)
}

// Scan implements [Reader]. It does not see writes that visit makes.
func (t *Tx) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	var pending []Write
	t.writes.AscendRange(Write{Key: from}, Write{Key: to}, func(w Write) bool {
		pending = append(pending, w)
		return true
	})
	more := true
	visitPending := func() {
		w := pending[0]
		pending = pending[1:]
		more = w.Deleted || visit(w.Key, w.Value)
	}
	err := t.base.Scan(from, to, func(key, value []byte) bool {
		for more && len(pending) > 0 && bytes.Compare(pending[0].Key, key) < 0 {
			visitPending()
		}
		switch {
		case !more:
		case len(pending) > 0 && bytes.Equal(pending[0].Key, key):
			visitPending()
		default:
			more = visit(key, value)
		}
		return more
	})
	for err == nil && more && len(pending) > 0 {
		visitPending()
	}
	return err
}

// Empty is a Reader with no keys. A Tx over it is a whole store for a test.
type Empty struct{}

// Get implements [Reader].
func (Empty) Get([]byte) ([]byte, bool, error) { return nil, false, nil }

// Scan implements [Reader].
func (Empty) Scan(_, _ []byte, _ func(key, value []byte) bool) error { return nil }
