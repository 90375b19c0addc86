package startup

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Go lets garbage grow as large as the live heap, which suits a heap that takes
// long to scan. Ours is mostly records, which are not scanned at all, so that would
// page in twice the memory and save nothing. Garbage may instead reach
// garbagePerScanned times what a collection has to scan, or minGarbageBytes.
const (
	garbagePerScanned = 8
	minGarbageBytes   = 96 << 20
)

var pacing sync.Once

// tuneCollector leaves alone what the environment has set.
func tuneCollector(memory int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory)
	}
	if os.Getenv("GOGC") == "" {
		pacing.Do(paceCollector)
	}
}

// paceCollector runs again after each collection.
func paceCollector() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(garbagePercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	// An object with a pointer shares its allocation with no other.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

// garbagePercent is never above Go's own.
func garbagePercent(live, scanned uint64) int {
	return int(min(1+100*max(garbagePerScanned*scanned, minGarbageBytes)/max(live, 1), 100))
}
