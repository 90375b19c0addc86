package settings

import (
	"fmt"
	"strings"
)

// Secret returns the value of a flag, or what is in the file that its twin, the
// flag with "-file" after its name, gives. A line break at the end is dropped.
func Secret(flag, value, path string) (string, error) {
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("both --%[1]s and --%[1]s-file are given; keep one", flag)
	}
	text, err := readBounded(path)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", flag, err)
	}
	if value = strings.TrimRight(string(text), "\r\n"); value == "" {
		return "", fmt.Errorf("--%s-file: %s is empty", flag, path)
	}
	return value, nil
}
