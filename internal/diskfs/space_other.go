//go:build !(linux || darwin || freebsd)

package diskfs

import (
	"errors"
	"fmt"
)

// Space implements [FS].
func (d Directory) Space() (capacity, free int64, err error) {
	return 0, 0, fmt.Errorf("measuring free space on this system: %w", errors.ErrUnsupported)
}
