package console

import (
	"bytes"
	"encoding/hex"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"

	"virga/objectlog"
)

// How much of a record is sent to the browser: in a page, and when asked for alone.
const (
	previewBytes = 8 << 10
	wholeBytes   = 2 << 20
	// headerBytes is what a header costs beside its contents, so that empty ones end too.
	headerBytes = 64
)

type record struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	Timestamp int64 `json:"timestamp"`
	// Transactional records are shown whether or not they were committed.
	Transactional bool     `json:"transactional,omitempty"`
	Key           *field   `json:"key"`
	Value         *field   `json:"value"`
	Headers       []header `json:"headers"`
	// Cut is set if anything was left out.
	Cut bool `json:"cut,omitempty"`
}

type header struct {
	Key   *field `json:"key"`
	Value *field `json:"value"`
}

// field is bytes as text: themselves, or in hexadecimal if they are not UTF-8 or
// have a NUL. Nil is Kafka's null.
type field struct {
	Text string `json:"text"`
	Hex  bool   `json:"hex,omitempty"`
	Size int    `json:"size"`
}

// allowance is the bytes that fields may still show.
type allowance struct {
	left int
	cut  bool
}

func show(partition int32, r objectlog.Record, transactional bool, limit int) record {
	// A large key or large headers must not hide the value.
	key, value, headers := allowance{left: limit / 4}, allowance{left: limit / 2}, allowance{left: limit / 4}
	shown := record{
		Partition: partition, Offset: int64(r.Offset), Timestamp: r.Timestamp, Transactional: transactional,
		Key: key.field(r.Key), Value: value.field(r.Value), Headers: []header{},
	}
	in := kbin.Reader{Src: r.Headers}
	for range in.Varint() {
		if headers.left -= headerBytes; headers.left <= 0 {
			headers.cut = true
			break
		}
		shown.Headers = append(shown.Headers, header{headers.field(in.VarintBytes()), headers.field(in.VarintBytes())})
	}
	shown.Cut = key.cut || value.cut || headers.cut
	return shown
}

func (a *allowance) field(data []byte) *field {
	if data == nil {
		return nil
	}
	n := min(len(data), a.left)
	for least := max(n-utf8.UTFMax+1, 0); n < len(data) && n > least && !utf8.RuneStart(data[n]); {
		n--
	}
	a.left, a.cut = a.left-n, a.cut || n < len(data)
	if shown := data[:n]; !utf8.Valid(shown) || bytes.IndexByte(shown, 0) >= 0 {
		return &field{Text: hex.EncodeToString(shown), Hex: true, Size: len(data)}
	}
	return &field{Text: string(data[:n]), Size: len(data)}
}
