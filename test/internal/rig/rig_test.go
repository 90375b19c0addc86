//go:build system

package rig

import (
	"archive/zip"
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
