package state

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/kv"
)

// About how much memory each part of a freshLog takes.
const (
	segmentOverheadBytes = 512
	refBytes             = 12
	partitionBytes       = 256
	producerBytes        = 320
	// usualExtentBytes is for an extent of one idempotent batch.
	usualExtentBytes = 56
)

// freshLog holds the FreshSegment rows, and where each partition's records are in them. Segments
// are only appended, and dropped from the front once no view needs them, so one freshLog serves
// the views of every applied index. The applier may read it without the lock.
type freshLog struct {
	mu sync.RWMutex
	// segments are the rows with an index above dropped, up to last. They are numbered from first.
	segments      []*metapb.FreshSegment
	first         segmentNumber
	dropped, last uint64
	topics        map[ids.Topic]*freshTopic

	pinMu sync.Mutex
	// Views that are opened from now on need no segment up to the index stored. pins counts the
	// open views by what stored was before they were opened.
	stored uint64
	pins   map[uint64]int

	// segmentBytes is the size of the segments that are not folded, and cacheBytes that of the
	// partitions and producers.
	segmentBytes, cacheBytes atomic.Int64
	limitBytes               int64
}

// segmentNumber counts a freshLog's segments. It wraps around.
type segmentNumber uint32

// since returns how many segments n comes after other.
func (n segmentNumber) since(other segmentNumber) int { return int(int32(n - other)) }

// extentRef locates a record.
type extentRef struct {
	segment  segmentNumber
	position uint32
}

// freshPartition is a partition that has records in the log.
type freshPartition struct {
	topic *freshTopic
	refs  []extentRef
	// The rest is the applier's own. It lets a commit read no row.

	// row is the stored Bounds, or nil if they must be read again. It is replaced, never changed.
	// If it is set, the totals are current, and start and epoch are its start and last leader epoch.
	row *metapb.Bounds
	totals
	start int64
	epoch ids.LeaderEpoch
	// producers has every producer with a batch in the log, in order of id.
	producers []freshProducer
}

func (p *freshPartition) setRow(row *metapb.Bounds) {
	p.row, p.start, p.epoch = row, row.GetStart(), row.EpochAt(math.MaxInt64)
}

type freshProducer struct {
	id ids.Producer
	// last is the segment with the producer's last batch.
	last segmentNumber
	// state is current, or nil if it must be read again.
	state *metapb.Producer
}

// newRecord is a record of a segment that is about to be appended.
type newRecord struct {
	partition *freshPartition
	position  uint32
}

func newFreshLog(folded uint64) *freshLog {
	return &freshLog{dropped: folded, last: folded, stored: folded, topics: map[ids.Topic]*freshTopic{}, pins: map[uint64]int{}, limitBytes: DefaultIndexBytes}
}

// readFreshLog builds a freshLog from the rows.
func (r *rows) readFreshLog() *freshLog {
	span := getOrZero[metapb.FreshLog](r, freshLogKey())
	log := newFreshLog(span.GetFolded())
	r.extendFreshLog(log, span)
	return log
}

// extendFreshLog appends the rows that follow the log's last.
func (r *rows) extendFreshLog(log *freshLog, span *metapb.FreshLog) {
	if span.GetLast() == log.last {
		return
	}
	var records []newRecord
	scan(r, freshLogKey(), freshSegmentKey(log.last+1), func(s *metapb.FreshSegment) bool {
		if s.GetPrevious() != log.last || !wellFormed(s) {
			return false
		}
		records = records[:0]
		for position, e := range extentsOf(s) {
			part := log.ensurePartition(e.id())
			for b := range e.producerBatches() {
				log.noteBatch(part, b.producer)
			}
			records = append(records, newRecord{part, position})
		}
		log.append(s, records)
		return true
	})
	if log.last != span.GetLast() {
		r.fail(fault.Damaged.Errorf("the index's row for the commit after command %d is missing or malformed", log.last))
	}
}

func (l *freshLog) size() int64 { return l.segmentBytes.Load() + l.cacheBytes.Load() }

func sizeOf(s *metapb.FreshSegment) int64 {
	return segmentOverheadBytes + int64(cap(s.GetExtents())) + refBytes*int64(s.GetBatches()) + 40*int64(len(s.GetTopics()))
}

// partition returns nil if the log has no record of p. Only the applier may call it without the lock.
func (l *freshLog) partition(p ids.Partition) *freshPartition {
	return l.topics[p.Topic].partition(p.Index)
}

