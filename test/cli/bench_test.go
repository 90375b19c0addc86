//go:build system

package cli

import (
	"encoding/json"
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
