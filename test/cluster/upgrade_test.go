//go:build synctests

package cluster

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/internal/node"
	"virga/internal/node/nodetest"
	"virga/internal/version"
)

// releases says which machines start the next release, which has a new format level.
type releases struct{ upgraded sync.Map }

func (r *releases) install(c *node.Config) {
	if _, upgraded := r.upgraded.Load(c.Listeners[0].Addr().String()); upgraded {
		c.Format = version.Format + 1
	}
}

func (r *releases) upgrade(n *nodetest.Node) {
	r.upgraded.Store(n.Addr, true)
	n.Restart()
}

func expectFormat(t *testing.T, c *nodetest.Cluster, when string, want float64) {
	t.Helper()
	time.Sleep(2 * pastLease)
	if got := c.Leader().Metric("virga_cluster_format_level"); got != want {
		t.Fatalf("%s the format level is %v, want %v", when, got, want)
	}
}

func TestNewFormatWaitsForTheLastNode(t *testing.T) {
	for i, role := range []string{node.RoleGateway, node.RoleStorage, node.RoleMetadata} {
		t.Run(role, func(t *testing.T) {
			var r releases
			simulate(t, 2, []nodetest.Option{r.install}, func(t *testing.T, c *nodetest.Cluster) {
				disk := c.NewNode("storage", nodetest.Roles(node.RoleStorage))
				member := c.NewNode("member", nodetest.Roles(node.RoleMetadata), func(config *node.Config) {
					config.Peers = []string{c.Metadata[0].Peer(), c.Metadata[1].Peer(), c.Metadata[2].Peer(), "member:9093"}
				})
				c.Start(disk, member)
				last := []*nodetest.Node{c.Gateways[1], disk, member}[i]
				createTopic(t, c.Gateways[0], topic, 1, nil)
				stop := stream(t, balanced(c, manual()), 1)
				for _, n := range slices.Concat(c.Metadata, c.Gateways, []*nodetest.Node{disk, member}) {
					if n != last {
						r.upgrade(n)
					}
				}
				expectStream(t, balanced(c, kgo.ConsumeTopics(topic)), stop())
				expectFormat(t, c, "with one old node", version.Format)
				if role != node.RoleGateway {
					last.Kill()
					expectFormat(t, c, "with one old node that is down", version.Format)
				}
				r.upgrade(last)
				expectFormat(t, c, "with every node upgraded", version.Format+1)

				r.upgraded.Delete(last.Addr)
				for _, state := range []string{"on its disk", "on an empty disk"} {
					last.Stop()
					if state == "on an empty disk" {
						last.Wipe()
					}
					if err := last.Start(); err == nil || !strings.Contains(err.Error(), "upgrade this node") {
						t.Errorf("the old release started %s with %v", state, err)
					}
				}
				r.upgrade(last)
			})
		})
	}
}

func TestOldGatewayThatWasCutOffStaysOut(t *testing.T) {
	var r releases
	simulate(t, 1, []nodetest.Option{r.install}, func(t *testing.T, c *nodetest.Cluster) {
		for _, n := range c.Metadata {
			r.upgrade(n)
		}
		old := c.Gateways[0]
		old.Pause()
		time.Sleep(pastLease)
		expectFormat(t, c, "once the old gateway's lease has ended", version.Format+1)
		old.Resume()
		if time.Sleep(2 * pastLease); old.Ready() || c.Leader().Metric("virga_cluster_gateways") != 0 {
			t.Error("the old gateway serves again")
		}
	})
}
