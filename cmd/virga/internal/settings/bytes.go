package settings

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Bytes is a size as a flag's value: 4096, 512MiB, 1.5GiB, or 2GB in powers of ten.
type Bytes int64

// Set implements pflag.Value.
func (b *Bytes) Set(text string) error {
	// The parser drops commas, and would read 1,5GiB as 15GiB.
	if strings.Contains(text, ",") {
		return errors.New("write a size without commas, such as 1500MiB or 1.5GiB")
	}
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || size > math.MaxInt64 {
		return errors.New("use a size such as 512MiB or 1GiB")
	}
	*b = Bytes(size)
	return nil
}

// String returns the size exactly, in the largest unit that divides it.
func (b Bytes) String() string {
	if b == 0 {
		return "0"
	}
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for b%1024 == 0 && len(units) > 1 {
		b, units = b/1024, units[1:]
	}
	return strconv.FormatInt(int64(b), 10) + units[0]
}

// Type implements pflag.Value.
func (Bytes) Type() string { return "size" }
