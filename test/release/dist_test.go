//go:build system && long

package release

import (
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

const version = "v0.0.1-test"

// Each platform is a build from nothing. To narrow the test, set PLATFORMS as for make.
func TestDist(t *testing.T) {
	platforms := strings.Fields(cmp.Or(os.Getenv("PLATFORMS"), "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"))
	dist, unpacked := t.TempDir(), t.TempDir()
	rig.Run(t, rig.Command(t, "make", "-C", rig.Root(t), "dist", "VERSION="+version, "DIST="+dist))
	name := func(platform string) string { return "virga-" + version + "-" + strings.Replace(platform, "/", "-", 1) }

	sums := strings.Split(strings.TrimSpace(read(t, filepath.Join(dist, "SHA256SUMS"))), "\n")
	if len(sums) != len(platforms) {
		t.Errorf("the checksums for %v are %q", platforms, sums)
	}
	settings := map[string]map[string]string{}
	for _, platform := range platforms {
		archive := name(platform) + ".tar.gz"
		if sum := fmt.Sprintf("%x  %s", sha256.Sum256([]byte(read(t, filepath.Join(dist, archive)))), archive); !slices.Contains(sums, sum) {
			t.Errorf("SHA256SUMS lacks %s", sum)
		}
		rig.Run(t, rig.Command(t, "tar", "-C", unpacked, "-xzf", filepath.Join(dist, archive)))
		info, err := buildinfo.ReadFile(filepath.Join(unpacked, name(platform), "virga"))
		if err != nil {
			t.Fatal(err)
		}
		settings[platform] = map[string]string{}
		for _, s := range info.Settings {
			settings[platform][s.Key] = s.Value
		}
		if built := settings[platform]["GOOS"] + "/" + settings[platform]["GOARCH"]; built != platform {
			t.Errorf("%s holds a program for %s", archive, built)
		}
	}

	t.Run("needs no C library", func(t *testing.T) {
		for platform, s := range settings {
			if s["CGO_ENABLED"] != "0" {
				t.Errorf("the program for %s was built with cgo", platform)
			}
		}
	})
	t.Run("runs", func(t *testing.T) {
		dir := filepath.Join(unpacked, name(runtime.GOOS+"/"+runtime.GOARCH))
		if got := rig.Run(t, rig.Command(t, filepath.Join(dir, "virga"), "version")); !strings.HasPrefix(got, "virga "+version+" ") {
			t.Errorf("the version is %q", got)
		}
		quickStart(t, dir, dir).installed().run()
	})
}
