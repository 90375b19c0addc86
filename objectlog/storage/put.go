package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata"
	"virga/objectlog/storage/internal/disk"
)

const (
	// hedgeDelay is how long a put waits for its quorum before it also tries one more disk.
	hedgeDelay = 500 * time.Millisecond
	// Once a put has its quorum, it waits for the remaining copies for as long as the quorum
	// took, and at least minGracePeriod. That is worthwhile because a copy which is not in
	// the commit has to be made again. A disk that is always later than that gets no copy
	// in any commit, so it allows for a spinning disk among flash drives.
	minGracePeriod = 100 * time.Millisecond
	// stragglerTimeout is how long a write to a slow disk (a straggler) may go on after Put
	// has returned, which shows whether the disk has recovered. Stragglers hold at most
	// maxStragglerBytes together, and each counts as at least minStragglerBytes.
	stragglerTimeout  = 5 * time.Second
	maxStragglerBytes = 16 << 20
	minStragglerBytes = 64 << 10
)

// Durability says how a segment is put on disks.
type Durability struct {
	// Copies is the number of disks to write to: see [metapb.Disks.ReplicaCount].
	Copies int
	// MinInSync raises the confirmations needed above a majority, up to Copies.
	MinInSync int
	// Fresh marks a segment that will soon be merged away.
	Fresh bool
	// Rewrite marks a segment that replaces others. It goes to full disks if there are too
	// few others, since rewriting is how those get room again.
	Rewrite bool
	Caching Caching
}

// Quorum returns how many copies must be confirmed.
func (d Durability) Quorum() int { return max(d.Copies/2+1, min(d.MinInSync, d.Copies)) }

// ErrNoStorageNode means that a segment must go to disks, but the cluster has none.
var ErrNoStorageNode = errors.New("the cluster has no storage node: start one with storage among its --roles")

// Put writes a segment to d.Copies disks, in distinct zones where it can. It returns the
// Placement of the disks that confirmed, which are at least a quorum. Otherwise it fails
// with fault.NotEnoughReplicas or fault.DiskFull. The data must never change again.
func (c *Client) Put(ctx context.Context, id ids.Segment, data []byte, d Durability) (*metapb.Placement, error) {
	disks, err := c.Disks(ctx)
	if err == nil && len(disks.RankForPlacement(id, c.options.Zone, nil)) < d.Quorum() {
		var catalog *metadata.Catalog
		if catalog, err = c.options.Metadata.Catalog(ctx, metadata.Selection{}); err == nil {
			disks = catalog.GetDisks()
		}
	}
	if err != nil {
		return nil, fault.NotEnoughReplicas.Errorf("cannot list the storage nodes: %w", err)
	}
	p := &quorumWrite{client: c, id: id, data: data, durability: d, disks: disks, pending: map[ids.Disk]bool{}}
	left := len(p.candidates())
	if left < d.Quorum() {
		return nil, p.notEnoughCopies(left)
	}
	p.results = make(chan putResult, len(disks))
	p.ctx, p.cancel = context.WithCancel(c.ctx)
	if err := p.run(ctx); err != nil {
		p.cancel()
		return nil, err
	}
	if len(p.confirmed) < d.Copies {
		c.shortPuts.Inc()
	}
	return &metapb.Placement{Disks: p.confirmed}, nil
}

// quorumWrite is the state of one call of Client.Put.
type quorumWrite struct {
	client     *Client
	id         ids.Segment
	data       []byte
	durability Durability
	disks      metapb.Disks
	// ctx is independent of the caller's context, so that stragglers can go on after Put
	// returns.
	ctx     context.Context
	cancel  context.CancelFunc
	results chan putResult

	pending           map[ids.Disk]bool
	confirmed, failed []uint64
	failure           error
}

type putResult struct {
	disk ids.Disk
	err  error
}

// candidates returns the disks not yet tried, best first.
func (p *quorumWrite) candidates() metapb.Disks {
	replicas := slices.Clone(p.confirmed)
	for id := range p.pending {
		replicas = append(replicas, uint64(id))
	}
	left := slices.DeleteFunc(slices.Clone(p.disks), func(d *metapb.Disk) bool { return slices.Contains(p.failed, d.GetId()) })
	ranked := left.RankForPlacement(p.id, p.client.options.Zone, replicas)
	if !p.durability.Rewrite || len(replicas)+len(ranked) >= p.durability.Quorum() {
		return ranked
	}
	for _, d := range left {
		if d.GetFull() && d.Live() && !d.GetDraining() && !slices.Contains(replicas, d.GetId()) {
			ranked = append(ranked, d)
		}
	}
	return ranked
}

