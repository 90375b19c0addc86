//go:build system

package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"virga/internal/ids"
	"virga/internal/testkit/batchtest"
	"virga/test/internal/rig"
)

// topicWidth is how many partitions a wide topic has, and so how many one request writes.
const topicWidth = 5000

// wideTopic writes a record of 100 bytes to each of a topic's partitions in one request, as an
// idempotent producer.
type wideTopic struct {
	broker     *kgo.Broker
	name       string
	partitions int32
	producer   ids.Producer
	sequence   ids.Sequence
}

func newWideTopic(b *testing.B, client *kgo.Client, name string, partitions int) *wideTopic {
	t := &wideTopic{broker: client.SeedBrokers()[0], name: name, partitions: int32(partitions)}
	if _, err := kadm.NewClient(client).CreateTopic(b.Context(), t.partitions, -1, nil, name); err != nil {
		b.Fatal(err)
	}
	producer, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(b.Context(), t.broker)
	if err != nil {
		b.Fatal(err)
	}
	t.producer = ids.Producer(producer.ProducerID)
	return t
}

func newWideTopics(b *testing.B, client *kgo.Client, partitions int) (topics []*wideTopic) {
	for ; partitions > 0; partitions -= topicWidth {
		topics = append(topics, newWideTopic(b, client, fmt.Sprint("wide-", len(topics)), min(partitions, topicWidth)))
	}
	return topics
}

func (t *wideTopic) write(ctx context.Context) error {
	records, topic := batchtest.Of(strings.Repeat("x", 100)).From(t.producer, 0, t.sequence).Bytes(), kmsg.ProduceRequestTopic{Topic: t.name}
	for i := range t.partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: records})
	}
	response, err := (&kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{topic}}).RequestWith(ctx, t.broker)
	if err != nil {
		return err
	}
	for _, p := range response.Topics[0].Partitions {
		if p.ErrorCode != 0 || p.BaseOffset != int64(t.sequence) {
			return fmt.Errorf("batch %d of %s got %+v", t.sequence, t.name, p)
		}
	}
	t.sequence++
	return nil
}

// medianMs returns how long work usually takes.
func medianMs(b *testing.B, times int, work func() error) float64 {
	took := make([]float64, times)
	for i := range took {
		began := time.Now()
		if err := work(); err != nil {
			b.Fatal(err)
		}
		took[i] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(took)
	return took[times/2]
}

// BenchmarkIdlePartitions compares one node with 1,000,000 idle partitions to one with 1,000. They
// are empty, or have each been given one record, which has been merged or is kept fresh.
func BenchmarkIdlePartitions(b *testing.B) {
	const idleSeconds = 10
	measure := func(b *testing.B, partitions int, state string) map[string]float64 {
		flags := promptly
		if state == "fresh" {
			flags = []string{"--set", unmerged}
		}
		virga := rig.StartVirga(b, flags...)
		defer virga.Stop()
		client := newClientWithTopic(b, virga, "other", 1)
		defer client.Close()
		for _, topic := range newWideTopics(b, client, partitions-3) {
			if state != "empty" {
				if err := topic.write(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		}
		if state == "merged" {
			awaitMerged(b, virga)
		}
		virga.Args = append(virga.Args, "--set", "housekeeping.interval.ms=10000") // the default
		busy, m := newWideTopic(b, client, "busy", 1), map[string]float64{}
		virga.Restart() // the first stop also archives all that was written
		virga.Stop()
		m["start-ms"] = medianMs(b, 1, func() error { virga.StartPromptly(); return nil })
		m["start-CPU-ms"] = virga.Usage().CPUSeconds * 1000
		m["idle-cores"] = cpuDuring(func() { time.Sleep(idleSeconds * time.Second) }, virga.Process) / idleSeconds
		reconnected := newClientWithTopic(b, virga, "another", 1)
		defer reconnected.Close()
		busy.broker = reconnected.SeedBrokers()[0]
		m["metadata-ms"] = medianMs(b, 200, func() error {
			_, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &busy.name}}}).RequestWith(b.Context(), busy.broker)
			return err
		})
		m["write-ms"] = medianMs(b, 200, func() error { return busy.write(b.Context()) })
		m["resident-MiB"], m["heap-MiB"] = virga.Usage().ResidentMiB, virga.Metric("go_memstats_heap_inuse_bytes")/(1<<20)
		return m
	}
	for _, state := range []string{"empty", "merged", "fresh"} {
		b.Run(state, func(b *testing.B) {
			medians(b, func(int) map[string]float64 {
				few, all := measure(b, 1000, state), measure(b, 1_000_000, state)
				for unit, value := range few {
					all["1000:"+unit] = value
				}
				return all
			})
		})
	}
}

// busySample is what BenchmarkBusyPartitions reads from the node every few seconds.
type busySample struct{ indexMiB, freshSegments, archiveAgeSeconds, residentMiB float64 }

