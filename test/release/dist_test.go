//go:build system && long

package release

import (
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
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

// Each platform is a build from nothing. To narrow the test, set PLATFORMS as for
// make. With -artifacts the archives are kept.
func TestDist(t *testing.T) {
	platforms := strings.Fields(cmp.Or(os.Getenv("PLATFORMS"), "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"))
	dist, unpacked := t.ArtifactDir(), t.TempDir()
	rig.Run(t, rig.Command(t, "make", "-C", rig.Root(t), "dist", "VERSION="+version, "DIST="+dist))

	sums := strings.Split(strings.TrimSpace(read(t, filepath.Join(dist, "SHA256SUMS"))), "\n")
	if len(sums) != len(platforms) {
		t.Errorf("the checksums for %v are %q", platforms, sums)
	}
	for _, platform := range platforms {
		t.Run(platform, func(t *testing.T) {
			name := "virga-" + version + "-" + strings.Replace(platform, "/", "-", 1)
			archive, dir := filepath.Join(dist, name+".tar.gz"), filepath.Join(unpacked, name)
			if sum := fmt.Sprintf("%x  %s.tar.gz", sha256.Sum256([]byte(read(t, archive))), name); !slices.Contains(sums, sum) {
				t.Errorf("SHA256SUMS lacks %s", sum)
			}
			rig.Run(t, rig.Command(t, "tar", "-C", unpacked, "-xzf", archive))
			for _, file := range []string{"README.md", "docs/getting-started.md", "deploy/helm/Chart.yaml", "deploy/monitoring/alerts.yaml"} {
				read(t, filepath.Join(dir, file))
			}
			program := filepath.Join(dir, "virga")
			checkBuild(t, program, platform)
			if strings.HasPrefix(platform, "darwin/") {
				checkNeedsOnlyMacOS(t, program)
			} else {
				checkStatic(t, program)
			}

			if platform == runtime.GOOS+"/"+runtime.GOARCH {
				if got := rig.Run(t, rig.Command(t, program, "version")); !strings.HasPrefix(got, "virga "+version+" ") {
					t.Errorf("the version is %q", got)
				}
				quickStart(t, dir, dir).installed().run()
			}
		})
	}
}

func checkBuild(t *testing.T, program, platform string) {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if built := settings["GOOS"] + "/" + settings["GOARCH"]; built != platform {
		t.Errorf("the program is for %s", built)
	}
	if !strings.Contains(read(t, program), version) {
		t.Errorf("the program lacks the stamp %s", version)
	}
}

// A dependency can ask for a dynamic loader even without cgo, so this reads the file.
func checkStatic(t *testing.T, program string) {
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, header := range file.Progs {
		if header.Type == elf.PT_INTERP || header.Type == elf.PT_DYNAMIC {
			t.Errorf("the program is not static: it has %s", header.Type)
		}
	}
}

// macOS runs no program that is wholly static.
func checkNeedsOnlyMacOS(t *testing.T, program string) {
	file, err := macho.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	if err != nil {
		t.Fatal(err)
	}
	for _, library := range libraries {
		if !strings.HasPrefix(library, "/usr/lib/") && !strings.HasPrefix(library, "/System/Library/") {
			t.Errorf("the program needs %s", library)
		}
	}
}
