package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxBufferedBytes is also the largest batch. It leaves room above the
	// largest record of package input, and below franz-go's largest request.
	maxBufferedBytes = 65 << 20
	// assumedBatchBytes is for a topic that does not tell its max.message.bytes.
	assumedBatchBytes = 1_000_012
	// minBatchBytes is the least limit that franz-go takes.
	minBatchBytes = 512
	// batchOverhead and headerOverhead are at least what framing adds to a record.
	batchOverhead  = 96
	headerOverhead = 10
)

// ProduceConfig says how [Client.Produce] writes.
type ProduceConfig struct {
	Options []kgo.Opt
	// Manual sends each record to the partition that it names.
	Manual bool
	// Timeout is how long records may wait without any being acknowledged.
	Timeout time.Duration
	// Acknowledged, if set, is called for one record at a time.
	Acknowledged func(*kgo.Record) error
}

// A Source returns a record or an error and where it was found, or io.EOF.
type Source func() (*kgo.Record, fmt.Stringer, error)

type producer struct {
	*Client
	config       ProduceConfig
	kafka        *kgo.Client
	limits       sync.Map // a topic's largest batch, as an int32
	acknowledged atomic.Int64
	fail         context.CancelCauseFunc
}

// Produce writes records until the source ends or one fails, and returns how
// many were acknowledged. When ctx ends it stops reading, and still waits for
// the records that it has read.
func (c *Client) Produce(ctx context.Context, config ProduceConfig, source Source) (int64, error) {
	sending, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	p := &producer{Client: c, config: config, fail: fail}
	options := append([]kgo.Opt{
		kgo.AllowAutoTopicCreation(),
		kgo.MaxBufferedBytes(maxBufferedBytes),
		kgo.ProducerBatchMaxBytesFn(p.limit),
	}, config.Options...)
	if config.Manual {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	var err error
	if p.kafka, err = c.Open(options...); err != nil {
		return 0, err
	}
	defer p.kafka.Close()
	go FailWhenStalled(sending, fail, config.Timeout, func() (int64, bool) {
		return p.acknowledged.Load(), p.kafka.BufferedProduceRecords() > 0
	})

	// A read of standard input cannot be interrupted, only left behind.
	fed := make(chan error, 1)
	go func() { fed <- p.feed(ctx, sending, source) }()
	select {
	case err = <-fed:
	case <-ctx.Done():
		err = ctx.Err()
	case <-sending.Done():
	}
	_ = p.kafka.Flush(sending) // fails only with the cause below
	if cause := context.Cause(sending); cause != nil {
		err = cause
	}
	return p.acknowledged.Load(), err
}

func (p *producer) feed(ctx, sending context.Context, source Source) error {
	for {
		record, place, err := source()
		if stop := errors.Join(ctx.Err(), sending.Err()); stop != nil {
			return stop
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = p.admit(ctx, record)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
		p.kafka.Produce(sending, record, func(record *kgo.Record, err error) {
			if err == nil {
				p.acknowledged.Add(1)
				if p.config.Acknowledged != nil {
					err = p.config.Acknowledged(record)
				}
			}
			if errors.Is(err, kerr.InvalidRecord) && record.Key == nil {
				err = fmt.Errorf("%w (a compacted topic needs a key: see --key and --format)", err)
			}
			if err != nil {
				p.fail(fmt.Errorf("%s: %w", place, TopicError(record.Topic, err)))
			}
		})
	}
}

// admit refuses a record that is too large before any behind it is sent.
func (p *producer) admit(ctx context.Context, record *kgo.Record) error {
	if record.Topic == "" {
		return errors.New("it names no topic")
	}
	if _, known := p.limits.Load(record.Topic); !known {
		if err := p.learnLimit(ctx, record.Topic); err != nil {
			return err
		}
	}
	size := batchOverhead + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerOverhead + len(header.Key) + len(header.Value)
	}
	if limit := p.limit(record.Topic); size > int(limit) {
		return fmt.Errorf("it needs %d bytes and the topic takes %d; "+
			"raise that with \"virga topic alter-config %s --set max.message.bytes=%[1]d\"", size, limit, record.Topic)
	}
	return nil
}

// learnLimit lets batches be as large as the topic allows, and no larger.
func (p *producer) learnLimit(ctx context.Context, topic string) error {
	if err := p.AutoCreate(ctx, topic); err != nil {
		return err
	}
	limit := int64(assumedBatchBytes)
	// One may be allowed to write to a topic but not to see its properties.
	if configs, _ := p.TopicConfigs(ctx, topic, "max.message.bytes"); len(configs) == 1 {
		if n, err := strconv.ParseInt(configs[0].Text(), 10, 32); err == nil {
			limit = n
		}
	}
	p.limits.Store(topic, int32(min(max(limit, minBatchBytes), maxBufferedBytes)))
	return nil
}

func (p *producer) limit(topic string) int32 {
	stored, _ := p.limits.Load(topic)
	if limit, ok := stored.(int32); ok {
		return limit
	}
	return assumedBatchBytes
}

// FailWhenStalled calls fail if work is waiting and the count of what is done
// stands still for the timeout. It returns when ctx ends. franz-go would retry
// for ever, or else time a record out by its timestamp, which may be years old.
func FailWhenStalled(ctx context.Context, fail func(error), timeout time.Duration, progress func() (done int64, waiting bool)) {
	const checks = 10
	ticker := time.NewTicker(max(timeout/checks, time.Millisecond))
	defer ticker.Stop()
	var last int64
	for stalled := 0; stalled <= checks; stalled++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if done, waiting := progress(); done != last || !waiting {
			last, stalled = done, -1
		}
	}
	fail(fmt.Errorf("the cluster has not answered for %s (what was sent may yet be stored); check it and its bucket", timeout))
}
