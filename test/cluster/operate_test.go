//go:build system

package cluster

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// virga runs a command against the first gateway.
func (p *processes) virga(args ...string) (string, error) {
	return rig.Try(rig.Command(p.t, rig.Binary(p.t), append(args, "--brokers", p.gateways[0].Addr)...))
}

// awaitStatus waits until the status has a row for each pattern, in which a space
// stands for any gap, and no others.
func (p *processes) awaitStatus(rows ...string) {
	p.t.Helper()
	rig.Eventually(p.t, func() error {
		out, err := p.virga("cluster", "status")
		if err != nil {
			return err
		}
		for _, row := range rows {
			if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(row, " ", `[ -]+`)).MatchString(out) {
				return fmt.Errorf("no row is like %q:\n%s", row, out)
			}
		}
		if strings.Count(out, "\n127.0.0.1:") != len(rows) || strings.Count(out, " leader ") != 1 {
			return fmt.Errorf("want %d rows and one leader:\n%s", len(rows), out)
		}
		return nil
	})
}

func (p *processes) expectRefusal(phrase string, args ...string) {
	p.t.Helper()
	if _, err := p.virga(args...); err == nil || !strings.Contains(err.Error(), phrase) {
		p.t.Errorf("virga %v: got %v, want a refusal with %q", args, err, phrase)
	}
}

func TestStatusAndDecommission(t *testing.T) {
	p := startProcesses(t, 1)
	voter := func(i int) string { return fmt.Sprintf(`%s metadata zone%d up (leader|follower) \d+`, p.peers[i], i) }
	gateway := `\S+ gateway up default=` + p.gateways[0].Addr
	p.awaitStatus(voter(0), voter(1), voter(2), gateway)
	if _, err := p.virga("topic", "create", "kept"); err != nil {
		t.Fatal(err)
	}
	p.expectRefusal("no metadata node has the address", "cluster", "decommission", "--no-confirm", "127.0.0.1:1")

	leader := p.leader()
	down, other := (leader+1)%3, (leader+2)%3
	p.metadata[down].Kill()
	p.awaitStatus(voter(leader), voter(other), p.peers[down]+` metadata zone\d unreachable follower`, gateway)
	p.expectRefusal("no quorum", "cluster", "decommission", "--no-confirm", p.peers[other])

	if err := os.RemoveAll(p.metadata[down].DataDir); err != nil {
		t.Fatal(err)
	}
	p.metadata[down].Start()
	newcomer := rig.FreeAddr(t)
	p.peers = append(p.peers, newcomer)
	p.node("metadata", newcomer).Start()
	joined := newcomer + ` metadata up (leader|follower)`
	p.awaitStatus(voter(0), voter(1), voter(2), joined, gateway)

	if _, err := p.virga("cluster", "decommission", "--no-confirm", p.peers[leader]); err != nil {
		t.Fatal(err)
	}
	removed := p.metadata[leader]
	if state := removed.Wait(); state.Success() || !strings.Contains(removed.Log(), "was removed from the cluster") {
		t.Errorf("the node that was removed ended with %v:\n%s", state, removed.Log())
	}
	p.awaitStatus(voter(down), voter(other), joined, gateway)
	if out, err := p.virga("topic", "list"); err != nil || !strings.Contains(out, "kept") {
		t.Errorf("the topics are now %q: %v", out, err)
	}
}

// The producer is not idempotent, so a write that was stored and never answered
// would show as one record too many.
func TestSIGTERMOnEachNodeFailsNoClient(t *testing.T) {
	p := startProcesses(t, 2)
	client, err := kgo.NewClient(kgo.SeedBrokers(p.gateways[0].Addr, p.gateways[1].Addr), kgo.DisableIdempotentWrite(),
		kgo.DefaultProduceTopic("rolling"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(t.Context(), 16, -1, nil, "rolling"); err != nil {
		t.Fatal(err)
	}

	var sent int64
	var writing sync.WaitGroup
	restarting, restarted := context.WithCancel(t.Context())
	defer writing.Wait()
	defer restarted()
	writing.Go(func() {
		for ; restarting.Err() == nil; sent++ {
			if err := client.ProduceSync(t.Context(), kgo.StringRecord("x")).FirstErr(); err != nil {
				t.Errorf("record %d: %v", sent, err)
			}
		}
	})
	for _, v := range slices.Insert(p.all(), 0, p.metadata[p.leader()]) {
		v.Restart()
	}
	restarted()
	writing.Wait()

	ends, err := admin.ListEndOffsets(t.Context(), "rolling")
	var stored int64
	ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
	if err != nil || stored != sent || sent == 0 {
		t.Errorf("%d records were sent and %d stored: %v", sent, stored, err)
	}
}