func (l *freshLog) ensurePartition(p ids.Partition) *freshPartition {
	part := l.partition(p)
	if part != nil {
		return part
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.topics[p.Topic] == nil {
		l.topics[p.Topic] = &freshTopic{}
	}
	part = &freshPartition{topic: l.topics[p.Topic]}
	part.topic.add(p.Index, part)
	l.cacheBytes.Add(partitionBytes)
	return part
}

// forget removes a partition that has no record and no producer. The caller holds the lock.
func (l *freshLog) forget(p ids.Partition) {
	topic := l.topics[p.Topic]
	topic.remove(p.Index)
	if topic.count == 0 {
		delete(l.topics, p.Topic)
	}
	l.cacheBytes.Add(-partitionBytes)
}

// forgetUnused undoes ensurePartition for those of the partitions that got no record.
func (l *freshLog) forgetUnused(partitions []ids.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range partitions {
		part := l.partition(p)
		if part != nil && len(part.refs) == 0 {
			l.forget(p)
		}
	}
}

// producer returns nil if the log has no batch of the producer in this partition.
func (p *freshPartition) producer(id ids.Producer) *freshProducer {
	i, found := p.searchProducers(id)
	if !found {
		return nil
	}
	return &p.producers[i]
}

func (p *freshPartition) searchProducers(id ids.Producer) (int, bool) {
	return slices.BinarySearchFunc(p.producers, id, func(f freshProducer, id ids.Producer) int { return cmp.Compare(f.id, id) })
}

// noteBatch records that the next segment has a batch of a producer.
func (l *freshLog) noteBatch(part *freshPartition, id ids.Producer) *freshProducer {
	i, found := part.searchProducers(id)
	if !found {
		part.producers = slices.Insert(part.producers, i, freshProducer{id: id})
		l.cacheBytes.Add(producerBytes)
	}
	part.producers[i].last = l.next()
	return &part.producers[i]
}

func (l *freshLog) next() segmentNumber { return l.first + segmentNumber(len(l.segments)) }

func (l *freshLog) append(s *metapb.FreshSegment, records []newRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := l.next()
	l.segments, l.last = append(l.segments, s), s.GetShared().GetIndex()
	for _, r := range records {
		r.partition.refs, r.partition.topic.last = append(r.partition.refs, extentRef{number, r.position}), l.last
	}
	l.segmentBytes.Add(sizeOf(s))
}

// invalidate drops the cached state that a command's writes have outdated.
func (l *freshLog) invalidate(writes iter.Seq[kv.Write]) {
	for w := range writes {
		p, table, rest := parsePartitionKey(w.Key)
		if table != boundsTable && table != producerTable {
			continue
		}
		switch part := l.partition(p); {
		case part == nil:
		case table == boundsTable:
			part.row = nil
		default:
			producer := part.producer(ids.Producer(binary.BigEndian.Uint64(rest)))
			if producer != nil {
				producer.state = nil
			}
		}
	}
}

func (l *freshLog) pin() (folded uint64) {
	l.pinMu.Lock()
	defer l.pinMu.Unlock()
	l.pins[l.stored]++
	return l.stored
}

func (l *freshLog) unpin(folded uint64) {
	l.pinMu.Lock()
	defer l.pinMu.Unlock()
	l.pins[folded]--
	if l.pins[folded] == 0 {
		delete(l.pins, folded)
	}
}

// release notes that the store shows a fold up to the index folded, and drops the segments that no
// view needs any more.
func (l *freshLog) release(folded uint64) {
	l.pinMu.Lock()
	l.stored = max(l.stored, folded)
	unneeded := l.stored
	for pinned := range l.pins {
		unneeded = min(unneeded, pinned)
	}
	l.pinMu.Unlock()
	if unneeded > l.dropped {
		l.drop(unneeded)
	}
}

func (l *freshLog) drop(through uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.countThrough(through)
	kept := l.first + segmentNumber(n)
	for _, s := range l.segments[:n] {
		for _, e := range extentsOf(s) {
			part := l.partition(e.id())
			part.refs = part.refs[1:]
			if len(part.refs) > 0 && part.refs[0].segment.since(kept) < 0 {
				continue // the partition's last dropped record does the rest
			}
			before := len(part.producers)
			part.producers = slices.DeleteFunc(part.producers, func(p freshProducer) bool { return p.last.since(kept) < 0 })
			l.cacheBytes.Add(-producerBytes * int64(before-len(part.producers)))
			if len(part.refs) == 0 {
				l.forget(e.id())
			}
		}
	}
	// Views may still hold the old array, so it is not cleared.
	l.segments, l.first, l.dropped = slices.Clone(l.segments[n:]), kept, through
}

// countThrough returns how many segments have at most the given index.
func (l *freshLog) countThrough(index uint64) int {
	n, _ := slices.BinarySearchFunc(l.segments, index+1, func(s *metapb.FreshSegment, index uint64) int { return cmp.Compare(s.GetShared().GetIndex(), index) })
	return n
}
