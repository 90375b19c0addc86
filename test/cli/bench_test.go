//go:build system

package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

// The benchmark knows a node's metrics only by their names.
func TestBenchReadsTheMetricsOfARealNode(t *testing.T) {
	node := rig.StartVirga(t)
	puts := func() float64 { return node.Metric("virga_bucket_requests_total", "verb=put") }
	before := puts()
	output := rig.Run(t, rig.Command(t, rig.Binary(t), "bench", "--brokers", node.Addr,
		"--mode", "produce", "--size", "64MiB", "--metrics", node.HTTP, "--json"))
	var result struct {
		Phases []struct{ Cost map[string]float64 }
	}
	if err := json.Unmarshal([]byte(output), &result); err != nil || len(result.Phases) != 1 {
		t.Fatalf("%v in %s", err, output)
	}
	const runsPerGiB = 16
	cost := result.Phases[0].Cost
	if got, most := cost["puts_per_gib"]/runsPerGiB, puts()-before; got < 1 || got > most {
		t.Errorf("the benchmark counted %v PUTs, and the node %v", got, most)
	}
	if cost["cpu_seconds_per_gib"] <= 0 || cost["peak_memory_mib"] <= 0 {
		t.Errorf("the node worked for nothing: %v", cost)
	}
}

// The archive's PUTs must not pass for the whole cost of a topic on disks.
func TestBenchPricesOnlyCloudTopics(t *testing.T) {
	node := rig.StartVirga(t)
	for mode, want := range map[string]bool{"cloud": true, "tiered": false, "local": false} {
		output := rig.Run(t, rig.Command(t, rig.Binary(t), "bench", "--brokers", node.Addr, "--topic-config", "storage.mode="+mode,
			"--mode", "produce", "--rate", "1MiB", "--duration", "2s", "--metrics", node.HTTP))
		if strings.Contains(output, "MONTHLY") != want {
			t.Errorf("a %s topic gave:\n%s", mode, output)
		}
	}
}
