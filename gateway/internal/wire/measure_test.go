package wire

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// everyRequest returns each version of each request, empty and with every field set.
func everyRequest() []kmsg.Request {
	var all []kmsg.Request
	for key := range int16(kmsg.MaxKey + 1) {
		newest := kmsg.RequestForKey(key)
		if newest == nil {
			continue
		}
		for version := range newest.MaxVersion() + 1 {
			empty, full := kmsg.RequestForKey(key), kmsg.RequestForKey(key)
			vary(reflect.ValueOf(full).Elem())
			empty.SetVersion(version)
			full.SetVersion(version)
			all = append(all, empty, full)
		}
	}
	return all
}

func TestLayoutsMatchEveryRequestVersion(t *testing.T) {
	for _, req := range everyRequest() {
		m := meter{in: kbin.Reader{Src: req.AppendTo(nil)}, flexible: req.IsFlexible()}
		m.walk(layoutOf(req.Key(), req.GetVersion()))
		if !m.ok() || len(m.in.Src) > 0 {
			t.Errorf("%T v%d: ok = %v with %d bytes left", req, req.GetVersion(), m.ok(), len(m.in.Src))
		}
	}
}
