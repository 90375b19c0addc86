package state

import "slices"

const pagePartitions = 16

// freshTopic has those of a topic's partitions that have records in the fresh log. Commits list them
// in order, so pages miss the processor's cache far less often than a map would.
type freshTopic struct {
	// pages is by partition index. A page without a partition is nil.
	pages []*partitionPage
	count int
	// last is the index of the last segment with a record of the topic.
	last uint64
}

type partitionPage [pagePartitions]*freshPartition

// partition returns nil if t is nil or lacks the partition.
func (t *freshTopic) partition(index int32) *freshPartition {
	page := int(index / pagePartitions)
	if t == nil || index < 0 || page >= len(t.pages) || t.pages[page] == nil {
		return nil
	}
	return t.pages[page][index%pagePartitions]
}

func (t *freshTopic) add(index int32, part *freshPartition) {
	page := int(index / pagePartitions)
	if page >= len(t.pages) {
		t.pages = slices.Grow(t.pages, page+1-len(t.pages))[:page+1]
	}
	if t.pages[page] == nil {
		t.pages[page] = &partitionPage{}
	}
	t.pages[page][index%pagePartitions] = part
	t.count++
}

func (t *freshTopic) remove(index int32) {
	page := t.pages[index/pagePartitions]
	page[index%pagePartitions] = nil
	if *page == (partitionPage{}) {
		t.pages[index/pagePartitions] = nil
	}
	t.count--
}

// next returns the first of its partitions in [from, to), or to. t may be nil.
func (t *freshTopic) next(from, to int32) int32 {
	for index := int(from); t != nil && index < min(int(to), len(t.pages)*pagePartitions); index++ {
		page := t.pages[index/pagePartitions]
		if page == nil {
			index |= pagePartitions - 1
		} else if page[index%pagePartitions] != nil {
			return int32(index)
		}
	}
	return to
}
