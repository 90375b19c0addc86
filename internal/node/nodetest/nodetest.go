// Package nodetest runs whole nodes inside a test, on stores in memory.
package nodetest

import (
	"context"
	"log/slog"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/gateway"
	"virga/internal/bucket/buckettest"
	"virga/internal/kv"
	"virga/internal/metapb"
	"virga/internal/node"
	"virga/internal/raftlog"
)

// patience bounds each wait, so that a hang fails its own test.
const patience = 2 * time.Minute

// Host is a machine's network: loopback, or a simulated one under synctest.
type Host interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type loopback struct{}

func (loopback) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

func (loopback) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Option changes a node's configuration, at each of its starts.
type Option func(*node.Config)

// Set gives a cluster property a value, as the flag --set does.
func Set(key, value string) Option { return func(c *node.Config) { c.Properties[key] = value } }

// Node is a node under test. It is stopped when the test ends.
type Node struct {
	// Addr is its Kafka address.
	Addr string
	// Bucket holds its records, unless an Option replaced it.
	Bucket *buckettest.Memory

	t        testing.TB
	host     Host
	options  []Option
	store    *kv.Memory
	log      *raftlog.Memory
	registry *prometheus.Registry
	running  *node.Node
}

// Start runs a node with every role, alone, on loopback.
func Start(t testing.TB, options ...Option) *Node {
	t.Helper()
	return StartOn(t, loopback{}, "127.0.0.1:0", options...)
}

// StartOn is Start with another network.
func StartOn(t testing.TB, host Host, address string, options ...Option) *Node {
	t.Helper()
	n := New(t, host, address, options...)
	if err := n.Start(); err != nil {
		t.Fatalf("start the node: %v", err)
	}
	return n
}

// New returns a node that has not started.
func New(t testing.TB, host Host, address string, options ...Option) *Node {
	n := &Node{Addr: address, Bucket: buckettest.NewMemory(), t: t, host: host, options: options, store: kv.NewMemory(), log: raftlog.NewMemory()}
	t.Cleanup(n.Crash)
	return n
}

// Start starts a node that is new or has stopped, on the same address and disks.
func (n *Node) Start() error {
	l, err := n.host.Listen(n.Addr)
	if err != nil {
		return err
	}
	n.Addr, n.registry = l.Addr().String(), prometheus.NewRegistry()
	host, portText, _ := net.SplitHostPort(n.Addr)
	port, _ := strconv.ParseInt(portText, 10, 32)
	config := node.Config{
		Roles: []string{node.RoleGateway, node.RoleMetadata}, Memory: 512 << 20, Properties: map[string]string{},
		Bucket: n.Bucket, Store: n.store, RaftLog: n.log, Dial: n.host.Dial,
		Listeners:  []gateway.Listener{{Listener: l, Advertised: &metapb.Listener{Name: "default", Host: host, Port: int32(port)}}},
		Logger:     slog.New(slog.NewTextHandler(n.t.Output(), nil)).With("node", n.Addr),
		Registerer: n.registry,
	}
	for _, option := range n.options {
		option(&config)
	}
	n.running = node.New(config)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return n.running.Start(ctx)
}

// Ready reports what /readyz would.
func (n *Node) Ready() bool { return n.running != nil && n.running.Ready() }

// Stop stops the node as SIGTERM does.
func (n *Node) Stop() { n.stop(patience) }

// Crash stops the node without flushing, answering or giving up its lease.
func (n *Node) Crash() { n.stop(0) }

func (n *Node) stop(grace time.Duration) {
	if n.running == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := n.running.Stop(ctx); err != nil {
		n.t.Errorf("stop the node: %v", err)
	}
	n.running = nil
}

// Restart stops the node, if it runs, and starts it again.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	if err := n.Start(); err != nil {
		n.t.Fatalf("start the node again: %v", err)
	}
}

// Metric returns the sum of a counter's or gauge's series since the last start.
func (n *Node) Metric(name string) (sum float64) {
	n.t.Helper()
	families, err := n.registry.Gather()
	if err != nil {
		n.t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			for _, m := range family.GetMetric() {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
			return sum
		}
	}
	n.t.Fatalf("there is no metric %s", name)
	return 0
}

// Client returns a franz-go client of the node, closed when the test ends.
func (n *Node) Client(options ...kgo.Opt) *kgo.Client {
	n.t.Helper()
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return n.host.Dial(ctx, address) }
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(n.Addr), kgo.Dialer(dial)}, options...)...)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(client.Close)
	return client
}
