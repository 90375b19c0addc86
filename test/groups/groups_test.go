package groups

import (
	"context"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/internal/node/nodetest"
	"virga/test/internal/rig"
)

const partitions = 4

// scene is a node, a topic, and what the members of one group have done.
type scene struct {
	t        *testing.T
	node     *nodetest.Node
	producer *kgo.Client
	produced int

	mu sync.Mutex
	// owners maps partitions to members, and moves counts the changes to it.
	owners map[int32]string
	moves  int
	seen   map[string]int
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	node := nodetest.Start(t, nodetest.Set("group.initial.rebalance.delay.ms", "0"), nodetest.Set("group.consumer.heartbeat.interval.ms", "100"))
	s := &scene{t: t, node: node, owners: map[int32]string{}, seen: map[string]int{}}
	s.producer = node.Client(append(hasty(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if _, err := kadm.NewClient(s.producer).CreateTopic(t.Context(), partitions, 1, nil, "orders"); err != nil {
		t.Fatal(err)
	}
	return s
}

// dialPatiently stands in for a load balancer. When its only broker refuses a
// connection, a classic franz-go member gives up its partitions unasked.
func dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			return conn, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func hasty() []kgo.Opt {
	return []kgo.Opt{
		kgo.Dialer(dialPatiently),
		kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(50 * time.Millisecond), kgo.RequestRetries(1000),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}
}

func (s *scene) note(name string, gained bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range topics["orders"] {
			s.moves++
			if owner, owned := s.owners[p]; gained && owned {
				s.t.Errorf("%s was given partition %d, which %s has", name, p, owner)
			}
			if s.owners[p] = name; !gained {
				delete(s.owners, p)
			}
		}
	}
}

// join starts a member that commits what it reads, and returns what stops it.
func (s *scene) join(name string, options ...kgo.Opt) (leave func()) {
	client := s.node.Client(slices.Concat(hasty(), options, []kgo.Opt{
		kgo.ClientID(name), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.OnPartitionsAssigned(s.note(name, true)), kgo.OnPartitionsRevoked(s.note(name, false)), kgo.OnPartitionsLost(s.note(name, false)),
	})...)
	ctx, cancel := context.WithCancel(context.Background())
	var reading sync.WaitGroup
	reading.Go(func() {
		for ctx.Err() == nil {
			records := client.PollFetches(ctx).Records()
			if len(records) == 0 {
				continue
			}
			if err := client.CommitRecords(ctx, records...); err != nil {
				s.t.Errorf("%s cannot commit: %v", name, err)
			}
			s.mu.Lock()
			for _, r := range records {
				s.seen[string(r.Value)]++
			}
			s.mu.Unlock()
		}
	})
	leave = sync.OnceFunc(func() {
		cancel()
		reading.Wait()
		client.Close()
	})
	s.t.Cleanup(leave)
	return leave
}

// settle waits until the named members share the partitions evenly, and then until
// they have read and committed a new record in each. It returns the moves so far.
func (s *scene) settle(names ...string) int {
	s.t.Helper()
	var want []string
	for _, name := range names {
		want = append(want, slices.Repeat([]string{name}, partitions/len(names))...)
	}
	s.await(func() bool { return slices.Equal(slices.Sorted(maps.Values(s.owners)), want) })
	for p := range int32(partitions) {
		s.produced++
		record := &kgo.Record{Topic: "orders", Partition: p, Value: []byte(strconv.Itoa(s.produced))}
		if err := s.producer.ProduceSync(s.t.Context(), record).FirstErr(); err != nil {
			s.t.Fatal(err)
		}
	}
	s.await(func() bool { return len(s.seen) == s.produced })
	s.mu.Lock()
	defer s.mu.Unlock()
	if most := slices.Max(slices.Collect(maps.Values(s.seen))); most > 1 {
		s.t.Fatalf("records were read more than once: %v", s.seen)
	}
	return s.moves
}

func (s *scene) await(done func() bool) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !done() {
			return fmt.Errorf("the owners are %v, and %d of %d records were read", s.owners, len(s.seen), s.produced)
		}
		return nil
	})
}

var (
	eager       = []kgo.Opt{kgo.Balancers(kgo.RangeBalancer())}
	cooperative = []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}
	uniform     = []kgo.Opt{kgo.Balancers(kgo.StickyBalancer()), kgo.ServerSideBalancer()}
	ranged      = []kgo.Opt{kgo.Balancers(kgo.RangeBalancer()), kgo.ServerSideBalancer()}
)

func (s *scene) expectType(want string) {
	s.t.Helper()
	if listed, err := kadm.NewClient(s.producer).ListGroupsByType(s.t.Context(), []string{want}); err != nil || len(listed) != 1 {
		s.t.Fatalf("the groups of type %s are %v (%v)", want, listed, err)
	}
}

func TestRestartCausesNoRebalance(t *testing.T) {
	for name, options := range map[string][]kgo.Opt{
		"classic/eager": eager, "classic/cooperative": cooperative, "consumer/uniform": uniform, "consumer/range": ranged,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			leaveA := s.join("a", options...)
			s.settle("a")
			leaveB := s.join("b", options...)
			before := s.settle("a", "b")
			s.expectType(path.Dir(name))

			s.node.Restart()
			s.settle("a", "b")
			s.node.Crash()
			s.node.Restart()
			if after := s.settle("a", "b"); after != before {
				t.Fatalf("the restarts moved partitions %d times", after-before)
			}

			leaveA()
			leaveB()
			s.node.Restart()
			s.join("c", options...)
			s.settle("c")
		})
	}
}

func TestLiveGroupChangesProtocolAndBack(t *testing.T) {
	for name, classic := range map[string][]kgo.Opt{"eager": eager, "cooperative": cooperative} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.join("a", classic...)
			s.settle("a")
			leave := s.join("b", uniform...)
			s.settle("a", "b")
			s.expectType("consumer")
			s.node.Restart()
			s.settle("a", "b")
			leave()
			s.settle("a")
			s.expectType("classic")
		})
	}
}
