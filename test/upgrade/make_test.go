//go:build system

package upgrade

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// forever keeps a fixture the same however old it gets.
const forever = "3153600000000"

// makeFixture writes a little of everything: once to be merged, and once to stay fresh.
func makeFixture(t *testing.T, name string) {
	if _, err := os.Stat(name + ".zip"); err == nil {
		t.Fatalf("%s.zip exists, and a release's fixture must not change", name)
	}
	b := newBroker(t, "--set", "object.delete.delay.ms=1000", "--set", "group.initial.rebalance.delay.ms=0")
	b.Start()
	for key, value := range map[string]string{"log.retention.ms": forever, "offsets.retention.minutes": "52560000", "merge.after.ms": "100"} {
		b.command("cluster", "config", "set", key, value)
	}
	for _, mode := range []string{"cloud", "local", "tiered"} {
		b.command("topic", "create", mode, "-p", "2", "-c", "storage.mode="+mode, "-c", "description=In the mode "+mode)
	}
	b.command("topic", "create", "compacted", "-c", "cleanup.policy=compact", "-c", "min.cleanable.dirty.ratio=0", "-c", "delete.retention.ms="+forever)
	b.command("topic", "create", "ledger", "undecided", "deleted")
	b.command("user", "create", user)
	check(t, must(b.admin().CreateACLs(b.ctx, kadm.NewACLs().Topics("cloud").ResourcePatternType(kadm.ACLPatternLiteral).
		Operations(kadm.OpRead).Allow("User:"+user).AllowHosts("*")))(t)[0].Err)

	producer := b.client()
	for i, key := range []string{"a", "b", "a", "c", "b"} {
		b.write(producer, &kgo.Record{Topic: "compacted", Key: []byte(key), Value: fmt.Append(nil, i)})
	}
	b.write(producer, &kgo.Record{Topic: "compacted", Key: []byte("c")}, &kgo.Record{Topic: "deleted"})
	b.fill("merged")
	rig.Eventually(t, func() error {
		if n := len(b.read("compacted", 0, kgo.ReadUncommitted())); n != 3 {
			return fmt.Errorf("the compacted topic has %d records for 3 keys", n)
		}
		return nil
	})
	b.awaitMerging()

	b.command("cluster", "config", "set", "merge.after.ms", "--", "-1")
	b.fill("fresh")
	b.command("topic", "delete", "deleted")
	check(t, must(b.admin().DeleteRecords(b.ctx, kadm.OffsetsList{{Topic: "cloud", Partition: 1, At: 1}}.Offsets()))(t).Error())
	b.command("topic", "consume", "tiered", "--group", "members", "-n", "3")
	check(t, b.admin().CommitAllOffsets(b.ctx, "bookmarks", kadm.OffsetsList{{Topic: "local", Partition: 1, At: 2, LeaderEpoch: -1, Metadata: "a note"}}.Offsets()))
	undecided := b.client(kgo.TransactionalID("undecided"))
	check(t, undecided.BeginTransaction())
	b.write(undecided, &kgo.Record{Topic: "undecided", Value: []byte("never committed")})

	text := b.describe()
	if strings.Count(text, "committed and") != 2 || strings.Contains(text, "aborted and") {
		t.Fatalf("the transactions read as:\n%s", text)
	}
	b.Stop()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	check(t, w.AddFS(os.DirFS(b.DataDir)))
	check(t, w.Close())
	check(t, os.WriteFile(name+".zip", archive.Bytes(), 0o644))
	check(t, os.WriteFile(name+".txt", []byte(text), 0o644))
}

func (b broker) fill(stage string) {
	for partition, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.ZstdCompression()} {
		producer := b.client(kgo.ProducerBatchCompression(codec))
		for _, topic := range []string{"cloud", "local", "tiered"} {
			b.write(producer,
				&kgo.Record{Topic: topic, Partition: int32(partition), Key: []byte(stage), Headers: []kgo.RecordHeader{{Key: "in", Value: []byte(topic)}}},
				&kgo.Record{Topic: topic, Partition: int32(partition), Value: bytes.Repeat([]byte(stage+" "), 12)})
		}
	}
	producer := b.client(kgo.TransactionalID("ledger"))
	for _, ending := range []string{"aborted", "committed"} {
		check(b.t, producer.BeginTransaction())
		b.write(producer, &kgo.Record{Topic: "ledger", Value: []byte(ending + " and " + stage)})
		check(b.t, producer.EndTransaction(b.ctx, ending == "committed"))
	}
}
