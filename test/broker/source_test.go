//go:build system

package broker

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

// TestGoSourceSurvivesARestart sends real text of every shape through two
// clients that share no code.
func TestGoSourceSurvivesARestart(t *testing.T) {
	want, lines := goSource(t)
	virga := rig.StartVirga(t, "--bucket", rig.StartMinIO(t).BucketURL("source"))

	produce := rig.Kcat(t, virga.Addr, "-P", "-t", "source", "-p", "0", "-X", "enable.idempotence=true", "-X", "batch.num.messages=100000", "-X", "queue.buffering.max.messages=1000000")
	produce.Stdin = bytes.NewReader(want)
	rig.Run(t, produce)
	virga.Restart()
	got := rig.Run(t, rig.KafkaTool(t, "kafka-console-consumer", "--bootstrap-server", virga.Addr,
		"--topic", "source", "--partition", "0", "--offset", "earliest", "--max-messages", strconv.Itoa(lines), "--timeout-ms", "60000"))

	if got != string(want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("got %d bytes, want %d; they first differ in line %d", len(got), len(want), 1+bytes.Count(want[:at], []byte("\n")))
	}
	end := rig.Run(t, rig.Kcat(t, virga.Addr, "-Q", "-t", "source:0:-1"))
	if want := "source [0] offset " + strconv.Itoa(lines); strings.TrimSpace(end) != want {
		t.Errorf("the end is %q, want %q", end, want)
	}
	t.Logf("%d lines, %d bytes", lines, len(want))
}

// goSource returns the non-empty lines under 900 KB of Go's own .go files.
func goSource(t *testing.T) (text []byte, lines int) {
	root := strings.TrimSpace(rig.Run(t, exec.CommandContext(t.Context(), "go", "env", "GOROOT")))
	err := filepath.WalkDir(filepath.Join(root, "src")+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := os.ReadFile(path)
		for line := range bytes.SplitSeq(file, []byte("\n")) {
			if len(line) > 0 && len(line) < 900_000 {
				text, lines = append(append(text, line...), '\n'), lines+1
			}
		}
		return err
	})
	if err != nil || lines < 1_000_000 {
		t.Fatalf("read %d lines of Go's source: %v", lines, err)
	}
	return text, lines
}
