package clusterapi

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A command and a cluster may be of different releases, so these bodies must stay readable.
func TestBodies(t *testing.T) {
	for body, message := range map[string]interface {
		ReadFrom([]byte) error
		AppendTo([]byte) []byte
	}{
		`{}`:                                     kmsg.Request(&StatusRequest{}),
		`{"address":"a:1"}`:                      (&DecommissionResponse{}).RequestKind(),
		`{"error_code":42,"error_message":"no"}`: (&DecommissionRequest{}).ResponseKind(),
		`{"cluster_id":"c","nodes":[{"address":"a:1","roles":["gateway"],"zone":"z","kafka":["IN=a:2"],` +
			`"leader":true,"voter":true,"reachable":true,"draining":true,"lag":3}]}`: (&StatusRequest{}).ResponseKind(),
	} {
		newer := strings.Replace(strings.Replace(body, "{", `{"later":[1],`, 1), ",}", "}", 1)
		if err := message.ReadFrom([]byte(newer)); err != nil {
			t.Fatal(err)
		}
		if got := string(message.AppendTo(nil)); got != body {
			t.Errorf("got %s, want %s", got, body)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for _, body := range []string{"", "[]", `{"address":1}`, `{"address":"` + strings.Repeat("a", MaxRequestBytes) + `"}`} {
		if err := new(DecommissionRequest).ReadFrom([]byte(body)); err == nil {
			t.Errorf("%.20q was accepted", body)
		}
	}
}
