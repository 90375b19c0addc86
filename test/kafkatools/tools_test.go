//go:build system

package kafkatools

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// shell runs Kafka's tools against one broker. Each run starts a JVM, so the
// tests set up and check through admin whatever is not the tool's own job.
type shell struct {
	t      *testing.T
	addr   string
	client *kgo.Client
	admin  *kadm.Client
}

func newShell(t *testing.T) *shell {
	t.Helper()
	addr := rig.StartVirga(t, "--set", "group.initial.rebalance.delay.ms=0").Addr
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &shell{t: t, addr: addr, client: client, admin: kadm.NewClient(client)}
}

// try runs a command line whose words hold no spaces.
func (s *shell) try(line, stdin string) (string, error) {
	words := strings.Fields(line)
	cmd := rig.KafkaTool(s.t, words[0], append([]string{"--bootstrap-server", s.addr}, words[1:]...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return rig.Try(cmd)
}

// run expects the command to succeed, and its output to match every pattern.
func (s *shell) run(line string, patterns ...string) string {
	s.t.Helper()
	out, err := s.try(line, "")
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			s.t.Errorf("%s: nothing matches %q in:\n%s", line, pattern, out)
		}
	}
	return out
}

func (s *shell) create(topic string, partitions int32) {
	s.t.Helper()
	if _, err := s.admin.CreateTopic(s.t.Context(), partitions, 1, nil, topic); err != nil {
		s.t.Fatal(err)
	}
}

// produce writes each value to partition 0.
func (s *shell) produce(topic string, values ...string) {
	s.t.Helper()
	for _, v := range values {
		if err := s.client.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic, Value: []byte(v)}).FirstErr(); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *shell) file(content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}
