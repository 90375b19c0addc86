package state

import (
	"encoding/binary"
	"iter"

	"virga/internal/ids"
	"virga/internal/metapb"
)

// FreshSegment.Extents holds a record for each extent, in the order of the commit. The index
// keeps these bytes in memory as they are, so a fresh extent costs no object of its own.
//
//	+-------+-----------+------+---------+-------+-----------+--------+-------+--------+---------+
//	| topic | partition | base | offsets | bytes | disk-only | length | spans | length | batches |
//	+-------+-----------+------+---------+-------+-----------+--------+-------+--------+---------+
//
//	span    block's position, length and checksum (4), skip, bytes, offsets, time
//	batch   producer, epoch*2 + 1 if it restarts, sequence, records, offset after base, time
//
// topic is a position in FreshSegment.Topics. bytes and disk-only are the whole partition's, as
// in its Bounds, once the extent was added. Only batches that have a producer are listed. A time
// is the highest timestamp less the commit's time, as a signed varint. The checksum is
// big-endian, and every other number is an unsigned varint.

// totals are the fields of a partition's Bounds that every commit changes.
type totals struct{ end, bytes, diskOnlyBytes int64 }

// freshExtent is one record of a FreshSegment. Its totals are the partition's after it.
type freshExtent struct {
	segment          *metapb.FreshSegment
	topic, partition int32
	base             int64
	totals
	spans, batches []byte
}

// freshSpan is a [metapb.Span] that needs no allocation.
type freshSpan struct {
	block                 *metapb.Block
	skip, bytes           int32
	offsets, maxTimestamp int64
}

// freshBatch is a batch of an idempotent producer that a commit accepted.
type freshBatch struct {
	metapb.RecentBatch
	producer ids.Producer
	epoch    int32
	// restarts is set if the producer was unknown or had expired.
	restarts bool
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func (e *freshExtent) appendTo(b []byte) []byte {
	b = appendNumbers(b, int64(e.topic), int64(e.partition), e.base, e.end-e.base, e.bytes, e.diskOnlyBytes, int64(len(e.spans)))
	return append(appendNumbers(append(b, e.spans...), int64(len(e.batches))), e.batches...)
}

func (e *freshExtent) addSpan(s freshSpan) {
	b := appendNumbers(e.spans, s.block.GetPosition(), int64(s.block.GetLength()))
	b = appendNumbers(binary.BigEndian.AppendUint32(b, s.block.GetChecksum()), int64(s.skip), int64(s.bytes), s.offsets)
	e.spans = binary.AppendVarint(b, s.maxTimestamp-e.writtenMs())
}

func (e *freshExtent) addBatch(b freshBatch) {
	epoch := int64(b.epoch) << 1
	if b.restarts {
		epoch++
	}
	e.batches = appendNumbers(e.batches, int64(b.producer), epoch, int64(b.Sequence), int64(b.Records), b.Base-e.base)
	e.batches = binary.AppendVarint(e.batches, b.MaxTimestamp-e.writtenMs())
}

// recordReader reads the fields of a record. After a malformed one it has no bytes left.
type recordReader struct {
	rest      []byte
	malformed bool
}

func (r *recordReader) number() int64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // most are this short
		n := r.rest[0]
		r.rest = r.rest[1:]
		return int64(n)
	}
	n, size := binary.Uvarint(r.rest)
	r.advance(size)
	return int64(n)
}

func (r *recordReader) signed() int64 {
	n, size := binary.Varint(r.rest)
	r.advance(size)
	return n
}

func (r *recordReader) advance(size int) {
	if size <= 0 {
		r.malformed, size = true, len(r.rest)
	}
	r.rest = r.rest[size:]
}

func (r *recordReader) take(n int64) (field []byte) {
	if uint64(n) > uint64(len(r.rest)) {
		r.malformed, r.rest = true, nil
		return nil
	}
	field, r.rest = r.rest[:n:n], r.rest[n:]
	return field
}

func (r *recordReader) extent(s *metapb.FreshSegment) freshExtent {
	e := freshExtent{segment: s, topic: int32(r.number()), partition: int32(r.number()), base: r.number()}
	e.totals = totals{end: e.base + r.number(), bytes: r.number(), diskOnlyBytes: r.number()}
	e.spans = r.take(r.number())
	e.batches = r.take(r.number())
	return e
}

