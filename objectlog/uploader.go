package objectlog

import (
	"context"
	"sync"
	"time"

	"virga/internal/bucket"
)

const (
	// An upload is slow once it has taken slowFactor times the usual, and at least
	// minHedgeDelay.
	slowFactor    = 3
	minHedgeDelay = 200 * time.Millisecond
	// Each upload earns a part of a hedge, up to a few saved. A bucket that is slow
	// for everyone thus gets a twentieth more requests, not twice as many.
	uploadsPerHedge = 20
	maxSavedHedges  = 4
)

// uploader puts segments, and races a second request against one that is slow.
// Both write the same bytes under the same key, so either may win.
type uploader struct {
	bucket  bucket.Bucket
	hedging bool
	metrics *metrics

	mu sync.Mutex
	// usual is a moving average of the time that an upload takes.
	usual time.Duration
	// spent counts the hedges not yet earned back, in uploads.
	spent int
}

func (u *uploader) put(ctx context.Context, key string, data []byte) error {
	if !u.hedging {
		return u.bucket.Put(ctx, key, data)
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results, running, start := make(chan error, 2), 0, time.Now()
	attempt := func() {
		running++
		attempts.Go(func() { results <- u.bucket.Put(ctx, key, data) })
	}
	attempt()
	slow := time.NewTimer(u.begin())
	defer slow.Stop()
	for {
		select {
		case <-slow.C:
			if u.mayHedge() {
				u.metrics.hedges.Inc()
				attempt()
			}
		case err := <-results:
			if err == nil {
				u.took(time.Since(start))
			}
			if running--; err == nil || running == 0 {
				return err
			}
		}
	}
}

// begin counts an upload, and returns the time after which it is slow.
func (u *uploader) begin() time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.spent = max(0, u.spent-1)
	return max(slowFactor*u.usual, minHedgeDelay)
}

func (u *uploader) mayHedge() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.spent > (maxSavedHedges-1)*uploadsPerHedge {
		return false
	}
	u.spent += uploadsPerHedge
	return true
}

func (u *uploader) took(d time.Duration) {
	const weight = 8
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.usual == 0 {
		u.usual = d
	}
	u.usual += (d - u.usual) / weight
}
