//go:build synctests

package fault

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/cmd/virga/node"
	"virga/cmd/virga/node/nodetest"
	"virga/internal/property"
	"virga/internal/sleep"
	"virga/test/fault/internal/history"
)

// safeAfter is how long after the last write to an auto topic every disk may be lost.
const safeAfter = 15 * time.Second

func TestAutoSimulation(t *testing.T) { simulate(t, simulateAuto, 1, 1, 30*time.Second) }

// autoTrial runs every topic in the mode auto, and ends with the loss of every disk.
type autoTrial struct {
	*simulation
	restore atomic.Bool
}

func simulateAuto(t *testing.T, seed uint64, length time.Duration) {
	a := &autoTrial{}
	a.simulation = newSimulation(t, seed, nodetest.InMode(property.Auto), nodetest.FlushEvery(250*time.Millisecond),
		func(c *node.Config) { c.Restore = c.Restore || a.restore.Load() })
	// The faults delete archive objects too. Writes go on until those are mended, and only then are the disks lost.
	auto := deployment{workloads: []workload{txnWorkload, archiveWorkload, {start: a.start}}, awaitWhole: (*trial).awaitWhole}
	auto.run(t, a, seed, length, append(a.faults(), commonFaults...))
}

func (a *autoTrial) start(tr *trial) (finish func()) {
	t := tr.createTopic("pulses", 2, nil)
	writing, stop := context.WithCancel(tr.Context())
	var writers sync.WaitGroup
	tr.Cleanup(writers.Wait)
	writers.Go(func() { t.pulse(writing, "pulser") })
	tr.actors.Go(func() { t.produce("trickler") })
	tr.actors.Go(t.browse)
	var switches atomic.Int64
	writers.Go(func() { a.countSwitches(writing, &switches) })

	return func() {
		tr.note("the gateways changed lanes %d times among the faults", switches.Load())
		// Faults can keep one lane out of reach for most of a run.
		tr.await("the gateways to change lanes and back", func(context.Context) error {
			if switches.Load() < 2 {
				return fmt.Errorf("they have changed %d times", switches.Load())
			}
			return nil
		})
		stop()
		writers.Wait()
		wipeAt := time.Now().Add(safeAfter)
		committed := kgo.FetchIsolationLevel(kgo.ReadCommitted())
		before := tr.readLog(outputTopics, committed)
		time.Sleep(time.Until(wipeAt))
		a.loseEveryDisk(tr)
		tr.report(t.history.Check(tr.readLog([]string{t.name})))
		if after := tr.readLog(outputTopics, committed); !reflect.DeepEqual(before, after) {
			tr.Error("the restore changed what transactions had committed")
		}
	}
}

func (a *autoTrial) loseEveryDisk(tr *trial) {
	tr.note("wipe every node, and restore")
	nodetest.Kill(a.nodes...)
	a.restore.Store(true)
	for node := range allNodes {
		a.wipe(node)
		a.launch(node)
	}
	tr.await("the restore", func(context.Context) error {
		for node := range allNodes {
			if !a.ready(node) {
				return fmt.Errorf("node %d is not ready; its error is %v", node, a.nodes[node].Err())
			}
		}
		return nil
	})
}

// countSwitches counts how often a gateway went from the write buffer to the bucket or back.
func (a *autoTrial) countSwitches(ctx context.Context, switches *atomic.Int64) {
	type sample struct{ buffered, direct, lane float64 }
	last := make([]sample, gatewayNodes)
	for sleep.For(ctx, time.Second) {
		for i, g := range a.inner.Gateways {
			if !g.Ready() {
				continue
			}
			buffered := g.Metric("virga_log_buffered_bytes_total")
			now := sample{buffered: buffered, direct: g.Metric("virga_log_appended_bytes_total") - buffered, lane: last[i].lane}
			if now.direct > last[i].direct {
				now.lane = 1
			} else if now.buffered > last[i].buffered {
				now.lane = -1
			}
			if now.lane*last[i].lane < 0 {
				switches.Add(1)
			}
			last[i] = now
		}
	}
}

// pulse writes a trickle that is not worth a PUT, and now and then a burst that is. So its
// connection changes lanes with batches under way.
func (t *topic) pulse(ctx context.Context, name string) {
	const burstRecords, burstRecordBytes = 48, 16 << 10
	client := t.producer(name)
	defer t.flushAndClose(client, name)
	d, serial := newRandom(t.seed, name), 0
	send := func(size int) {
		t.send(client, pick(d, t.partitions), history.Record{Producer: name, Serial: serial}, size)
		serial++
	}
	for burstAt := time.Now().Add(3 * time.Second); sleep.For(ctx, d.between(time.Millisecond, 100*time.Millisecond)); {
		send(16)
		if time.Now().After(burstAt) {
			for range burstRecords {
				send(burstRecordBytes)
				time.Sleep(d.between(0, time.Millisecond))
			}
			burstAt = time.Now().Add(d.between(11*time.Second, 16*time.Second))
		}
	}
}
