package state

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAFreshTopicAgreesWithAList(t *testing.T) {
	const partitions = 5 * pagePartitions
	random, topic := rand.New(rand.NewPCG(1, 2)), &freshTopic{}
	var want [partitions]*freshPartition
	for step := range 3000 {
		index := random.Int32N(partitions)
		switch {
		case want[index] != nil:
			want[index] = nil
			topic.remove(index)
		case random.IntN(16) == 0: // so that pages are often empty
			want[index] = &freshPartition{}
			topic.add(index, want[index])
		}
		from := random.Int32N(partitions)
		to := from + random.Int32N(partitions-from+1)
		next := slices.IndexFunc(append(slices.Clone(want[from:to]), &freshPartition{}), func(p *freshPartition) bool { return p != nil })
		if topic.partition(from) != want[from] || topic.next(from, to) != from+int32(next) {
			t.Fatalf("step %d: the first from %d to %d is %d, want %d", step, from, to, topic.next(from, to), from+int32(next))
		}
	}
	if topic.partition(-1) != nil || topic.partition(1<<30) != nil {
		t.Error("it has a partition that was never added")
	}
}