// spanMessages lets one allocation hold a span and its block.
type spanMessages struct {
	span  metapb.Span
	block metapb.Block
}

func (r *recordReader) span(e *freshExtent, into *spanMessages) *metapb.Span {
	s, block := &into.span, &into.block
	block.Position, block.Length = r.number(), int32(r.number())
	var checksum [4]byte
	copy(checksum[:], r.take(4))
	block.Checksum = binary.BigEndian.Uint32(checksum[:])
	s.Block, s.Skip, s.Bytes, s.Offsets, s.MaxTimestamp = block, int32(r.number()), int32(r.number()), r.number(), e.writtenMs()+r.signed()
	return s
}

func (r *recordReader) batch(e *freshExtent) freshBatch {
	producer, epoch := r.number(), r.number()
	return freshBatch{
		producer: ids.Producer(producer), epoch: int32(epoch >> 1), restarts: epoch&1 == 1,
		RecentBatch: metapb.RecentBatch{Sequence: int32(r.number()), Records: int32(r.number()), Base: e.base + r.number(), MaxTimestamp: e.writtenMs() + r.signed()},
	}
}

// wellFormed reports whether the records of a row that was read from the store can be decoded.
// The functions below assume that they can.
func wellFormed(s *metapb.FreshSegment) bool {
	r := recordReader{rest: s.GetExtents()}
	for len(r.rest) > 0 {
		e := r.extent(s)
		if e.topic < 0 || e.partition < 0 || int(e.topic) >= len(s.GetTopics()) || e.end <= e.base || len(e.spans) == 0 {
			return false
		}
	}
	return !r.malformed && s.GetShared() != nil
}

// extentAt returns the record that starts at a position in s.Extents.
func extentAt(s *metapb.FreshSegment, position uint32) freshExtent {
	r := recordReader{rest: s.GetExtents()[position:]}
	return r.extent(s)
}

// extentsOf yields a segment's records, each with its position.
func extentsOf(s *metapb.FreshSegment) iter.Seq2[uint32, freshExtent] {
	return func(yield func(uint32, freshExtent) bool) {
		for r := (recordReader{rest: s.GetExtents()}); len(r.rest) > 0; {
			position := len(s.GetExtents()) - len(r.rest)
			if !yield(uint32(position), r.extent(s)) {
				return
			}
		}
	}
}

func (e *freshExtent) writtenMs() int64 { return e.segment.GetShared().GetWrittenMs() }

func (e *freshExtent) id() ids.Partition {
	return ids.Partition{Topic: metapb.TopicID(e.segment.GetTopics()[e.topic]), Index: e.partition}
}

// extentMessages lets one allocation hold an extent and its first span, which is usually its only one.
type extentMessages struct {
	extent metapb.Extent
	spans  [1]*metapb.Span
	first  spanMessages
}

// message returns the extent as it would be stored in a row of its own. Its segment id and
// placement are shared, and must not be changed in place.
func (e *freshExtent) message() *metapb.Extent { return e.messageIn(&extentMessages{}) }

// messageIn is message with memory that is new, or that only messageIn has written to.
func (e *freshExtent) messageIn(all *extentMessages) *metapb.Extent {
	s := e.segment.GetShared()
	m := &all.extent
	m.Base, m.Segment, m.SegmentBytes, m.Placement = e.base, s.GetSegment(), s.GetSegmentBytes(), s.GetPlacement()
	m.Index, m.WrittenMs, m.LeaderEpoch, m.Spans = s.GetIndex(), s.GetWrittenMs(), s.GetLeaderEpoch(), all.spans[:0]
	for r := (recordReader{rest: e.spans}); len(r.rest) > 0; {
		into := &all.first
		if len(m.Spans) > 0 {
			into = &spanMessages{}
		}
		m.Spans = append(m.Spans, r.span(e, into))
	}
	return m
}

// producerBatches yields the extent's batches that have a producer.
func (e *freshExtent) producerBatches() iter.Seq[freshBatch] {
	return func(yield func(freshBatch) bool) {
		for r := (recordReader{rest: e.batches}); len(r.rest) > 0 && yield(r.batch(e)); {
		}
	}
}
