//go:build linux || darwin || freebsd

package diskfs

import "syscall"

// Space implements [FS].
func (d Directory) Space() (capacity, free int64, err error) {
	var s syscall.Statfs_t
	if err := syscall.Statfs(string(d), &s); err != nil {
		return 0, 0, err
	}
	// Blocks that are kept for root count as neither used nor free.
	block := int64(s.Bsize) //nolint:unconvert // its type differs between systems
	free = int64(s.Bavail) * block
	return int64(s.Blocks-s.Bfree)*block + free, free, nil
}
