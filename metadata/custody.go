package metadata

import (
	"context"
	"errors"
	"time"

	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/kv"
	"virga/internal/metapb"
	"virga/metadata/internal/archive"
	"virga/metadata/internal/state"
)

const (
	// vouchPeriod is for how long after a sight of the archive's end the leader
	// takes commits. A restore lets that pass after its fence, so it finds every
	// segment that the old cluster acknowledged.
	vouchPeriod = 3 * time.Second
	// vouchTimeout is how long a commit waits for a bucket that does not answer.
	vouchTimeout = time.Second
)

var (
	// ErrSuperseded stops metadata that the bucket's archive has left behind.
	ErrSuperseded = errors.New("this metadata is stale")
	// ErrNeedsRestore refuses empty metadata on a bucket that has an archive.
	ErrNeedsRestore = errors.New("the metadata is empty and the bucket is in use")
)

func needsRestore(cluster ids.Cluster) error {
	return fault.InvalidConfig.Errorf("%w by cluster %s: use that cluster's --data-dir or, if it is lost, add --restore to rebuild it from the bucket; "+
		"for a new cluster give another --bucket or prefix", ErrNeedsRestore, cluster)
}

// identify gives a Raft group that is being formed the bucket's cluster id. Only
// here is a bucket ever marked, so a cluster cannot come to have two.
func (o ServerOptions) identify(ctx context.Context) (ids.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	last, err := archive.Last(ctx, o.Bucket)
	if err != nil {
		return ids.Cluster{}, err
	}
	cluster, err := bucket.Owner(ctx, o.Bucket)
	switch unmarked := errors.Is(err, bucket.ErrNotFound); {
	case unmarked && last > 0:
		err = fault.InvalidConfig.Errorf("%w, yet holds the archive of some cluster: put its marker back, or use another --bucket or prefix", bucket.ErrUnmarked)
	case unmarked:
		cluster = ids.NewCluster()
		err = bucket.Claim(ctx, o.Bucket, cluster, false)
	case err == nil && last > 0 && !o.Restore:
		err = needsRestore(cluster)
	}
	return cluster, err
}

// open begins the tenure. It restores the metadata if that is called for.
func (a *archivist) open(ctx context.Context) error {
	s, err := a.standing()
	if err == nil && s.Holder() != a.writer {
		_, err = a.step(ctx, &metapb.ArchiveStep{Body: &metapb.ArchiveStep_TakeOver{TakeOver: a.writer}})
	}
	if err == nil {
		err = bucket.Claim(ctx, a.server.options.Bucket, a.server.node.Cluster(), true)
	}
	if err == nil {
		err = a.survey(ctx)
	}
	if errors.Is(err, ErrNeedsRestore) && a.server.options.Restore {
		err = a.restore(ctx)
	}
	if err != nil {
		return err
	}
	// Clients wait until the archive says that there is, or may be, more to come.
	if a.head.Snapshot == 0 || a.head.Kind == archive.Fence || a.head.Closed {
		return a.extend(ctx, true, false)
	}
	return nil
}

func (a *archivist) standing() (s state.Standing, err error) {
	err = a.server.view(func(r kv.Reader) (err error) {
		s, err = state.ReadStanding(r)
		return err
	})
	return s, err
}

// lastLink looks up the archive's end. If its header is damaged, the error comes
// with a link that has only a number.
func (a *archivist) lastLink(ctx context.Context) (archive.Link, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	last, err := archive.Last(ctx, a.server.options.Bucket)
	var link archive.Link
	if last > 0 {
		link, err = archive.Header(ctx, a.server.options.Bucket, last)
		link.Number = last
	}
	// If this is still the leader, no later one wrote the link.
	if deposed := a.barrier(ctx); deposed != nil {
		return archive.Link{}, deposed
	}
	return link, err
}

// survey finds the archive's end, and makes sure that it is this metadata's own.
func (a *archivist) survey(ctx context.Context) error {
	start := time.Now()
	head, damage := a.lastLink(ctx)
	if damage != nil && !errors.Is(damage, fault.Damaged) {
		return damage
	}
	s, err := a.standing()
	if err != nil {
		return err
	}
	own := damage == nil && s.Wrote(head.Writer, head.Index)
	switch {
	case s.GetRestoring(), s.Empty() && head.Number > 0 && (!own || head.Kind == archive.Fence):
		return needsRestore(a.server.node.Cluster())
	case head.Number == 0 && s.GetLink() == 0, own && head.Number >= s.GetLink():
	case head.Generation <= s.Cluster.GetGeneration() && head.Number < s.GetLink(), damage != nil && head.Number <= s.GetLink():
		a.server.options.Logger.Error("the end of the archive is lost; starting it again with a snapshot", "link", s.GetLink(), "last_found", head.Number)
		head = archive.Link{Number: s.GetLink()}
	case damage != nil:
		return damage
	default:
		return superseded(head, s)
	}
	a.lost, a.recorded = false, s.GetLink()
	a.see(head, start)
	return nil
}

func superseded(head archive.Link, s state.Standing) error {
	how := "written by a later copy of it"
	if head.Generation > s.Cluster.GetGeneration() {
		how = "restored by another cluster"
	}
	return fault.InvalidConfig.Errorf("%w: the bucket's archive has since been %s (link %d, generation %d, of %s). "+
		"Use the newer --data-dir or, if it is lost, start with --restore on an empty one",
		ErrSuperseded, how, head.Number, head.Generation, head.Time.UTC().Format(time.RFC3339))
}

func (a *archivist) see(head archive.Link, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.head, a.seen, a.vouched, a.fenced = head, at, at, false
}

func (a *archivist) sight() (head uint64, vouched time.Time, fenced bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.head.Number, a.vouched, a.fenced
}

var errFenced = fault.Unavailable.New("another cluster may have taken over the bucket")

// vouch returns nil if commits may be taken. Each link that is written shows
// that, so only the first commit after a lull asks the bucket. A bucket that
// does not answer stops nothing: gateways may still be able to reach it.
func (a *archivist) vouch(ctx context.Context) error {
	if _, vouched, fenced := a.sight(); !fenced && time.Since(vouched) < vouchPeriod {
		return nil
	}
	select {
	case a.checking <- struct{}{}:
		defer func() { <-a.checking }()
	case <-ctx.Done():
		return fault.Unavailable.Wrap(ctx.Err())
	}
	head, vouched, fenced := a.sight()
	if start := time.Now(); !fenced && start.Sub(vouched) >= vouchPeriod {
		if fenced = head > 0 && a.strangerAfter(ctx, head); ctx.Err() != nil {
			return fault.Unavailable.Wrap(ctx.Err())
		}
		a.mu.Lock()
		a.vouched, a.fenced = start, fenced
		a.mu.Unlock()
	}
	if fenced {
		a.server.wakeArchivist()
		return errFenced
	}
	return nil
}

func (a *archivist) strangerAfter(ctx context.Context, number uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, vouchTimeout)
	defer cancel()
	for {
		number++
		link, err := archive.Header(ctx, a.server.options.Bucket, number)
		if err != nil || link.Writer != a.writer {
			return err == nil
		}
	}
}
