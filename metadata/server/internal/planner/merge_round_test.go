package planner

import (
	"testing"
	"testing/synctest"
	"time"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/state"
	"virga/metadata/server/kv"
)

// plannerOfFreshSegments commits segments that each have a record for one partition in every stride.
// take gives a worker its next job.
func plannerOfFreshSegments(t *testing.T, partitions, segments, stride int32) (take func(worker uint32) *metapb.MergeJob) {
	f, topic := newFixture(t), ids.Topic{1}
	f.apply(&metapb.Command{Body: &metapb.Command_OpenLease{OpenLease: &metapb.OpenLease{Gateway: &metapb.Gateway{Nonce: 1}}}})
	f.apply(&metapb.Command{Body: &metapb.Command_CreateTopic{CreateTopic: &metapb.CreateTopic{Topic: &metapb.Topic{Id: topic[:], Name: "t", Partitions: partitions}}}})
	for n := range segments {
		commit := &metapb.Commit{Segment: ids.Segment{Lease: 1, Serial: f.index}.Append(nil), SegmentBytes: 400}
		for i := n % stride; i < partitions; i += stride {
			commit.Partitions = append(commit.Partitions, &metapb.CommitPartition{
				Id: metapb.NewPartitionID(ids.Partition{Topic: topic, Index: i}), Blocks: []*metapb.Block{{Position: 64, Length: 105}},
				Batches: []*metapb.CommitBatch{{Bytes: 100, Records: 1, Producer: -1}},
			})
		}
		f.apply(&metapb.Command{Body: &metapb.Command_Commit{Commit: commit}})
	}
	p := New(Options{View: func(read func(kv.Reader) error) error { return read(f.store) }})
	return func(number uint32) (job *metapb.MergeJob) {
		err := p.view(func(v *view) {
			who := worker{1, number}
			p.leases.expire(v, who, false)
			b := &jobBuilder{view: v, leases: p.leases, lease: &jobLease{worker: who, until: v.leaseEnd()}, windowBytes: 32 << 20}
			job = p.mergeFreshJob(b, state.InBucket).GetMerge()
		})
		if err != nil {
			t.Fatal(err)
		}
		return job
	}
}

func TestWorkersShareARoundOfManyExtentsEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, stride, records = 20_000, 4, 27
		const _ = uint(partitions*records - roundJobExtents)
		take := plannerOfFreshSegments(t, partitions, stride*records, stride)
		time.Sleep(time.Minute)
		next := int32(0)
		for number := range int32(2) {
			for partition, offsets := range take(uint32(number)).GetInputs()[0].All() {
				if partition.Index != next || offsets != [2]ids.Offset{0, records} {
					t.Fatalf("got %v of partition %d, want all of partition %d", offsets, partition.Index, next)
				}
				next++
			}
			if next != (number+1)*partitions/2 {
				t.Fatalf("job %d ends at partition %d", number, next)
			}
		}
		if take(2) != nil {
			t.Error("there is a third job")
		}
	})
}

func TestAJobWithBusyPartitionsGetsFewerOfThem(t *testing.T) {
	c, topic := newCoverage(), ids.Topic{1}
	for _, indexes := range [][]int32{{0, 1, 2, 3}, {0}, {0}} {
		ranges := &metapb.TopicRanges{Topic: topic[:], Indexes: indexes, Bases: make([]int64, len(indexes)), Lengths: make([]int64, len(indexes))}
		c.add(&metapb.SegmentContents{Topics: []*metapb.TopicRanges{ranges}}, ids.Partition{}, ids.Partition{Topic: topic, Index: 3})
	}
	for _, want := range []int32{0, 3} {
		if _, last := c.take(3); last.Index != want {
			t.Errorf("a job ends at partition %d, want %d", last.Index, want)
		}
	}
}

func TestARoundGivesEachPartitionToOneJobAndKeepsItsInputsLeased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, perCommit = maxJobRanges + 100, metapb.MaxCommitBatches
		// Every segment has some partitions of both jobs.
		const segments = partitions/perCommit + 1
		take := plannerOfFreshSegments(t, partitions, segments, segments)
		time.Sleep(time.Minute)
		next := int32(0)
		for number := range uint32(2) {
			job := take(number)
			if len(job.GetInputs()) != segments || !job.GetPartial() {
				t.Fatalf("job %d has %d inputs", number, len(job.GetInputs()))
			}
			for partition, offsets := range job.GetInputs()[0].All() {
				if partition.Index != next || offsets != [2]ids.Offset{0, 1} {
					t.Fatalf("got %v of partition %d, want partition %d", offsets, partition.Index, next)
				}
				next++
			}
		}
		if next != partitions {
			t.Errorf("the jobs have %d partitions", next)
		}
		for range 2 {
			if take(1) != nil {
				t.Error("the first job's inputs were given to another round")
			}
			time.Sleep(20 * time.Second)
		}
		take(0)
		time.Sleep(20 * time.Second)
		if take(0) == nil {
			t.Error("what the jobs left is not merged again")
		}
	})
}
