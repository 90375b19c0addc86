package objectlog

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"virga/internal/testkit/batchtest"
)

func TestWhatASealLeavesIsCountedAsIfItHadJustBeenAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	streams := []*Stream{{}, {}, {}}
	var b buffer
	var waiting []*entry
	for range 2000 {
		stream, receipt := streams[random.IntN(len(streams))], &Receipt{}
		for range 1 + random.IntN(5) {
			records := batchtest.Of(strings.Repeat("x", random.IntN(100)))
			records.Transactional = random.IntN(4) == 0
			e := &entry{stream: stream, receipt: receipt, batch: records.Bytes()}
			b.add(e)
			waiting = append(waiting, e)
		}
		if random.IntN(3) > 0 {
			continue
		}
		before := b.bytes
		taken, size := b.take(1 + random.IntN(2500))
		if len(taken) == 0 || !slices.Equal(taken, waiting[:len(taken)]) {
			t.Fatalf("took %d entries, want some of the oldest", len(taken))
		}
		waiting = waiting[len(taken):]
		var want buffer
		for _, e := range waiting {
			want.add(e)
		}
		if !slices.Equal(b.entries, want.entries) || b.bytes != want.bytes || size != before-want.bytes || b.weight != want.weight || !maps.Equal(b.streams, want.streams) {
			t.Fatalf("took %d of %d bytes and left %+v, want %+v", size, before, b, want)
		}
	}
}
