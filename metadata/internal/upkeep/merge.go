package upkeep

import (
	"iter"
	"time"

	"virga/internal/metapb"
	"virga/metadata/internal/state"
)

// The size of a merge. A worker reads its inputs a window at a time, in the order
// of their partitions, so more windows mean longer runs and more, smaller reads.
const (
	freshWindows = 8
	shortWindows = 128

	maxFreshInputs = 1024
	// maxShortInputs is also how many extents a slow partition collects before
	// they become one.
	maxShortInputs = 256
	// maxJobExtents bounds the job's message, and the worker's list of ranges.
	maxJobExtents = 1 << 17

	// A segment is rewritten once it has held removed records for this many times
	// merge.after.ms, so that removals that come close together cost one rewrite.
	scrubAfterMerges = 10

	// maxQueueScan bounds each look at a queue.
	maxQueueScan = 8192
)

// inputs gathers the segments of a merge.
type inputs struct {
	segments       []*metapb.Contents
	bytes, extents int64
	// full is set when one of the limits has been reached.
	full bool
}

// gather takes segments that no job has, until the merge is full.
func (o *offer) gather(queue iter.Seq[*metapb.Contents], maxInputs int, windows int64) (in inputs) {
	scanned := 0
	for c := range queue {
		if !o.taken(subject{merge: metapb.SegmentID(c.GetSegment())}) {
			in.segments, in.bytes, in.extents = append(in.segments, c), in.bytes+c.GetBytes(), in.extents+int64(c.GetExtents())
			in.full = len(in.segments) >= maxInputs || in.bytes >= windows*o.windowBytes || in.extents >= maxJobExtents
		}
		if scanned++; in.full || scanned >= maxQueueScan {
			break
		}
	}
	return in
}

func (o *offer) merge(in inputs, fresh bool) *metapb.Job {
	if len(in.segments) == 0 {
		return nil
	}
	for _, c := range in.segments {
		o.hold(subject{merge: metapb.SegmentID(c.GetSegment())})
	}
	return &metapb.Job{Body: &metapb.Job_Merge{Merge: &metapb.MergeJob{Inputs: in.segments, Fresh: fresh}}}
}

// level yields a level's segments, and moves head up to the first.
func (v *view) level(level uint32, head *uint64) iter.Seq[*metapb.Contents] {
	return func(yield func(*metapb.Contents) bool) {
		first := true
		for c := range v.Level(level, *head) {
			if first {
				*head, first = c.GetIndex(), false
			}
			if !yield(c) {
				return
			}
		}
	}
}

func (v *view) overdue(c *metapb.Contents) bool {
	return v.now.Sub(time.UnixMilli(c.GetCommittedMs())) >= v.MergeAfter
}

// mergeFreshJob starts when the oldest fresh segment is due, or when the index
// holds a whole job's worth of their extents. It takes the younger ones too.
func (p *Planner) mergeFreshJob(o *offer) *metapb.Job {
	if !o.Merging {
		return nil
	}
	in := o.gather(o.level(state.LevelFresh, &p.heads.fresh), maxFreshInputs, freshWindows)
	if len(in.segments) == 0 || !o.overdue(in.segments[0]) && in.extents < maxJobExtents {
		return nil
	}
	return o.merge(in, true)
}

// mergeShortJob starts only with a full job, however long that takes to gather:
// its output is final, so the more inputs, the fewer extents for good.
func (p *Planner) mergeShortJob(o *offer) *metapb.Job {
	if !o.Merging {
		return nil
	}
	if in := o.gather(o.level(state.LevelShort, &p.heads.short), maxShortInputs, shortWindows); in.full {
		return o.merge(in, false)
	}
	return nil
}

// scrubJob rewrites segments so that their removed records can leave the bucket.
// Once one is due it takes the others that hold waste by now, to merge them too.
func (p *Planner) scrubJob(o *offer) *metapb.Job {
	if !o.Merging {
		return nil
	}
	return o.merge(o.gather(func(yield func(*metapb.Contents) bool) {
		due := false
		for id, since := range o.Wasteful() {
			due = due || !o.taken(subject{merge: id}) && o.now.Sub(since)/scrubAfterMerges >= o.MergeAfter
			if since.After(o.now) || !due && !o.taken(subject{merge: id}) || !yield(o.Contents(id)) {
				return
			}
		}
	}, maxShortInputs, shortWindows), false)
}

func (p *Planner) deleteJob(o *offer) *metapb.Job {
	job, scanned := &metapb.DeleteJob{}, 0
	for f, deletable := range o.Freed(p.heads.freed, o.now, o.DeleteDelay) {
		if scanned == 0 {
			p.heads.freed = f.GetIndex()
		}
		if scanned++; !deletable || len(job.Segments) == state.MaxObjects || scanned > maxQueueScan {
			break
		}
		if s := (subject{remove: metapb.SegmentID(f.GetSegment())}); !o.taken(s) {
			o.hold(s)
			job.Segments = append(job.Segments, f.GetSegment())
		}
	}
	if len(job.GetSegments()) == 0 {
		return nil
	}
	return &metapb.Job{Body: &metapb.Job_Delete{Delete: job}}
}
