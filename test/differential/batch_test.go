//go:build system

package differential

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in a batch, and bits of its attributes.
const (
	batchLengthEnd = 12
	batchCRCStart  = 17
	batchCRCEnd    = 21

	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

type codec struct {
	name string
	kgo.CompressionCodec
}

var codecs = []codec{
	{"uncompressed", kgo.NoCompression()},
	{"gzip", kgo.GzipCompression()},
	{"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()},
	{"zstd", kgo.ZstdCompression()},
}

var plain, gzip, zstd = codecs[0], codecs[1], codecs[4]

type producer struct {
	id    int64
	epoch int16
}

// A batch says how to encode records. The zero value makes a plain, valid one.
type batch struct {
	codec    codec
	producer *producer
	sequence int32
	// spoil changes the batch before it gets its length and checksum.
	spoil func(*kmsg.RecordBatch)
}

// of encodes count small records, a millisecond apart.
func (b batch) of(count int) []byte { return b.encode(records(count)...) }

// at encodes one record for each time after t0.
func (b batch) at(times ...int64) []byte {
	rs := records(len(times))
	for i := range rs {
		rs[i].TimestampDelta64 = times[i]
	}
	return b.encode(rs...)
}

// sized encodes one record with a value of that many bytes.
func (b batch) sized(size int) []byte {
	return b.encode(kmsg.Record{Key: []byte("k"), Value: bytes.Repeat([]byte("v"), size)})
}

func records(count int) []kmsg.Record {
	rs := make([]kmsg.Record, count)
	for i := range rs {
		rs[i] = kmsg.Record{
			OffsetDelta: int32(i), TimestampDelta64: int64(i),
			Key: fmt.Append(nil, "key", i), Value: fmt.Append(nil, "value", i),
		}
	}
	return rs
}

// encode takes each record's TimestampDelta64 as its time after t0.
func (b batch) encode(rs ...kmsg.Record) []byte {
	out := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(rs)), LastOffsetDelta: int32(len(rs) - 1),
	}
	if b.producer != nil {
		out.ProducerID, out.ProducerEpoch, out.FirstSequence = b.producer.id, b.producer.epoch, b.sequence
	}
	for _, r := range rs {
		out.FirstTimestamp = t0 + rs[0].TimestampDelta64
		out.MaxTimestamp = max(out.MaxTimestamp, t0+r.TimestampDelta64)
		r.TimestampDelta64 -= rs[0].TimestampDelta64
		r.Length = int32(len(r.AppendTo(nil)) - 1) // a length of 0 takes one byte
		out.Records = r.AppendTo(out.Records)
	}
	compressor, err := kgo.DefaultCompressor(b.codec.CompressionCodec)
	must(err)
	if compressor != nil {
		compressed, kind := compressor.Compress(new(bytes.Buffer), out.Records)
		out.Records, out.Attributes = compressed, int16(kind)
	}
	if b.spoil != nil {
		b.spoil(&out)
	}
	out.Length = int32(len(out.AppendTo(nil)) - batchLengthEnd)
	raw := out.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[batchCRCStart:], checksum(raw))
	return raw
}

func checksum(raw []byte) uint32 {
	return crc32.Checksum(raw[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli))
}

var decompressor = kgo.DefaultDecompressor()

func decompress(b kmsg.RecordBatch) []byte {
	data, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	if err != nil {
		return []byte(err.Error())
	}
	return data
}
