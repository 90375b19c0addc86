package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bounds on one fetch of a scan.
const (
	scanPartitions     = 500
	scanBytes          = 16 << 20
	scanPartitionBytes = 2 << 20
	scanWait           = 500 * time.Millisecond
)

// scanPatience is how long a scan may get nowhere. It outlasts the loss of a broker.
const scanPatience = time.Minute

// CommittedSpans returns what a read_committed consumer can read of a topic now.
func (c *Client) CommittedSpans(ctx context.Context, topic string) ([]Span, error) {
	spans, err := c.Spans(ctx, []string{topic}, nil)
	if err != nil {
		return nil, err
	}
	return c.cutAtStable(ctx, spans, topic)
}

// cutAtStable ends the topics' spans at their last stable offsets.
func (c *Client) cutAtStable(ctx context.Context, spans []Span, topics ...string) ([]Span, error) {
	stable, err := c.Admin.ListCommittedOffsets(ctx, topics...)
	for i := 0; i < len(spans) && err == nil; i++ {
		spans[i].End, err = lookUp(stable, spans[i].Partition)
	}
	return spans, err
}

// Scan passes the committed records in spans of one topic to handle, a fetch at a
// time, with the number of offsets still to go. It fetches by itself because a
// consumer does not tell its position, and a span may end in offsets that hold
// no record.
func (c *Client) Scan(ctx context.Context, spans []Span, handle func(records []*kgo.Record, left int64) error) error {
	return c.scan(ctx, true, spans, handle)
}

func (c *Client) scan(ctx context.Context, committed bool, spans []Span, handle func([]*kgo.Record, int64) error) error {
	spans, progressed := slices.Clone(spans), time.Now()
	for left := offsetsIn(spans); left > 0; {
		spans = slices.DeleteFunc(spans, func(s Span) bool { return s.Start >= s.End })
		records, err := c.advance(ctx, committed, spans)
		spans = append(spans[1:], spans[0]) // so that all partitions move on together
		if now := offsetsIn(spans); now < left {
			if left = now; len(records) > 0 {
				if err := handle(records, left); err != nil {
					return err
				}
			}
			progressed = time.Now()
			continue
		}
		code, refused := errors.AsType[*kerr.Error](err)
		if refused && !code.Retriable || errors.Is(err, errUndecodable) {
			return err
		}
		if time.Since(progressed) > scanPatience {
			return errors.Join(fmt.Errorf("nothing could be read from %q for %s", spans[0].Topic, scanPatience), err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(metadataMinAge):
		}
	}
	return nil
}

var errUndecodable = errors.New("cannot decode its records")

func offsetsIn(spans []Span) (n int64) {
	for _, s := range spans {
		n += max(s.End-s.Start, 0)
	}
	return n
}

// advance fetches from the leader of the first span, and moves the spans' starts
// past what it returns. A partition that fails stays where it was.
func (c *Client) advance(ctx context.Context, committed bool, spans []Span) (records []*kgo.Record, failure error) {
	name := spans[0].Topic
	// Not through Admin, whose cache would hide a leader that has moved.
	cluster, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	leaders, wanted := map[int32]int32{}, kmsg.FetchRequestTopic{Topic: name}
	for _, topic := range cluster.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return nil, TopicError(name, err)
		}
		wanted.TopicID = topic.TopicID
		for _, p := range topic.Partitions {
			leaders[p.Partition] = p.Leader
		}
	}
	leader, asked := leaders[spans[0].Index], map[int32]*Span{}
	for i, span := range spans {
		if leaders[span.Index] == leader && len(asked) < scanPartitions {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = span.Index, span.Start, scanPartitionBytes
			wanted.Partitions, asked[span.Index] = append(wanted.Partitions, p), &spans[i]
		}
	}
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, scanBytes, int32(scanWait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{wanted}
	isolation := kgo.ReadUncommitted()
	if committed {
		request.IsolationLevel, isolation = 1, kgo.ReadCommitted()
	}
	response, err := request.RequestWith(ctx, c.kafka.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if span := asked[topic.Partitions[i].Partition]; span != nil {
				got, err := span.take(&topic.Partitions[i], isolation)
				if records = append(records, got...); failure == nil && err != nil {
					failure = fmt.Errorf("%s: %w", span.Partition, err)
				}
			}
		}
	}
	return records, failure
}

// take returns the reply's records that lie in the span, and moves its start on.
func (s *Span) take(reply *kmsg.FetchResponseTopicPartition, isolation kgo.IsolationLevel) ([]*kgo.Record, error) {
	if err := kerr.ErrorForCode(reply.ErrorCode); errors.Is(err, kerr.OffsetOutOfRange) {
		return nil, fmt.Errorf("offset %d was deleted before it could be read (%w)", s.Start, err)
	} else if err != nil {
		return nil, err
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: s.Topic, Partition: s.Index, Offset: s.Start, IsolationLevel: isolation}
	fetched, next := kgo.ProcessFetchPartition(options, reply, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		return nil, fmt.Errorf("%w at offset %d: %w", errUndecodable, next, fetched.Err)
	}
	s.Start = next
	return slices.DeleteFunc(fetched.Records, func(r *kgo.Record) bool { return r.Offset >= s.End }), nil
}
