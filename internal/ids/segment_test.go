package ids

import "testing"

func TestSegmentRoundTrips(t *testing.T) {
	s := Segment{Generation: 1, Epoch: 22, Lease: 333, Serial: 4444}
	if got := SegmentFrom([SegmentBytes]byte(s.Append(nil))); got != s {
		t.Errorf("binary form gave %v, want %v", got, s)
	}
	if got, ok := ParseSegmentKey(s.Key()); !ok || got != s {
		t.Errorf("key %q gave %v, %t", s.Key(), got, ok)
	}
	for _, key := range []string{"", "cluster", s.Key() + ".tmp", "segments/zz/" + s.String(), "x/" + s.Key()} {
		if _, ok := ParseSegmentKey(key); ok {
			t.Errorf("%q passed for a segment's key", key)
		}
	}
}
