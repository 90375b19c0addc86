package metadata

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"virga/internal/fault"
	"virga/internal/metapb"
	"virga/metadata/internal/state"
)

const (
	// trustTimeout is how long a new leader of a running cluster waits for the
	// bucket before it serves regardless.
	trustTimeout = 2 * time.Second
	// haltTimeout bounds the attempt to stop the other members too.
	haltTimeout = time.Second
	// handOverTimeout bounds the last link of a leader that has a successor.
	handOverTimeout = 3 * time.Second
)

// tenure is a term in which this member leads: its archivist, and from the time
// that the archivist allows it, its office.
type tenure struct {
	archivist *archivist
	// resign closes the office, and vacated is closed once it has been.
	resign  context.CancelFunc
	vacated chan struct{}
	ended   chan struct{}
}

// lead starts a tenure, and returns what ends it.
func (s *Server) lead(term uint64) (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	serving, resign := context.WithCancel(ctx)
	t := &tenure{archivist: newArchivist(s, term), resign: resign, vacated: make(chan struct{}), ended: make(chan struct{})}
	standing, err := t.archivist.standing()
	proven := err == nil && !standing.Empty() && s.proven.Load()
	s.tenure.Store(t)
	go func() {
		defer close(t.vacated)
		select {
		case <-t.archivist.trusted:
		case <-time.After(trustTimeout):
			if proven || t.archivist.needsNoBucket(serving) {
				break
			}
			select {
			case <-t.archivist.trusted:
			case <-serving.Done():
				return
			}
		case <-serving.Done():
			return
		}
		defer s.takeOffice(t.archivist)()
		<-serving.Done()
	}()
	go func() {
		defer close(t.ended)
		if err := t.archivist.run(ctx); err != nil {
			resign()
			<-t.vacated
			t.archivist.halt(ctx, err)
		}
	}()
	return func() {
		s.tenure.Store(nil)
		cancel()
		<-t.vacated
		<-t.ended
		s.archiveMetrics.caughtUp()
	}
}

// halt stops this member and, where the cause is theirs as well, the others.
// One that does not hear of it finds out when it comes to lead.
func (a *archivist) halt(ctx context.Context, cause error) {
	defer a.server.fail(cause)
	if a.server.options.Network != nil && (errors.Is(cause, ErrSuperseded) || errors.Is(cause, ErrNeedsRestore)) {
		ctx, cancel := context.WithTimeout(ctx, haltTimeout)
		defer cancel()
		_, _ = a.step(ctx, &metapb.ArchiveStep{Body: &metapb.ArchiveStep_Halt{Halt: cause.Error()}})
	}
}

// FinishArchive is the step before a clean Close. If this member leads, it writes
// what the archive lacks; a node that is alone first stops serving.
func (s *Server) FinishArchive(ctx context.Context) error {
	t := s.tenure.Load()
	if t == nil || s.office.Load() == nil {
		return nil
	}
	if s.options.Network == nil {
		t.resign()
		<-t.vacated
	} else {
		t.archivist.leave()
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, handOverTimeout)
		defer cancel()
	}
	done := make(chan struct{})
	for request := t.archivist.closing; ; request = nil {
		select {
		case request <- done:
			continue
		case <-t.ended:
		case <-ctx.Done():
		}
		select {
		case <-done:
			return nil
		default:
			return fault.Unavailable.New("the archive in the bucket could not be finished: keep the data directory, or a restore may lack the last changes")
		}
	}
}

// noteApplied tells the archive's side of an applied command.
func (s *Server) noteApplied(t state.Trace) {
	if len(t.Keys) > 0 {
		s.wakeArchivist()
	}
	if record := t.Step.GetRecord(); record != nil {
		s.journal.Forget(record.GetIndex())
		s.proven.Store(s.proven.Load() || t.NowMs >= s.startedMs)
	}
	if t.Step.GetClear() != nil {
		s.proven.Store(false)
	}
	// A halt from before this start has been dealt with by whoever started it.
	if reason := t.Step.GetHalt(); reason != "" && t.NowMs >= s.startedMs && s.tenure.Load() == nil {
		s.fail(fault.InvalidConfig.New(reason))
	}
}

func (s *Server) wakeArchivist() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

type archiveMetrics struct {
	failures prometheus.Counter

	mu sync.Mutex
	// behindSince is when the link that is still lacking was first tried.
	behindSince time.Time
}

func newArchiveMetrics(r prometheus.Registerer) *archiveMetrics {
	m, factory := &archiveMetrics{}, promauto.With(r)
	m.failures = factory.NewCounter(prometheus.CounterOpts{Name: "virga_archive_failures_total", Help: "Attempts to keep the archive that failed."})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "virga_archive_age_seconds", Help: "For how long the metadata leader has been trying to archive a change. Zero if none is overdue.",
	}, m.age)
	return m
}

func (m *archiveMetrics) age() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.behindSince.IsZero() {
		return 0
	}
	return time.Since(m.behindSince).Seconds()
}

func (m *archiveMetrics) fellBehind(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.behindSince.IsZero() {
		m.behindSince = at
	}
}

func (m *archiveMetrics) caughtUp() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.behindSince = time.Time{}
}
