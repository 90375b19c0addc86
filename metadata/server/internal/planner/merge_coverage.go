package planner

import (
	"maps"
	"math"
	"slices"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// coverage has, for each partition, one range of offsets that covers its extents in some segments.
type coverage struct {
	byTopic map[ids.Topic]map[int32]offsetRange
	extents int
}

func newCoverage() *coverage { return &coverage{byTopic: map[ids.Topic]map[int32]offsetRange{}} }

type offsetRange struct {
	from, to int64
	extents  int
}

// add covers a segment's extents in the partitions from one through another.
func (c *coverage) add(contents *metapb.SegmentContents, from, through ids.Partition) {
	for _, t := range contents.GetTopics() {
		topic := metapb.TopicID(t.GetTopic())
		least, most := int32(0), int32(math.MaxInt32)
		if (ids.Partition{Topic: topic, Index: most}).Compare(from) < 0 || (ids.Partition{Topic: topic}).Compare(through) > 0 {
			continue
		}
		if topic == from.Topic {
			least = from.Index
		}
		if topic == through.Topic {
			most = through.Index
		}
		ranges := c.byTopic[topic]
		if ranges == nil {
			ranges = map[int32]offsetRange{}
			c.byTopic[topic] = ranges
		}
		for i, index := range t.GetIndexes() {
			if index < least || index > most {
				continue
			}
			added := offsetRange{t.GetBases()[i], t.GetBases()[i] + t.GetLengths()[i], 1}
			if known, ok := ranges[index]; ok {
				added = offsetRange{min(known.from, added.from), max(known.to, added.to), known.extents + 1}
			}
			ranges[index] = added
			c.extents++
		}
	}
}

func (c *coverage) partitions() (n int) {
	for _, ranges := range c.byTopic {
		n += len(ranges)
	}
	return n
}

// take removes the ranges of the lowest partitions, until it has maxJobRanges of them or at least so many
// extents. It returns them, and the last partition.
func (c *coverage) take(extents int) (all []*metapb.TopicRanges, last ids.Partition) {
	room := maxJobRanges
	for _, topic := range slices.SortedFunc(maps.Keys(c.byTopic), func(a, b ids.Topic) int { return slices.Compare(a[:], b[:]) }) {
		if room == 0 || extents <= 0 {
			break
		}
		ranges, t := c.byTopic[topic], &metapb.TopicRanges{Topic: topic[:]}
		for _, index := range slices.Sorted(maps.Keys(ranges)) {
			if room == 0 || extents <= 0 {
				break
			}
			r := ranges[index]
			t.Indexes, t.Bases, t.Lengths = append(t.Indexes, index), append(t.Bases, r.from), append(t.Lengths, r.to-r.from)
			room, extents, last = room-1, extents-r.extents, ids.Partition{Topic: topic, Index: index}
			delete(ranges, index)
		}
		if len(t.GetIndexes()) > 0 {
			all = append(all, t)
		}
	}
	return all, last
}
