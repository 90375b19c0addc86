package segment_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/objectlog/internal/segment"
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// readRanges reads a segment as a reader of ranges does, and returns one error
// for the header, one for each of these blocks and one for the footer.
func readRanges(data []byte, entries []segment.Entry) []error {
	_, err := segment.DecodeHeader(data[:segment.HeaderBytes])
	errs := []error{err}
	for _, e := range entries {
		_, err := segment.DecodeBlock(data[e.Position:][:e.Length], e.Checksum)
		errs = append(errs, err)
	}
	_, err = segment.DecodeFooter(data, int64(len(data)))
	return append(errs, err)
}

func TestEveryChangedByteIsDetected(t *testing.T) {
	for _, kind := range kinds {
		data := golden(t, kind)
		entries := decode(t, data).Entries
		partEnds := []int{segment.HeaderBytes}
		for _, e := range entries {
			partEnds = append(partEnds, int(e.Position)+int(e.Length))
		}
		for position := range data {
			damagedPart, _ := slices.BinarySearch(partEnds, position+1)
			for _, flip := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 255} {
				data[position] ^= flip
				if _, err := segment.Decode(data); !errors.Is(err, fault.Damaged) {
					t.Fatalf("%s, byte %d ^ %d: %v", kind, position, flip, err)
				}
				for part, err := range readRanges(data, entries) {
					if part == damagedPart && !errors.Is(err, fault.Damaged) || part != damagedPart && err != nil {
						t.Fatalf("%s, byte %d ^ %d in part %d: part %d gives %v", kind, position, flip, damagedPart, part, err)
					}
				}
				data[position] ^= flip
			}
		}
	}
}

func TestEveryChangeOfLengthIsDetected(t *testing.T) {
	data := golden(t, segment.Merged)
	for n := range data {
		for change, changed := range map[string][]byte{
			"cut":      data[:n],
			"removed":  slices.Concat(data[:n], data[n+1:]),
			"inserted": slices.Concat(data[:n+1], []byte{0}, data[n+1:]),
		} {
			if _, err := segment.Decode(changed); !errors.Is(err, fault.Damaged) {
				t.Fatalf("%s at byte %d: %v", change, n, err)
			}
		}
	}
}

func TestPartsOfAnotherSegmentAreDetected(t *testing.T) {
	fresh, merged := golden(t, segment.Fresh), golden(t, segment.Merged)
	e := decode(t, fresh).Entries[0]
	if _, err := segment.DecodeBlock(merged[e.Position:][:e.Length], e.Checksum); !errors.Is(err, fault.Damaged) {
		t.Errorf("another segment's block: %v", err)
	}
	copy(fresh, merged[:segment.HeaderBytes])
	if _, err := segment.Decode(fresh); !errors.Is(err, fault.Damaged) {
		t.Errorf("another segment's header: %v", err)
	}
}

// assemble makes a segment with a sound trailer around any footer.
func assemble(body, footer []byte) []byte {
	data := binary.BigEndian.AppendUint32(slices.Concat(body, footer), uint32(len(footer)))
	return append(binary.BigEndian.AppendUint32(data, checksum(footer)), "VRGA"...)
}

func split(t testing.TB, data []byte) (body, footer []byte) {
	t.Helper()
	position, err := segment.LocateFooter(data, int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return data[:position], data[position : len(data)-segment.TrailerBytes]
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	expectNewer := func(err error, says string) {
		t.Helper()
		if !errors.Is(err, segment.ErrNewerFormat) || errors.Is(err, fault.Damaged) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a newer format's %s", err, says)
		}
	}
	for at, says := range map[int]string{5: "version 2", 7: "kind 2"} {
		body, footer := split(t, golden(t, segment.Fresh))
		body[at] = 2
		binary.BigEndian.PutUint32(body[60:], checksum(body[:60]))
		copy(footer, body[:segment.HeaderBytes])
		data := assemble(body, footer)

		_, err := segment.Decode(data)
		expectNewer(err, says)
		_, err = segment.DecodeFooter(data, int64(len(data)))
		expectNewer(err, says)
	}
	block := []byte{2, 0, 0, 0, 0}
	_, err := segment.DecodeBlock(block, checksum(block))
	expectNewer(err, "codec 2")
}

func TestBlockThatLiesAboutItsLength(t *testing.T) {
	data := golden(t, segment.Merged)
	for _, e := range decode(t, data).Entries {
		for _, claimed := range []int32{0, e.RawLength - 1, e.RawLength + 1, 1 << 30, -1} {
			block := slices.Clone(data[e.Position:][:e.Length])
			binary.BigEndian.PutUint32(block[1:], uint32(claimed))
			if _, err := segment.DecodeBlock(block, checksum(block)); !errors.Is(err, fault.Damaged) {
				t.Errorf("%d bytes that claim to be %d: %v", e.RawLength, claimed, err)
			}
		}
	}
}

func expectRefusal(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, fault.Damaged) && !errors.Is(err, segment.ErrNewerFormat) {
		t.Fatalf("%v is a %v", err, fault.KindOf(err))
	}
}

// FuzzDecode keeps the footer's checksum right, to reach what lies behind it.
func FuzzDecode(f *testing.F) {
	for _, kind := range kinds {
		body, footer := split(f, golden(f, kind))
		f.Add(body, footer)
		f.Add(body, footer[:segment.HeaderBytes+20])
		f.Add(body, slices.Concat(footer[:segment.HeaderBytes], []byte{0xff, 0xff, 0xff, 0xff}))
	}
	f.Fuzz(func(t *testing.T, body, footer []byte) {
		if _, err := segment.Decode(body); err != nil {
			expectRefusal(t, err)
		}
		s, err := segment.Decode(assemble(body, footer))
		if err != nil {
			expectRefusal(t, err)
			return
		}
		end := ids.Position(segment.HeaderBytes)
		for i, e := range s.Entries {
			expect(t, e.Position, end)
			end += ids.Position(e.Length)
			if _, err := s.Batches(i); err != nil {
				expectRefusal(t, err)
			}
		}
		expect(t, int(end), len(body))
	})
}

func FuzzDecodeBlock(f *testing.F) {
	data := golden(f, segment.Merged)
	for _, e := range decode(f, data).Entries {
		f.Add(data[e.Position:][:e.Length])
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		raw, err := segment.DecodeBlock(block, checksum(block))
		if err != nil {
			expectRefusal(t, err)
			return
		}
		expect(t, len(raw), int(binary.BigEndian.Uint32(block[1:])))
	})
}
