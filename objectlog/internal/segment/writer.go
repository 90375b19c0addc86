package segment

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zstd"

	"virga/internal/bufferpool"
	"virga/internal/ids"
	"virga/objectlog/internal/batch"
)

// If a topic's last block did not compress, its next block is compressed only if a sample
// of sampleBytes shrinks by a twentieth. Blocks too small to sample are not tried again for
// retryBytes. Compression is most of a merge's cost.
const (
	sampleBytes = 32 << 10
	retryBytes  = 8 * sampleBytes
)

// Position says where a batch lies in a segment.
type Position struct {
	// Block is an index into the blocks that [Writer.Finish] returns.
	Block int
	// Skip is where the batch starts among that block's decoded bytes.
	Skip int32
}

// BatchIn returns the n bytes of the batch at p in a finished segment. The segment must be
// fresh, since only then are its blocks never compressed.
func (p Position) BatchIn(data []byte, blocks []Block, n int) batch.Batch {
	return data[int(blocks[p.Block].Position)+FrameBytes+int(p.Skip):][:n:n]
}

// Writer builds a segment in one buffer, copying each batch once.
type Writer struct {
	data   []byte
	footer Footer
	// partitions has the highest count that SetPartitionCount gave for each topic.
	partitions map[ids.Topic]int32
	// open is set while the last entry's block can take more batches.
	open bool
	// plainBytes counts that block's batches that their producer did not compress.
	plainBytes int
	// trustChecksums is set by TrustChecksums.
	trustChecksums bool
	// leastCompressed is set by CompressFrom.
	leastCompressed int

	zstd    *zstd.Encoder
	scratch []byte
	// incompressible is the topic of the last block, if that did not compress well.
	incompressible *ids.Topic
	// untriedBytes counts that topic's blocks since the last one that was tried.
	untriedBytes int
	// ownBuffer is set once KeepClear has moved the segment out of the caller's buffer.
	ownBuffer bool
}

// SizeHint returns an upper bound on a segment's size. It takes the length and
// number of its batches, its number of partitions, and the total length of their
// topics' names. Each call of [Writer.EndBlock] counts as one more partition.
func SizeHint(batchBytes, batches, partitions, nameBytes int) int {
	// Any two neighbouring blocks of a partition together pass BlockBytes.
	blocks := min(batches, partitions+2*batchBytes/BlockBytes)
	return HeaderBytes + batchBytes + blocks*(FrameBytes+mergedEntryBytes) +
		emptyFooterBytes + partitions*topicBytes + nameBytes + TrailerBytes
}

// NewWriter starts a segment in a buffer of sizeHint bytes, which grows if it must.
func NewWriter(h Header, sizeHint int) *Writer {
	return NewWriterIn(h, bufferpool.Uncleared(sizeHint)[:0])
}

// NewWriterIn starts a segment at the beginning of buffer. The batches to add may lie further on
// in the same buffer, if the caller uses [Writer.KeepClear].
func NewWriterIn(h Header, buffer []byte) *Writer {
	return &Writer{data: h.append(buffer[:0]), footer: Footer{Header: h}, partitions: map[ids.Topic]int32{}}
}

// KeepClear makes sure that the next Add leaves the batches from position on in the caller's
// buffer intact, apart from the one that it adds. n is the length of that batch, or zero if it is the
// one at position. If there is too little room before position, the segment moves to a new buffer.
func (w *Writer) KeepClear(position, n int) {
	if !w.ownBuffer && len(w.data)+FrameBytes+n > position {
		w.data, w.ownBuffer = append(make([]byte, 0, cap(w.data)+n), w.data...), true
	}
}

// SetPartitionCount records that a topic has at least n partitions.
func (w *Writer) SetPartitionCount(topic ids.Topic, n int32) {
	w.partitions[topic] = max(w.partitions[topic], n)
}

// CompressFrom leaves blocks of fewer than n bytes uncompressed.
func (w *Writer) CompressFrom(n int) { w.leastCompressed = n }

