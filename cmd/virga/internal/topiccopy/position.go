package topiccopy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/cmd/virga/internal/client"
)

// maxOffsets is how many offsets one of Virga's transactions may commit.
const maxOffsets = 2000

// position has the next offset of each partition that records were copied from.
//
// A group's offsets expire one by one, and a partition whose offset had gone
// would be copied again. So a step renews those that it does not move, and each
// offset's metadata says how many there should be.
type position map[int32]int64

func loadPosition(ctx context.Context, c *client.Client, t *topics) (position, error) {
	offsets, err := savedOffsets(ctx, c, t)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("cannot tell how far the copy has got: %w", err)
	}
	p, whole := position{}, 0
	for index, saved := range offsets[t.source.Topic] {
		if saved.At >= 0 {
			n, _ := strconv.Atoi(saved.Metadata) // an offset that was set by hand has none
			p[index], whole = saved.At, max(whole, n)
		}
	}
	if len(p) < whole {
		return nil, fmt.Errorf("the copy's position has expired or was deleted in %d of %d partitions, so resuming would repeat records; choose another target", whole-len(p), whole)
	}
	return p, nil
}

// savedOffsets waits for the group's coordinator, which a new Kafka cluster sets
// up only when it is first asked for.
func savedOffsets(ctx context.Context, c *client.Client, t *topics) (kadm.OffsetResponses, error) {
	for deadline := time.Now().Add(transactionTimeout); ; time.Sleep(newTopicPause) {
		offsets, err := c.Admin.FetchOffsets(kadm.RequireStable(ctx), t.name())
		if err = errors.Join(err, offsets.Error()); !kerr.IsRetriable(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return offsets, err
		}
	}
}

// advance moves past records. It returns the offsets to save: those that moved,
// and as many others as fit.
func (p position) advance(records []*kgo.Record) (offsets []kmsg.TxnOffsetCommitRequestTopicPartition) {
	saved := position{}
	for _, r := range records {
		saved[r.Partition] = r.Offset + 1
	}
	maps.Copy(p, saved)
	for index, offset := range p {
		if len(saved) < maxOffsets {
			saved[index] = offset
		}
	}
	whole := strconv.Itoa(len(p))
	for _, index := range slices.Sorted(maps.Keys(saved)) {
		offsets = append(offsets, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: index, Offset: saved[index], LeaderEpoch: -1, Metadata: &whole})
	}
	return offsets
}
