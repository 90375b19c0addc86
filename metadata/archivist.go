package metadata

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/kv"
	"virga/internal/metapb"
	"virga/metadata/internal/archive"
	"virga/metadata/internal/consensus"
	"virga/metadata/internal/state"
)

const (
	// archiveInterval is the least time between links, and between tries at one.
	archiveInterval = time.Second
	// archiveWarningInterval keeps an outage from flooding the log.
	archiveWarningInterval = 10 * time.Second
	// surveyTimeout bounds one look for the archive's end.
	surveyTimeout = 20 * time.Second
)

// archivist writes the archive for one leader's tenure. A link takes these steps,
// and whoever leads next finds out from the bucket which of them were taken:
//
//  1. Its parts are put, if it is large. A crash leaves litter.
//  2. It is created under the next number. From now on a restore sees it.
//  3. It is recorded in Raft. From now on what it freed may be deleted.
type archivist struct {
	server *Server
	term   uint64
	writer uint64
	// trusted is closed once the archive is known to be this metadata's own, and
	// to need no link before clients are served.
	trusted chan struct{}
	// closing brings the request to write a last link, and what to close then.
	closing chan chan struct{}
	// leaving ends when a member of a cluster begins to stop.
	leaving context.Context
	leave   context.CancelFunc
	// checking is held by the one caller of vouch that asks the bucket.
	checking chan struct{}
	pruning  sync.WaitGroup
	// recorded is the last link that this tenure has recorded.
	recorded uint64
	// lost is set while the archive's end has to be looked up.
	lost bool
	// seen is a time at which head was the archive's end.
	seen time.Time

	mu sync.Mutex
	// head is written only by run.
	head archive.Link
	// vouched is when the bucket was last asked for a stranger's link after head,
	// and fenced is set if it had one.
	vouched time.Time
	fenced  bool
}

func newArchivist(s *Server, term uint64) *archivist {
	leaving, leave := context.WithCancel(context.Background())
	return &archivist{
		server: s, term: term, writer: rand.Uint64(), lost: true, leaving: leaving, leave: leave,
		trusted: make(chan struct{}), closing: make(chan chan struct{}), checking: make(chan struct{}, 1),
	}
}

// run returns nil when ctx ends or the archive is finished, and otherwise why
// this metadata must not serve.
func (a *archivist) run(ctx context.Context) error {
	defer a.pruning.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := a.persist(ctx, a.open); err != nil || ctx.Err() != nil {
		return err
	}
	a.server.proven.Store(true)
	close(a.trusted)
	// The last tenure may have ended with a snapshot, and had no time for this.
	head := a.head
	a.pruning.Go(func() { a.prune(ctx, head) })
	for pause := time.After(0); ctx.Err() == nil; {
		wake := a.server.changed
		if pause != nil {
			wake = nil
		}
		select {
		case <-pause:
		case <-wake:
		case done := <-a.closing:
			err := a.persist(ctx, a.finish)
			if err == nil && ctx.Err() == nil {
				close(done)
			}
			return err
		case <-ctx.Done():
			return nil
		}
		before, next := a.head.Number, time.After(archiveInterval)
		if err := a.persist(ctx, a.advance); err != nil {
			return err
		}
		if pause = nil; a.head.Number != before {
			pause = next
		}
	}
	return nil
}

// persist repeats step until it succeeds, ctx ends, or it fails for good.
func (a *archivist) persist(ctx context.Context, step func(context.Context) error) error {
	for raced := false; ; {
		err := step(ctx)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if final(err) {
			return err
		}
		if errors.Is(err, bucket.ErrExists) && !raced {
			raced = true // and the next try finds out with whom
			continue
		}
		a.server.archiveMetrics.failures.Inc()
		a.server.archiveLog.Do(func() {
			a.server.options.Logger.Warn("cannot keep the archive in the bucket; trying again", "error", err)
		})
		sleep(ctx, archiveInterval)
	}
}

// final reports whether err is one that only an operator can mend.
func final(err error) bool {
	return errors.Is(err, fault.InvalidConfig) || errors.Is(err, fault.Damaged)
}

// advance brings the archive up to the applied state.
func (a *archivist) advance(ctx context.Context) error { return a.extend(ctx, false, false) }

// finish writes the last link of a tenure. Only a node that is alone can close
// the archive: in a cluster, another may already be serving.
func (a *archivist) finish(ctx context.Context) error {
	alone := a.server.options.Network == nil
	if alone {
		if err := a.barrier(ctx); err != nil {
			return err
		}
	}
	return a.extend(ctx, alone, alone)
}

