package bench

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/cmd/virga/internal/client"
)

const (
	// noiseBytes is how far apart a partition's values repeat: beyond any codec's
	// window. Values are slices of it, so making one costs nothing.
	noiseBytes = 32 << 20
	// requestBytes, times the five requests that a producer may have open, is
	// what one producer has under way to one broker.
	requestBytes = 8 << 20
	// batchBytes is Kafka's usual limit, raised where one record needs more.
	batchBytes   = 1_000_000
	framingBytes = 1 << 10
	// maxRecordsInFlight bounds memory when records are tiny.
	maxRecordsInFlight = 1 << 20
	// slabRecords are allocated at a time. A pool would scatter them, which costs more.
	slabRecords = 256
)

// A stamp is a record's key: its number within its partition and this run, and
// the nanoseconds from the run's beginning to when it was due.
type stamp [16]byte

func (s *stamp) set(number uint64, due time.Duration) {
	binary.BigEndian.PutUint64(s[:8], number)
	binary.BigEndian.PutUint64(s[8:], uint64(due))
}

func (s *stamp) number() uint64     { return binary.BigEndian.Uint64(s[:8]) }
func (s *stamp) due() time.Duration { return time.Duration(binary.BigEndian.Uint64(s[8:])) }

type writer struct {
	*run
	meter *meter
	noise []byte
	// sent counts each partition's records. It is final once finished is closed.
	sent     []uint64
	finished chan struct{}
}

func newWriter(r *run, m *meter) *writer {
	w := &writer{run: r, meter: m, sent: make([]uint64, len(r.before)), finished: make(chan struct{})}
	size := int64(noiseBytes)
	if r.Size > 0 {
		size = min(size, r.Size)
	}
	w.noise = make([]byte, size+r.RecordSize)
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // neither ever fails
	_, _ = rand.NewChaCha8(seed).Read(w.noise)
	return w
}

// write returns once every record is acknowledged, or one has failed.
func (w *writer) write(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	producers := make([]*kgo.Client, min(w.Producers, len(w.sent)))
	for i := range producers {
		var err error
		if producers[i], err = w.open(len(producers)); err != nil {
			return err
		}
		defer producers[i].Close()
	}
	go client.FailWhenStalled(ctx, fail, stallTimeout, func() (int64, bool) {
		return w.meter.records.Load(), slices.ContainsFunc(producers, func(p *kgo.Client) bool { return p.BufferedProduceRecords() > 0 })
	})
	w.feed(ctx, producers, func(record *kgo.Record, err error) {
		if errors.Is(err, kerr.MessageTooLarge) {
			err = fmt.Errorf("%w; raise the topic's max.message.bytes", err)
		}
		if err != nil {
			fail(client.TopicError(w.Topic, err))
			return
		}
		w.meter.add(1, w.RecordSize)
		w.meter.latency.add(time.Since(w.began) - (*stamp)(record.Key).due())
	})
	for _, producer := range producers {
		_ = producer.Flush(ctx) // fails only with the cause below
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	w.meter.ended = time.Now()
	close(w.finished)
	return nil
}

func (w *writer) open(producers int) (*kgo.Client, error) {
	batch := int32(max(batchBytes, w.RecordSize+framingBytes))
	return w.cluster.Open(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(w.Linger),
		kgo.ProducerBatchMaxBytes(batch),
		kgo.BrokerMaxWriteBytes(max(requestBytes, batch+framingBytes)),
		kgo.MaxBufferedRecords(int(min(w.InFlight/w.RecordSize, maxRecordsInFlight)) / producers),
	}, w.ProducerOptions...)...)
}

// feed deals records to the partitions in turn, the hardest order for a broker.
func (w *writer) feed(ctx context.Context, producers []*kgo.Client, acknowledged func(*kgo.Record, error)) {
	type stamped struct {
		record kgo.Record
		key    stamp
	}
	var slab []stamped
	count := int64(math.MaxInt64)
	if w.Size > 0 {
		count = (w.Size-1)/w.RecordSize + 1
	}
	start := time.Now()
	for n := int64(0); n < count && ctx.Err() == nil; n++ {
		due, ok := w.pace(ctx, start, n)
		if !ok {
			return
		}
		if len(slab) == 0 {
			slab = make([]stamped, slabRecords)
		}
		next := &slab[0]
		slab = slab[1:]
		partition := int(n % int64(len(w.sent)))
		next.key.set(w.sent[partition], due.Sub(w.began))
		next.record = kgo.Record{
			Topic: w.Topic, Partition: int32(partition), Timestamp: due,
			Key: next.key[:], Value: w.value(partition, w.sent[partition]),
		}
		w.sent[partition]++
		producers[partition%len(producers)].Produce(ctx, &next.record, acknowledged)
	}
}

// value returns a partition's nth. Each partition walks all of the noise, from a
// start of its own, so that its records do not shrink when stored together either.
func (w *writer) value(partition int, n uint64) []byte {
	span := int64(len(w.noise)) - w.RecordSize
	position := (span*int64(partition)/int64(len(w.sent)) + int64(n)*w.RecordSize) % span
	return w.noise[position : position+w.RecordSize]
}

// pace waits until record n is due and returns that time, or false if the run
// ends first. A record that is late keeps its time, so that a stall counts
// against all the records that it held up, not only against one.
func (w *writer) pace(ctx context.Context, start time.Time, n int64) (time.Time, bool) {
	elapsed := time.Since(start)
	due := elapsed
	if w.Rate > 0 {
		due = time.Duration(float64(n*w.RecordSize) / float64(w.Rate) * float64(time.Second))
	}
	if w.Duration > 0 && max(elapsed, due) >= w.Duration {
		return time.Time{}, false
	}
	if due > elapsed && sleep(ctx, due-elapsed) != nil {
		return time.Time{}, false
	}
	return start.Add(due), true
}
