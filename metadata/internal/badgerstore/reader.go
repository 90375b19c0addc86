package badgerstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/dgraph-io/badger/v4"

	"virga/internal/fault"
)

// A key is stored behind the format's version, which also keeps it clear of the
// keys that Badger reserves. A value is followed by a checksum.
//
//	+---------+-----+      +-------+--------------------------+
//	| version | key |  ->  | value | CRC-32C of key and value |
//	|    1    |     |      |       |       4, big-endian      |
//	+---------+-----+      +-------+--------------------------+
const (
	formatVersion = 1
	checksumBytes = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func storedKey(key []byte) []byte { return append([]byte{formatVersion}, key...) }

func storedValue(key, value []byte) []byte {
	stored := append(make([]byte, 0, len(value)+checksumBytes), value...)
	return binary.BigEndian.AppendUint32(stored, checksum(key, value))
}

// valueOf copies an item's value into buf and checks it. Badger hands out an
// empty value, and no error, when it cannot read its value log.
func valueOf(item *badger.Item, buf []byte) ([]byte, error) {
	key := item.Key()[1:]
	stored, err := item.ValueCopy(buf)
	if err != nil {
		return nil, fault.Damaged.Errorf("read metadata key %.64x: %w", key, err)
	}
	end := len(stored) - checksumBytes
	if end < 0 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
		return nil, fault.Damaged.Errorf("metadata key %.64x fails its checksum", key)
	}
	return stored[:end], nil
}

type reader struct {
	txn    *badger.Txn
	damage *error
}

func (r reader) Get(key []byte) ([]byte, bool, error) {
	if r.damage != nil {
		return nil, false, *r.damage
	}
	item, err := r.txn.Get(storedKey(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	value, err := valueOf(item, nil)
	return value, err == nil, err
}

func (r reader) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if r.damage != nil {
		return *r.damage
	}
	from, to = storedKey(from), storedKey(to)
	it := r.txn.NewIterator(badger.IteratorOptions{Prefix: sharedPrefix(from, to)})
	defer it.Close()
	var value []byte
	for it.Seek(from); it.Valid() && bytes.Compare(it.Item().Key(), to) < 0; it.Next() {
		var err error
		if value, err = valueOf(it.Item(), value); err != nil {
			return err
		}
		if !visit(it.Item().Key()[1:], value) {
			break
		}
	}
	return nil
}

// sharedPrefix returns what every key in [from, to) starts with. It spares an
// iterator the tables and the tombstones of the neighbouring keys.
func sharedPrefix(from, to []byte) []byte {
	n := 0
	for n < len(from) && n < len(to) && from[n] == to[n] {
		n++
	}
	if n < len(from) && n == len(to)-1 && from[n]+1 == to[n] {
		n++
	}
	return from[:n]
}
