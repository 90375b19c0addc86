package badgerstore

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"virga/internal/fault"
)

// checkTables verifies the manifest and every table in it, before Badger opens them.
// Badger would delete all tables if the manifest were missing. It also trusts the
// lengths in a table, on a goroutine whose panic cannot be recovered.
func checkTables(o badger.Options) error {
	path := filepath.Join(o.Dir, badger.ManifestFilename)
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		tables, _ := fs.Glob(os.DirFS(o.Dir), "*.sst")
		if len(tables) > 0 {
			return fault.Damaged.Errorf("%s is missing", path)
		}
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, o.ExternalMagicVersion, o)
	if err != nil {
		return fault.Damaged.Errorf("%s is damaged: %w", path, err)
	}
	var checks errgroup.Group
	checks.SetLimit(runtime.GOMAXPROCS(0))
	for id := range manifest.Tables {
		checks.Go(func() error { return checkTable(table.NewFilename(id, o.Dir)) })
	}
	return checks.Wait()
}

func checkTable(path string) (err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return fault.Damaged.Errorf("table %s is missing or empty", path)
	}
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, z.Munmap(file.Data), file.Fd.Close()) }()
	err = catchPanic(func() error {
		if err := checkFooter(file.Data); err != nil {
			return err
		}
		t, err := table.OpenTable(file, table.Options{ReadOnly: true, BlockSize: blockBytes, Compression: options.None})
		if err != nil {
			return err
		}
		return t.VerifyChecksum()
	})
	if err != nil {
		return fault.Damaged.Errorf("table %s is damaged: %.200w", path, err)
	}
	return nil
}

// checkFooter detects the damage on which Badger would exit the process. A table ends
// with its index and then the index's checksum, each followed by its length in 4 bytes.
func checkFooter(data []byte) error {
	var fields [2][]byte
	for i := range fields {
		end := len(data) - 4
		if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
			return errors.New("its footer is malformed")
		}
		start := end - int(binary.BigEndian.Uint32(data[end:]))
		fields[i], data = data[start:end], data[:start]
	}
	var checksum pb.Checksum
	if err := proto.Unmarshal(fields[0], &checksum); err != nil {
		return err
	}
	if checksum.GetAlgo() != pb.Checksum_CRC32C || len(fields[1]) == 0 {
		return errors.New("its footer is malformed")
	}
	return y.VerifyChecksum(fields[1], &checksum)
}

// catchPanic runs call and turns a panic into a fault.Damaged error. Badger trusts the
// lengths that it reads from disk.
func catchPanic(call func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fault.Damaged.Errorf("a file cannot be decoded: %.200v", cause)
		}
	}()
	return call()
}
