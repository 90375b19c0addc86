package batch

import (
	"encoding/binary"
	"errors"
)

// checkLZ4Frame accepts one frame of independent blocks. Our library reads more
// than that, but a batch that Java's client cannot read would block its partition.
//
//	magic (4) | flags (1) | block size (1) | [content size (8)] | checksum (1) |
//	{ length (4) | block | [checksum (4)] }... | 0 (4) | [checksum (4)]
func checkLZ4Frame(frame []byte) error {
	const (
		frameMagic = 0x184d2204

		hasContentChecksum = 1 << 2
		hasContentSize     = 1 << 3
		hasBlockChecksums  = 1 << 4
		independentBlocks  = 1 << 5
		version1           = 1 << 6
		optional           = hasContentChecksum | hasContentSize | hasBlockChecksums

		storedBlock = 1 << 31
	)
	const shortestHeader = 7
	if len(frame) < shortestHeader || binary.LittleEndian.Uint32(frame) != frameMagic {
		return errors.New("they are not in the frame format")
	}
	flags, blockSize := frame[4], frame[5]
	if flags&^optional != version1|independentBlocks || blockSize&^0x30 != 0x40 {
		return errors.New("the frame must be of version 1, with independent blocks and no dictionary")
	}
	ifSet := func(flag byte, bytes int64) int64 {
		if flags&flag == 0 {
			return 0
		}
		return bytes
	}
	for at, end := shortestHeader+ifSet(hasContentSize, 8), int64(len(frame)); at+4 <= end; {
		length := int64(binary.LittleEndian.Uint32(frame[at:]) &^ storedBlock)
		at += 4
		if length == 0 {
			if at+ifSet(hasContentChecksum, 4) == end {
				return nil
			}
			break
		}
		at += length + ifSet(hasBlockChecksums, 4)
	}
	return errors.New("the frame does not end where the batch does")
}