// extend writes a link if there is anything to say, or if forced to.
func (a *archivist) extend(ctx context.Context, force, closed bool) error {
	if _, _, fenced := a.sight(); a.lost || fenced {
		if err := a.survey(ctx); err != nil {
			return err
		}
	}
	start, seen, link := time.Now(), a.seen, a.head
	err := a.server.view(func(r kv.Reader) error {
		s, err := state.ReadStanding(r)
		if err != nil || s.Changed == link.Index && !force {
			return err
		}
		if s.Holder() != a.writer {
			return consensus.ErrNotLeader // and the view may go beyond this tenure
		}
		a.server.archiveMetrics.fellBehind(start)
		link, err = a.write(ctx, r, s, closed)
		return err
	})
	if err != nil {
		a.lost = true
		return err
	}
	if link.Number != a.head.Number {
		a.see(link, start)
		// After so long, the number may have been free only because it was pruned.
		if a.lost = time.Since(seen) > archive.KeepFor/2; a.lost {
			if err := a.survey(ctx); err != nil {
				return err
			}
		}
		if link.Kind == archive.Snapshot {
			a.pruning.Go(func() { a.prune(ctx, link) })
		}
	}
	a.server.archiveMetrics.caughtUp()
	return a.record(ctx)
}

func (a *archivist) write(ctx context.Context, r kv.Reader, s state.Standing, closed bool) (archive.Link, error) {
	keys, complete := a.server.journal.Between(a.head.Index, s.Changed)
	kind := archive.Chunk
	if !complete || a.head.SnapshotDue() {
		kind = archive.Snapshot
	}
	link := a.head.Next(kind)
	link.Cluster, link.Generation, link.Writer, link.Index, link.Closed = a.server.node.Cluster(), s.Cluster.GetGeneration(), a.writer, s.Changed, closed
	w := archive.NewWriter(a.server.options.Bucket, link)
	var err error
	if kind == archive.Snapshot {
		err = copyAll(ctx, w, r)
	} else {
		err = copyKeys(ctx, w, r, keys)
	}
	if err != nil {
		return link, err
	}
	return w.Finish(ctx)
}

func copyAll(ctx context.Context, w *archive.Writer, r kv.Reader) error {
	var putErr error
	err := kv.ScanAll(r, func(key, value []byte) bool {
		if state.Archived(key) {
			putErr = w.Add(ctx, kv.Write{Key: key, Value: value})
		}
		return putErr == nil
	})
	return errors.Join(err, putErr)
}

func copyKeys(ctx context.Context, w *archive.Writer, r kv.Reader, keys []string) error {
	for _, key := range keys {
		value, found, err := r.Get([]byte(key))
		if err == nil {
			err = w.Add(ctx, kv.Write{Key: []byte(key), Value: value, Deleted: !found})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// record is left to the next leader once this one is leaving. The others may be
// stopping too, and the last link must not wait for a quorum.
func (a *archivist) record(ctx context.Context) error {
	if a.recorded == a.head.Number || a.leaving.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.leaving, cancel)()
	record := &metapb.RecordLink{Number: a.head.Number, Writer: a.head.Writer, Index: a.head.Index}
	if _, err := a.step(ctx, &metapb.ArchiveStep{Body: &metapb.ArchiveStep_Record{Record: record}}); err == nil {
		a.recorded = a.head.Number
	} else if a.leaving.Err() == nil {
		return err
	}
	return nil
}

// prune need not succeed: the next snapshot tries again.
func (a *archivist) prune(ctx context.Context, head archive.Link) {
	ctx, cancel := context.WithTimeout(ctx, archive.KeepFor)
	defer cancel()
	if err := archive.Prune(ctx, a.server.options.Bucket, head); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		a.server.options.Logger.Warn("cannot prune the archive", "error", err)
	}
}

func (a *archivist) step(ctx context.Context, step *metapb.ArchiveStep) (*metapb.Result, error) {
	return a.decree(ctx, &metapb.Command{Body: &metapb.Command_Archive{Archive: step}})
}

func (a *archivist) decree(ctx context.Context, c *metapb.Command) (*metapb.Result, error) {
	return a.server.decree(ctx, a.term, c)
}

func (a *archivist) barrier(ctx context.Context) error { return a.server.barrier(ctx, a.term) }
