package server

import (
	"sync"
	"time"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/internal/property"
	"virga/internal/sleep"
	"virga/metadata/server/internal/state"
	"virga/metadata/server/kv"
)

// A link costs a PUT, and holds every change so far. So the changes that a restore can do
// without wait for another change's link, at most this long. Any other is due at once.
const (
	// rewriteDelay is for housekeeping, and for an auto topic's commits from disks, whose records
	// a merge is about to move to the bucket. It outlasts the five seconds between a consumer's
	// offset commits, so that those links serve. A compaction on a full disk waits only a little longer.
	rewriteDelay = 6 * time.Second
	// replayDelay is for commits that a restore replays at the same offsets, and for housekeeping
	// within a billed bucket, which shares their links. It limits what consumers read again, since replayed
	// records have a new leader epoch, and how far read replicas are behind. For commits, busyDelay
	// replaces it once so much waits that a link adds little to the cost, and freeDelay where links cost nothing.
	replayDelay             = 15 * time.Second
	busyDelay, freeDelay    = 1500 * time.Millisecond, time.Second
	busySegments, busyBytes = 16, 16 << 20
	bookkeepingDelay        = 10 * time.Minute
	// deleteDelayShare is how many times housekeeping's wait must fit in the delete delay.
	deleteDelayShare = 10
)

// A link is due at once when the waiting changes reach one of these limits, which keep a
// replay short and the journal small.
const (
	maxWaitingSegments = 128
	maxWaitingBytes    = 64 << 20
	maxWaitingKeys     = 50_000
)

// archiveSchedule decides when the next link is due. The applier tells it of each change, and
// the archiver of each link.
type archiveSchedule struct {
	// sooner wakes the archiver when the next link has become due earlier.
	sooner chan struct{}
	server *Server

	mu      sync.Mutex
	waiting waitingChanges
	// writingDue is when the link that is being written was due, or zero.
	writingDue time.Time
}

// waitingChanges sums up the changes that no link has taken yet.
type waitingChanges struct {
	// due is zero if there are none.
	due            time.Time
	segments, keys int
	bytes          int64
	// firstInBucket is when the first of the commits in the bucket came.
	firstInBucket    time.Time
	segmentsInBucket int
	// sources has the origin of each partition's commits.
	sources ids.PartitionMap[commitSource]
}

// commitSource is one gateway's lane to the bucket. All lanes to disks are one, without a lease.
type commitSource struct {
	known bool
	lease ids.Lease
	lane  ids.Lane
}

// newArchiveSchedule begins with a link due, since the last leader may have left any change.
func newArchiveSchedule(s *Server) *archiveSchedule {
	return &archiveSchedule{sooner: make(chan struct{}, 1), server: s, waiting: waitingChanges{due: time.Now()}}
}

// add notes a change that views already show.
func (s *archiveSchedule) add(effect state.ArchiveEffect) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, now := &s.waiting, time.Now()
	if !w.due.IsZero() && !w.due.After(now) {
		return
	}
	var delay time.Duration
	switch effect.Kind {
	case state.PlainCommit:
		delay = s.addCommit(effect.ID, effect.Commit)
	case state.Rewrite, state.RewriteOffDisks:
		delay = rewriteDelay
		// A bucket that bills for requests does not fill up, so nothing waits for its space.
		if effect.Kind == state.Rewrite && s.server.options.Billed {
			delay = replayDelay
		}
		// The segments that it frees must not be kept past the delete delay.
		delay = min(delay, s.server.deleteDelay()/deleteDelayShare)
	case state.Bookkeeping:
		delay = bookkeepingDelay
	case state.OtherChange:
	}
	w.keys += len(effect.Keys)
	if w.segments >= maxWaitingSegments || w.bytes >= maxWaitingBytes || w.keys >= maxWaitingKeys {
		delay = 0
	}
	due := earliest(w.due, now.Add(delay))
	switch {
	case w.firstInBucket.IsZero():
	case !s.server.options.Billed:
		due = earliest(due, w.firstInBucket.Add(freeDelay))
	case w.segmentsInBucket >= busySegments || w.bytes >= busyBytes:
		due = earliest(due, latest(now, w.firstInBucket.Add(busyDelay)))
	}
	if !due.Equal(w.due) {
		w.due = due
		sleep.Wake(s.sooner)
	}
}

// addCommit returns how long a plain commit may wait. A replay knows the order of commits only
// within a lane, and finds none from disks. So a commit cannot wait if one from another source
// already does for the same partition.
func (s *archiveSchedule) addCommit(id *metapb.CommandID, c *metapb.Commit) time.Duration {
	w := &s.waiting
	w.segments, w.bytes = w.segments+1, w.bytes+c.GetSegmentBytes()
	source, delay := commitSource{known: true}, rewriteDelay
	inBucket := c.GetPlacement().InBucket()
	if inBucket {
		source, delay = commitSource{true, ids.Lease(id.GetLease()), ids.Lane(id.GetLane())}, replayDelay
		w.firstInBucket, w.segmentsInBucket = earliest(w.firstInBucket, time.Now()), w.segmentsInBucket+1
	}
	var auto ids.Topic // the last topic that was found to be
	for _, part := range c.GetPartitions() {
		p := part.GetId().Partition()
		earlier := w.sources.Get(p)
		switch {
		case earlier.known && earlier != source:
			return 0
		case earlier.known, inBucket, p.Topic == auto:
		case s.server.isAutoTopic(p.Topic):
			auto = p.Topic
		default:
			return 0
		}
		w.sources.Set(p, source)
	}
	return delay
}

// due returns when the next link is due, or zero if no change waits.
func (s *archiveSchedule) due() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting.due
}

// beginLink takes the waiting changes for a link. Its view must be opened afterwards, and it
// must be tried until it is written.
func (s *archiveSchedule) beginLink() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writingDue, s.waiting = earliest(s.writingDue, s.waiting.due), waitingChanges{}
}

// noteWriting notes that a link is being written, whether or not a change was due.
func (s *archiveSchedule) noteWriting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writingDue = earliest(s.writingDue, time.Now())
}

// endLink notes that the archive has the changes that beginLink took.
func (s *archiveSchedule) endLink() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writingDue = time.Time{}
}

// restart makes a link due from now on, however long one has been due.
func (s *archiveSchedule) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting.due, s.writingDue = time.Now(), time.Time{}
}

// overdue returns for how long a link has been due, or zero if none is.
func (s *archiveSchedule) overdue() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := earliest(s.writingDue, s.waiting.due)
	if due.IsZero() {
		return 0
	}
	return max(time.Since(due), 0)
}

// earliest returns the earlier time, of those that are not zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// isAutoTopic reports whether a topic's storage mode is auto. It is false if the store fails.
func (s *Server) isAutoTopic(id ids.Topic) (auto bool) {
	err := s.viewProperties(func(v *state.View, defaults property.Defaults) {
		auto = defaults.Topic(v.StoredTopic(id).GetOverrides()).Mode == property.Auto
	})
	return auto && err == nil
}

// deleteDelay returns object.delete.delay.ms, or zero if the store fails.
func (s *Server) deleteDelay() (delay time.Duration) {
	if s.viewProperties(func(_ *state.View, defaults property.Defaults) { delay = defaults.Housekeeping().DeleteDelay }) != nil {
		return 0
	}
	return delay
}

func (s *Server) viewProperties(read func(*state.View, property.Defaults)) error {
	return s.view(func(r kv.Reader) error {
		return state.WithView(r, func(v *state.View) {
			read(v, property.Defaults{Static: s.options.Properties, Dynamic: v.Properties().GetValues()})
		})
	})
}
