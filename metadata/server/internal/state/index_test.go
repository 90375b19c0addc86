package state

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/kv"
)

var indexSeeds = flag.Uint64("seeds", 2, "how many histories the index is checked against")

func foldCommand(through uint64) *metapb.Command {
	return &metapb.Command{Body: &metapb.Command_FoldFresh{FoldFresh: through}}
}

func (r *replica) copyOfStore() *kv.Tx {
	rows := kv.NewTx(kv.Empty{})
	for w := range r.store.Writes() {
		if !w.Deleted {
			rows.Set(w.Key, w.Value)
		}
	}
	return rows
}

// visible appends a message's bytes to out, without what only says where the index keeps things.
func visible(out []byte, m proto.Message) []byte {
	m = proto.Clone(m)
	switch m := m.(type) {
	case *metapb.Bounds:
		m.FreshFrom, m.HasRemoved = 0, false
	case *metapb.PartitionChange:
		m.Bounds.FreshFrom, m.Bounds.HasRemoved = 0, false
	case *metapb.Producer:
		m.Through = 0
	}
	out, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(out, '\n'), m)
	return out
}

// everythingVisible returns all that a reader can learn about the partitions and their segments.
func everythingVisible(t testing.TB, store kv.Reader, from int64) (out []byte) {
	err := WithView(store, func(v *View) {
		for i := range 2 * historyPartitions {
			p := ids.Partition{Topic: metapb.TopicID(topicIDFor(historyTopics[i%2])), Index: int32(i / 2)}
			bounds := v.Bounds(p)
			out = visible(out, bounds)
			for e := range v.Extents(p, 0) {
				out = visible(visible(out, e), v.Segment(metapb.SegmentID(e.GetSegment())))
			}
			for e := range v.Extents(p, ids.Offset(from%(bounds.GetEnd()+1))) {
				out = visible(out, e)
				break
			}
			for producer := range v.Producers(p, ids.Producer(from%2*101)) {
				out = visible(out, producer)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// lockstep applies each command to a model at level 1, where everything is a row, and to a subject
// with a fresh log.
type lockstep struct {
	t              *testing.T
	model, subject *replica
}

// applyToSubject also checks that an Index built from the rows would have written the same.
func (l lockstep) applyToSubject(c *metapb.Command) Outcome {
	l.subject.nowMs = l.model.nowMs
	_, cold := l.subject.try(new(Index), c)
	outcome, warm := l.subject.try(&l.subject.memory, c)
	if !slices.EqualFunc(cold.Sorted(), warm.Sorted(), func(a, b kv.Write) bool {
		return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Deleted == b.Deleted
	}) {
		l.t.Fatalf("command %d writes other rows after a restart: %v", l.subject.index+1, c)
	}
	l.subject.keep(outcome, warm)
	return outcome
}

func (l lockstep) fold(through uint64) {
	l.applyToSubject(foldCommand(through))
	l.model.index++
}

func (l lockstep) apply(c *metapb.Command) {
	purge := c.GetHousekeeping().GetPurgeTopic()
	switch {
	case c.GetHousekeeping().GetForgetProducers() != nil:
		l.fold(l.dueToFold())
	case purge != nil && l.subject.hasFreshRecords(metapb.TopicID(purge.GetId())):
		l.applyToSubject(c) // it only folds
		l.model.index++
	}
	want, tx := l.model.try(&l.model.memory, c)
	l.model.keep(want, tx)
	got := l.applyToSubject(c)
	if !proto.Equal(got.Result, want.Result) || !bytes.Equal(feedOf(got), feedOf(want)) {
		l.t.Fatalf("command %d, %v, gave %v and not %v, or other changes", l.model.index, c, got.Result, want.Result)
	}
}

func (l lockstep) dueToFold() (through uint64) {
	if err := WithView(l.subject.store, func(v *View) { through = v.DueToFold(l.model.nowMs - historyExpiryMs) }); err != nil {
		l.t.Fatal(err)
	}
	return through
}

func (r *replica) hasFreshRecords(topic ids.Topic) bool {
	return (&rows{store: r.store}).fresh().log.topics[topic] != nil
}

func feedOf(o Outcome) (out []byte) {
	for _, change := range slices.AppendSeq(o.Changes.GetPartitions(), o.Appended.Changes(func(ids.Partition) bool { return true })) {
		out = visible(out, change)
	}
	return out
}

// The level rises in the middle of each history, which is all there is to the migration.
func TestTheFreshLogBehavesLikeARowForEachExtent(t *testing.T) {
	for seed := range *indexSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			l := lockstep{t, newReplica(t), newReplica(t)}
			h, follower := newHistory(l.model, seed), new(Index)
			var old struct {
				pin   Pin
				store kv.Reader
				want  []byte
			}
			for step := range int64(500) {
				switch {
				case step == 100:
					l.subject.setCluster(func(c *metapb.Cluster) { c.Format = metapb.Level2 })
				case h.oneIn(200):
					l.model.setCluster(func(c *metapb.Cluster) { c.LeaderEpoch++ })
					l.subject.setCluster(func(c *metapb.Cluster) { c.LeaderEpoch++ })
				case h.oneIn(30):
					l.fold(l.model.index - min(l.model.index, h.random.Uint64N(80)))
				}
				l.apply(h.next())
				if step%4 != 0 {
					continue
				}
				want, pin := everythingVisible(t, l.model.store, step/4), l.subject.memory.Pin()
				if !bytes.Equal(everythingVisible(t, pin.Attach(l.subject.store), step/4), want) {
					t.Fatalf("after command %d, readers see another state", l.model.index)
				}
				if step%40 != 0 {
					pin.Release()
					continue
				}
				if old.store != nil && !bytes.Equal(everythingVisible(t, old.pin.Attach(old.store), step/4-10), old.want) {
					t.Fatalf("by command %d, an open view has changed", l.model.index)
				}
				old.pin.Release()
				old.pin, old.store, old.want = pin, l.subject.copyOfStore(), want
				if err := follower.Follow(l.subject.store); err != nil {
					t.Fatal(err)
				}
				followed := follower.Pin()
				if !bytes.Equal(everythingVisible(t, followed.Attach(l.subject.store), step/4), want) {
					t.Fatalf("after command %d, an Index that follows the rows shows another state", l.model.index)
				}
				followed.Release()
			}
			old.pin.Release()
			l.fold(math.MaxUint64)
			if size, _ := l.subject.memory.Size(); size != 0 || l.subject.count(freshLogKey()) != 1 {
				t.Errorf("a fresh log that is all folded takes %d bytes and %d rows", size, l.subject.count(freshLogKey()))
			}
			if !bytes.Equal(everythingVisible(t, l.subject.store, 0), everythingVisible(t, l.model.store, 0)) {
				t.Error("the last fold changed the state")
			}
		})
	}
}

func newLevel2Fixture(t *testing.T) *partitionFixture {
	h := newPartitionFixture(t)
	h.raiseToLevel2()
	return h
}

func (h *partitionFixture) dueToFold() (through uint64) {
	pin := h.memory.Pin()
	defer pin.Release()
	h.want(WithView(pin.Attach(h.store), func(v *View) { through = v.DueToFold(0) }), nil)
	return through
}

func TestMergedSegmentsLeaveMemoryWithoutRowsForTheirExtents(t *testing.T) {
	h := newLevel2Fixture(t)
	h.fill(4)
	second := h.index - 2
	h.want(h.swap(h.planSwap(h.newID(), 30, 40)), nil)
	if through := h.dueToFold(); through != 0 {
		t.Fatalf("a fold up to %d is due although the oldest segment is in use", through)
	}
	h.want(h.swap(h.planSwap(h.newID(), 0, 20)), nil)
	if through := h.dueToFold(); through != second {
		t.Fatalf("a fold up to %d is due, want %d", through, second)
	}
	h.apply(foldCommand(second))
	if extents, fresh := h.count(extentPrefix(h.partition)), h.count(freshLogKey())-1; extents != 2 || fresh != 2 {
		t.Errorf("there are %d extent rows and %d fresh rows, want 2 of each", extents, fresh)
	}
	h.wantIndex("0-20:6 20-30:3 30-40:5")
}

func TestOneSwapReplacesTwoRangesOfABusyPartition(t *testing.T) {
	h := newLevel2Fixture(t)
	h.fill(4)
	id := h.newID()
	swap := h.planSwap(id, 0, 10)
	swap.Replacements = append(swap.Replacements, h.planSwap(id, 20, 30).GetReplacements()...)
	h.want(h.swap(swap), nil)
	h.wantIndex("0-10:5 10-20:2 20-30:5 30-40:4")
}

func TestAnIndexThatFollowsTheRowsShrinksWithThem(t *testing.T) {
	h, follower := newLevel2Fixture(t), new(Index)
	for range 3 {
		h.fill(4)
		h.want(follower.Follow(h.store), nil)
		h.apply(foldCommand(h.index - 1))
		h.want(follower.Follow(h.store), nil)
		loaded := new(Index)
		h.want(loaded.Load(h.store), nil)
		got, _ := follower.Size()
		want, _ := loaded.Size()
		if got != want {
			t.Fatalf("the index counts %d bytes, and %d when it is loaded afresh", got, want)
		}
	}
}

func TestAReplicaDoesNotCountOtherTopicsExtents(t *testing.T) {
	h := newLevel2Fixture(t)
	h.fill(1)
	key := freshSegmentKey(h.index)
	r := &rows{store: h.store}
	value, _ := r.raw(key)
	for wanted, want := range map[bool]int{true: 1, false: 0} {
		kept, _ := ReplicaRow(key, value, func(ids.Topic) bool { return wanted })
		got := int(decode[metapb.FreshSegment](r, key, kept).GetBatches())
		if got != want {
			t.Errorf("the row counts %d extents, want %d", got, want)
		}
	}
}

func TestAFullIndexSpillsItsOldestExtents(t *testing.T) {
	h := newPartitionFixture(t)
	h.memory = Index{LimitBytes: 20 * segmentOverheadBytes}
	h.raiseToLevel2()
	for !h.memory.Full() {
		h.fill(1)
	}
	planned := h.planSwap(h.newID(), 0, 50)
	h.apply(foldCommand(h.dueToFold()))
	if size, limit := h.memory.Size(); size > limit*7/8 || size < limit*3/4 || h.count(extentPrefix(h.partition)) == 0 {
		t.Errorf("the index takes %d of %d bytes, with %d extents spilled", size, limit, h.count(extentPrefix(h.partition)))
	}
	h.want(h.swap(planned), nil)
	h.wantFreed(1, 2, 3, 4, 5)
}

func TestAFreshExtentCanBeGivenUp(t *testing.T) {
	h := newLevel2Fixture(t)
	h.fill(3)
	h.want(h.giveUp(10, 20, 2), nil)
	h.wantIndex("0-10:1 10-20:0 20-30:3")
	h.apply(foldCommand(h.index))
	h.wantIndex("0-10:1 10-20:0 20-30:3")
	h.wantFreed(2)
}

// Without that row, the partition's end would fall and offsets would be given out twice.
func TestALostFreshRowIsDamage(t *testing.T) {
	for lost := range uint64(3) {
		h := newLevel2Fixture(t)
		h.fill(3)
		h.store.Delete(freshSegmentKey(h.index - lost))
		if err := new(Index).Load(h.store); !errors.Is(err, fault.Damaged) {
			t.Errorf("without row %d from the end, loading gave %v", lost, err)
		}
	}
}

func TestWalksFindThePartitionsThatWereWritten(t *testing.T) {
	h := newLevel2Fixture(t)
	topic := &metapb.Topic{Name: "wide", Partitions: 1_000_000}
	h.create(topic)
	written := []int32{700_000, 3, 999_999, 64, 500_031}
	for i, index := range written {
		h.partition = ids.Partition{Topic: topic.TopicID(), Index: index}
		h.fill(1)
		if i == 1 {
			h.apply(foldCommand(h.index))
		}
	}
	var visited, found []int32
	h.view(func(v *View) {
		for p := range v.Written(topic, 0) {
			visited = append(visited, p.Index)
			if v.Bounds(p).GetEnd() > 0 {
				found = append(found, p.Index)
			}
		}
	})
	slices.Sort(written)
	if !slices.Equal(found, written) || len(visited) > 64*len(written) {
		t.Errorf("found %v among %d partitions, want %v", found, len(visited), written)
	}
}

func FuzzFreshSegment(f *testing.F) {
	e := freshExtent{base: 5, totals: totals{end: 7, bytes: 100}}
	e.addSpan(freshSpan{block: &metapb.Block{Checksum: 1}, bytes: 100, offsets: 2})
	e.addBatch(freshBatch{producer: 3, restarts: true})
	f.Add(e.appendTo(nil))
	f.Fuzz(func(t *testing.T, records []byte) {
		s := &metapb.FreshSegment{Shared: &metapb.Extent{}, Topics: [][]byte{topicIDFor("t")}, Extents: records}
		if !wellFormed(s) {
			return
		}
		for position, e := range extentsOf(s) {
			again := extentAt(&metapb.FreshSegment{Extents: e.appendTo(nil)}, 0)
			if !proto.Equal(again.message(), e.message()) || extentAt(s, position).totals != again.totals || e.id().Index != again.partition ||
				!slices.Equal(slices.Collect(again.producerBatches()), slices.Collect(e.producerBatches())) {
				t.Errorf("the record at %d changes when it is encoded again", position)
			}
		}
	})
}
