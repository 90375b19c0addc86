//go:build system

package upgrade

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"virga/test/internal/rig"
)

var release = flag.String("make", "", "first add the fixture of this `release`, such as v1.2.3")

func TestFixtures(t *testing.T) {
	if *release != "" {
		makeFixture(t, filepath.Join("testdata", *release))
	}
	fixtures := must(filepath.Glob("testdata/*.zip"))(t)
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, path := range fixtures {
		want := string(must(os.ReadFile(strings.TrimSuffix(path, ".zip") + ".txt"))(t))
		expect := func(b broker, when string) {
			b.t.Helper()
			if got := b.describe(); got != want {
				b.t.Fatalf("%s, clients read:\n%s\nand they read before:\n%s", when, got, want)
			}
			b.checkReader()
			b.command("cluster", "verify", "--read")
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			b := unpack(t, path)
			b.Start()
			expect(b, "as it was stored")
			b.command("cluster", "config", "set", "merge.after.ms", "100")
			// Merging goes by age, which a clock that is behind the fixture's never shows.
			if written := b.read("undecided", 0, kgo.ReadUncommitted())[0].Timestamp; time.Now().After(written) {
				b.awaitMerging()
			}
			expect(b, "after merging")
			b.writeOn()
		})
		t.Run(filepath.Base(path)+" restored", func(t *testing.T) {
			b := unpack(t, path, "--restore")
			check(t, os.RemoveAll(filepath.Join(b.DataDir, "metadata")))
			b.Start()
			expect(b, "after a restore")
			b.writeOn()
		})
	}
}

func unpack(t *testing.T, path string, flags ...string) broker {
	b, archive := newBroker(t, flags...), must(zip.OpenReader(path))(t)
	defer archive.Close()
	check(t, os.CopyFS(b.DataDir, archive))
	return b
}

// checkReader expects the stored user to log in, and its ACL to hold.
func (b broker) checkReader() {
	for _, login := range []kgo.Opt{kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())} {
		client := b.clientAs(login, kgo.ConsumeTopics("cloud"))
		check(b.t, client.PollFetches(b.ctx).Err())
		if err := client.ProduceSync(b.ctx, &kgo.Record{Topic: "cloud"}).FirstErr(); !errors.Is(err, kerr.TopicAuthorizationFailed) && !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			b.t.Errorf("a user who may only read wrote with %v", err)
		}
		client.Close()
	}
}

// writeOn brings a deleted topic back, takes over the transaction that was left open,
// and adds to every topic.
func (b broker) writeOn() {
	b.command("topic", "undelete", "recoverable")
	if records := b.read("recoverable", 0, kgo.ReadCommitted()); len(records) != 1 || string(records[0].Value) != "brought back" {
		b.t.Errorf("the topic that was deleted came back with %v", records)
	}
	topics := must(b.admin().ListTopics(b.ctx))(b.t).Names()
	producer := b.client(kgo.TransactionalID("undecided"))
	check(b.t, producer.BeginTransaction())
	for _, topic := range topics {
		b.write(producer, &kgo.Record{Topic: topic, Key: []byte("later"), Value: []byte("after the upgrade")})
	}
	check(b.t, producer.EndTransaction(b.ctx, kgo.TryCommit))
	b.Restart()
	if o, _ := must(b.admin().FetchOffsets(kadm.RequireStable(b.ctx), "bookmarks"))(b.t).Lookup("local", 1); o.At != 2 || o.Err != nil {
		b.t.Errorf("the transaction that was never committed left the group at %+v", o)
	}
	for _, topic := range topics {
		records := b.read(topic, 0, kgo.ReadCommitted())
		if n := len(records); n == 0 || string(records[n-1].Key) != "later" || topic == "undecided" && n != 1 {
			b.t.Errorf("%s ends with %d records, and not as written", topic, n)
		}
	}
}

func (b broker) awaitMerging() {
	rig.Eventually(b.t, func() error {
		text, err := rig.Get(b.HTTP + "/metrics")
		if err == nil && !strings.Contains(text, `virga_housekeeping_backlog{queue="fresh"} 0`) {
			err = fmt.Errorf("fresh segments are left in %s", b.DataDir)
		}
		return err
	})
}
