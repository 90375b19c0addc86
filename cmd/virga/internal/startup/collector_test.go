package startup

import "testing"

func TestGarbageFollowsWhatIsScanned(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		name          string
		live, scanned uint64
		want          int
	}{
		{"before the first collection", 0, 0, 100},
		{"idle", 30 * mib, 2 * mib, 100},
		{"records", 480 * mib, 4 * mib, 21},
		{"records and partitions", 800 * mib, 50 * mib, 51},
		{"metadata alone", 500 * mib, 300 * mib, 100},
		{"a huge cache", 64 << 30, 4 * mib, 1},
	} {
		if got := garbagePercent(c.live, c.scanned); got != c.want {
			t.Errorf("%s: %d%%, want %d%%", c.name, got, c.want)
		}
	}
}
