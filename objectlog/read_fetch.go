package objectlog

import (
	"context"
	"time"

	"virga/internal/budget"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata"
)

const (
	// readTimeout bounds each of a fetch's waits: for the index, and for the bytes.
	readTimeout = 10 * time.Second
	// One reply holds at most 1/repliesPerBudget of the Replies budget, or else one batch.
	repliesPerBudget = 16
)

// PartitionRequest asks for one partition's records from an offset on.
type PartitionRequest struct {
	Partition ids.Partition
	Offset    ids.Offset
	MaxBytes  int
	// BoundsOnly asks for the partition's offsets and no records.
	BoundsOnly bool
	// LastEpoch is the leader epoch whose end offset goes in PartitionResult.EpochEnd.
	LastEpoch ids.LeaderEpoch
}

// FetchRequest asks for records. The first batch found is returned whatever its size.
type FetchRequest struct {
	Partitions         []PartitionRequest
	MinBytes, MaxBytes int
	// More, if set, adds to Partitions while the fetch waits.
	More *MorePartitions
	// ReadCommitted stops at the last stable offset, and lists the aborted transactions.
	ReadCommitted bool
	// The fetch stops waiting for MinBytes when Until is done.
	Until context.Context
	// Readahead belongs to the connection, and is passed with each of its fetches.
	Readahead *Readahead
	// PromptBytes is how much the client is known to read quickly. While memory is short, its
	// reply is not much larger than that.
	PromptBytes int
	// SlowShare is set for a client that is known to read slowly. The reply waits for room in it
	// before it takes any of the Replies budget.
	SlowShare *budget.Pool
}

// MorePartitions is for a caller that leaves out partitions with nothing to read, and watches them.
type MorePartitions struct {
	// Changed receives when any partition may have changed, whether or not it was left out.
	Changed <-chan struct{}
	// All returns the fetch's partitions so far, followed by any that have changed.
	All func() []PartitionRequest
}

// PartitionResult answers a [PartitionRequest].
type PartitionResult struct {
	Err error
	// These are the log start offset, the last stable offset and the high watermark.
	Start, Stable, End ids.Offset
	EpochEnd           ids.Offset
	// AtEnd is set if there is nothing to read, and the feed will report the partition's next change.
	AtEnd bool
	// Records holds whole batches. The first may begin before the offset wanted.
	Records []byte
	// Aborts are the aborted transactions that overlap Records, sorted by first offset.
	Aborts []*metapb.AbortedTransaction
}

// Fetch returns a result for each partition of the request. It returns once there are
// MinBytes of records, or a partition has an error, or the wait is over. The caller
// releases the Buffer when it has sent the records.
func (l *Log) Fetch(ctx context.Context, f FetchRequest) ([]PartitionResult, Buffer) {
	f.MaxBytes = min(f.MaxBytes, l.maxReplyBytes())
	f.MinBytes = min(f.MinBytes, f.MaxBytes)
	results, buffer, stale := l.tryFetch(ctx, &f, false)
	if stale {
		buffer.Release()
		f.MinBytes = 0
		results, buffer, _ = l.tryFetch(ctx, &f, true)
	}
	return results, buffer
}

func (l *Log) maxReplyBytes() int { return int(l.options.Replies.Limit() / repliesPerBudget) }

// maxPlannedBytes limits the spans that a fetch looks up and loads. It is twice a reply,
// because the batches of a span that lie before the fetch's offset are skipped.
func (l *Log) maxPlannedBytes() int { return 2 * l.maxReplyBytes() }

// tryFetch looks up the partitions and reads their records. It reports stale if a segment
// was missing, as happens when housekeeping has just replaced it. With lastTry, a missing
// segment counts as damage instead.
func (l *Log) tryFetch(ctx context.Context, f *FetchRequest, lastTry bool) (results []PartitionResult, buffer Buffer, stale bool) {
	r := l.newReply(ctx, f, l.readaheadBytes(f.Readahead), lastTry)
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	buffer = r.fill(ctx)
	return r.results, buffer, r.stale
}

// newReply looks up the partitions, and returns a reply that has their offsets or errors.
func (l *Log) newReply(ctx context.Context, f *FetchRequest, ahead int, lastTry bool) *reply {
	lookups, err := l.awaitRecords(ctx, f, ahead)
	results := make([]PartitionResult, len(f.Partitions))
	if err != nil {
		for i := range results {
			results[i].Err = err
		}
		lookups = nil
	}
	for i, lookup := range lookups {
		bounds := lookup.GetBounds()
		results[i] = PartitionResult{Err: checkOffset(f.Partitions[i], lookup.LookupResult), Start: ids.Offset(bounds.GetStart()), Stable: bounds.LastStableOffset(), End: ids.Offset(bounds.GetEnd())}
		results[i].EpochEnd = bounds.EpochEnd(f.Partitions[i].LastEpoch)
		coveredTo, end := f.offsetLimits(lookup)
		results[i].AtEnd = lookup.FromTail && f.Partitions[i].Offset >= end
		if results[i].Err == nil && !f.Partitions[i].BoundsOnly {
			results[i].Err = l.stopAtHole(f.Partitions[i], lookup.LookupResult, coveredTo)
		}
	}
	return &reply{log: l, fetch: *f, results: results, lookups: lookups, readaheadBytes: ahead, lastTry: lastTry}
}

