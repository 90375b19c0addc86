package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (p Partition) String() string { return fmt.Sprintf("partition %d of %q", p.Index, p.Topic) }

// A Span is the offsets that a partition holds: from Start, and before End.
type Span struct {
	Partition
	Start, End int64
}

// Spans returns, in order, the spans of the topics' partitions: those listed in
// only, which each topic must have, or else all.
func (c *Client) Spans(ctx context.Context, topics []string, only []int32) ([]Span, error) {
	described, err := c.Topics(ctx, topics...)
	if err != nil {
		return nil, err
	}
	starts, err := c.Admin.ListStartOffsets(ctx, topics...)
	if err != nil {
		return nil, err
	}
	ends, err := c.Admin.ListEndOffsets(ctx, topics...)
	if err != nil {
		return nil, err
	}
	var spans []Span
	for _, topic := range described.Sorted() {
		for _, index := range only {
			if _, ok := topic.Partitions[index]; !ok {
				return nil, NoSuchPartition(topic, index)
			}
		}
		for _, detail := range topic.Partitions.Sorted() {
			if len(only) > 0 && !slices.Contains(only, detail.Partition) {
				continue
			}
			span := Span{Partition: Partition{topic.Topic, detail.Partition}}
			if span.Start, err = lookUp(starts, span.Partition); err != nil {
				return nil, err
			}
			if span.End, err = lookUp(ends, span.Partition); err != nil {
				return nil, err
			}
			spans = append(spans, span)
		}
	}
	return spans, nil
}

// NoSuchPartition says which partitions the topic does have.
func NoSuchPartition(topic kadm.TopicDetail, index int32) error {
	return fmt.Errorf("topic %q has no partition %d; its last is %d", topic.Topic, index, len(topic.Partitions)-1)
}

// Locate returns the offset that the mark points at in each span. One that
// would lie outside is moved to the nearer end; see [Mark.Check].
func (c *Client) Locate(ctx context.Context, mark Mark, spans []Span) ([]int64, error) {
	var byTime kadm.ListedOffsets
	if mark.anchor == atTime {
		var topics []string
		for _, span := range spans {
			topics = append(topics, span.Topic)
		}
		var err error
		if byTime, err = c.Admin.ListOffsetsAfterMilli(ctx, mark.n, slices.Compact(topics)...); err != nil {
			return nil, err
		}
	}
	offsets := make([]int64, len(spans))
	for i, span := range spans {
		offset := mark.n
		switch mark.anchor {
		case afterStart:
			offset = span.Start + min(mark.n, span.End-span.Start)
		case beforeEnd:
			offset = span.End - mark.n
		case atTime:
			var err error
			if offset, err = lookUp(byTime, span.Partition); err != nil {
				return nil, err
			}
		case atOffset:
		}
		offsets[i] = min(max(offset, span.Start), span.End)
	}
	return offsets, nil
}

// Check refuses a plain offset that the partition has not reached. It is more
// likely a slip, or a time, than a wish for the end.
func (m Mark) Check(span Span) error {
	if m.anchor == atOffset && m.n > span.End {
		return fmt.Errorf("offset %d is past the end (%d) of %s; write end for the end, or @ before a time",
			m.n, span.End, span.Partition)
	}
	return nil
}

func lookUp(listed kadm.ListedOffsets, p Partition) (int64, error) {
	offset, ok := listed.Lookup(p.Topic, p.Index)
	if !ok {
		return 0, fmt.Errorf("the broker gave no offset for %s", p)
	}
	if offset.Err != nil {
		return 0, fmt.Errorf("%s: %w", p, offset.Err)
	}
	return offset.Offset, nil
}
