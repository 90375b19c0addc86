package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"virga/internal/metapb"
	"virga/metadata"
)

// Clients keep their connections, so behind a load balancer a new gateway gets
// no load unless the others close some.
const (
	balanceInterval = 2 * time.Second
	// A gateway is overloaded when it carries a quarter more than the mean of those
	// that share its address, and enough for that to matter.
	overloadPercent   = 125
	minOverloadPerSec = 64 << 10
	// Several can each stay below that while one has next to nothing. So the
	// busiest also sheds for one that carries less than this much of the mean.
	underloadPercent = 67
	// Each round sheds at most one connection in shedShare, and only settled ones.
	shedShare  = 10
	minShedAge = 3 * balanceInterval
)

// flow is one connection's traffic.
type flow struct {
	conn           *conn
	bytesPerSecond int64
}

func (g *Gateway) balance() {
	ticker := time.NewTicker(balanceInterval)
	defer ticker.Stop()
	for shedLast := false; ; {
		select {
		case <-ticker.C:
		case <-g.accepting.Done():
			return
		}
		flows, total := g.measure()
		g.load.Store(&metapb.Load{BytesPerSecond: total, Connections: int32(len(flows))})
		// After shedding, wait a round for the others to report what they took.
		shedLast = !shedLast && total >= minOverloadPerSec && g.shed(flows, total)
	}
}

// measure returns the flows, busiest first, and their sum.
func (g *Gateway) measure() (flows []flow, total int64) {
	g.mu.Lock()
	conns := slices.Collect(maps.Keys(g.conns))
	g.mu.Unlock()
	for _, c := range conns {
		f := flow{conn: c, bytesPerSecond: c.traffic.Swap(0) / int64(balanceInterval/time.Second)}
		flows, total = append(flows, f), total+f.bytesPerSecond
	}
	slices.SortFunc(flows, func(a, b flow) int { return cmp.Compare(b.bytesPerSecond, a.bytesPerSecond) })
	return flows, total
}

// shed closes connections if the gateway is overloaded, and reports whether it did.
func (g *Gateway) shed(flows []flow, total int64) bool {
	ctx, cancel := context.WithTimeout(g.accepting, balanceInterval)
	defer cancel()
	catalog, err := g.options.Metadata.CachedCatalog(ctx, metadata.Selection{})
	if err != nil {
		return false
	}
	shed, limit := 0, max(1, len(flows)/shedShare)
	for _, f := range flows {
		if shed == limit || f.bytesPerSecond == 0 {
			break
		}
		mean, least, most := f.conn.siblings(catalog, total)
		uneven := total*100 > mean*overloadPercent || total == most && least*100 < mean*underloadPercent
		// A move must narrow the gap, or one heavy connection would circle for ever.
		if uneven && 3*f.bytesPerSecond < 2*(total-least) && time.Since(f.conn.opened) >= minShedAge {
			f.conn.stopReading()
			g.metrics.shed.Inc()
			shed, total = shed+1, total-f.bytesPerSecond
		}
	}
	return shed > 0
}

// siblings returns the mean, least and greatest load of the gateways at which this
// connection's client may arrive if it connects again. This one carries own.
func (c *conn) siblings(catalog *metadata.Catalog, own int64) (mean, least, most int64) {
	loads := c.session.Loads()
	sum, n, least, most := own, int64(1), own, own
	for _, lease := range catalog.GetLeases() {
		shares := slices.ContainsFunc(lease.GetGateway().GetListeners(), func(l *metapb.Listener) bool { return address(l) == address(c.listener) })
		if load := loads[lease.GetId()]; shares && load != nil && !lease.GetDraining() && lease.GetId() != uint64(c.session.Lease()) {
			carried := load.GetBytesPerSecond()
			sum, n, least, most = sum+carried, n+1, min(least, carried), max(most, carried)
		}
	}
	return sum / n, least, most
}
