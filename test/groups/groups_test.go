package groups

import (
	"path"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestRestartCausesNoRebalance(t *testing.T) {
	for name, options := range map[string][]kgo.Opt{
		"classic/eager": eager, "classic/cooperative": cooperative, "consumer/uniform": uniform, "consumer/range": ranged,
	} {
		t.Run(name, func(t *testing.T) {
			s, node := onOneNode(t)
			leaveA := s.join("a", options...)
			s.settle("a")
			leaveB := s.join("b", options...)
			before := s.settle("a", "b")
			s.expectType(path.Dir(name))

			node.Restart()
			s.settle("a", "b")
			node.Crash()
			node.Restart()
			if after := s.settle("a", "b"); after != before {
				t.Fatalf("the restarts moved partitions %d times", after-before)
			}

			leaveA()
			leaveB()
			node.Restart()
			s.join("c", options...)
			s.settle("c")
		})
	}
}

func TestLiveGroupChangesProtocolAndBack(t *testing.T) {
	for name, classic := range map[string][]kgo.Opt{"eager": eager, "cooperative": cooperative} {
		t.Run(name, func(t *testing.T) {
			s, node := onOneNode(t)
			s.join("a", classic...)
			s.settle("a")
			leave := s.join("b", uniform...)
			s.settle("a", "b")
			s.expectType("consumer")
			node.Restart()
			s.settle("a", "b")
			leave()
			s.settle("a")
			s.expectType("classic")
		})
	}
}
