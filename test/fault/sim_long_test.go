//go:build synctests && long

package fault

import "testing"

func TestSimulationAtLength(t *testing.T) { simulate(t, 100, 399) }
