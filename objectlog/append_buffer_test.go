package objectlog

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"virga/internal/metapb"
	"virga/internal/testkit/batchtest"
)

func TestASealStopsBeforeItsCommitIsTooLarge(t *testing.T) {
	var b buffer
	stream, receipt, records := &Stream{}, &Receipt{}, batchtest.Of("x").Bytes()
	for range metapb.MaxCommitBatches + 3 {
		b.add(&entry{stream: stream, receipt: receipt, batch: records})
	}
	taken, _ := b.take(math.MaxInt)
	if len(taken) != metapb.MaxCommitBatches || b.weight != 3 || b.streams[stream] != 1 {
		t.Errorf("took %d entries, and left a weight of %d in %d requests", len(taken), b.weight, b.streams[stream])
	}
}

func TestABrokenStreamCountsOnlyWhileItHasEntries(t *testing.T) {
	var b buffer
	for _, stream := range []*Stream{{broken: true}, {}} {
		b.add(&entry{stream: stream, receipt: &Receipt{}, batch: batchtest.Of("x").Bytes()})
	}
	before := b.hasBrokenStream()
	b.take(1)
	if after := b.hasBrokenStream(); !before || after {
		t.Errorf("a broken stream was seen: %t with its entry, and %t without", before, after)
	}
}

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
