//go:build system

package bench

import (
	"errors"
	"flag"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"virga/test/internal/rig"
)

var history = flag.Duration("history", time.Minute, "how long BenchmarkHistory's younger node is written to")

// diskMiB counts blocks and not lengths, since Badger's files are sparse.
func diskMiB(b *testing.B, dir string) (mib float64) {
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Stat(path, &stat)
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil // deleted meanwhile
		}
		mib += float64(stat.Blocks) * 512 / (1 << 20)
		return err
	})
	if err != nil {
		b.Fatal(err)
	}
	return mib
}

// afterSteadyWrites writes 4 MiB/s to 256 partitions that retain ten seconds, and
// returns what the node then takes.
func afterSteadyWrites(b *testing.B, d time.Duration) map[string]float64 {
	virga := rig.StartVirga(b, "--memory", "256MiB",
		"--set", "housekeeping.interval.ms=500", "--set", "merge.after.ms=2000", "--set", "object.delete.delay.ms=2000")
	defer virga.Stop()
	runBench(b, virga, "--mode", "produce", "--partitions", "256", "--rate", "4MiB", "--duration", d.String(), "--topic-config", "retention.ms=10000")
	taken := map[string]float64{
		"resident-MiB": virga.Metric("process_resident_memory_bytes") / (1 << 20),
		"bucket-MiB":   diskMiB(b, filepath.Join(virga.DataDir, "bucket")),
		"metadata-MiB": diskMiB(b, filepath.Join(virga.DataDir, "metadata")),
	}
	starts := make([]float64, 5)
	for i := range starts {
		virga.Stop()
		began := time.Now()
		virga.StartPromptly()
		starts[i] = float64(time.Since(began).Milliseconds())
	}
	slices.Sort(starts)
	taken["start-ms"] = starts[len(starts)/2]
	return taken
}

// BenchmarkHistory compares a node with one that has ten times its history.
func BenchmarkHistory(b *testing.B) {
	figures := figures{}
	for b.Loop() {
		young, old := afterSteadyWrites(b, *history), afterSteadyWrites(b, 10**history)
		for unit := range young {
			figures.add(map[string]float64{unit: young[unit], unit + "-at-10x": old[unit], unit + "-ratio": old[unit] / young[unit]})
		}
	}
	figures.report(b)
}
