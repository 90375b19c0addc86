package upkeep

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"virga/metadata/internal/state"
)

// Producers are slowed while this many fresh segments, or extents in them, are
// past their time to be merged.
const (
	behindSegments = maxQueueScan / 2
	behindExtents  = 8 * maxJobExtents
)

// Metrics outlast a term. Only the leader reports them.
type Metrics struct{ backlog *prometheus.GaugeVec }

// NewMetrics registers the planner's metrics.
func NewMetrics(r prometheus.Registerer) *Metrics {
	return &Metrics{backlog: promauto.With(r).NewGaugeVec(prometheus.GaugeOpts{
		Name: "virga_housekeeping_backlog",
		Help: "Segments, partitions or objects that wait for housekeeping, as the metadata leader counts them, up to 8192.",
	}, []string{"queue"})}
}

// measure counts the backlog.
func (p *Planner) measure(context.Context) error {
	return p.lockedView(func(v *view) {
		var fresh, overdue, extents, short, wasteful, freed int
		for c := range v.level(state.LevelFresh, &p.heads.fresh) {
			if v.Merging && v.overdue(c) {
				overdue, extents = overdue+1, extents+int(c.GetExtents())
			}
			if fresh++; fresh == maxQueueScan {
				break
			}
		}
		for range v.level(state.LevelShort, &p.heads.short) {
			if short++; short == maxQueueScan {
				break
			}
		}
		for range v.Wasteful() {
			if wasteful++; wasteful == maxQueueScan {
				break
			}
		}
		for range v.Freed(p.heads.freed, v.now, v.DeleteDelay) {
			if freed++; freed == maxQueueScan {
				break
			}
		}
		if behind := overdue >= behindSegments || extents >= behindExtents; behind != p.behind {
			p.behind = behind
			p.options.Logger.Warn("merging's backlog has crossed its limit", "slowing_producers", behind, "segments", overdue, "extents", extents)
		}
		for queue, n := range map[string]int{
			"fresh": fresh, "overdue": overdue, "short": short, "scrub": wasteful, "delete": freed,
			"compact": len(p.dirty), "suspect": len(p.sweep.suspects),
		} {
			p.options.Metrics.backlog.WithLabelValues(queue).Set(float64(n))
		}
	})
}
