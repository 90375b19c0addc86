//go:build system

package broker

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

func TestAMistakeAtStartIsOneLineWithItsCause(t *testing.T) {
	minio := rig.StartMinIO(t)
	taken := minio.BucketURL("taken")
	running := rig.StartVirga(t, "--bucket", taken)
	used := rig.StartVirga(t, "--bucket", minio.BucketURL("used"))
	used.Stop()
	config := filepath.Join(t.TempDir(), "virga.yaml")
	if err := os.WriteFile(config, []byte("zone: a\nflush-intervall: 1s\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		flags, env, want []string
	}{
		"unknown flag":      {flags: []string{"--bukcet", "x"}, want: []string{"--bukcet"}},
		"unknown key":       {flags: []string{"--config", config}, want: []string{"flush-intervall", "flush-interval"}},
		"unknown property":  {flags: []string{"--set", "num.partition=3"}, want: []string{"num.partitions"}},
		"unknown role":      {flags: []string{"--roles", "broker"}, want: []string{"broker", "gateway"}},
		"bad variable":      {env: []string{"VIRGA_MEMORY=lots"}, want: []string{"VIRGA_MEMORY"}},
		"little memory":     {flags: []string{"--memory", "1MiB"}, want: []string{"--memory", "64MiB"}},
		"bucket scheme":     {flags: []string{"--bucket", "ftp://x"}, want: []string{"ftp", "s3://"}},
		"missing bucket":    {flags: []string{"--bucket", strings.Replace(minio.BucketURL("absent"), "create_bucket=true", "create_bucket=false", 1)}, want: []string{"create_bucket"}},
		"wrong credential":  {flags: []string{"--bucket", taken}, env: []string{"AWS_SECRET_ACCESS_KEY=wrong"}, want: []string{"AWS_SECRET_ACCESS_KEY"}},
		"foreign bucket":    {flags: []string{"--bucket", taken}, want: []string{"--restore"}},
		"another bucket":    {flags: []string{"--data-dir", used.DataDir, "--bucket", minio.BucketURL("empty")}, want: []string{"--bucket"}},
		"busy port":         {flags: []string{"--listen", "second=" + running.Addr}, want: []string{running.Addr, "in use", "--listen"}},
		"locked directory":  {flags: []string{"--data-dir", running.DataDir}, want: []string{running.DataDir, "locked", "--data-dir"}},
		"wildcard":          {flags: []string{"--advertise", "0.0.0.0:9092"}, want: []string{"--advertise"}},
		"peers, no secret":  {flags: []string{"--peers", rig.FreeAddr(t)}, want: []string{"--cluster-secret"}},
		"gateway, no peers": {flags: []string{"--roles", "gateway"}, want: []string{"--peers"}},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{"serve", "--data-dir", t.TempDir(), "--listen", rig.FreeAddr(t), "--http", rig.FreeAddr(t)}, c.flags...)
			cmd := rig.Command(t, rig.Binary(t), args...)
			var output bytes.Buffer
			cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, c.env...), &output, &output
			if err := cmd.Run(); err == nil || strings.Count(output.String(), "\n") != 1 {
				t.Errorf("want a failure and one line, got %v and:\n%s", err, &output)
			}
			for _, want := range c.want {
				if !strings.Contains(output.String(), want) {
					t.Errorf("want %q in: %s", want, &output)
				}
			}
		})
	}
}

func TestAStartWaitsForItsBucketAndSaysWhereThingsAre(t *testing.T) {
	minio := rig.StartMinIO(t)
	minio.Kill()
	virga := rig.NewVirga(t, "--bucket", minio.BucketURL("late"))
	virga.Launch()
	rig.Eventually(t, rig.Answers(virga.HTTP+"/healthz"))
	if rig.Answers(virga.HTTP+"/readyz")() == nil {
		t.Error("ready with no bucket")
	}
	minio.Start()
	virga.WaitReady()
	virga.Stop()
	for _, want := range []string{virga.Addr, virga.HTTP, virga.DataDir, "s3://late", "virga topic produce"} {
		if !strings.Contains(virga.Log(), want) {
			t.Errorf("want %q in:\n%s", want, virga.Log())
		}
	}
}
