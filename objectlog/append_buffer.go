package objectlog

import (
	"slices"
	"time"

	"virga/internal/metapb"
)

// buffer holds a lane's entries that are not yet in a segment, in the order of arrival.
type buffer struct {
	entries []*entry
	bytes   int
	// weight is the sum of entry.weight, which one commit limits.
	weight int
	// since is when the oldest entry was added, or was left behind by take.
	since time.Time
	// streams counts the requests that each stream has entries of.
	streams map[*Stream]int
}

func (b *buffer) add(e *entry) {
	if len(b.entries) == 0 {
		b.since, b.streams = time.Now(), map[*Stream]int{}
	}
	if len(b.entries) == 0 || b.entries[len(b.entries)-1].receipt != e.receipt {
		b.streams[e.stream]++
	}
	b.entries = append(b.entries, e)
	b.bytes += len(e.batch)
	b.weight += e.weight()
}

// full reports whether the buffer fills a segment, by bytes or by the size of its commit.
func (b *buffer) full(maxBytes int) bool {
	return b.bytes >= maxBytes || b.weight >= metapb.MaxCommitBatches
}

// hasStalledProducer reports whether a producer in the buffer seems to have stopped
// sending, because it has producerMaxInFlight requests unanswered.
func (b *buffer) hasStalledProducer() bool {
	for s := range b.streams {
		if s.unanswered == producerMaxInFlight {
			return true
		}
	}
	return false
}

// needsEarlySeal is hasStalledProducer for a lane with pending segments. It leaves out a tuned producer
// with requests in those. Their answers will let it send its backlog, and an earlier seal would only use
// up the one that the backlog needs.
func (b *buffer) needsEarlySeal() bool {
	for s, buffered := range b.streams {
		if s.unanswered == producerMaxInFlight && (!s.route.tuned || buffered >= producerMaxInFlight) {
			return true
		}
	}
	return false
}

// hasWaitingProducer reports whether a producer in the buffer will send nothing more until
// it is answered: it is stalled, or it sends one request at a time.
func (b *buffer) hasWaitingProducer() bool {
	for s := range b.streams {
		if s.oneAtATime {
			return true
		}
	}
	return b.hasStalledProducer()
}

// hasBrokenStream reports whether any entry is of a stream that can no longer commit.
func (b *buffer) hasBrokenStream() bool {
	for s := range b.streams {
		if s.broken {
			return true
		}
	}
	return false
}

// take removes the entries of one segment. It stops after the entry that reaches maxBytes,
// or before the one that would make the commit too large. Its cost does not grow with the backlog.
func (b *buffer) take(maxBytes int) (taken []*entry, size int) {
	n, weight := 0, 0
	for ; n < len(b.entries) && weight+b.entries[n].weight() <= metapb.MaxCommitBatches && size < maxBytes; n++ {
		size, weight = size+len(b.entries[n].batch), weight+b.entries[n].weight()
	}
	if n == len(b.entries) {
		taken, *b = b.entries, buffer{}
		return taken, size
	}
	taken = slices.Clone(b.entries[:n])
	for i, e := range taken {
		if b.entries[i+1].receipt == e.receipt {
			continue
		}
		b.streams[e.stream]--
		if b.streams[e.stream] == 0 {
			delete(b.streams, e.stream)
		}
	}
	clear(b.entries[:n]) // or the backlog's array would keep them alive
	b.entries, b.bytes, b.weight, b.since = b.entries[n:], b.bytes-size, b.weight-weight, time.Now()
	return taken, size
}