// ExpectBlocks makes room to describe n blocks.
func (w *Writer) ExpectBlocks(n int) { w.footer.Entries = slices.Grow(w.footer.Entries, n) }

// Add copies a batch into the segment. The caller groups batches by partition,
// and for a merged segment stamps them and adds them in the order of their offsets.
func (w *Writer) Add(p ids.Partition, topicName string, b batch.Batch) Position {
	if w.open && (w.last().Partition != p || int(w.last().RawLength)+len(b) > BlockBytes) {
		w.EndBlock()
	}
	if !w.open {
		w.open, w.plainBytes = true, 0
		w.footer.Entries = append(w.footer.Entries, Entry{
			Block:     Block{Partition: p, Position: ids.Position(len(w.data))},
			TopicName: topicName,
		})
		w.data = append(w.data, make([]byte, FrameBytes)...)
	}
	e := w.last()
	position := Position{Block: len(w.footer.Entries) - 1, Skip: e.RawLength}
	if w.footer.Kind == Merged {
		if position.Skip == 0 {
			e.BaseOffset = b.BaseOffset()
		}
		e.LastOffset = b.LastOffset()
	}
	if b.Codec() == batch.None {
		w.plainBytes += len(b)
	}
	e.RawLength += int32(len(b))
	w.data = append(w.data, b...)
	return position
}

// EndBlock makes the next batch start a new block.
func (w *Writer) EndBlock() {
	if !w.open {
		return
	}
	w.open = false
	e := w.last()
	codec, payloadAt := byte(codecNone), int(e.Position)+FrameBytes
	if packed, ok := w.compress(w.data[payloadAt:]); ok {
		codec, w.data = codecZstd, append(w.data[:payloadAt], packed...)
	}
	stored := w.data[e.Position:]
	stored[0] = codec
	binary.BigEndian.PutUint32(stored[1:], uint32(e.RawLength))
	e.Length, e.Checksum = int32(len(stored)), w.blockChecksum(stored)
}

// compress returns the open block's batches as zstd if that saves a fifth.
// Fresh segments are short-lived and a producer waits for them, so they never try.
func (w *Writer) compress(raw []byte) (packed []byte, ok bool) {
	fifth := (len(raw) + 4) / 5
	if w.footer.Kind != Merged || w.plainBytes < fifth || len(raw) < w.leastCompressed || len(raw) > maxZstdRawBytes {
		return nil, false
	}
	if w.zstd == nil {
		w.zstd = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(BlockBytes), zstd.WithEncoderCRC(false)))
	}
	topic := w.last().Partition.Topic
	doubtful := w.incompressible != nil && *w.incompressible == topic
	if doubtful && len(raw) <= 2*sampleBytes && w.untriedBytes < retryBytes {
		w.untriedBytes += len(raw)
		return nil, false
	}
	w.untriedBytes = 0
	if doubtful && len(raw) > 2*sampleBytes {
		w.scratch = w.zstd.EncodeAll(raw[len(raw)/2:][:sampleBytes], w.scratch[:0])
		if len(w.scratch) > sampleBytes-sampleBytes/20 {
			return nil, false
		}
	}
	w.scratch, w.incompressible = w.zstd.EncodeAll(raw, w.scratch[:0]), nil
	if len(w.scratch) > len(raw)-fifth {
		w.incompressible = &topic
	}
	return w.scratch, w.incompressible == nil
}

// Len is the number of bytes written so far, which leaves out the footer.
func (w *Writer) Len() int { return len(w.data) }

// Finish returns the segment and its blocks. The writer cannot be used again.
func (w *Writer) Finish() (data []byte, blocks []Block) {
	w.EndBlock()
	blocks = make([]Block, len(w.footer.Entries))
	for i := range blocks {
		e := &w.footer.Entries[i]
		blocks[i], e.TopicPartitions = e.Block, w.partitions[e.Partition.Topic]
	}
	return w.footer.append(w.data), blocks
}

func (w *Writer) last() *Entry { return &w.footer.Entries[len(w.footer.Entries)-1] }
