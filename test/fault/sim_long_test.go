//go:build synctests && long

package fault

import (
	"testing"
	"time"
)

func TestSimulationAtLength(t *testing.T) { simulate(t, 100, 399, time.Minute) }
