package objectlog

import (
	"context"
	"errors"
	"sync"
	"time"

	"virga/internal/bucket"
	"virga/internal/diskfs"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/internal/sleep"
	"virga/objectlog/internal/commit"
	"virga/objectlog/internal/segment"
	"virga/objectlog/storage"
)

const (
	// bucketLane carries the segments that go to the bucket. Lanes to disks follow it.
	bucketLane ids.Lane = 1

	// segmentBytes is the size at which a segment is sealed. At this size the price of a
	// PUT no longer matters, and its latency is still low.
	segmentBytes = 8 << 20
	// maxPendingSegments limits a lane's segments that are sealed and not yet committed. At
	// the limit the buffer grows, until the Buffers budget slows the producers.
	maxPendingSegments = 32
	// producerMaxInFlight is how many unanswered requests a producer with default settings
	// allows. With that many it is stalled: it sends nothing until one is answered.
	producerMaxInFlight = 5
	// A lane seals early for a stalled producer only while fewer than this many segments
	// are pending. With more, the producer is waiting for the bucket or the metadata tier,
	// and an early seal would not help it.
	maxPendingForEarlySeal = 3
	// throttledInterval is the least time between seals, full or not, while
	// merging is far behind.
	throttledInterval = time.Second

	// uploadTimeout limits how long one upload can delay the lane's later commits. It is
	// below the 30 s after which most clients give up on a request.
	uploadTimeout = 20 * time.Second
	// maxPipelinedCommits limits the commits in one call to the metadata leader, to stay
	// well within the largest message.
	maxPipelinedCommits = 8
)

// lane is one session's pipeline to one destination. Its methods are in the order in which
// a batch meets them: run seals the buffer into segments, upload stores several of those
// at once, and commitLoop commits them in the order in which they were sealed.
type lane struct {
	*writer
	destination destination
	id          ids.Lane
	wake        chan struct{}
	// pending carries sealed segments to commitLoop, in the order of their numbers.
	pending chan *pendingSegment
	workers sync.WaitGroup

	// The writer's lock guards the rest.
	buffer   buffer
	linger   linger
	window   uploadWindow
	sealedAt time.Time
	budget   sealBudget
	// lastNumber is the number of the last segment sealed.
	lastNumber ids.CommandNumber
	// pendingCount counts the segments that are sealed and not yet committed.
	pendingCount int
}

func newLane(w *writer, to destination, id ids.Lane) *lane {
	return &lane{
		writer: w, destination: to, id: id, wake: make(chan struct{}, 1), pending: make(chan *pendingSegment, maxPendingSegments),
		window: uploadWindow{limit: firstWindowBytes},
		// The first seal is free.
		budget: sealBudget{paidAt: w.savingSince.Add(-w.log.flushInterval() / sealsPerInterval)},
	}
}

