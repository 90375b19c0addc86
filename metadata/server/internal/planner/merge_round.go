package planner

import (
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
	// ahead has what the inputs hold from there through aheadThrough, which the next jobs take
	// jobExtents at a time. It saves decoding the inputs for each.
	ahead        *coverage
	aheadThrough ids.Partition
	jobExtents   int
}

func newRound(key roundKey, inputs []*summary) *round {
	r := &round{roundKey: key, inputs: inputs, generation: math.MaxUint64, ahead: newCoverage()}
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
	if r.ahead.partitions() == 0 {
		r.lookAhead(b)
	}
	from := r.next
	ranges, through := r.ahead.take(r.jobExtents)
	if r.ahead.partitions() == 0 {
		through = r.aheadThrough
	}
	r.next = ids.Partition{Topic: through.Topic, Index: through.Index + 1}

	job := &metapb.MergeJob{Fresh: r.tier == 0, Tiers: true}
	for _, s := range r.inputs {
		if len(ranges) > 0 && s.first.Compare(through) <= 0 {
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

// lookAhead reads the inputs for the next jobs, and divides what they hold evenly.
func (r *round) lookAhead(b *jobBuilder) {
	r.ahead, r.aheadThrough = newCoverage(), r.rangeEnd(b.window(r.queue.Location))
	for _, s := range r.inputs {
		if s.first.Compare(r.aheadThrough) <= 0 {
			r.ahead.add(b.Contents(s.id), r.next, r.aheadThrough)
		}
	}
	jobs := max(1, (r.ahead.extents+roundJobExtents-1)/roundJobExtents)
	r.jobExtents = (r.ahead.extents + jobs - 1) / jobs
}

// rangeEnd returns the last partition to look ahead to. Each fresh segment has a little of most
// partitions, so that is their last. An intermediate segment has a narrow range, and a job ends
// where enough of them have.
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
