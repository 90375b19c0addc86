//go:build system

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var randomScenarios = []scenario{
	sweep("random/log", playRandomLog, kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets),
	sweep("random/admin", playRandomAdmin, kmsg.OffsetCommit, kmsg.OffsetFetch),
}

const (
	randomSteps      = 120
	randomPartitions = 2
	randomTimes      = 1000
)

// playRandomLog writes, repeats and reads at random. Its choices never
// depend on a reply, so both brokers get the same requests.
func playRandomLog(s *session) {
	t := s.topic("t", randomPartitions)
	type written struct {
		end      int64
		sequence int32
		batches  [][]byte // of the idempotent producer
	}
	var log [randomPartitions]written
	p := s.producer()
	usable := codecs
	if s.version(kmsg.Produce) < 7 || s.version(kmsg.Fetch) < 10 {
		usable = codecs[:len(codecs)-1] // zstd came later
	}

	for i := range randomSteps {
		partition := s.rand.Int32N(randomPartitions)
		w := &log[partition]
		label := func(what string) string { return fmt.Sprint("step ", i, ", ", what) }
		switch choice := s.rand.IntN(20); {
		case choice < 8:
			rs := s.randomRecords()
			b := batch{codec: usable[s.rand.IntN(len(usable))]}
			if choice < 4 {
				b.producer, b.sequence = p, w.sequence
				w.sequence += int32(len(rs))
				w.batches = append(w.batches, b.encode(rs...))
			}
			w.end += int64(len(rs))
			s.ask(label("a write"), t.produce(partition, b.encode(rs...)))
		case choice < 10 && len(w.batches) > 0:
			back := s.rand.IntN(min(len(w.batches), 7))
			s.ask(label("a repeat"), t.produce(partition, w.batches[len(w.batches)-1-back]))
		case choice < 11:
			damaged := batch{}.encode(s.randomRecords()...)
			damaged[batchCRCStart+s.rand.IntN(len(damaged)-batchCRCStart)] ^= 1 << s.rand.IntN(8)
			s.ask(label("a changed bit"), t.produce(partition, damaged))
		case choice < 16:
			req := t.fetch(s.rand.Int64N(w.end+2), partition)
			req.Topics[0].Partitions[0].PartitionMaxBytes = 1 << s.rand.IntN(17)
			s.ask(label("a read"), req)
		case choice < 19:
			s.ask(label("by time"), t.listOffsets(t0+s.rand.Int64N(randomTimes), partition))
		default:
			s.ask(label("a special time"), t.listOffsets(-1-s.rand.Int64N(3), partition))
		}
	}
	s.ask("everything", t.fetch(0, 0, 1))
}

func (s *session) randomRecords() []kmsg.Record {
	field := func(maxBits int) []byte {
		if s.rand.IntN(8) == 0 {
			return nil
		}
		data := make([]byte, s.rand.IntN(1<<s.rand.IntN(maxBits)))
		for i := range data {
			data[i] = 'a' + byte(s.rand.IntN(16))
		}
		return data
	}
	rs := records(1 + s.rand.IntN(6))
	for i := range rs {
		rs[i].Key, rs[i].Value, rs[i].TimestampDelta64 = field(6), field(13), s.rand.Int64N(randomTimes)
		for range s.rand.IntN(3) {
			rs[i].Headers = append(rs[i].Headers, kmsg.Header{Key: string(field(4)), Value: field(6)})
		}
	}
	return rs
}

// playRandomAdmin changes one topic and one group's offsets at random, often in
// ways that must be refused, and looks at them in between.
func playRandomAdmin(s *session) {
	const maxPartitions, maxOffset = 6, 12
	t, g := s.topic("t", randomPartitions), s.group("g")
	edits := []string{
		"retention.bytes=1000000", "retention.bytes=lots", "-retention.bytes",
		"max.message.bytes=80", "max.message.bytes=-1", "-max.message.bytes",
	}
	for i := range randomSteps / 2 {
		partition, offset := s.rand.Int32N(maxPartitions/2+1), s.rand.Int64N(maxOffset)-1
		write := t.produce(partition, batch{}.of(1+s.rand.IntN(4)))
		requests := []kmsg.Request{
			write, write, write,
			t.grow(s.rand.Int32N(maxPartitions)),
			t.trim(partition, offset),
			t.fetch(offset, partition),
			t.listOffsets(earliest, partition),
			t.config().edit(edits[s.rand.IntN(len(edits))]),
			t.config().describe("retention.bytes", "max.message.bytes"),
			g.commit(t, offset, partition),
			g.offsets(t, partition),
			g.deleteOffsets(t, partition),
			g.delete(),
		}
		s.ask(fmt.Sprint("step ", i), requests[s.rand.IntN(len(requests))])
	}
	s.ask("every offset", g.offsets(t, 0, 1, 2, 3))
}
