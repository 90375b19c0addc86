//go:build system

package compaction

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

func startVirga(t *testing.T) *rig.Virga {
	return rig.StartVirga(t, "--set", "housekeeping.interval.ms=100", "--set", "merge.after.ms=200", "--set", "object.delete.delay.ms=500",
		"--set", "log.cleaner.min.cleanable.ratio=0", "--set", "group.initial.rebalance.delay.ms=0")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	err := check()
	for deadline := time.Now().Add(3 * time.Minute); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(250 * time.Millisecond)
	}
	must(t, err)
}

// scan returns a topic's records. Its partitions must not end in a gap.
func scan(t *testing.T, broker, topic string) (records []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(t, err)
	for _, end := range ends[topic] {
		for end.Offset > 0 && !slices.ContainsFunc(records, func(r *kgo.Record) bool { return r.Partition == end.Partition && r.Offset >= end.Offset-1 }) {
			fetches := client.PollFetches(ctx)
			must(t, fetches.Err())
			records = append(records, fetches.Records()...)
		}
	}
	return records
}

// Each partition has one codec. Its first batch loses records, and is long enough
// for several of a codec's blocks. Its last is a tombstone, which either stays with
// a horizon or leaves an empty batch.
func TestClientsReadCompactedBatchesOfEveryCodec(t *testing.T) {
	v := startVirga(t)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for topic, tombstoneMs := range map[string]string{"tombstones-stay": "86400000", "tombstones-go": "0"} {
		var want []string
		for i, codec := range codecs {
			client, err := kgo.NewClient(kgo.SeedBrokers(v.Addr), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec),
				kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(100*time.Millisecond))
			must(t, err)
			t.Cleanup(client.Close)
			if i == 0 {
				_, err := kadm.NewClient(client).CreateTopic(t.Context(), int32(len(codecs)), 1,
					map[string]*string{"cleanup.policy": new("compact"), "delete.retention.ms": &tombstoneMs}, topic)
				must(t, err)
			}
			const keys = 300
			var records []*kgo.Record
			for n := range 2 * keys {
				records = append(records, &kgo.Record{Partition: int32(i), Key: fmt.Append(nil, "key", n%keys), Value: []byte(strings.Repeat(fmt.Sprint(n), 200))})
			}
			records[keys].Value = nil
			last := &kgo.Record{Partition: int32(i), Key: []byte("last")}
			must(t, client.ProduceSync(t.Context(), records...).FirstErr())
			must(t, client.ProduceSync(t.Context(), last).FirstErr())
			for _, r := range append(records[keys:], last) {
				line := fmt.Sprintf("%d %d %d %s %s", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value)
				if r.Value != nil {
					want = append(want, line)
				} else if tombstoneMs != "0" {
					want = append(want, line+"null")
				}
			}
		}
		slices.Sort(want)

		lines := func(out string) []string {
			return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(out), "\n")))
		}
		eventually(t, func() error {
			if n := len(lines(rig.Run(t, rig.Kcat(t, v.Addr, "-C", "-e", "-t", topic, "-f", `%o\n`)))); n != len(want) {
				return fmt.Errorf("%s holds %d records, want %d", topic, n, len(want))
			}
			return nil
		})
		java := rig.ToolDir(t, "java-clients")
		for name, command := range map[string][]string{
			"Java":         {filepath.Join(java, "bin", "java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(java, "libs", "4.4.0", "*"), "Read.java"},
			"kafka-python": {filepath.Join(rig.ToolDir(t, "python-codecs"), "bin", "python"), "read.py"},
		} {
			out := rig.Run(t, rig.Command(t, command[0], append(command[1:], v.Addr, topic, fmt.Sprint(len(codecs)))...))
			if diff := cmp.Diff(want, lines(out)); diff != "" {
				t.Errorf("%s read %s wrongly: %.2000s", name, topic, diff)
			}
		}
	}
}
