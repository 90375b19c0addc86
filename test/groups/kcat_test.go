//go:build system

package groups

import (
	"strings"
	"testing"

	"virga/test/internal/rig"
)

func TestKcatResumesAfterAKill(t *testing.T) {
	virga := rig.StartVirga(t, "--set", "group.initial.rebalance.delay.ms=0")
	for _, lines := range []string{"one\ntwo\n", "three\n"} {
		produce := rig.Kcat(t, virga.Addr, "-P", "-t", "orders")
		produce.Stdin = strings.NewReader(lines)
		rig.Run(t, produce)
		if got := rig.Run(t, rig.Kcat(t, virga.Addr, "-e", "-X", "auto.offset.reset=earliest", "-G", "billing", "orders")); got != lines {
			t.Fatalf("the group read %q, want %q", got, lines)
		}
		virga.Kill()
		virga.Start()
	}
}
