package ids

import (
	"iter"
	"math/bits"
)

const pagePartitions = 16

// PartitionMap is a map by partition that keeps a topic's neighbouring partitions together. Requests
// list partitions in order, so with 100,000 of them it misses the processor's cache far less often
// than a plain map. The zero value is empty. Even Get is not safe for concurrent use.
type PartitionMap[V any] struct {
	// pages are keyed by their first partition.
	pages map[Partition]*page[V]
	count int
	// recent is the page that was found last, which begins at recentFirst.
	recent      *page[V]
	recentFirst Partition
}

type page[V any] struct {
	present uint16
	values  [pagePartitions]V
}

func pageOf(p Partition) (first Partition, slot int32) {
	slot = p.Index & (pagePartitions - 1)
	return Partition{Topic: p.Topic, Index: p.Index - slot}, slot
}

// page returns the page that begins at first, or nil.
func (m *PartitionMap[V]) page(first Partition) *page[V] {
	if m.recent == nil || m.recentFirst != first {
		m.recent, m.recentFirst = m.pages[first], first
	}
	return m.recent
}

// Len returns the number of partitions in the map.
func (m *PartitionMap[V]) Len() int { return m.count }

// Get returns p's value, or the zero value if it has none.
func (m *PartitionMap[V]) Get(p Partition) (value V) {
	first, slot := pageOf(p)
	pg := m.page(first)
	if pg == nil {
		return value
	}
	return pg.values[slot]
}

// Set gives p a value.
func (m *PartitionMap[V]) Set(p Partition, value V) {
	first, slot := pageOf(p)
	pg := m.page(first)
	if pg == nil {
		if m.pages == nil {
			m.pages = map[Partition]*page[V]{}
		}
		pg = &page[V]{}
		m.pages[first] = pg
	}
	if pg.present&(1<<slot) == 0 {
		m.count++
	}
	pg.present |= 1 << slot
	pg.values[slot] = value
}

// Delete removes p, if it is there.
func (m *PartitionMap[V]) Delete(p Partition) {
	first, slot := pageOf(p)
	pg := m.page(first)
	if pg == nil || pg.present&(1<<slot) == 0 {
		return
	}
	var zero V
	pg.present &^= 1 << slot
	pg.values[slot] = zero
	m.count--
	if pg.present == 0 {
		delete(m.pages, first)
		m.recent = nil
	}
}

// All yields the entries in no particular order. The loop may delete the one that it is at.
func (m *PartitionMap[V]) All() iter.Seq2[Partition, V] {
	return func(yield func(Partition, V) bool) {
		for first, pg := range m.pages {
			for left := pg.present; left != 0; left &= left - 1 {
				slot := bits.TrailingZeros16(left)
				if !yield(Partition{Topic: first.Topic, Index: first.Index + int32(slot)}, pg.values[slot]) {
					return
				}
			}
		}
	}
}
