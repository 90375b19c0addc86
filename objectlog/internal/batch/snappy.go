package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/snappy"
)

// Producers send snappy as one bare block, or in the framing of Java's xerial
// library, which is not snappy's own:
//
//	magic (8) | version (4) | oldest version that can read it (4) | { length (4) | block }...
const (
	xerialMagic  = "\x82SNAPPY\x00"
	xerialHeader = xerialMagic + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"

	// xerialBlockBytes is how much goes into each block that we write.
	xerialBlockBytes = 32 << 10
	// maxSnappyRatio follows from the format, where 3 bytes copy at most 64.
	maxSnappyRatio = 22
)

var errSnappyLength = errors.New("a block's length is wrong")

// snappyReader expands either form, holding one block at a time.
type snappyReader struct {
	input  []byte
	framed bool
	block  []byte
	unread []byte
}

func (r *snappyReader) reset(input []byte) {
	r.framed = len(input) >= len(xerialHeader) && bytes.HasPrefix(input, []byte(xerialMagic))
	if r.framed {
		input = input[len(xerialHeader):]
	}
	r.input, r.unread = input, nil
	if cap(r.block) > maxKeptBytes {
		r.block = nil
	}
}

func (r *snappyReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if len(r.input) == 0 {
			return 0, io.EOF
		}
		if err := r.expandBlock(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *snappyReader) expandBlock() error {
	encoded := r.input
	r.input = nil
	if r.framed {
		if len(encoded) < 4 || int64(binary.BigEndian.Uint32(encoded)) > int64(len(encoded)-4) {
			return errSnappyLength
		}
		end := 4 + int(binary.BigEndian.Uint32(encoded))
		encoded, r.input = encoded[4:end], encoded[end:]
	}
	size, err := snappy.DecodedLen(encoded)
	switch {
	case err != nil:
		return err
	case size > MaxExpandedBytes:
		return errExpandsTooFar
	case size/maxSnappyRatio > len(encoded):
		return errSnappyLength
	}
	// The lenient decoder also takes S2, which no Kafka client can read.
	block, err := snappy.DecodeStrict(r.block[:cap(r.block)], encoded)
	if err != nil {
		return err
	}
	r.block, r.unread = block, block
	return nil
}

// snappyWriter writes the framed form, which every client reads.
type snappyWriter struct {
	dst     io.Writer
	started bool
	pending []byte
	scratch []byte
}

func (w *snappyWriter) Reset(dst io.Writer) {
	w.dst, w.started, w.pending = dst, false, w.pending[:0]
}

func (w *snappyWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(w.pending) == xerialBlockBytes {
			if err := w.flush(); err != nil {
				return len(p) - len(rest), err
			}
		}
		n := min(len(rest), xerialBlockBytes-len(w.pending))
		w.pending, rest = append(w.pending, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (w *snappyWriter) Close() error { return w.flush() }

func (w *snappyWriter) flush() error {
	if !w.started {
		w.started = true
		if _, err := io.WriteString(w.dst, xerialHeader); err != nil {
			return err
		}
	}
	if w.scratch == nil {
		w.scratch = make([]byte, 4+snappy.MaxEncodedLen(xerialBlockBytes))
	}
	size := len(snappy.Encode(w.scratch[4:], w.pending))
	binary.BigEndian.PutUint32(w.scratch, uint32(size))
	w.pending = w.pending[:0]
	_, err := w.dst.Write(w.scratch[:4+size])
	return err
}
