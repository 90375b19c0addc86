package planner

import (
	"iter"
	"math"
	"slices"
	"time"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/state"
)

const (
	// A round takes one window of fresh segments in the bucket, and so reads each in one request.
	// While the average partition would get less than shortRunBytes out of fewer than
	// shortRunExtents, it takes another window, up to maxFreshWindows. Each costs another request
	// for every segment, but saves far more rows.
	shortRunBytes   = 16 << 10
	shortRunExtents = 32
	maxFreshWindows = 32
	// Fresh segments are due once their extents take 1/indexShareDivisor of the memory that the
	// index has for them. The rest is for those that are being merged, and those that arrive meanwhile.
	indexShareDivisor = 3
	// minFreshWait is the least time for which a worker is told to wait for that.
	minFreshWait = 250 * time.Millisecond
)

var freshQueues = []state.Queue{{Location: state.InBucket, Level: metapb.LevelFresh}, freshOnDisks}

// mergeFreshJob merges a location's fresh segments. They are due when the oldest is overdue, when
// they crowd the index, or when there are as many as a round takes. So a flood of tiny segments is
// merged before it counts as a backlog. The round takes younger segments too. On disks, its
// worth of bytes is enough.
func (p *Planner) mergeFreshJob(b *jobBuilder, location state.Location) *metapb.Job {
	if !b.mayMerge(location) {
		return nil
	}
	q := state.Queue{Location: location, Level: metapb.LevelFresh}
	return p.roundJob(b, roundKey{queue: q}, func() []*summary {
		crowded := p.indexIsCrowded(b)
		if location == state.InBucket && !crowded && !p.mayBeDue(b, q) {
			return nil
		}
		queue := p.mergeable(b.view, q)
		if location == state.OnDisks && !b.disksOnly {
			queue = p.unbuffered(b.view)
		}
		inputs, full := b.gatherFresh(queue, location)
		var extents int64
		for _, s := range inputs {
			extents += s.extents
		}
		// It may be other segments that crowd the index, which no job can read now.
		crowded = crowded && (full || extents >= b.IndexCapacity()/indexShareDivisor/4)
		if len(inputs) > 0 && (crowded || b.overdue(inputs[0].committedMs) || len(inputs) >= maxFreshInputs ||
			location == state.OnDisks && (full || inputs[0].index <= p.pending.mergeNowIndex)) {
			return inputs
		}
		return nil
	})
}

// gatherFresh takes a round's segments from queue. full is set if it would take no more.
func (b *jobBuilder) gatherFresh(queue iter.Seq[*metapb.SegmentContents], location state.Location) (inputs []*summary, full bool) {
	// A worker ends a window between two partitions, so it does not quite fill it.
	window, windows := b.window(location)*99/100, int64(1)
	if location != state.InBucket {
		windows = freshWindows // reads from disks cost nothing
	}
	everything, covered := ids.Partition{Topic: ids.Topic(slices.Repeat([]byte{0xff}, len(ids.Topic{}))), Index: math.MaxInt32}, newCoverage()
	var memory, bytes, extents int64
	for c := range b.available(queue) {
		s := summarize(c)
		s.refresh(b.view)
		if len(inputs) > 0 && memory+s.memory() > windows*window {
			partitions := int64(covered.partitions())
			if windows >= maxFreshWindows || bytes >= partitions*shortRunBytes || extents >= partitions*shortRunExtents {
				return inputs, true
			}
			windows++
		}
		covered.add(c, ids.Partition{}, everything)
		inputs, memory, bytes, extents = append(inputs, s), memory+s.memory(), bytes+s.bytes, extents+s.extents
		if len(inputs) == maxFreshInputs {
			return inputs, true
		}
	}
	return inputs, false
}

// mayBeDue reports, without decoding them again, whether a queue's segments may be due by their
// age or their number.
func (p *Planner) mayBeDue(b *jobBuilder, q state.Queue) bool {
	all := p.summariesOf(b.view, q)
	due := func() bool {
		unleased := 0
		return len(all.list) >= maxSummaries || slices.ContainsFunc(all.list, func(s *summary) bool {
			if b.leased(resource{merge: s.id}) {
				return false
			}
			unleased++
			return unleased >= maxFreshInputs || b.overdue(s.committedMs)
		})
	}
	if !due() {
		return false
	}
	all.refresh(b.view, b.setAside)
	return due()
}

// untilCrowded returns how soon the fresh extents that no job has will take their share of the
// index, at the rate at which they have come.
func (p *Planner) untilCrowded(b *jobBuilder) time.Duration {
	var extents, unleased int64
	oldestMs := b.now.UnixMilli()
	for _, q := range freshQueues {
		for _, s := range p.summariesOf(b.view, q).list {
			extents, oldestMs = extents+s.extents, min(oldestMs, s.committedMs)
			if !b.leased(resource{merge: s.id}) {
				unleased += s.extents
			}
		}
	}
	room := b.IndexCapacity()/indexShareDivisor - unleased
	switch {
	case room <= 0:
		return 0
	case extents == 0:
		return b.Interval
	}
	elapsed := max(b.now.Sub(time.UnixMilli(oldestMs)), minFreshWait)
	return max(time.Duration(min(float64(elapsed)*float64(room)/float64(extents), float64(b.Interval))), 1)
}

// indexIsCrowded reports whether the fresh extents that no job has take their share of the index.
func (p *Planner) indexIsCrowded(b *jobBuilder) bool {
	if p.untilCrowded(b) > 0 {
		return false
	}
	for _, q := range freshQueues {
		p.summariesOf(b.view, q).refresh(b.view, b.setAside)
	}
	return p.untilCrowded(b) == 0
}

// freshWait returns how soon an idle worker must ask again, so that the index does not fill up
// between two requests, or zero for no limit.
func (p *Planner) freshWait(b *jobBuilder) time.Duration {
	if !b.Merging {
		return 0
	}
	wait := p.untilCrowded(b)
	if wait == 0 {
		return 0 // no job could take the segments, and asking sooner would not change that
	}
	return max(wait, minFreshWait)
}
