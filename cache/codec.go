package cache

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"virga/cache/internal/cachepb"
)

// partCodec is protobuf without three of its four copies of a ReadResponse's data.
// It sends the cache's own bytes, which never change, and receives into the spare
// capacity of Data.
type partCodec struct{ encoding.CodecV2 }

func init() { encoding.RegisterCodecV2(partCodec{encoding.GetCodecV2(proto.Name)}) }

// dataTag begins the one field of a ReadResponse.
const dataTag = 1<<3 | byte(protowire.BytesType)

func (partCodec) Name() string { return "proto-parts" }

func (c partCodec) Marshal(message any) (mem.BufferSlice, error) {
	part, ok := message.(*cachepb.ReadResponse)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	head := binary.AppendUvarint([]byte{dataTag}, uint64(len(part.Data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(part.Data)}, nil
}

func (c partCodec) Unmarshal(data mem.BufferSlice, message any) error {
	part, ok := message.(*cachepb.ReadResponse)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	in := data.Reader()
	defer in.Close()
	tag, _ := in.ReadByte() // at the end, the next read fails too
	n, err := binary.ReadUvarint(in)
	have := len(part.Data)
	if err != nil || tag != dataTag || n > uint64(min(in.Remaining(), cap(part.Data)-have)) {
		return fmt.Errorf("a message of %d bytes is no part of the %d that are missing", data.Len(), cap(part.Data)-have)
	}
	part.Data = part.Data[:have+int(n)]
	_, err = in.Read(part.Data[have:])
	return err
}
