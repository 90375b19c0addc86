package client

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

var errLimitReached = errors.New("the limit is reached")

// spansFor returns the partitions to consume, each up to the end that the
// consumer can see.
func (c *Client) spansFor(ctx context.Context, config ConsumeConfig) ([]Span, error) {
	spans, err := c.Spans(ctx, config.Topics, config.Partitions)
	if err != nil || !config.Committed {
		return spans, err
	}
	return c.cutAtStable(ctx, spans, config.Topics...)
}

// scanRange reads a range with an end. That may follow aborted or compacted
// records, after which a consumer would wait for more.
func (c *Client) scanRange(ctx context.Context, config ConsumeConfig, handle func([]*kgo.Record) error) error {
	spans, err := c.spansFor(ctx, config)
	if err != nil {
		return err
	}
	if spans, err = c.narrow(ctx, spans, config.Range); err != nil {
		return err
	}
	count := 0
	limited := func(records []*kgo.Record, _ int64) error {
		if count += len(records); config.Limit == 0 || count < config.Limit {
			return handle(records)
		}
		if err := handle(records[:len(records)-(count-config.Limit)]); err != nil {
			return err
		}
		return errLimitReached
	}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(config.Topics))) {
		err := c.scan(ctx, config.Committed, slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Topic != topic }), limited)
		if errors.Is(err, errLimitReached) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
