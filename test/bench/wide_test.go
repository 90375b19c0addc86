//go:build system && long

package bench

import (
	"testing"

	"virga/test/internal/rig"
)

func TestPUTsPerGiBOverManyPartitions(t *testing.T) {
	virga := rig.StartVirga(t, "--bucket", rig.StartMinIO(t).BucketURL("wide"), "--set", unmerged, "--flush-interval", "1s")
	if puts := runBench(t, virga, writing(1024, 10_000)...).Cost.PUTsPerGiB; puts < 100 || puts > 160 {
		t.Errorf("%.0f PUTs per GiB, want 100 to 160", puts)
	}
}
