package cache

import "time"

// slowLoad is below the time after which a bucket abandons an attempt.
const slowLoad = 4 * time.Second

// pace holds reading ahead to what the link carries. Loads share the link, so with
// too many of them all time out together, and so do their retries. A load that a
// reader waits for is never held back: one object that hangs would stop them all.
//
// Cache.mu guards it.
type pace struct {
	limit, running int64
}

func (p *pace) admits(n int64) bool { return p.running+n <= p.limit }

// begin counts a load of n bytes until end is called.
func (p *pace) begin(n int64) (end func()) {
	p.running += n
	start, crowd := time.Now(), p.running
	return func() {
		if time.Since(start) > slowLoad {
			p.limit = min(p.limit, max(crowd, p.running)/2)
		} else {
			p.limit = max(p.limit, 2*crowd)
		}
		p.running -= n
	}
}