// awaitRecords looks up the partitions' extents, and repeats that after each commit to
// them until the fetch can be answered. It asks for ahead more bytes, to read ahead.
func (l *Log) awaitRecords(ctx context.Context, f *FetchRequest, ahead int) ([]metadata.CachedLookupResult, error) {
	queries := make([]*metapb.ExtentLookup, 0, len(f.Partitions))
	var changed <-chan struct{}
	for {
		if f.More != nil {
			f.Partitions, changed = f.More.All(), f.More.Changed
		}
		queries = f.appendLookups(queries, ahead)
		call, cancel := context.WithTimeout(ctx, readTimeout)
		lookups, err := l.options.Metadata.CachedLookup(call, queries, int64(l.maxPlannedBytes()+ahead))
		cancel()
		if err != nil || f.Until.Err() != nil || canAnswer(f, lookups) {
			return lookups, err
		}
		if changed == nil {
			// Only a fetch that must wait sets up a watch. It then looks up once more, so as
			// not to miss a commit that came before the watch.
			partitions := make([]ids.Partition, len(f.Partitions))
			for i, request := range f.Partitions {
				partitions[i] = request.Partition
			}
			watch := l.options.Metadata.Watch(partitions)
			defer watch.Close()
			changed = watch.Changed()
			continue
		}
		select {
		case <-changed:
		case <-f.Until.Done():
			return lookups, nil
		}
	}
}

// appendLookups adds a lookup for each partition that has none yet. They share one allocation.
func (f *FetchRequest) appendLookups(lookups []*metapb.ExtentLookup, ahead int) []*metapb.ExtentLookup {
	added := f.Partitions[len(lookups):]
	all := make([]struct {
		lookup metapb.ExtentLookup
		id     metapb.PartitionID
		topic  ids.Topic
	}, len(added))
	for i, request := range added {
		m := &all[i]
		m.topic, m.id.Topic, m.id.Index = request.Partition.Topic, m.topic[:], request.Partition.Index
		m.lookup.Id, m.lookup.Offset, m.lookup.Bytes, m.lookup.ReadCommitted = &m.id, int64(request.Offset), int64(request.MaxBytes)+int64(ahead), f.ReadCommitted
		lookups = append(lookups, &m.lookup)
	}
	return lookups
}

// offsetLimits returns two offsets of a partition. coveredTo is the offset up to which the
// lookup lists the extents and, for read_committed, the aborted transactions. end is where the
// partition ends for this fetch: its last stable offset or its high watermark.
func (f *FetchRequest) offsetLimits(lookup metadata.CachedLookupResult) (coveredTo, end ids.Offset) {
	if f.ReadCommitted {
		return ids.Offset(lookup.GetAbortsKnownTo()), lookup.GetBounds().LastStableOffset()
	}
	return ids.Offset(lookup.GetNext()), ids.Offset(lookup.GetBounds().GetEnd())
}

// canAnswer reports whether the fetch should stop waiting: a partition has an error or
// more records than the lookup covered, or all together have MinBytes.
func canAnswer(f *FetchRequest, lookups []metadata.CachedLookupResult) bool {
	var total int64
	for i, lookup := range lookups {
		request := f.Partitions[i]
		coveredTo, end := f.offsetLimits(lookup)
		if checkOffset(request, lookup.LookupResult) != nil || coveredTo < end {
			return true
		}
		for _, e := range lookup.GetExtents() {
			for base, span := range e.SpansFrom(request.Offset) {
				if max(base, request.Offset) < coveredTo {
					total += int64(span.GetBytes())
				}
			}
		}
	}
	return total >= int64(f.MinBytes)
}

var errUnknownPartition = fault.UnknownTopic.New("the topic or partition does not exist")

// checkOffset returns an error if the partition is missing, cannot be read or lacks the offset.
func checkOffset(request PartitionRequest, lookup *metapb.LookupResult) error {
	switch bounds := lookup.GetBounds(); {
	case lookup.GetFault() != nil:
		return lookup.GetFault().Err()
	case bounds == nil:
		return errUnknownPartition
	case int64(request.Offset) < bounds.GetStart() || int64(request.Offset) > bounds.GetEnd():
		return fault.OffsetOutOfRange.Errorf("offset %d is not between %d and %d", request.Offset, bounds.GetStart(), bounds.GetEnd())
	}
	return nil
}
