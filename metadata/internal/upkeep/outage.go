package upkeep

import (
	"time"

	"virga/internal/metapb"
	"virga/metadata/internal/state"
)

// outageAfter is how long the archive, which is written every second, must have
// been stuck for the bucket to count as down.
const outageAfter = 10 * time.Second

// outage has since when the archive has been seen to lack changes and end at archived.
type outage struct {
	archived uint64
	since    time.Time
}

// bucketDown reports whether jobs are to keep away from the bucket, where they
// would only tie up the workers that segments on disks need.
func (p *Planner) bucketDown(v *view) bool {
	o, archived := &p.outage, v.Cluster().GetArchived()
	switch {
	case !v.Unarchived():
		*o = outage{}
	case o.since.IsZero() || o.archived != archived:
		*o = outage{archived: archived, since: v.now}
	case v.now.Sub(o.since) >= outageAfter:
		for level := range state.LevelFinal + 1 {
			for range p.queued(v, state.Queue{Shelf: state.OnDisks, Level: level}) {
				return true
			}
		}
		for range v.Evicted(p.heads.evicted) {
			return true
		}
	}
	return false
}

// evictJob deletes copies as deleteJob does objects: after the delay, and once the
// archive knows, so that a restore finds the disks as it expects. Neither wait is
// what justifies a deletion, and neither is worth a full disk. So when one is short
// of room the delay is waived, and with the bucket down the archive too.
func (p *Planner) evictJob(o *offer) *metapb.Job {
	job, scanned, pressed := &metapb.EvictJob{}, 0, o.fleet.pressed()
	for f, archived := range o.Evicted(p.heads.evicted) {
		if scanned == 0 {
			p.heads.evicted = f.GetIndex()
		}
		due := archived && (pressed || o.now.Sub(time.UnixMilli(f.GetFreedMs())) >= o.DeleteDelay) || pressed && o.disksOnly
		if scanned++; !due || len(job.Copies) == state.MaxObjects || scanned > maxQueueScan {
			break
		}
		if s := (subject{evict: metapb.SegmentID(f.GetSegment())}); !o.taken(s) {
			o.hold(s)
			job.Copies = append(job.Copies, f)
		}
	}
	if len(job.GetCopies()) == 0 {
		return nil
	}
	return &metapb.Job{Body: &metapb.Job_Evict{Evict: job}}
}
