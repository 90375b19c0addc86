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
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/test/internal/rig"
)

const (
	// forever keeps a fixture the same however old it gets.
	forever = "3153600000000"
	// sessionMillis keeps the members of groups for longer than a test takes.
	sessionMillis = 30 * 60 * 1000
)

// makeFixture writes a little of everything: once to be merged, and once to stay fresh.
func makeFixture(t *testing.T, name string) {
	if _, err := os.Stat(name + ".zip"); err == nil {
		t.Fatalf("%s.zip exists, and a release's fixture must not change", name)
	}
	b := newBroker(t, "--set", "object.delete.delay.ms=1000", "--set", "group.initial.rebalance.delay.ms=0")
	b.Start()
	for key, value := range map[string]string{
		"log.retention.ms": forever, "offsets.retention.minutes": "52560000", "group.consumer.session.timeout.ms": fmt.Sprint(sessionMillis), "merge.after.ms": "100",
	} {
		b.command("cluster", "config", "set", key, value)
	}
	for _, mode := range []string{"cloud", "local", "tiered"} {
		b.command("topic", "create", mode, "-p", "2", "-c", "storage.mode="+mode, "-c", "description=In the mode "+mode)
	}
	b.command("topic", "create", "compacted", "-c", "cleanup.policy=compact", "-c", "min.cleanable.dirty.ratio=0", "-c", "delete.retention.ms="+forever)
	b.command("topic", "create", "ledger", "undecided", "deleted")
	b.command("topic", "create", "recoverable", "-c", "redpanda.remote.delete=false")
	b.command("user", "create", user)
	check(t, must(b.admin().AlterClientQuotas(b.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new(user)}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1 << 20}},
	}}))(t)[0].Err)
	check(t, must(b.admin().CreateACLs(b.ctx, kadm.NewACLs().Topics("cloud").ResourcePatternType(kadm.ACLPatternLiteral).
		Operations(kadm.OpRead).Allow("User:"+user).AllowHosts("*")))(t)[0].Err)

	producer := b.client()
	for i, key := range []string{"a", "b", "a", "c", "b"} {
		b.write(producer, &kgo.Record{Topic: "compacted", Key: []byte(key), Value: fmt.Append(nil, i)})
	}
	b.write(producer, &kgo.Record{Topic: "compacted", Key: []byte("c")}, &kgo.Record{Topic: "deleted"}, &kgo.Record{Topic: "recoverable", Value: []byte("brought back")})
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
	b.command("topic", "delete", "deleted", "recoverable")
	check(t, must(b.admin().DeleteRecords(b.ctx, kadm.OffsetsList{{Topic: "cloud", Partition: 1, At: 1}}.Offsets()))(t).Error())
	b.command("topic", "consume", "tiered", "--group", "members", "-n", "3")
	check(t, b.admin().CommitAllOffsets(b.ctx, "bookmarks", kadm.OffsetsList{{Topic: "local", Partition: 1, At: 2, LeaderEpoch: -1, Metadata: "a note"}}.Offsets()))
	b.joinGroups()
	undecided := b.client(kgo.TransactionalID("undecided"))
	check(t, undecided.BeginTransaction())
	b.write(undecided, &kgo.Record{Topic: "undecided", Value: []byte("never committed")})
	b.stageOffset(undecided)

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

// joinGroups leaves a member with an assignment in a group of each protocol.
func (b broker) joinGroups() {
	t, client := b.t, b.client()
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"cloud"}}
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "cloud", Partitions: []int32{1}}}}
	joined := must((&kmsg.JoinGroupRequest{
		Group: "classic", InstanceID: new("static"), SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}).RequestWith(b.ctx, client))(t)
	check(t, kerr.ErrorForCode(joined.ErrorCode))
	check(t, kerr.ErrorForCode(must((&kmsg.SyncGroupRequest{
		Group: "classic", Generation: joined.Generation, MemberID: joined.MemberID, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment.AppendTo(nil)}},
	}).RequestWith(b.ctx, client))(t).ErrorCode))
	check(t, kerr.ErrorForCode(must((&kmsg.ConsumerGroupHeartbeatRequest{
		Group: "modern", MemberID: "first", RebalanceTimeoutMillis: sessionMillis,
		SubscribedTopicNames: []string{"local"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).RequestWith(b.ctx, client))(t).ErrorCode))
}

// stageOffset adds an offset to the open transaction, which must never become the group's.
func (b broker) stageOffset(producer *kgo.Client) {
	id, epoch, err := producer.ProducerID(b.ctx)
	check(b.t, err)
	staged := must((&kmsg.TxnOffsetCommitRequest{
		TransactionalID: "undecided", Group: "bookmarks", ProducerID: id, ProducerEpoch: epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: "local", TopicID: must(b.admin().ListTopics(b.ctx))(b.t)["local"].ID,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: 1, Offset: 4, LeaderEpoch: -1}},
		}},
	}).RequestWith(b.ctx, producer))(b.t)
	check(b.t, kerr.ErrorForCode(staged.Topics[0].Partitions[0].ErrorCode))
}
