//go:build system

package rig

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMinIOComesBackOnItsPort(t *testing.T) {
	m := StartMinIO(t)
	for _, end := range []func(){m.Stop, m.Kill} {
		end()
		if m.ready() == nil {
			t.Fatal("MinIO answers after it ended")
		}
		m.Restart()
	}
	m.Pause()
	m.Resume()
	if err := m.ready(); err != nil {
		t.Fatal(err)
	}
}

func TestVirgaKeepsItsDataOverARestart(t *testing.T) {
	v := StartVirga(t)
	produce := Kcat(t, v.Addr, "-P", "-t", "greetings")
	produce.Stdin = strings.NewReader("hello\n")
	Run(t, produce)
	v.Restart()
	if got := Run(t, Kcat(t, v.Addr, "-C", "-t", "greetings", "-e", "-q")); got != "hello\n" {
		t.Errorf("read %q", got)
	}
	if all, none := v.Metric("go_info"), v.Metric("go_info", "version=none"); all != 1 || none != 0 {
		t.Errorf("go_info sums to %v, and to %v with a label that it lacks", all, none)
	}
}

// TestChildrenDieWithTheTestBinary runs itself as a test binary that starts a
// child and exits with no cleanup. The child holds the pipe open while it lives.
func TestChildrenDieWithTheTestBinary(t *testing.T) {
	if os.Getenv("RIG_ABANDON_CHILD") != "" {
		child := Command(t, "bash", "-c", "read -t 30 <> <(:); echo survived")
		child.Stdout = os.Stdout
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		os.Exit(3)
	}
	parent := Command(t, os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(parent.Env, "RIG_ABANDON_CHILD=1")
	if out, _ := Try(parent); out != "" || parent.ProcessState.ExitCode() != 3 {
		t.Errorf("the parent ended with %v, and the pipe held %q", parent.ProcessState, out)
	}
}

func TestKafkaToolsExist(t *testing.T) {
	jars, err := filepath.Glob(filepath.Join(ToolDir(t, "kafka"), "libs", "kafka*.jar"))
	if err != nil {
		t.Fatal(err)
	}
	files := make(map[string]bool)
	for _, path := range jars {
		jar, err := zip.OpenReader(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range jar.File {
			files[f.Name] = true
		}
		jar.Close()
	}
	for name, class := range kafkaTools {
		if !files[strings.ReplaceAll(class, ".", "/")+".class"] {
			t.Errorf("%s: Kafka has no class %s", name, class)
		}
	}
}

func TestChildrenSeeOnlyDummyKeys(t *testing.T) {
	t.Setenv("AWS_PROFILE", "production")
	t.Setenv("VIRGA_BUCKET", "s3://production")
	env := Run(t, Command(t, "env"))
	for _, name := range []string{"AWS_PROFILE=", "VIRGA_BUCKET="} {
		if strings.Contains(env, name) {
			t.Errorf("a child inherits %s", name)
		}
	}
	if !strings.Contains(env, "AWS_EC2_METADATA_DISABLED=true") {
		t.Error("a child may ask the instance metadata address")
	}
}
