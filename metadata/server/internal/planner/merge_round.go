package planner

import (
	"maps"
	"math"
	"slices"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/state"
)

const (
	// A job of a round has at most maxJobRanges partitions. Over intermediate segments it has about
	// roundJobWindows windows, so that it keeps neither its worker nor its inputs for long.
	maxJobRanges    = 1 << 16
	roundJobWindows = 8
	// It has about roundJobExtents at most. A job spends most of its time waiting for the leader's
	// answers, so a round of millions keeps up only if many workers share it.
	roundJobExtents = 1 << 19
)

// roundKey says what a round merges: a queue's fresh segments (tier zero), or those of one tier.
type roundKey struct {
	queue state.Queue
	tier  uint32
}

// round is the merge of a set of segments, which jobs do one range of partitions at a time.
// However many partitions there are, each thus gets one run out of all those segments.
//
// A round ends when its last job has been handed out. Whatever a failed job leaves stays in its
// queue, for a later round.
type round struct {
	roundKey
	// inputs are oldest first.
	inputs     []*summary
	generation uint64
	// next is the lowest partition that no job has had.
	next ids.Partition
}

func newRound(key roundKey, inputs []*summary) *round {
	r := &round{roundKey: key, inputs: inputs, generation: math.MaxUint64}
	for _, s := range inputs {
		r.generation = min(r.generation, s.generation)
	}
	return r
}

// roundJob returns the next job of the round under way. If there is none, it starts one with the
// segments that choose returns.
func (p *Planner) roundJob(b *jobBuilder, key roundKey, choose func() []*summary) *metapb.Job {
	var job *metapb.Job
	r := p.rounds[key]
	if r != nil {
		job = r.nextJob(b)
	}
	if job == nil {
		r = newRound(key, choose())
		job = r.nextJob(b)
	}
	p.rounds[key] = r
	return job
}

// nextJob returns a job for the next range of partitions, or nil if none is left.
func (r *round) nextJob(b *jobBuilder) *metapb.Job {
	for {
		r.inputs = slices.DeleteFunc(r.inputs, func(s *summary) bool {
			lease := b.leases[resource{merge: s.id}]
			return s.last.Compare(r.next) < 0 || lease != nil && lease.round != r || b.isSetAside(s.id) ||
				!s.refresh(b.view) || !b.readable(s.id, b.disks, b.disksOnly)
		})
		if len(r.inputs) == 0 {
			return nil
		}
		job := r.cut(b)
		if job != nil {
			return job
		}
	}
}

// cut moves r.next past the next range of partitions. It returns the range's job, or nil if no
// input lists anything in it.
func (r *round) cut(b *jobBuilder) *metapb.Job {
	from, through := r.next, r.rangeEnd(b.window(r.queue.Location))
	covered, lowest := newCoverage(), map[*summary]ids.Partition{}
	for _, s := range r.inputs {
		if s.first.Compare(through) <= 0 {
			if p, ok := covered.add(b.Contents(s.id), from, through); ok {
				lowest[s] = p
			}
		}
	}
	jobs := max(1, (covered.extents+roundJobExtents-1)/roundJobExtents)
	limit := min(maxJobRanges, (covered.partitions()+jobs-1)/jobs)
	ranges, last := covered.ranges(limit)
	if covered.partitions() > limit {
		through = last
	}
	r.next = ids.Partition{Topic: through.Topic, Index: through.Index + 1}

	job := &metapb.MergeJob{Fresh: r.tier == 0, Tiers: true}
	for _, s := range r.inputs {
		if p, ok := lowest[s]; ok && p.Compare(through) <= 0 {
			job.Inputs = append(job.Inputs, &metapb.SegmentContents{Segment: s.id.Append(nil), Bytes: s.bytes, Tier: r.tier + 1, Origin: r.generation})
			job.Partial = job.GetPartial() || s.first.Compare(from) < 0 || s.last.Compare(through) > 0
			b.lease.inputs = append(b.lease.inputs, s.id)
			b.acquire(resource{merge: s.id})
		}
	}
	if len(job.GetInputs()) == 0 {
		return nil
	}
	job.Inputs[0].Topics, b.lease.round = ranges, r
	b.acquire(resource{part: b.lease})
	return &metapb.Job{Body: &metapb.Job_Merge{Merge: job}}
}

// rangeEnd returns the last partition for the next job. Each fresh segment has a little of most
// partitions, so a job takes all that it may. An intermediate segment has a narrow range, and the
// job ends where enough of them have.
func (r *round) rangeEnd(windowBytes int64) ids.Partition {
	byLast := slices.SortedFunc(slices.Values(r.inputs), func(a, b *summary) int { return a.last.Compare(b.last) })
	var total, taken int64
	for _, s := range byLast {
		total += s.memory()
	}
	for _, s := range byLast {
		taken += s.memory()
		if r.tier > 0 && taken >= roundJobWindows*windowBytes && total-taken >= roundJobWindows*windowBytes {
			return s.last
		}
	}
	return byLast[len(byLast)-1].last
}

// coverage has, for each partition, one range of offsets that covers its extents in some segments.
type coverage struct {
	byTopic map[ids.Topic]map[int32]offsetRange
	extents int
}

func newCoverage() *coverage { return &coverage{byTopic: map[ids.Topic]map[int32]offsetRange{}} }

type offsetRange struct{ from, to int64 }

// add covers a segment's extents in the partitions from one through another. It returns the lowest
// of those that has any.
func (c *coverage) add(contents *metapb.SegmentContents, from, through ids.Partition) (lowest ids.Partition, found bool) {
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
		ranges, first := c.byTopic[topic], int32(math.MaxInt32)
		if ranges == nil {
			ranges = map[int32]offsetRange{}
			c.byTopic[topic] = ranges
		}
		for i, index := range t.GetIndexes() {
			if index < least || index > most {
				continue
			}
			added := offsetRange{t.GetBases()[i], t.GetBases()[i] + t.GetLengths()[i]}
			if known, ok := ranges[index]; ok {
				added = offsetRange{min(known.from, added.from), max(known.to, added.to)}
			}
			ranges[index], first = added, min(first, index)
			c.extents++
		}
		p := ids.Partition{Topic: topic, Index: first}
		if first != math.MaxInt32 && (!found || p.Compare(lowest) < 0) {
			lowest, found = p, true
		}
	}
	return lowest, found
}

func (c *coverage) partitions() (n int) {
	for _, ranges := range c.byTopic {
		n += len(ranges)
	}
	return n
}

// ranges lists the ranges of up to limit partitions, the lowest, and returns the last of those.
func (c *coverage) ranges(limit int) (all []*metapb.TopicRanges, last ids.Partition) {
	for _, topic := range slices.SortedFunc(maps.Keys(c.byTopic), func(a, b ids.Topic) int { return slices.Compare(a[:], b[:]) }) {
		indexes := slices.Sorted(maps.Keys(c.byTopic[topic]))
		t := &metapb.TopicRanges{Topic: topic[:], Indexes: indexes[:min(len(indexes), limit)]}
		for _, index := range t.GetIndexes() {
			r := c.byTopic[topic][index]
			t.Bases, t.Lengths, last = append(t.Bases, r.from), append(t.Lengths, r.to-r.from), ids.Partition{Topic: topic, Index: index}
		}
		if len(t.GetIndexes()) > 0 {
			all, limit = append(all, t), limit-len(t.GetIndexes())
		}
	}
	return all, last
}
