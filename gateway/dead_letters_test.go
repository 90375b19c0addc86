package gateway_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/cmd/virga/node"
	"virga/cmd/virga/node/nodetest"
	"virga/internal/bucket"
	"virga/internal/ids"
	"virga/internal/testkit/batchtest"
	"virga/internal/testkit/buckettest"
)

// deadLetters returns each letter's key, value and headers' values.
func deadLetters(t *testing.T, c *nodetest.Conn) (letters []string) {
	t.Helper()
	for _, b := range fetchedBatches(t, c.Fetch("dlq.q", 0, 0)) {
		for _, r := range b.Records {
			parts := []string{string(r.Key), string(r.Value)}
			for _, h := range r.Headers {
				parts = append(parts, strings.TrimPrefix(h.Key, "__dlq.errors.")+"="+string(h.Value))
			}
			letters = append(letters, strings.Join(parts, "|"))
		}
	}
	return letters
}

func TestARecordWaitsForItsDeadLetter(t *testing.T) {
	withQueue(t, func(t *testing.T, n *nodetest.Node, c *nodetest.Conn) {
		setQueue(t, c, "errors.deadletterqueue.topic.name=dlq.q", "errors.deadletterqueue.copy.record.enable=true", "share.delivery.count.limit=2")
		batch := batchtest.Of("bad", "good", "slow")
		batch.Records[0].Key, batch.Records[0].Headers = []byte("key"), []kmsg.Header{{Key: "own", Value: []byte("header")}}
		c.Produce("t", 0, batch.With(batchtest.Gzip))
		w := newQueueWorker(t, n, "a")
		w.fetch("0-2x1")
		w.fetch("2-2x2", acks{FirstOffset: 0, LastOffset: 2, AcknowledgeTypes: []int8{reject, accept, release}})

		// The topic is missing, and then has not agreed to take letters.
		for range 2 {
			time.Sleep(5 * time.Second)
			wantProgress(t, c, 0, 2)
			if blocked := n.Metric("virga_share_blocked_groups"); blocked != 1 {
				t.Fatalf("%v groups are blocked", blocked)
			}
			c.Topic("dlq.q")
		}
		// No member is left to ask when the last lock expires.
		n.Crash()
		n.Restart()
		c = n.Dial()
		setResource(t, c, kmsg.ConfigResourceTypeTopic, "dlq.q", "errors.deadletterqueue.group.enable=true")
		time.Sleep(lockDuration + 3*time.Second)
		wantProgress(t, c, 3, 0)
		want := []string{
			"key|bad|topic=t|partition=0|offset=0|group=q|delivery.count=1|message=Offset rejected by client.",
			"|slow|topic=t|partition=0|offset=2|group=q|delivery.count=2|message=Offset delivery count exceeded the threshold.",
		}
		if got := deadLetters(t, c); !slices.Equal(got, want) || n.Metric("virga_share_blocked_groups") != 0 {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestDeadLettersOfAnySizeReachANewTopic(t *testing.T) {
	withQueue(t, func(t *testing.T, n *nodetest.Node, c *nodetest.Conn) {
		setQueue(t, c, "errors.deadletterqueue.topic.name=dlq.q")
		setResource(t, c, kmsg.ConfigResourceTypeTopic, "t", "max.message.bytes=100000")
		large := ""
		for len(large) < 5000 {
			large += rand.Text()
		}
		enqueue(t, c, 30)
		c.Produce("t", 0, batchtest.Of(large))
		w := newQueueWorker(t, n, "a")
		w.fetch("0-30x1")
		w.acknowledge(ack(reject, 0, 29), nil)
		time.Sleep(time.Second)
		setQueue(t, c, "errors.deadletterqueue.copy.record.enable=true")
		w.acknowledge(ack(reject, 30, 30), nil)
		time.Sleep(time.Second)
		wantProgress(t, c, 31, 0)
		letters := deadLetters(t, c)
		for offset := range 31 {
			value := ""
			if offset == 30 {
				value = large
			}
			if want := fmt.Sprintf("|%s|topic=t|partition=0|offset=%d|", value, offset); len(letters) != 31 || !strings.HasPrefix(letters[offset], want) {
				t.Fatalf("of %d letters, none begins with %.100q", len(letters), want)
			}
		}
	}, nodetest.Set("errors.deadletterqueue.auto.create.topics.enable", "true"), nodetest.Set("message.max.bytes", "1000"))
}

func TestRecordsAreCopiedOnlyForAUserWhoMayReadThem(t *testing.T) {
	inBubble(t, func(t *testing.T, s *securedCluster) {
		alice := s.user("alice")
		grant(t, s.admin, "allow alice alter_configs group q", "allow alice write topic dlq.q")
		s.admin.Topic("dlq.q")
		setResource(t, s.admin, kmsg.ConfigResourceTypeTopic, "dlq.q", "errors.deadletterqueue.group.enable=true")
		setQueue(t, s.admin, "share.auto.offset.reset=earliest", "errors.deadletterqueue.copy.record.enable=true")
		w := &queueWorker{t: t, conn: s.login(0, "admin"), member: "a", topic: s.admin.Topic("t").TopicID, maxRecords: 500, maxBytes: 1 << 20}
		w.heartbeat(0)
		rejected := int64(0)
		reject := func() {
			enqueue(t, s.admin, 1)
			w.fetch(fmt.Sprintf("%d-%[1]dx1", rejected))
			w.acknowledge(ack(reject, rejected, rejected), nil)
			rejected++
		}
		want := func(n int, when string) {
			t.Helper()
			time.Sleep(3 * time.Second)
			if got := deadLetters(t, s.admin); len(got) != n {
				t.Fatalf("%s, the letters are %q", when, got)
			}
		}

		setQueue(t, alice, "errors.deadletterqueue.topic.name=dlq.q")
		setQueue(t, s.admin, "share.delivery.count.limit=3")
		repeated := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "q", Configs: []kmsg.AlterConfigsRequestResourceConfig{
			{Name: "errors.deadletterqueue.topic.name", Value: new("dlq.q")}, {Name: "errors.deadletterqueue.copy.record.enable", Value: new("true")},
			{Name: "share.auto.offset.reset", Value: new("earliest")},
		}}
		replaced := nodetest.Do[*kmsg.AlterConfigsResponse](s.admin, &kmsg.AlterConfigsRequest{Version: 2, Resources: []kmsg.AlterConfigsRequestResource{repeated}})
		wantShareCode(t, replaced.Resources[0].ErrorCode, nil)
		reject()
		want(0, "for a user who may not read the topic")
		grant(t, s.admin, "allow alice read topic t")
		want(1, "once she may")
		grant(t, s.admin, "deny alice read topic t")
		time.Sleep(time.Second)
		reject()
		want(1, "once she may no longer")
		setQueue(t, s.admin, "errors.deadletterqueue.copy.record.enable=true")
		want(2, "once a superuser has set the property again")
	})
}

// A restore replays the letter's segment, and would also give the record to another member.
func TestAServerlessNodeWritesNoLetterBeforeItsRejectionIsArchived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var archiveIsSlow atomic.Bool
		cluster := nodetest.NewServerless(t, 1, func(c *node.Config) {
			c.Bucket = buckettest.NewFaulty(c.Bucket, func(call buckettest.Call) buckettest.Fault {
				if archiveIsSlow.Load() && call.Verb == bucket.VerbPut && !strings.HasPrefix(call.Key, ids.SegmentPrefix) {
					return buckettest.Fault{Delay: 3 * time.Second}
				}
				return buckettest.Fault{}
			})
		})
		n := cluster.Gateways[0]
		cluster.Start(n)
		w, c := newQueueWorker(t, n, "a"), n.Dial()
		c.Topic("dlq.q")
		setResource(t, c, kmsg.ConfigResourceTypeTopic, "dlq.q", "errors.deadletterqueue.group.enable=true")
		setQueue(t, c, "share.auto.offset.reset=earliest", "errors.deadletterqueue.topic.name=dlq.q")
		enqueue(t, c, 1)
		w.fetch("0-0x1")
		archiveIsSlow.Store(true)
		w.conn.Send(w.fetchRequest(ack(reject, 0, 0)))
		time.Sleep(2 * time.Second)
		if got := deadLetters(t, c); len(got) != 0 {
			t.Errorf("got %q before the archive has the rejection", got)
		}
		archiveIsSlow.Store(false)
		time.Sleep(5 * time.Second)
		if got := deadLetters(t, c); len(got) != 1 {
			t.Errorf("got %q, want one letter", got)
		}
	})
}
