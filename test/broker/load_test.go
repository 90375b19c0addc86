//go:build system

package broker

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

const (
	loadTopic      = "load"
	loadPartitions = 4
	// maxLoadRecords ends a load that nobody stops.
	maxLoadRecords = 5_000_000
)

// load is an idempotent producer of numbered records, and what it was told.
type load struct {
	t      *testing.T
	addr   string
	client *kgo.Client
	stop   context.CancelFunc
	done   sync.WaitGroup
	acked  atomic.Int64
	// numbers holds each partition's acknowledged records in the order of sending,
	// and offsets where they were said to be.
	numbers, offsets [loadPartitions][]int64
}

func newClient(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(addr), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// startLoad sends a record of size bytes, pauses, and repeats.
func startLoad(t *testing.T, addr string, size int, pause time.Duration, options ...kgo.Opt) *load {
	l := &load{t: t, addr: addr}
	l.client = newClient(t, addr, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	if _, err := kadm.NewClient(l.client).CreateTopic(t.Context(), loadPartitions, 1, nil, loadTopic); err != nil {
		t.Fatal(err)
	}
	var running context.Context
	running, l.stop = context.WithCancel(t.Context())
	l.done.Go(func() {
		for n := int64(0); running.Err() == nil && n < maxLoadRecords; n++ {
			value := make([]byte, size)
			binary.BigEndian.PutUint64(value, uint64(n))
			l.client.Produce(t.Context(), &kgo.Record{Topic: loadTopic, Partition: int32(n % loadPartitions), Value: value}, l.answered)
			time.Sleep(pause)
		}
	})
	return l
}

func (l *load) answered(r *kgo.Record, err error) {
	if err != nil {
		if l.t.Context().Err() == nil {
			l.t.Errorf("the producer gave up on a record: %v", err)
		}
		return
	}
	l.numbers[r.Partition] = append(l.numbers[r.Partition], int64(binary.BigEndian.Uint64(r.Value)))
	l.offsets[r.Partition] = append(l.offsets[r.Partition], r.Offset)
	l.acked.Add(1)
}

// progress waits for n more acknowledgements.
func (l *load) progress(n int64) {
	l.t.Helper()
	goal := l.acked.Load() + n
	rig.Eventually(l.t, func() error {
		if l.acked.Load() < goal {
			return context.DeadlineExceeded
		}
		return nil
	})
}

// verify ends the load, and checks that the log is exactly what was acknowledged.
func (l *load) verify() {
	t := l.t
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	l.stop()
	l.done.Wait()
	if err := l.client.Flush(ctx); err != nil {
		t.Fatal(err)
	}
	ends, err := kadm.NewClient(l.client).ListEndOffsets(ctx, loadTopic)
	if err != nil {
		t.Fatal(err)
	}
	for p := range int32(loadPartitions) {
		if end := ends[loadTopic][p].Offset; end != int64(len(l.numbers[p])) {
			t.Fatalf("partition %d ends at %d, but %d records were acknowledged", p, end, len(l.numbers[p]))
		}
	}
	consumer := newClient(t, l.addr, kgo.ConsumeTopics(loadTopic))
	var next [loadPartitions]int64
	for read := int64(0); read < l.acked.Load(); {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d records: %v", read, err)
		}
		for r := range fetches.RecordsAll() {
			i, number := next[r.Partition], int64(binary.BigEndian.Uint64(r.Value))
			if r.Offset != i || number != i*loadPartitions+int64(r.Partition) || l.numbers[r.Partition][i] != number || l.offsets[r.Partition][i] != i {
				t.Fatalf("partition %d has record %d at offset %d; in that place record %d was acknowledged, at offset %d",
					r.Partition, number, r.Offset, l.numbers[r.Partition][i], l.offsets[r.Partition][i])
			}
			next[r.Partition]++
			read++
		}
	}
	t.Logf("%d records, each once and in its place", l.acked.Load())
}
