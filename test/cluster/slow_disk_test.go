//go:build synctests

package cluster

import (
	"testing"
	"time"

	"virga/internal/property"
)

func TestASlowerDiskGetsEverySegment(t *testing.T) {
	onSite(t, property.Local, func(s *site) {
		s.Metadata[2].Volume().SetSyncTime(60 * time.Millisecond)
		s.keepInFlight(5*time.Second, 1, 100)
		if short := s.Gateways[0].Metric("virga_storage_short_puts_total"); short != 0 {
			t.Errorf("%v segments lack a copy", short)
		}
	})
}

func TestAFailingDiskSeldomDelaysAWrite(t *testing.T) {
	onSite(t, property.Local, func(s *site) {
		usual := s.keepInFlight(5*time.Second, 1, 100)
		s.Metadata[2].Volume().SetSyncTime(time.Second)
		if now := s.keepInFlight(5*time.Second, 1, 100); now < usual*9/10 {
			t.Errorf("it made %d writes, and %d before", now, usual)
		}
	})
}
