package cache

import (
	"context"
	"fmt"
	"time"

	"virga/internal/budget"
	"virga/internal/fault"
)

const (
	// minLoadBytes is the least that a load takes from its budget, which thus
	// bounds their number as well.
	minLoadBytes = 128 << 10
	// loadTimeout ends a load that hangs. A load outlives its callers, or one
	// slower than their patience would be started for ever and never finish.
	loadTimeout = time.Minute
)

var errNotOwner = fault.Unavailable.New("this gateway takes another for the owner")

// A route is where a read may get its bytes.
type route uint8

const (
	viaOwner  route = iota // memory, then the owning gateway, then the source
	viaSource              // memory, then the source
	afresh                 // the source alone
)

// A plan says how to get one piece of a range.
type plan struct {
	piece span // what a miss loads
	want  span // the part of it that is needed
	share *share
	via   route
	from  Source
	paced bool   // it comes over the link to the cache's own source
	owner string // the gateway to ask first, if any
	loads *budget.Pool
}

func (c *Cache) plan(piece span, r Range, via route) plan {
	p := plan{piece: piece, want: piece.intersect(r.span()), share: &c.store.tail, via: via, from: r.From}
	if p.from == nil {
		p.from, p.paced = c.source, true
	}
	if r.Replay {
		p.share = &c.store.replay
	}
	if via == viaOwner && r.From == nil {
		p.owner = c.zone.owner(piece)
	}
	p.loads = p.share.sourceLoads
	if p.owner != "" {
		p.loads = p.share.peerLoads
	}
	return p
}

func (p plan) loadBytes() int64 { return max(p.piece.length(), minLoadBytes) }

// begin returns an entry that holds or will hold what p wants. It waits only
// for the budget to start a load.
func (c *Cache) begin(ctx context.Context, p plan) (*entry, error) {
	e, hit := c.tryBegin(p, nil)
	if e == nil {
		grant, err := p.loads.Acquire(ctx, p.loadBytes())
		if err != nil {
			return nil, err
		}
		e, hit = c.tryBegin(p, grant)
	}
	if hit {
		c.metrics.hits.Inc()
	} else {
		c.metrics.misses.Inc()
	}
	return e, nil
}

// tryBegin finds an entry or starts a load, and takes over the grant. Given no
// grant, it returns nil if the load budget or the link has none to spare.
func (c *Cache) tryBegin(p plan, grant *budget.Grant) (e *entry, hit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		grant.Release()
		return &entry{err: errClosed}, false
	}
	if p.via == afresh {
		c.store.forget(p.want)
	} else if e := c.store.find(p.want); e != nil {
		grant.Release()
		if p.via == viaSource && e.fromPeer && e.kept == nil {
			// Joining would be forwarding, and could close a circle of waits.
			return &entry{err: errNotOwner}, false
		}
		c.store.touch(e, p.share)
		return e, e.kept != nil
	}
	if grant == nil {
		if p.paced && !c.pace.admits(p.piece.length()) {
			return nil, false
		}
		var ok bool
		if grant, ok = p.loads.TryAcquire(p.loadBytes()); !ok {
			return nil, false
		}
	}
	e = &entry{span: p.piece, share: p.share, fromPeer: p.owner != "", loaded: make(chan struct{})}
	c.store.beginLoad(e, min(p.piece.length(), p.loads.Limit()))
	ended := func() {}
	if p.paced {
		ended = c.pace.begin(p.piece.length())
	}
	c.loading.Go(func() {
		defer grant.Release()
		data, err := c.load(p)
		c.mu.Lock()
		defer c.mu.Unlock()
		ended()
		e.data, e.err = data, err
		c.store.endLoad(e)
		close(e.loaded)
	})
	return e, false
}

func (c *Cache) load(p plan) ([]byte, error) {
	if p.owner != "" {
		if data, ok := c.loadFromOwner(p); ok {
			return data, nil
		}
	}
	ctx, cancel := context.WithTimeout(c.open, loadTimeout)
	defer cancel()
	s := p.piece
	data, err := p.from.Get(ctx, s.key, s.start, s.length())
	if err == nil && int64(len(data)) != s.length() {
		err = fault.Damaged.Errorf("got %d bytes", len(data))
	}
	c.metrics.source.record(data, err)
	switch {
	case err == nil:
		return data, nil
	case c.open.Err() != nil:
		return nil, errClosed
	}
	return nil, fmt.Errorf("reading %d bytes at %d of %q: %w", s.length(), s.start, s.key, err)
}

// await returns part of the entry once it is loaded.
func (e *entry) await(ctx context.Context, part span) ([]byte, error) {
	if e.loaded != nil {
		select {
		case <-e.loaded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if e.err != nil {
		return nil, e.err
	}
	from, to := part.start-e.start, part.end-e.start
	return e.data[from:to:to], nil
}
