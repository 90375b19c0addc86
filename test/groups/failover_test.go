//go:build system

package groups

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// Killing each node in turn kills the metadata leader and the members' gateways.
func TestFailoverCausesNoRebalance(t *testing.T) {
	peers, bucket := []string{rig.FreeAddr(t), rig.FreeAddr(t), rig.FreeAddr(t)}, "file://"+t.TempDir()
	var nodes []*rig.Virga
	var seeds []string
	for _, peer := range peers {
		node := rig.NewVirga(t, "--bucket", bucket, "--peers", strings.Join(peers, ","), "--cluster-listen", peer,
			"--cluster-secret", "a secret for this test alone",
			"--set", "group.initial.rebalance.delay.ms=0", "--set", "group.consumer.heartbeat.interval.ms=100")
		node.Launch()
		nodes, seeds = append(nodes, node), append(seeds, node.Addr)
	}
	for _, node := range nodes {
		node.WaitReady()
	}

	s := newScene(t, seeds...)
	for _, protocol := range [][]kgo.Opt{eager, uniform} {
		leaveA := s.join("a", protocol...)
		s.settle("a")
		leaveB := s.join("b", protocol...)
		before := s.settle("a", "b")
		for i, node := range nodes {
			node.Kill()
			if after := s.settle("a", "b"); after != before {
				t.Fatalf("the loss of node %d moved partitions %d times", i, after-before)
			}
			node.Start()
		}
		leaveA()
		leaveB()
	}
}
