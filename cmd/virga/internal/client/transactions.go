package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Ongoing is the state of a transactional id whose transaction is open.
const Ongoing = "Ongoing"

// Transaction is a transactional id and its newest transaction.
type Transaction struct {
	ID        string `json:"transactional_id"`
	State     string `json:"state"`
	Producer  int64  `json:"producer_id"`
	Epoch     int16  `json:"epoch"`
	TimeoutMs int32  `json:"timeout_ms"`
	// StartedMs is -1 before the first transaction.
	StartedMs int64       `json:"started_ms"`
	Topics    []HeldTopic `json:"topics"`
}

// HeldTopic is a topic's part in an open transaction.
type HeldTopic struct {
	Name       string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

// Transaction describes a transactional id, which must exist.
func (c *Client) Transaction(ctx context.Context, id string) (Transaction, error) {
	if id == "" {
		return Transaction{}, errors.New("a transactional id cannot be empty")
	}
	all, err := c.Admin.DescribeTransactions(ctx, id)
	described, found := all[id]
	switch err = errors.Join(err, described.Err); {
	case errors.Is(err, kerr.TransactionalIDNotFound) || err == nil && !found:
		return Transaction{}, fmt.Errorf("transactional id %q does not exist (see \"virga txn list\")", id)
	case err != nil:
		return Transaction{}, fmt.Errorf("transactional id %q: %w", id, err)
	}
	t := Transaction{
		ID: id, State: described.State, Producer: described.ProducerID, Epoch: described.ProducerEpoch,
		TimeoutMs: described.TimeoutMillis, StartedMs: described.StartTimestamp, Topics: []HeldTopic{},
	}
	for _, topic := range described.Topics.Sorted() {
		t.Topics = append(t.Topics, HeldTopic{topic.Topic, topic.Partitions})
	}
	return t, nil
}

// takeoverTimeout is not the transaction's own, which transaction.max.timeout.ms
// may have come to forbid. The id's next producer sets another.
const takeoverTimeout = time.Second

// Abort ends an id's open transaction in the only way that is safe: by taking
// the id over, so that its producer cannot go on with half a transaction.
func (c *Client) Abort(ctx context.Context, id string) error {
	t, err := c.Transaction(ctx, id)
	if err != nil {
		return err
	}
	if t.State != Ongoing {
		return fmt.Errorf("transactional id %q has no open transaction; its state is %s", id, t.State)
	}
	successor, err := c.Open(kgo.TransactionalID(id), kgo.TransactionTimeout(takeoverTimeout))
	if err != nil {
		return err
	}
	defer successor.Close()
	if _, _, err := successor.ProducerID(ctx); err != nil {
		return fmt.Errorf("transactional id %q: %w", id, err)
	}
	return nil
}
