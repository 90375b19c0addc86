package clitest

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// openTransaction runs the commands on a transaction that its producer leaves open.
func (target Target) openTransaction(t *testing.T) {
	target.Play(t, `
		$ topic create held -p 1
		~ held OK
		$ topic describe held -p
		~ 0 * * * 0 0`)
	producer, err := kgo.NewClient(kgo.SeedBrokers(target.Brokers), kgo.TransactionalID("stuck\x1b[2J"), kgo.TransactionTimeout(5*patience))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	if err := producer.ProduceSync(ctx, &kgo.Record{Topic: "held"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	target.Play(t, strings.ReplaceAll(`
		$ txn list --open
		TRANSACTIONAL-ID PRODUCER-ID STATE
		stuck\x1b[2J * Ongoing
		$ txn describe $id
		TRANSACTIONAL-ID stuck\x1b[2J
		STATE Ongoing
		PRODUCER-ID *
		EPOCH 0
		TIMEOUT 5m0s
		STARTED *
		TOPIC PARTITIONS
		held 0
		$ topic copy held held-copy -p 1
		Copied 0 records. The source has 0 and the target has 0.
		The source has newer records, or an open transaction. Run the command again to copy those.
		$ txn abort $id
		~ stuck\x1b[2J OK
		$ txn list --open
		TRANSACTIONAL-ID PRODUCER-ID STATE
		$ topic copy held held-copy -p 1
		Copied 0 records. The source has 0 and the target has 0.
		$ txn abort $id
		! has no open transaction
		$ txn abort nobody
		! "nobody" does not exist
		$ txn describe ''
		! cannot be empty`, "$id", "stuck\x1b[2J"))
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err == nil {
		t.Error("the producer could still commit")
	}
}
