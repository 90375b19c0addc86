//go:build system

package transactions

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

func TestTopicCopyResumesAfterKills(t *testing.T) {
	const records, keys, kills = 24_000, 50, 3
	c := startCluster(t)
	c.create("wide", 4, nil)
	producer, start := c.client(kgo.ProducerBatchCompression(kgo.NoCompression())), time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	padding := make([]byte, 2<<10) // so that the copy takes many transactions
	record := func(i int) *kgo.Record {
		return &kgo.Record{
			Topic: "wide", Key: fmt.Append(nil, i%keys), Value: append(fmt.Append(nil, i), padding...),
			Headers: []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, i)}}, Timestamp: start.Add(time.Duration(i) * time.Millisecond),
		}
	}
	var all []*kgo.Record
	for i := range records {
		all = append(all, record(i))
	}
	c.check(producer.ProduceSync(c.context(), all...).FirstErr())
	_, err := c.admin.AlterTopicConfigs(c.context(), []kadm.AlterConfig{{Name: "message.timestamp.type", Value: new("LogAppendTime")}}, "wide")
	c.check(err)

	topicCopy := rig.Program{rig.Binary(t), "topic", "copy", "wide", "narrow", "--partitions", "3", "--brokers", c.brokers}
	for kill := range int64(kills) {
		copying := topicCopy.Command(t)
		c.check(copying.Start())
		rig.Eventually(t, func() error {
			if c.offsets("narrow") <= kill*records/kills {
				return errors.New("the copy has not got far enough")
			}
			return nil
		})
		c.check(copying.Process.Kill())
		_ = copying.Wait()
	}
	want := fmt.Sprintf("The source has %d and the target has %[1]d.", records)
	if got := rig.Run(t, topicCopy.Command(t)); !strings.HasPrefix(got, "Resumed") || !strings.Contains(got, want) {
		t.Fatalf("it printed %q, want that it resumed, and %q", got, want)
	}

	seen, byKey := map[string]int{}, kgo.StickyKeyPartitioner(nil).ForTopic("narrow")
	for _, got := range c.read("narrow", records) {
		var key int
		_, err := fmt.Sscan(string(got.Key), &key)
		c.check(err)
		i := key + keys*seen[string(got.Key)]
		seen[string(got.Key)]++
		want := record(i)
		if !bytes.Equal(got.Value, want.Value) || fmt.Sprint(got.Headers) != fmt.Sprint(want.Headers) || !got.Timestamp.Equal(want.Timestamp) || int(got.Partition) != byKey.Partition(want, 3) {
			t.Fatalf("in place of record %d came one with the headers %s, at %v in partition %d", i, got.Headers, got.Timestamp, got.Partition)
		}
	}
	if got := rig.Run(t, rig.Command(t, rig.Binary(t), "topic", "describe", "narrow", "-c", "--brokers", c.brokers)); !strings.Contains(got, "LogAppendTime") {
		t.Errorf("the target did not get the source's timestamp type:\n%s", got)
	}
}
