package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"virga/cmd/virga/internal/client"
	"virga/cmd/virga/internal/display"
)

func topicTrimPrefixCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trim-prefix TOPIC --offset OFFSET",
		Aliases: []string{"trim"},
		Short:   "Delete the records before an offset or a time",
		Long:    "Delete the records before an offset or a time. OFFSET is one of:\n\n" + client.MarkHelp,
		Example: `  virga topic trim-prefix orders --offset 1000 --partitions 0,1
  virga topic trim-prefix orders --offset @2026-01-31`,
		Args: cobra.ExactArgs(1),
	}
	offset := cmd.Flags().StringP("offset", "o", "", "the first `OFFSET` to keep")
	var only []int32
	partitionsFlag(cmd, &only, "trim")
	askFirst(cmd)
	return clientCommand(cmd, topicNames, func(ctx context.Context, in *invocation) error {
		if err := required(cmd, "offset", "1000"); err != nil {
			return err
		}
		mark, err := client.ParseMark(*offset, time.Now())
		if err != nil {
			return err
		}
		if err := in.connect(ctx); err != nil {
			return err
		}
		spans, err := in.Spans(ctx, in.args, only)
		if err != nil {
			return err
		}
		targets, err := locateWithin(ctx, in.Client, mark, spans)
		if err != nil {
			return err
		}
		var doomed int64
		for _, span := range spans {
			doomed += targets[span.Topic][span.Index].At - span.Start
		}
		if err := in.confirm(ctx, fmt.Sprintf("Delete up to %s from %q?", display.Count(doomed, "record"), in.args[0])); err != nil {
			return err
		}
		return trim(ctx, in, spans, targets)
	})
}

// locateWithin finds the mark in each span, and fails if any ends before it.
func locateWithin(ctx context.Context, c *client.Client, mark client.Mark, spans []client.Span) (kadm.Offsets, error) {
	located, err := c.Locate(ctx, mark, spans)
	if err != nil {
		return nil, err
	}
	var offsets kadm.Offsets
	for i, span := range spans {
		if err := mark.Check(span); err != nil {
			return nil, err
		}
		offsets.AddOffset(span.Topic, span.Index, located[i], -1)
	}
	return offsets, nil
}

func trim(ctx context.Context, in *invocation, spans []client.Span, targets kadm.Offsets) error {
	responses, err := in.Admin.DeleteRecords(ctx, targets)
	if err != nil {
		return err
	}
	var report offsetMoves
	var failure error
	for _, span := range spans {
		response, ok := responses.Lookup(span.Topic, span.Index)
		switch {
		case !ok:
			failure = fmt.Errorf("the broker did not answer for %s", span.Partition)
		case errors.Is(response.Err, kerr.PolicyViolation):
			failure = fmt.Errorf("topic %q cannot be trimmed unless its cleanup.policy includes delete", span.Topic)
		case response.Err != nil:
			failure = fmt.Errorf("%s: %w", span.Partition, response.Err)
		default:
			report = append(report, offsetMove{span.Partition, span.Start, response.LowWatermark})
		}
	}
	if len(report) == 0 {
		return failure
	}
	return errors.Join(failure, in.print(report))
}

// offsetMoves reports on start offsets or committed offsets that were changed.
type offsetMoves []offsetMove

type offsetMove struct {
	client.Partition
	Prior   int64 `json:"prior_offset"`
	Current int64 `json:"current_offset"`
}

func (m offsetMoves) Lay(page *display.Page) {
	page.Table("TOPIC", "PARTITION", "PRIOR-OFFSET", "CURRENT-OFFSET")
	for _, move := range m {
		page.Row(move.Topic, display.Int(move.Index), display.Int(move.Prior), display.Int(move.Current))
	}
}
