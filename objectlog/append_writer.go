package objectlog

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata"
	"virga/objectlog/internal/batch"
)

// writer routes the batches of one metadata session into lanes, and hands out their
// results. Its methods follow a batch: enqueue and addToLane put it in a lane
// (append_lane.go), and applyResult or abandon takes it out again.
//
// All its lanes share one lock, because a stream's batches for one partition may have to
// pass from one lane to another.
type writer struct {
	log     *Log
	session *metadata.Session
	// savingSince is when its lanes began to earn their sealBudget.
	savingSince time.Time

	mu sync.Mutex
	// stopped is set when the session has ended.
	stopped bool
	lanes   map[destination]*lane
	// recentLane took the last entry, and usually takes the next.
	recentLane *lane
	traffic    traffic
	// bufferFailedAt is when a write to the auto topics' write buffer last failed.
	bufferFailedAt time.Time
}

// beginRequest counts a request that Append has started on, and reports whether its writes to
// auto topics go to the write buffer.
func (w *writer) beginRequest(s *Stream, request *AppendRequest) (buffered bool) {
	shape := shapeOf(request.Writes)
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.unanswered > 0 {
		s.overlappedAt = time.Now()
	}
	// A quarter of the interval is time for a round trip and for the producer's own work.
	s.oneAtATime = time.Since(s.overlappedAt) > overlapMemory && time.Since(s.answeredAt) < w.log.flushInterval()/4
	s.unanswered++
	s.appending = true
	return w.observeRequest(s, request, shape)
}

// endRequest queues the request's remaining entries, and drops Append's count on the
// receipt.
func (w *writer) endRequest(s *Stream, r *Receipt, last []entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.appending = false
	w.enqueueAll(last)
	s.countDown(r)
}

// submit queues some of a request's entries before the request ends.
func (w *writer) submit(entries []entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enqueueAll(entries)
}

func (w *writer) enqueueAll(entries []entry) {
	for i := range entries {
		w.enqueue(&entries[i])
	}
	w.wakeLanes()
}

// enqueue puts a new entry in its lane, or holds it if it must wait for earlier ones (see
// partitionQueue). The caller holds the lock, here and in the methods below.
func (w *writer) enqueue(e *entry) {
	s := e.stream
	if err := w.checkWritable(e); err != nil {
		e.fail(err)
		return
	}
	s.arrivals++
	e.arrival = s.arrivals
	q := s.queues.Get(e.partition)
	if q == nil {
		q = &partitionQueue{}
		s.queues.Set(e.partition, q)
	}
	e.queue = q
	if len(q.held) > 0 || q.hasGap() || !w.addToLane(q, e) {
		q.held = append(q.held, e)
	}
}

// checkWritable returns an error if the entry may no longer go into a lane.
func (w *writer) checkWritable(e *entry) error {
	if w.stopped {
		return errEarlierWriteFailed
	}
	return e.earlierFailure()
}

// addToLane puts an entry in its lane's buffer. It returns false, and does nothing, if
// another lane still has batches of the same queue.
func (w *writer) addToLane(q *partitionQueue, e *entry) bool {
	if e.destination.buffer && !w.bufferWorks() {
		e.destination = destination{}
	}
	if q.inLane > 0 && q.lane.destination != e.destination {
		return false
	}
	if w.recentLane == nil || w.recentLane.destination != e.destination {
		w.recentLane = w.lane(e.destination)
	}
	q.lane, q.diverting = w.recentLane, false
	q.inLane++
	q.lane.buffer.add(e)
	return true
}

