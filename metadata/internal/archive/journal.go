package archive

import (
	"slices"
	"sync"
)

const (
	// maxJournalBytes bounds a journal. At the bound it starts afresh, and the
	// next link has to be a snapshot.
	maxJournalBytes = 16 << 20
	// keyOverheadBytes is about what the map adds to a key.
	keyOverheadBytes = 48
)

// Journal remembers which rows have changed since the archive's end. Every
// member keeps one, so that a new leader can carry on with a chunk. The zero
// Journal is ready for use.
type Journal struct {
	mu sync.Mutex
	// keys holds every key that changed after from and up to last, with the index
	// of its last change.
	keys       map[string]uint64
	from, last uint64
	bytes      int
}

// Note adds the keys that a command changed, before a view can show the change.
// previous is the index of the change before it. If the journal has not seen
// that one, the member has restarted or has been sent a whole state.
func (j *Journal) Note(previous, index uint64, keys [][]byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.keys == nil || previous != j.last {
		j.restart(previous)
	}
	for _, key := range keys {
		if _, known := j.keys[string(key)]; !known {
			j.bytes += len(key) + keyOverheadBytes
		}
		j.keys[string(key)] = index
	}
	if j.last = index; j.bytes > maxJournalBytes {
		j.restart(index)
	}
}

func (j *Journal) restart(index uint64) {
	j.keys, j.from, j.last, j.bytes = map[string]uint64{}, index, index, 0
}

// Between returns, in order, at least the keys that changed after from and up to
// to. It returns false if it cannot tell.
func (j *Journal) Between(from, to uint64) (keys []string, complete bool) {
	if from == to {
		return nil, true
	}
	j.mu.Lock()
	complete = j.from <= from && to <= j.last
	for key, index := range j.keys {
		if complete && index > from {
			keys = append(keys, key)
		}
	}
	j.mu.Unlock()
	slices.Sort(keys)
	return keys, complete
}

// Forget drops the changes up to an index that has been archived.
func (j *Journal) Forget(through uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.from = max(j.from, through)
	for key, index := range j.keys {
		if index <= through {
			delete(j.keys, key)
			j.bytes -= len(key) + keyOverheadBytes
		}
	}
}