// startCopies starts writes to the n best candidates, or to as many as there are.
func (p *quorumWrite) startCopies(n int) {
	candidates := p.candidates()
	for _, d := range candidates[:min(n, len(candidates))] {
		p.pending[d.DiskID()] = true
		p.client.puts.Go(func() {
			options := disk.PutOptions{Fresh: p.durability.Fresh, Rewrite: p.durability.Rewrite, Caching: p.durability.Caching}
			p.results <- putResult{disk: d.DiskID(), err: p.client.Disk(d).put(p.ctx, p.id, p.data, options)}
		})
	}
}

// handleResult records one disk's answer. After a failure, it starts a write to another
// disk.
func (p *quorumWrite) handleResult(r putResult) {
	delete(p.pending, r.disk)
	if r.err == nil {
		p.confirmed = append(p.confirmed, uint64(r.disk))
		return
	}
	p.failed = append(p.failed, uint64(r.disk))
	if !errors.Is(p.failure, fault.DiskFull) {
		p.failure = r.err
	}
	p.startCopies(1)
}

// run starts the writes, waits for a quorum, and then gives the remaining disks a grace
// period.
func (p *quorumWrite) run(ctx context.Context) error {
	began, quorum := time.Now(), p.durability.Quorum()
	p.startCopies(p.durability.Copies)
	hedge := time.NewTicker(hedgeDelay)
	defer hedge.Stop()
	for len(p.confirmed) < quorum {
		possible := len(p.confirmed) + len(p.pending)
		if possible < quorum {
			return p.notEnoughCopies(possible)
		}
		select {
		case r := <-p.results:
			p.handleResult(r)
		case <-hedge.C:
			p.startCopies(1)
		case <-ctx.Done():
			p.failure = cmp.Or(p.failure, ctx.Err())
			return p.notEnoughCopies(len(p.confirmed))
		}
	}
	deadline := time.Now().Add(max(time.Since(began), minGracePeriod))
	for waiting, graceOver := true, time.After(time.Until(deadline)); waiting && p.expectsMoreCopies(); {
		select {
		case r := <-p.results:
			p.handleResult(r)
		case <-graceOver:
			waiting = false
		}
	}
	p.detachStragglers(deadline)
	return nil
}

// expectsMoreCopies reports whether it is worth waiting on: copies are missing, and either a
// pending disk is not known to be slow or a result is ready.
func (p *quorumWrite) expectsMoreCopies() bool {
	if len(p.confirmed) >= p.durability.Copies {
		return false
	}
	for id := range p.pending {
		if !p.client.isSlow(id) {
			return true
		}
	}
	return len(p.results) > 0
}

// detachStragglers lets the unfinished writes go on in the background, if stragglerBudget
// has room. It marks their disks as slow, and clears that for those that finish by deadline.
func (p *quorumWrite) detachStragglers(deadline time.Time) {
	if len(p.pending) == 0 {
		p.cancel()
		return
	}
	c := p.client
	for id := range p.pending {
		c.setSlow(id, true)
	}
	grant, ok := c.stragglerBudget.TryAcquire(max(int64(len(p.data)), minStragglerBytes))
	if !ok {
		p.cancel()
		return
	}
	c.puts.Go(func() {
		defer grant.Release()
		defer p.cancel()
		defer time.AfterFunc(stragglerTimeout, p.cancel).Stop()
		for range p.pending {
			r := <-p.results
			if r.err == nil && time.Now().Before(deadline) {
				c.setSlow(r.disk, false)
			}
		}
	})
}

// notEnoughCopies returns the error for a put that can write only this many copies.
func (p *quorumWrite) notEnoughCopies(copies int) error {
	d, kind, cause := p.durability, fault.NotEnoughReplicas, p.failure
	switch full := slices.ContainsFunc(p.disks, func(d *metapb.Disk) bool { return d.Live() && d.GetFull() }); {
	case d.Copies == 0:
		return kind.Wrap(ErrNoStorageNode)
	case errors.Is(cause, fault.DiskFull):
		kind = fault.DiskFull
	case cause == nil && full:
		kind, cause = fault.DiskFull, errors.New("a disk is full")
	case cause == nil:
		cause = errors.New("the other storage nodes are away")
	}
	return kind.Errorf("%d of %d copies are needed, and %d can be written: %v", d.Quorum(), d.Copies, copies, cause)
}
