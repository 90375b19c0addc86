//go:build system

package cluster

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// inFiles reports whether a file below dir has either end of the value. One that
// vanishes meanwhile has neither.
func inFiles(dir string, value []byte) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, value[:16]) || bytes.Contains(data, value[len(value)-16:])
		return nil
	})
	return found
}

func TestBytesAreWhereTheModeSays(t *testing.T) {
	p := startProcesses(t, 1)
	run := func(command string) string {
		t.Helper()
		out, err := p.virga(strings.Fields(command)...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	for _, setting := range []string{"housekeeping.interval.ms 200", "merge.after.ms 200", "object.delete.delay.ms 200", "balancing.max.disk.usage.percent 100"} {
		run("cluster config set " + setting)
	}
	p.expectRefusal("no storage node", "topic", "create", "t", "-c", "storage.mode=local")
	addresses := []string{rig.FreeAddr(t), rig.FreeAddr(t)}
	stores := []*rig.Virga{p.node("storage", addresses[0]), p.node("storage", addresses[1])}
	for _, v := range stores {
		v.Start()
	}

	run("topic create t -r 2 -c storage.mode=local -c retention.local.target.ms=0")
	value := make([]byte, 2000)
	rand.Read(value)
	client, err := kgo.NewClient(kgo.SeedBrokers(p.gateways[0].Addr), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: []byte("found"), Value: value}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	// Each of want is for the bucket, and then for a storage node.
	await := func(want ...bool) {
		t.Helper()
		rig.Eventually(t, func() error {
			got := []bool{inFiles(strings.TrimPrefix(p.bucket, "file://"), value), inFiles(stores[0].DataDir, value), inFiles(stores[1].DataDir, value)}
			if !slices.Equal(got, want) {
				return fmt.Errorf("the record is in %v, want %v:\n%s", got, want, run("topic describe t --print-storage"))
			}
			return nil
		})
		run("cluster verify --read")
	}
	await(false, true, true)
	run("topic alter-config t --set storage.mode=tiered")
	await(true, false, false)
	run("topic alter-config t --set storage.mode=local")
	await(false, true, true)

	run("cluster decommission --no-confirm " + addresses[0])
	await(false, false, true)
	stores[0].Stop()
	p.expectRefusal("last storage node", "cluster", "decommission", "--no-confirm", addresses[1])
	p.gateways[0].Stop()
	p.gateways[0].Start()
	if got := run("topic consume t --from-beginning -n 1 --format %k"); !strings.Contains(got, "found") {
		t.Errorf("read %q", got)
	}
}
