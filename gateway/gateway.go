// Package gateway speaks the Kafka protocol. It holds nothing that matters: each
// request is translated and handed to the log or to the metadata tier, so any
// gateway can answer any request.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"virga/gateway/internal/audit"
	"virga/internal/budget"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata"
	"virga/objectlog"
)

const (
	// maxConnections bounds the memory of idle connections. The next client waits
	// in the kernel's queue until one has closed.
	maxConnections = 1 << 14
	// acceptPause follows a failed accept, which mostly means no file descriptors.
	acceptPause = 100 * time.Millisecond
)

// Listener is a Kafka port, and the address by which its clients know it.
type Listener struct {
	net.Listener
	Advertised *metapb.Listener
	Auth       Auth
}

// Options configures a [Gateway].
type Options struct {
	Cluster   ids.Cluster
	Listeners []Listener
	Security  Security
	Zone      string
	Metadata  *metadata.Client
	Log       *objectlog.Log
	// Requests bounds the requests that have been read and not yet answered.
	// Replies is the log's, and is watched for consumers that hold it up.
	Requests, Replies *budget.Pool

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Gateway serves Kafka clients.
type Gateway struct {
	options Options
	metrics *metrics
	audit   *audit.Log
	racks   *racks
	// slots holds a token for each connection.
	slots chan struct{}
	// accepting ends when the gateway starts to drain, and serving when it gives up.
	accepting, serving         context.Context
	stopAccepting, stopServing context.CancelFunc
	running                    sync.WaitGroup
	load                       atomic.Pointer[metapb.Load]

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// Start serves the listeners, which it will close.
func Start(o Options) *Gateway {
	g := &Gateway{
		options: o, metrics: newMetrics(o.Registerer), racks: newRacks(),
		audit: audit.New(cmp.Or(o.Security.Audit, o.Logger), o.Registerer),
		slots: make(chan struct{}, maxConnections), conns: map[*conn]struct{}{},
	}
	g.serving, g.stopServing = context.WithCancel(context.Background())
	g.accepting, g.stopAccepting = context.WithCancel(g.serving)
	for _, l := range o.Listeners {
		context.AfterFunc(g.accepting, func() { _ = l.Close() })
		g.running.Go(func() { g.accept(l) })
	}
	g.running.Go(g.balance)
	return g
}

// Load returns what the gateway carries, or nil before it has been measured.
func (g *Gateway) Load() *metapb.Load { return g.load.Load() }

// Drain stops reading requests, answers those that it has, and closes every
// connection. When ctx ends it closes them unanswered.
func (g *Gateway) Drain(ctx context.Context) {
	defer g.stopServing()
	defer context.AfterFunc(ctx, g.stopServing)()
	g.stopAccepting()
	g.options.Log.Flush()
	g.running.Wait()
}

func (g *Gateway) accept(l Listener) {
	for {
		select {
		case g.slots <- struct{}{}:
		case <-g.accepting.Done():
			return
		}
		socket, err := l.Accept()
		if err != nil {
			<-g.slots
			if g.accepting.Err() != nil || errors.Is(err, net.ErrClosed) {
				return
			}
			g.options.Logger.Warn("cannot accept a connection", "listener", l.Advertised.GetName(), "error", err)
			time.Sleep(acceptPause)
			continue
		}
		g.running.Go(func() {
			defer func() { <-g.slots }()
			g.serve(socket, l.Advertised)
		})
	}
}

// serve runs one connection, under the lease that is current as it arrives.
func (g *Gateway) serve(socket net.Conn, listener *metapb.Listener) {
	defer socket.Close()
	ctx, cancel := context.WithTimeout(g.accepting, requestTimeout)
	session, err := g.options.Metadata.Session(ctx)
	cancel()
	if err != nil {
		return
	}
	c := newConn(g, socket, listener, session)
	g.mu.Lock()
	g.conns[c] = struct{}{}
	g.mu.Unlock()
	g.metrics.connections.Inc()

	c.run()

	g.metrics.connections.Dec()
	g.mu.Lock()
	delete(g.conns, c)
	g.mu.Unlock()
}
