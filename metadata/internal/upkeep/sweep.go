package upkeep

import (
	"context"
	"slices"
	"time"

	"virga/internal/metapb"
	"virga/metadata/internal/state"
)

const (
	// The bucket is listed once in this many delete delays, and in no fewer than
	// sweepRounds intervals.
	sweepDelays = 6
	sweepRounds = 30
	// shortestFloorLag is the least that the floor stays behind a new epoch. A
	// commit from below the floor ends its gateway's session, so this outlasts a
	// gateway's hearing of the epoch and its slowest upload.
	shortestFloorLag = 30 * time.Second
	// maxSuspects bounds what is remembered of a sweep. The next finds the rest.
	maxSuspects = 64 * state.MaxObjects
)

// sweep is the search for orphans. A listing yields suspects: objects with no
// row, most of which are about to be committed. Only if some stay so does the
// epoch rise, and later the floor, which makes them orphans. A cluster with no
// orphans thus proposes nothing.
type sweep struct {
	started  time.Time
	suspects []*metapb.Object
	// found is when the first of them was.
	found time.Time
	// epoch has been the cluster's at least since epochSeen.
	epoch     uint32
	epochSeen time.Time
}

func (p *Planner) sweepJob(o *offer) *metapb.Job {
	since := o.now.Sub(p.sweep.started)
	if o.taken(subject{sweep: true}) || since/sweepDelays < o.DeleteDelay || since/sweepRounds < o.Interval {
		return nil
	}
	o.hold(subject{sweep: true})
	p.sweep.started = o.now
	return &metapb.Job{Body: &metapb.Job_Sweep{Sweep: &metapb.SweepJob{}}}
}

// inspect takes a page of a listing.
func (p *Planner) inspect(ctx context.Context, objects []*metapb.Object) error {
	var orphans []*metapb.Object
	err := p.lockedView(func(v *view) {
		s := &p.sweep
		var suspects []*metapb.Object
		orphans, suspects = v.sort(objects)
		if len(s.suspects) == 0 {
			s.found = v.now
		}
		s.suspects = append(s.suspects, suspects[:min(len(suspects), maxSuspects-len(s.suspects))]...)
	})
	if err != nil {
		return err
	}
	return p.condemn(ctx, orphans)
}

// sort returns the objects that have no row: those below the floor, and the others.
func (v *view) sort(objects []*metapb.Object) (orphans, suspects []*metapb.Object) {
	floor := v.Cluster().GetEpochFloor()
	for _, o := range v.Strays(objects) {
		if metapb.SegmentID(o.GetSegment()).Epoch < floor {
			orphans = append(orphans, o)
		} else {
			suspects = append(suspects, o)
		}
	}
	return orphans, suspects
}

func (p *Planner) condemn(ctx context.Context, orphans []*metapb.Object) error {
	for page := range slices.Chunk(orphans, state.MaxObjects) {
		if err := p.options.Propose(ctx, &metapb.Chore{Body: &metapb.Chore_Condemn{Condemn: &metapb.Condemn{Objects: page}}}); err != nil {
			return err
		}
	}
	return nil
}

// condemnOrphans takes the suspects one step nearer to their verdict.
func (p *Planner) condemnOrphans(ctx context.Context) error {
	var orphans []*metapb.Object
	var step *metapb.SetEpoch
	err := p.lockedView(func(v *view) {
		s, cluster := &p.sweep, v.Cluster()
		if s.epochSeen.IsZero() || s.epoch != cluster.GetEpoch() {
			s.epoch, s.epochSeen = cluster.GetEpoch(), v.now
		}
		orphans, s.suspects = v.sort(s.suspects)
		switch {
		case len(s.suspects) == 0 || v.now.Sub(s.found) < v.Interval:
		case cluster.GetEpochFloor() == s.epoch:
			step = &metapb.SetEpoch{Epoch: s.epoch + 1}
		case v.now.Sub(s.epochSeen) >= max(shortestFloorLag, v.DeleteDelay):
			step = &metapb.SetEpoch{Floor: s.epoch}
		}
	})
	if err == nil && step != nil {
		err = p.options.Propose(ctx, &metapb.Chore{Body: &metapb.Chore_SetEpoch{SetEpoch: step}})
	}
	if err != nil {
		return err
	}
	return p.condemn(ctx, orphans)
}