// applyResult takes an entry out of its lane with the result that the commit gave it. That
// completes the entry, unless its sequence was early: then it is held for a retry.
func (w *writer) applyResult(e *entry, batchResult *metapb.BatchResult) {
	q := e.queue
	before := q.heldBefore(e)
	switch kind := fault.Kind(batchResult.GetErrorKind()); {
	case kind == fault.EarlySequence:
		e.replaceBatch(slices.Clone(e.batch)) // or it would keep its whole segment alive
		q.held = slices.Insert(q.held, before, e)
		if !q.hasGap() {
			q.gapSince = time.Now()
		}
	case kind != 0:
		result := rejected(rejectionError(kind, e))
		if kind != fault.UnknownTopic {
			result.LogStart = ids.Offset(batchResult.GetLogStart())
		}
		e.complete(result)
	case batchResult.GetDuplicate():
		// Kafka answers a duplicate with the timestamp of its first copy, whether that is a
		// create time or a log-append time.
		e.complete(accepted(batchResult, batchResult.GetOriginalMaxTimestamp()))
	default:
		// Held batches that arrived before this one can no longer be stored in order.
		for _, h := range q.held[:before] {
			h.complete(rejected(errOvertaken))
		}
		q.held, q.gapSince = q.held[before:], time.Time{}
		w.log.metrics.appendedBytes.Add(float64(len(e.batch)))
		if e.destination.buffer {
			w.log.metrics.bufferedBytes.Add(float64(len(e.batch)))
		}
		appendTime := int64(batch.NoTimestamp)
		if e.batch.LogAppendTime() {
			appendTime = e.batch.MaxTimestamp()
		}
		e.complete(accepted(batchResult, appendTime))
	}
	w.leaveLane(e)
}

// abandon takes an entry that the broker could not store out of its lane, and fails it.
func (w *writer) abandon(e *entry, cause error) {
	e.fail(cause)
	w.leaveLane(e)
}

// leaveLane counts an entry out of its lane. When the lane has no more of the queue's
// batches, it sends the held ones on: at once, or after a pause if there is a sequence
// gap.
func (w *writer) leaveLane(e *entry) {
	s, p, q := e.stream, e.partition, e.queue
	q.inLane--
	switch {
	case q.inLane > 0 || q.retrying:
	case len(q.held) == 0:
		s.queues.Delete(p)
	case !q.hasGap():
		w.releaseHeld(s, p, q)
	default:
		q.retrying = true
		waited := time.Since(q.gapSince)
		q.lane.runAfter(min(max(waited, firstRetryPause), sequenceGapTimeout-waited), func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.releaseHeld(s, p, q)
		})
	}
}

// releaseHeld moves a queue's held entries into their lane. It stops at the first that
// needs a different lane.
func (w *writer) releaseHeld(s *Stream, p ids.Partition, q *partitionQueue) {
	for ; len(q.held) > 0; q.held = q.held[1:] {
		e := q.held[0]
		e.lastTry = q.hasGap() && time.Since(q.gapSince) >= sequenceGapTimeout
		if err := w.checkWritable(e); err != nil {
			e.fail(err)
		} else if !w.addToLane(q, e) {
			break
		}
	}
	// Copy the rest, or the old array would keep the released batches alive.
	q.held, q.retrying = append([]*entry(nil), q.held...), false
	if q.inLane == 0 {
		s.queues.Delete(p)
	}
	w.wakeLanes()
}

// lane returns the lane to a destination, and starts it if it is new. The caller
// holds the lock, and has seen that the writer has not stopped.
func (w *writer) lane(to destination) *lane {
	if w.lanes[to] == nil {
		w.lanes[to] = newLane(w, to, bucketLane+ids.Lane(len(w.lanes)))
		w.log.running.Go(w.lanes[to].run)
	}
	return w.lanes[to]
}

// wakeLanes wakes the lanes that have something to seal.
func (w *writer) wakeLanes() {
	for _, l := range w.lanes {
		if len(l.buffer.entries) > 0 {
			l.wakeUp()
		}
	}
}

// writer returns the session's writer, and starts it if it is new.
func (l *Log) writer(session *metadata.Session) *writer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writers[session] == nil {
		w := &writer{log: l, savingSince: cmp.Or(l.firstSavingSince, time.Now()), session: session, lanes: map[destination]*lane{}}
		l.firstSavingSince = time.Time{}
		first := newLane(w, destination{}, bucketLane)
		l.writers[session], w.lanes[first.destination] = w, first
		l.running.Go(func() {
			first.run()
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.writers, session)
		})
	}
	return l.writers[session]
}
