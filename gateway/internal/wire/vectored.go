package wire

import (
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchResponse returns resp as a whole frame in parts, which share its records
// rather than copy them.
func FetchResponse(correlationID int32, resp *kmsg.FetchResponse) net.Buffers {
	var fields []*[]byte
	var records [][]byte
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			if field := &topic.Partitions[i].RecordBatches; len(*field) > 0 {
				fields, records = append(fields, field), append(records, *field)
			}
		}
	}
	if len(fields) == 0 {
		return net.Buffers{AppendResponse(nil, correlationID, resp)}
	}
	// The records belong where two encodings with a different byte in their place
	// differ. So the layout of each version stays kmsg's alone to know.
	encode := func(dst []byte, standIn ...byte) []byte {
		for _, field := range fields {
			*field = standIn
		}
		return AppendResponse(dst, correlationID, resp)
	}
	frame := encode(nil, 0)
	other := encode(make([]byte, 0, len(frame)), 1)

	lengthBytes := 4
	if resp.IsFlexible() {
		lengthBytes = 1
	}
	parts, glue := make(net.Buffers, 0, 2*len(fields)+1), make([]byte, 0, len(frame)+binary.MaxVarintLen32*len(fields))
	from, size := 0, 0
	for i, field := range fields {
		*field = records[i]
		at, start := from, len(glue)
		for frame[at] == other[at] {
			at++
		}
		glue = append(glue, frame[from:at-lengthBytes]...)
		if resp.IsFlexible() {
			glue = kbin.AppendUvarint(glue, uint32(len(*field)+1))
		} else {
			glue = kbin.AppendInt32(glue, int32(len(*field)))
		}
		parts, from, size = append(parts, glue[start:], *field), at+1, size+len(*field)
	}
	binary.BigEndian.PutUint32(glue, uint32(size+len(glue)+len(frame)-from-sizeBytes))
	return append(parts, frame[from:])
}
