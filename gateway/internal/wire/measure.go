package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Upper bounds on what kmsg allocates.
const (
	// stringCost is a nullable string's header.
	stringCost = 16
	// tagCost is a map that holds one unknown tag.
	tagCost = 512
	// tagByteCost covers a known tag's value, which is decoded but not walked.
	tagByteCost = 192
)

// measure walks body as kmsg would decode it into req, allocating nothing, and
// returns the memory that decoding would take. kmsg sizes an array by the count
// that it reads, so without this a request could cost a hundred times its size.
// The walk stops once the cost passes maxDecodedBytes, which bounds its time.
func measure(req kmsg.Request, body []byte) (cost int64, ok bool) {
	m := meter{in: kbin.Reader{Src: body}, flexible: req.IsFlexible()}
	m.walk(layoutOf(req.Key(), req.GetVersion()))
	return m.cost, m.ok()
}

type meter struct {
	in       kbin.Reader
	flexible bool
	cost     int64
}

func (m *meter) ok() bool { return m.in.Ok() && m.cost <= maxDecodedBytes }

// allocate counts n bytes, and the most that the allocator rounds them up by.
func (m *meter) allocate(n int64) {
	if n > 0 {
		m.cost += n + n/4 + 16
	}
}

func (m *meter) walk(l *layout) {
	switch l.kind {
	case fixedKind:
		m.in.Span(l.size)
	case stringKind:
		n := len(m.in.Span(m.stringLength()))
		m.allocate(stringCost + int64(n))
	case bytesKind:
		m.in.Span(m.length())
	case arrayKind:
		n := m.length()
		if n > len(m.in.Src) {
			m.in.Span(n) // fails: every element takes at least a byte
			return
		}
		m.allocate(int64(n) * int64(l.size))
		for ; n > 0 && m.ok(); n-- {
			m.walk(l.parts[0])
		}
	case optionalKind:
		if m.in.Int8() != -1 {
			m.allocate(int64(l.size))
			m.walk(l.parts[0])
		}
	case structKind:
		for _, field := range l.parts {
			m.walk(field)
		}
		if m.flexible {
			m.walkTags(l)
		}
	}
}

func (m *meter) walkTags(l *layout) {
	for n := m.in.Uvarint(); n > 0 && m.ok(); n-- {
		m.in.Uvarint()
		value := m.in.Span(int(m.in.Uvarint()))
		m.cost += tagCost
		if l.knownTags {
			m.cost += tagByteCost * int64(len(value))
		}
	}
}

// length reads the length of an array or of bytes. Null counts as empty.
func (m *meter) length() int {
	if m.flexible {
		return max(int(m.in.Uvarint())-1, 0)
	}
	return max(int(m.in.Int32()), 0)
}

func (m *meter) stringLength() int {
	if m.flexible {
		return m.length()
	}
	return max(int(m.in.Int16()), 0)
}