func peakOf(samples []busySample) (peak busySample) {
	for _, s := range samples {
		peak = busySample{
			max(peak.indexMiB, s.indexMiB), max(peak.freshSegments, s.freshSegments),
			max(peak.archiveAgeSeconds, s.archiveAgeSeconds), max(peak.residentMiB, s.residentMiB),
		}
	}
	return peak
}

// BenchmarkBusyPartitions has one node, on MinIO and with merging on, take a record a second for
// each of VIRGA_BENCH_PARTITIONS for VIRGA_BENCH_SECONDS, while a consumer reads them all. It fails
// if a run of five minutes or more does not keep up, or if its last third peaks well above its second.
func BenchmarkBusyPartitions(b *testing.B) {
	partitions, seconds := setting(b, "VIRGA_BENCH_PARTITIONS", 100_000), setting(b, "VIRGA_BENCH_SECONDS", 600)
	const sampleEvery = 5
	for b.Loop() {
		virga := rig.StartVirga(b, "--bucket", rig.StartMinIO(b).BucketURL("busy"), "--memory", "8GiB")
		client := newClientWithTopic(b, virga, "other", 1)
		topics := newWideTopics(b, client, partitions)
		rig.Eventually(b, func() error { // it appears after the first round of housekeeping
			text, err := rig.Get(virga.HTTP + "/metrics")
			if err == nil && !strings.Contains(text, "virga_housekeeping_backlog") {
				err = errors.New("the backlog has not been measured")
			}
			return err
		})
		ctx, stop := context.WithTimeout(b.Context(), time.Duration(seconds)*time.Second)
		var written, consumed atomic.Int64
		var load errgroup.Group
		for i, topic := range topics {
			load.Go(func() error { return consumeAll(ctx, virga, topic.name, &consumed) })
			load.Go(func() error {
				time.Sleep(time.Second * time.Duration(i) / time.Duration(len(topics)))
				for due := time.Now(); ctx.Err() == nil; due = due.Add(time.Second) {
					time.Sleep(time.Until(due))
					if err := topic.write(b.Context()); err != nil {
						return err
					}
					written.Add(int64(topic.partitions))
				}
				return nil
			})
		}
		var samples []busySample
		cpu := cpuDuring(func() {
			began := time.Now()
			for n := sampleEvery; n <= seconds; n += sampleEvery {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second)))
				samples = append(samples, busySample{
					virga.Metric("virga_index_bytes") / (1 << 20), virga.Metric("virga_housekeeping_backlog", "queue=fresh"),
					virga.Metric("virga_archive_age_seconds"), virga.Usage().ResidentMiB,
				})
				fmt.Printf("%4d s: %d written, %d consumed, %+.1f\n", n, written.Load(), consumed.Load(), samples[len(samples)-1])
				if ctx.Err() != nil {
					break
				}
			}
		}, virga.Process)
		stop()
		if err := load.Wait(); err != nil {
			b.Fatal(err)
		}
		client.Close()
		wanted, third := float64(partitions*seconds), len(samples)/3
		before, last := peakOf(samples[third:2*third]), peakOf(samples[2*third:])
		for unit, value := range map[string]float64{
			"written/wanted": float64(written.Load()) / wanted, "consumed/wanted": float64(consumed.Load()) / wanted, "cores": cpu / float64(seconds),
			"index-MiB": last.indexMiB, "fresh-segments": last.freshSegments, "archive-age-s": last.archiveAgeSeconds, "resident-MiB": last.residentMiB,
			"spilled/written": virga.Metric("virga_index_spilled_extents_total") / float64(written.Load()),
		} {
			b.ReportMetric(value, unit)
		}
		const slack = 1.25
		if seconds >= 300 && (float64(consumed.Load()) < 0.97*wanted || last.indexMiB > slack*before.indexMiB || last.freshSegments > slack*before.freshSegments ||
			last.residentMiB > slack*before.residentMiB || last.archiveAgeSeconds > slack*before.archiveAgeSeconds+sampleEvery) {
			b.Errorf("%d of %.0f records were consumed, and the peaks went from %+.1f to %+.1f", consumed.Load(), wanted, before, last)
		}
		virga.Kill()
	}
}

// consumeAll reads a topic until ctx ends, and fails if an offset is skipped or repeated.
func consumeAll(ctx context.Context, virga *rig.Virga, topic string, consumed *atomic.Int64) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(virga.Addr), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	next := make([]int64, topicWidth)
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			if r.Offset != next[r.Partition] {
				return fmt.Errorf("%s/%d gave offset %d, not %d", topic, r.Partition, r.Offset, next[r.Partition])
			}
			next[r.Partition]++
		}
		consumed.Add(int64(fetches.NumRecords()))
	}
	return nil
}