// run seals segments until the session ends, and then fails what is left in the buffer.
func (l *lane) run() {
	l.workers.Go(l.commitLoop)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx := l.session.Context(); ctx.Err() == nil; {
		if wait, timed := l.sealDueSegments(); timed {
			timer.Reset(wait)
		}
		select {
		case <-l.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	l.stopped = true
	for _, e := range l.buffer.entries {
		l.abandon(e, errEarlierWriteFailed)
	}
	l.mu.Unlock()
	close(l.pending)
	l.workers.Wait()
}

// sealDueSegments seals as many segments as are due. If the next one only needs time to
// pass, it returns how long, with timed set. Otherwise the lane waits for wakeUp.
func (l *lane) sealDueSegments() (wait time.Duration, timed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.buffer.entries) > 0 && l.pendingCount < maxPendingSegments && l.window.hasRoom(l.buffer.bytes) {
		// interval is the least time from the last seal to this one.
		interval := l.log.flushInterval()
		if l.destination.onDisks {
			interval = 0
		}
		// A producer that waits while the lane is idle is the only one to be sealed at once.
		waiting := l.pendingCount == 0 && l.buffer.hasWaitingProducer()
		switch {
		case l.log.throttled(l.destination) && !l.log.flushing.Load():
			interval = max(interval, throttledInterval)
		case l.buffer.full(l.window.segmentBytes()):
			interval = 0
		case interval == 0 || l.log.flushing.Load() || waiting && l.budget.hasSavings(interval):
			interval = 0
			// With no interval to wait for, batches gather only while a segment is pending.
			if l.pendingCount > 0 {
				return 0, false
			}
			wait := l.linger.remaining()
			if wait > 0 {
				return wait, true
			}
		case waiting || l.pendingCount < maxPendingForEarlySeal && l.buffer.needsEarlySeal():
			interval = max(interval/4, l.budget.paidAt.Sub(l.sealedAt))
		}
		wait := interval - time.Since(l.sealedAt)
		if wait > 0 {
			return wait, true
		}
		if !l.dropBroken() {
			l.seal()
		}
	}
	return 0, false
}

// dropBroken fails the buffered entries of broken streams, which can no longer commit, so
// that they use no bandwidth. It reports whether there were any.
func (l *lane) dropBroken() bool {
	if !l.buffer.hasBrokenStream() {
		return false
	}
	entries := l.buffer.entries
	l.buffer = buffer{}
	for _, e := range entries {
		if e.stream.broken {
			l.abandon(e, errEarlierWriteFailed)
		} else {
			l.buffer.add(e)
		}
	}
	return true
}

// seal takes one segment's entries out of the buffer, gives the segment the next number,
// and starts its upload.
func (l *lane) seal() {
	l.budget.spend(l.log.flushInterval())
	l.sealedAt = time.Now()
	l.log.metrics.segments.Inc()
	l.log.metrics.buffer.Observe(l.sealedAt.Sub(l.buffer.since).Seconds())
	l.lastNumber++
	l.pendingCount++
	full := l.buffer.full(l.window.segmentBytes())
	entries, size := l.buffer.take(l.window.segmentBytes())
	end := l.window.begin(size)
	seg := &pendingSegment{id: l.session.NewSegment(), number: l.lastNumber, sealedAt: l.sealedAt, entries: entries, full: full, uploaded: make(chan struct{})}
	l.pending <- seg // never blocks: pendingCount is at most the capacity
	l.workers.Go(func() {
		l.upload(seg)
		l.mu.Lock()
		defer l.mu.Unlock()
		end(seg.err)
		l.wakeUp()
	})
}

// upload encodes a segment and stores it. It records a failure in the segment, for
// buildCommit to act on.
func (l *lane) upload(seg *pendingSegment) {
	defer close(seg.uploaded)
	start, log := time.Now(), l.log
	data := seg.encode(segment.Header{Kind: segment.Fresh, Cluster: log.options.Cluster, ID: seg.id, Lane: l.id, Number: seg.number})
	timeout, outcome := uploadTimeout, "gave up an upload; its producers will try again"
	if l.destination.buffer {
		timeout, outcome = bufferTimeout, "the write buffer failed; auto topics write to the bucket for now"
	}
	ctx, cancel := context.WithTimeout(l.session.Context(), timeout)
	defer cancel()
	seg.placement, seg.err = l.store(ctx, seg, data)
	if seg.err != nil {
		log.metrics.failedUploads.Inc()
		log.failedUploadLog.Do(func() {
			log.options.Logger.Warn(outcome, "segment", seg.id.String(), "error", seg.err)
		})
		return
	}
	log.options.Cache.Fill(seg.id.Key(), data)
	seg.uploadedAt = time.Now()
	log.metrics.upload.Observe(seg.uploadedAt.Sub(start).Seconds())
}

// store puts a segment's bytes at the lane's destination. It returns the disks that have
// them, or nil for the bucket.
func (l *lane) store(ctx context.Context, seg *pendingSegment, data []byte) (*metapb.Placement, error) {
	if !l.destination.onDisks {
		if err := l.log.options.Storage.CheckIndexRoom(); err != nil {
			return nil, err
		}
		ctx = bucket.WithChecksum(bucket.WithPurpose(ctx, diskfs.ForRecords), data, segment.Checksum(data, seg.blocks))
		err := l.log.uploader.put(ctx, seg.id.Key(), data, seg.full)
		if err != nil && !errors.Is(err, fault.DiskFull) {
			// The object may be there all the same, and a restore would replay it.
			err = fault.OutcomeUnknown.Errorf("cannot write to the bucket: %w", err)
		}
		return nil, err
	}
	d := storage.Durability{Copies: l.destination.copies, MinInSync: l.destination.quorum, Fresh: true}
	if l.destination.cached {
		d.Caching = seg.entries[0].caching
		for _, e := range seg.entries {
			d.Caching = storage.Caching{Interval: min(d.Caching.Interval, e.caching.Interval), Bytes: min(d.Caching.Bytes, e.caching.Bytes)}
		}
	}
	// A restore never replays segments from disks, so a failure here is definite.
	return l.log.options.Storage.Put(ctx, seg.id, data, d)
}

// commitLoop commits segments in order, each once its upload has ended. Segments that are
// ready together go in one call, so a slow metadata tier costs latency and not throughput.
func (l *lane) commitLoop() {
	next, more := <-l.pending
	for more {
		<-next.uploaded
		ready := []*pendingSegment{next}
		next = nil
		for next == nil && len(l.pending) > 0 && len(ready) < maxPipelinedCommits {
			seg := <-l.pending
			select {
			case <-seg.uploaded:
				ready = append(ready, seg)
			default:
				next = seg
			}
		}
		l.commit(ready)
		if next == nil {
			next, more = <-l.pending
		}
	}
}

// commit sends the segments' commits to the metadata tier, waits for the answer, and gives
// each entry its result.
func (l *lane) commit(segments []*pendingSegment) {
	commits, sent := make([]*metapb.Commit, len(segments)), make([][]*entry, len(segments))
	l.mu.Lock()
	for i, seg := range segments {
		commits[i], sent[i] = l.buildCommit(seg)
	}
	l.mu.Unlock()

	results, err := l.session.Commit(l.id, segments[0].number, commits)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.linger.expect(segments)
	for i, seg := range segments {
		for j, e := range sent[i] {
			if err != nil {
				l.abandon(e, err)
			} else {
				l.applyResult(e, results[i][j])
			}
		}
		if seg.err == nil {
			l.log.metrics.commit.Observe(time.Since(seg.uploadedAt).Seconds())
		}
	}
	l.pendingCount -= len(segments)
	l.wakeUp()
}

// buildCommit returns a segment's commit and the entries that it lists, and fails or diverts
// the other entries. After a failed upload it lists none: the empty commit only uses up the
// segment's number, so that later segments can commit. Otherwise it leaves out the entries
// that follow a failure on their stream, whose bytes stay unused in the segment.
func (l *lane) buildCommit(seg *pendingSegment) (*metapb.Commit, []*entry) {
	builder := commit.NewBuilder(seg.id, seg.size)
	builder.Commit.Placement = seg.placement
	sent := make([]*entry, 0, len(seg.entries))
	if seg.err != nil && l.destination.buffer {
		l.bufferFailedAt = time.Now()
	}
	for i, e := range seg.entries {
		if l.destination.buffer && (seg.err != nil || e.queue.diverting) {
			l.divert(e)
			continue
		}
		if seg.err != nil {
			l.abandon(e, seg.err)
			continue
		}
		if err := e.earlierFailure(); err != nil {
			l.abandon(e, err)
			continue
		}
		described := builder.Describe(e.batch, seg.positions[i].Skip)
		described.LastTry = e.lastTry
		if described.GetTransactional() {
			described.TransactionTag, described.ImplicitAdd = e.txn.Tag, e.txn.ImplicitAdd
		}
		builder.Add(seg.blocks[seg.positions[i].Block], described)
		builder.Commit.ProducerExpiryMs = max(builder.Commit.GetProducerExpiryMs(), e.producerExpiry.Milliseconds())
		sent = append(sent, e)
	}
	builder.Commit.Complete = len(sent) == len(seg.entries)
	return builder.Commit, sent
}

// wakeUp makes run check again whether a segment is due.
func (l *lane) wakeUp() {
	sleep.Wake(l.wake)
}

// runAfter runs call once d has passed or the session has ended.
func (l *lane) runAfter(d time.Duration, call func()) {
	l.workers.Go(func() {
		sleep.For(l.session.Context(), d)
		call()
	})
}
