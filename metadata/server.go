// Package metadata is the tier that orders the log. A [Server] is one member of
// a Raft group that replicates the state machine. A [Client] is a gateway's way
// to that group's leader, wherever it is.
package metadata

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"virga/internal/kv"
	"virga/internal/metapb"
	"virga/internal/peer"
	"virga/internal/raftlog"
	"virga/metadata/internal/consensus"
	"virga/metadata/internal/state"
	"virga/metadata/internal/upkeep"
)

// ServerOptions configures a [Server].
type ServerOptions struct {
	// Dir holds the Raft log and the state, unless Store and Log stand in for it.
	Dir   string
	Store kv.Store
	Log   raftlog.Log

	// Network, which must not serve yet, is nil on a node that is alone.
	Network *peer.Network
	Peers   []string
	Zone    string
	Roles   []string

	// Properties are the cluster properties that hold unless set through the API.
	Properties map[string]string
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Server is one member of the metadata tier.
type Server struct {
	options ServerOptions
	node    *consensus.Node[state.Outcome]
	// office is set while this member leads.
	office  atomic.Pointer[office]
	stopped chan struct{}

	upkeepMetrics *upkeep.Metrics

	transactions transactionMetrics
}

// OpenServer starts a member. It does not wait for the others.
func OpenServer(o ServerOptions) (*Server, error) {
	s := &Server{options: o, stopped: make(chan struct{}), upkeepMetrics: upkeep.NewMetrics(o.Registerer), transactions: newTransactionMetrics(o.Registerer)}
	config := consensus.Config{
		Dir: o.Dir, Network: o.Network, Peers: o.Peers, Zone: o.Zone, Roles: o.Roles,
		Logger: o.Logger, Registerer: o.Registerer,
	}
	if o.Store != nil {
		config.Disk = &consensus.Disk{Store: o.Store, Log: o.Log}
	}
	var err error
	if s.node, err = consensus.Open(config, machine{s}); err != nil {
		return nil, err
	}
	if err := s.view(state.CheckLayout); err != nil {
		return nil, errors.Join(err, s.node.Close())
	}
	if o.Network != nil {
		metapb.RegisterMetadataServer(o.Network, service{server: s})
	}
	go s.run()
	return s, nil
}

// Done is closed when the member has stopped, by Close or by itself.
func (s *Server) Done() <-chan struct{} { return s.stopped }

// Err says why the member stopped by itself.
func (s *Server) Err() error { return s.node.Err() }

// HasLeader reports whether this member knows of a leader, itself included.
func (s *Server) HasLeader() bool { return s.office.Load() != nil || s.node.Leader() != "" }

// Close hands over the leadership, if this member has it, and stops.
func (s *Server) Close() error {
	err := s.node.Close()
	<-s.stopped
	return err
}

// run holds an office for each term that this member leads.
func (s *Server) run() {
	defer close(s.stopped)
	for {
		term, changed := s.node.Leadership()
		leave := func() {}
		if term != 0 {
			leave = s.takeOffice(term)
		}
		select {
		case <-changed:
			leave()
		case <-s.node.Done():
			leave()
			return
		}
	}
}

func (s *Server) view(read func(kv.Reader) error) error {
	return s.node.View(func(r kv.Reader, _ uint64) error { return read(r) })
}

// propose appends commands in order and returns their results.
func (s *Server) propose(ctx context.Context, commands ...*metapb.Command) ([]*metapb.Result, error) {
	entries := make([][]byte, len(commands))
	for i, c := range commands {
		var err error
		if entries[i], err = state.Encode(c, time.Now().UnixMilli()); err != nil {
			return nil, err
		}
	}
	outcomes, err := s.node.Propose(ctx, entries...)
	if err != nil {
		return nil, err
	}
	results := make([]*metapb.Result, len(outcomes))
	for i, outcome := range outcomes {
		results[i] = outcome.Result
	}
	return results, nil
}

// answer runs a query on the applied state. It is linearizable after a barrier.
func (s *Server) answer(q *metapb.Query) (answer *metapb.Answer, err error) {
	err = s.node.View(func(r kv.Reader, applied uint64) (err error) {
		if answer, err = state.Answer(r, q); err == nil {
			answer.Index = applied
		}
		return err
	})
	if catalog := answer.GetCatalog(); catalog != nil {
		id := s.node.Cluster()
		catalog.ClusterId = id[:]
	}
	return answer, err
}

// machine plugs the state machine into the Raft node.
type machine struct{ server *Server }

func (machine) Apply(tx *kv.Tx, e consensus.Entry) (state.Outcome, error) {
	return state.Apply(tx, e.Index, e.Term, e.Data)
}

func (m machine) Applied(outcomes []state.Outcome) {
	if o := m.server.office.Load(); o != nil {
		o.applied(outcomes)
	}
}
