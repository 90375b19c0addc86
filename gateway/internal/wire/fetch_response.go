package wire

import (
	"encoding/binary"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// usualPartitionBytes is about what a partition takes in a reply to Fetch or Produce, without records.
	usualPartitionBytes = 48
	// Records of at most maxCopiedBytes a partition cost less to copy than to send from buffers of their own.
	maxCopiedBytes = 256
)

// ProduceResponse is [AppendResponse] into a buffer that seldom has to grow.
func ProduceResponse(correlationID int32, resp *kmsg.ProduceResponse) net.Buffers {
	parts := 1
	for _, topic := range resp.Topics {
		parts += 1 + len(topic.Partitions)
	}
	return net.Buffers{AppendResponse(make([]byte, 0, parts*usualPartitionBytes), correlationID, resp)}
}

// FetchResponse encodes resp as one frame in several buffers. Unless they are tiny, the record
// batches are among those, so they are not copied.
func FetchResponse(correlationID int32, resp *kmsg.FetchResponse) net.Buffers {
	var fields []*[]byte
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			fields = append(fields, &topic.Partitions[i].RecordBatches)
		}
	}
	return responseAround(correlationID, resp, fields)
}

// ShareFetchResponse is like [FetchResponse].
func ShareFetchResponse(correlationID int32, resp *kmsg.ShareFetchResponse) net.Buffers {
	var fields []*[]byte
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			fields = append(fields, &topic.Partitions[i].Records)
		}
	}
	return responseAround(correlationID, resp, fields)
}

// responseAround encodes resp around the records in fields, which are in the order of the encoding.
func responseAround(correlationID int32, resp kmsg.Response, fields []*[]byte) net.Buffers {
	envelopeBytes, recordBytes := (2+len(fields))*usualPartitionBytes, 0
	fields = slices.DeleteFunc(fields, func(field *[]byte) bool { return len(*field) == 0 })
	for _, field := range fields {
		recordBytes += len(*field)
	}
	if recordBytes <= maxCopiedBytes*len(fields) {
		return net.Buffers{AppendResponse(make([]byte, 0, envelopeBytes+recordBytes), correlationID, resp)}
	}
	records := make([][]byte, len(fields))
	for i, field := range fields {
		records[i] = *field
	}
	// To find where the records go, encode the response twice with a different one-byte
	// placeholder for them, and look where the encodings differ. That way only kmsg needs
	// to know the format of each version.
	encode := func(dst []byte, placeholder ...byte) []byte {
		for _, field := range fields {
			*field = placeholder
		}
		return AppendResponse(dst, correlationID, resp)
	}
	frame := encode(make([]byte, 0, envelopeBytes), 0)
	other := encode(make([]byte, 0, len(frame)), 1)

	lengthBytes := 4
	if resp.IsFlexible() {
		lengthBytes = 1
	}
	parts, envelope := make(net.Buffers, 0, 2*len(fields)+1), make([]byte, 0, len(frame)+binary.MaxVarintLen32*len(fields))
	from := 0
	for i, field := range fields {
		*field = records[i]
		at, start := from, len(envelope)
		for frame[at] == other[at] {
			at++
		}
		envelope = append(envelope, frame[from:at-lengthBytes]...)
		if resp.IsFlexible() {
			envelope = kbin.AppendUvarint(envelope, uint32(len(*field)+1))
		} else {
			envelope = kbin.AppendInt32(envelope, int32(len(*field)))
		}
		parts, from = append(parts, envelope[start:], *field), at+1
	}
	binary.BigEndian.PutUint32(envelope, uint32(recordBytes+len(envelope)+len(frame)-from-sizeBytes))
	return append(parts, frame[from:])
}
