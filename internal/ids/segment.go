package ids

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path"
)

// SegmentPrefix starts the bucket key of every segment.
const SegmentPrefix = "segments/"

// SegmentBytes is the length of a segment id's binary form.
const SegmentBytes = 24

// Segment identifies a segment. Its writer makes the id without asking anyone.
type Segment struct {
	// Generation counts the restores that the cluster had been through.
	Generation uint32
	// Epoch dates the segment for the orphan sweep, without a clock.
	Epoch uint32
	// Lease is the writer, and Serial counts the segments that it has made.
	Lease  Lease
	Serial uint64
}

// Append adds the id's binary form to b. The forms sort as the fields do.
func (s Segment) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, s.Generation)
	b = binary.BigEndian.AppendUint32(b, s.Epoch)
	b = binary.BigEndian.AppendUint64(b, uint64(s.Lease))
	return binary.BigEndian.AppendUint64(b, s.Serial)
}

// SegmentFrom is the inverse of [Segment.Append].
func SegmentFrom(b [SegmentBytes]byte) Segment {
	return Segment{
		Generation: binary.BigEndian.Uint32(b[0:]),
		Epoch:      binary.BigEndian.Uint32(b[4:]),
		Lease:      Lease(binary.BigEndian.Uint64(b[8:])),
		Serial:     binary.BigEndian.Uint64(b[16:]),
	}
}

func (s Segment) String() string {
	return fmt.Sprintf("g%d-e%d-l%d-s%d", s.Generation, s.Epoch, s.Lease, s.Serial)
}

// Key is the segment's name in the bucket. Object stores limit requests per
// prefix, so a hash spreads the keys over 256 of them.
func (s Segment) Key() string {
	return fmt.Sprintf("%s%02x/%s", SegmentPrefix, byte(crc32.ChecksumIEEE(s.Append(nil))), s)
}

// ParseSegment is the inverse of [Segment.String]. It refuses every other spelling.
func ParseSegment(text string) (s Segment, ok bool) {
	_, err := fmt.Sscanf(text, "g%d-e%d-l%d-s%d", &s.Generation, &s.Epoch, &s.Lease, &s.Serial)
	return s, err == nil && s.String() == text
}

// ParseSegmentKey is the inverse of [Segment.Key]. It refuses every other key.
func ParseSegmentKey(key string) (s Segment, ok bool) {
	s, ok = ParseSegment(path.Base(key))
	return s, ok && s.Key() == key
}

// Disk identifies a storage node's disk. An empty one draws a random id.
type Disk uint64

func (d Disk) String() string { return fmt.Sprintf("%016x", uint64(d)) }
