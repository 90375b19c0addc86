//go:build system

package bench

import (
	"encoding/json"
	"strconv"
	"testing"

	"virga/test/internal/rig"
)

// phase is what `virga bench --json` says of one phase.
type phase struct {
	MiBPerSecond float64 `json:"mib_per_second"`
	Cost         struct {
		PUTsPerGiB       float64 `json:"puts_per_gib"`
		GETsPerGiB       float64 `json:"gets_per_gib"`
		CPUSecondsPerGiB float64 `json:"cpu_seconds_per_gib"`
		PeakMemoryMiB    float64 `json:"peak_memory_mib"`
	} `json:"cost"`
}

func runBench(t testing.TB, virga *rig.Virga, args ...string) phase {
	t.Helper()
	args = append([]string{"bench", "--json", "--brokers", virga.Addr, "--metrics", virga.HTTP + "/metrics", "--topic", "bench"}, args...)
	var result struct{ Phases []phase }
	if err := json.Unmarshal([]byte(rig.Run(t, rig.Command(t, rig.Binary(t), args...))), &result); err != nil {
		t.Fatal(err)
	}
	return result.Phases[0]
}

// writeAndReadCold writes 1 KiB incompressible records over 256 partitions, and
// reads them back after a restart has emptied the cache.
func writeAndReadCold(t testing.TB, bucketURL string, mib int, flags ...string) (write, read phase) {
	virga := rig.StartVirga(t, append(flags, "--bucket", bucketURL)...)
	defer virga.Stop()
	write = runBench(t, virga, "--mode", "produce", "--partitions", "256", "--size", strconv.Itoa(mib)+"MiB")
	virga.Restart()
	return write, runBench(t, virga, "--mode", "consume")
}

// A long flush interval keeps a slow machine from sealing segments by time.
func TestRequestsPerGiB(t *testing.T) {
	write, read := writeAndReadCold(t, rig.StartMinIO(t).BucketURL("counts"), 1024, "--flush-interval", "1s")
	t.Logf("%.0f PUTs per GiB written, %.0f GETs per GiB read cold", write.Cost.PUTsPerGiB, read.Cost.GETsPerGiB)
	if write.Cost.PUTsPerGiB > 160 || read.Cost.GETsPerGiB > 400 || write.Cost.PUTsPerGiB < 100 || read.Cost.GETsPerGiB < 100 {
		t.Error("want 100 to 160 PUTs and 100 to 400 GETs")
	}
}

// BenchmarkCloud alternates Virga and plain requests on one MinIO.
func BenchmarkCloud(b *testing.B) {
	const mib, rounds = 2048, 3
	minio := rig.StartMinIO(b)
	figures := figures{}
	for b.Loop() {
		for round := range rounds {
			rawPut, rawGet := raw(b, minio.BucketURL("raw"+strconv.Itoa(round)), mib)
			write, read := writeAndReadCold(b, minio.BucketURL("virga"+strconv.Itoa(round)), mib)
			figures.add(map[string]float64{
				"raw-put-MiB/s": rawPut, "raw-get-MiB/s": rawGet,
				"write-MiB/s": write.MiBPerSecond, "write/raw": write.MiBPerSecond / rawPut, "write-PUTs/GiB": write.Cost.PUTsPerGiB,
				"write-CPU-s/GiB": write.Cost.CPUSecondsPerGiB, "write-peak-MiB": write.Cost.PeakMemoryMiB,
				"read-MiB/s": read.MiBPerSecond, "read/raw": read.MiBPerSecond / rawGet, "read-GETs/GiB": read.Cost.GETsPerGiB,
				"read-CPU-s/GiB": read.Cost.CPUSecondsPerGiB, "read-peak-MiB": read.Cost.PeakMemoryMiB,
			})
		}
	}
	figures.report(b)
}
