//go:build system && long

package fault

import (
	"testing"
	"time"
)

func TestProcessesAtLength(t *testing.T) { tryProcesses(t, 0, 15*time.Minute) }
