package objectlog

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"virga/cache"
	"virga/internal/ids"
	"virga/metadata"
	"virga/objectlog/internal/batch"
)

// reply gathers the records of one fetch. results and lookups have an element for each of
// the fetch's partitions.
type reply struct {
	log     *Log
	fetch   FetchRequest
	results []PartitionResult
	lookups []metadata.CachedLookupResult
	// readaheadBytes is how much to load into the cache for the connection's next fetches.
	readaheadBytes int
	lastTry        bool
	// stale is set if a segment was missing, and the lookup should be repeated.
	stale bool
}

// fill puts in results as many records as the fetch's limits allow, and returns the memory
// that holds them.
func (r *reply) fill(ctx context.Context) Buffer {
	reads := r.plan()
	if len(reads) == 0 {
		return Buffer{}
	}
	asked := r.fetch.MaxBytes
	r.fetch.MaxBytes = min(asked, r.log.fairReplyBytes(r.fetch.PromptBytes))
	reads, rest, expected, total := r.choose(reads)
	r.fetch.Readahead.noteRest(rest)
	catchUp := slices.ContainsFunc(reads, func(read plannedRead) bool { return read.catchUp })
	// A cold reply is likely to wait for the bucket. That includes any that reads a merged
	// segment from there, however short.
	cold := slices.ContainsFunc(reads, func(read plannedRead) bool {
		return (catchUp || read.Extent.GetMerged()) && read.Extent.GetMarker() == nil && len(read.Extent.GetPlacement().GetDisks()) == 0
	})
	buffer, err := r.log.newBuffer(ctx, total, cold, r.fetch.SlowShare)
	if err != nil {
		return Buffer{} // an empty reply: the consumer asks again
	}
	served := r.copyBatches(ctx, reads, splitBuffer(buffer.buffer.Bytes, expected), r.newPrefetcher(reads, rest))
	buffer.coldShare.Release()
	if r.fetch.MaxBytes < asked && served <= total/2 {
		buffer.shrink(r.results)
	}
	r.log.metrics.readBytes.Add(float64(served))
	if catchUp {
		r.fetch.Readahead.add(served)
		r.log.catchUp.add(served)
	}
	return buffer
}

// plan lists the spans that the fetch could use, in the order in which to read them.
//
// If they all fit in one reply, that is the request's order, as in Kafka. Otherwise the
// fetch is a catch-up read, and takes blocks in the order in which they were written.
// Neighbouring blocks then load together, and each is used up while it is in the cache.
//
// A merged segment at which the last reply stopped comes first, though. The records after its own
// can lie in older segments, which would otherwise be read a few partitions at a time.
func (r *reply) plan() (reads []plannedRead) {
	total, extents := 0, 0
	for _, lookup := range r.lookups {
		extents += len(lookup.GetExtents())
	}
	reads = make([]plannedRead, 0, extents)
	begun := r.fetch.Readahead.begunSegment()
	for i, lookup := range r.lookups {
		if r.results[i].Err != nil || r.fetch.Partitions[i].BoundsOnly {
			continue
		}
		coveredTo, end := r.fetch.offsetLimits(lookup)
		read := plannedRead{spanRead: spanRead{catchUp: coveredTo < end}, request: i}
		for _, read.Extent = range lookup.GetExtents() {
			for read.Base, read.Span = range read.Extent.SpansFrom(r.fetch.Partitions[i].Offset) {
				if max(read.Base, r.fetch.Partitions[i].Offset) >= coveredTo {
					break
				}
				// Fresh spans at a partition's tail keep the zero order, so that they come
				// before those of partitions that are far behind.
				at := (writeOrder{read.Extent.GetIndex(), read.position()})
				if read.order.index <= begunIndex && read.Extent.GetMerged() && bytes.Equal(read.Extent.GetSegment(), begun) {
					at.index = begunIndex
				}
				if (!lookup.FromTail || read.Extent.GetMerged()) && at.compare(read.order) > 0 {
					read.order = at
				}
				reads, total = append(reads, read), total+int(read.Span.GetBytes())
			}
		}
	}
	if total > r.log.maxReplyBytes() {
		for i := range reads {
			reads[i].catchUp = true
		}
		byAge := reads
		if r.fetch.Readahead.mayLeadWithFirstPartition() {
			byAge = reads[1:]
		}
		slices.SortStableFunc(byAge, func(a, b plannedRead) int { return a.order.compare(b.order) })
	}
	return reads
}

// choose splits a plan into the reads that this reply may need and the rest. It also
// returns upper limits on the reply's size, for each partition and in total. It may choose
// too many, since only reading a span shows where its batches end.
func (r *reply) choose(plan []plannedRead) (reads, rest []plannedRead, sizes []int, total int) {
	reads, rest, sizes = make([]plannedRead, 0, min(len(plan), len(r.results))), plan[:0], make([]int, len(r.results))
	// certain counts the bytes that are sure to be served. It leaves out a span that begins
	// before the fetch offset, since nearly all of that may be skipped.
	certain, certainTotal := make([]int, len(r.results)), 0
	for i, read := range plan {
		request, n := r.fetch.Partitions[read.request], int(read.Span.GetBytes())
		if i > 0 && (certain[read.request] >= request.MaxBytes || certainTotal >= r.fetch.MaxBytes || total >= r.log.maxPlannedBytes()) {
			rest = append(rest, read)
			continue
		}
		reads = append(reads, read)
		if read.Base >= request.Offset {
			certainTotal += min(n, request.MaxBytes-certain[read.request])
			certain[read.request] += n
		}
		if i > 0 {
			n = max(0, min(n, request.MaxBytes-sizes[read.request]))
		}
		sizes[read.request], total = sizes[read.request]+n, total+n
	}
	return reads, rest, sizes, total
}

// newPrefetcher returns a prefetcher for this reply's reads, and for readaheadBytes of the
// rest, taken in the order in which the next replies will need them.
func (r *reply) newPrefetcher(reads, rest []plannedRead) *prefetcher {
	var later []plannedRead
	for replies, ahead := 0, 0; replies < maxRepliesAhead && ahead < r.readaheadBytes && len(rest) > 0; replies++ {
		next, left, _, n := r.choose(rest)
		later, rest, ahead = append(later, next...), left, ahead+n
	}
	later = append(later, rest...)
	wanted := len(reads) + countWithin(later, r.readaheadBytes)
	// The last group may run up to a chunk past the readahead, or each fetch would load
	// only a few more bytes.
	all := groupBlocks(slices.Concat(reads, later[:countWithin(later, r.readaheadBytes+cache.ChunkBytes)]))
	p := &prefetcher{log: r.log, room: int64(r.log.maxPlannedBytes() + r.readaheadBytes)}
	// A lookup shows only a partition's next few extents, so a merged segment's blocks come into view
	// bit by bit. Those that are not needed soon wait until they make a large request.
	soon := len(reads) + countWithin(later, r.log.maxPlannedBytes())
	p.queue = slices.DeleteFunc(all, func(group blockGroup) bool {
		return group.firstRead >= wanted ||
			group.firstRead >= soon && group.Extent.GetMerged() && r.log.options.Cache.MissingBytes(p.cacheRange(group)) < cache.ChunkBytes*3/4
	})
	return p
}

// copyBatches loads each span and copies its batches into room, which has a slice for each
// partition. It returns the bytes copied. It copies as it goes, since holding all the
// spans until the end would keep evicted cache chunks alive.
func (r *reply) copyBatches(ctx context.Context, reads []plannedRead, room [][]byte, prefetch *prefetcher) (total int) {
	// A partition is closed once it takes no more batches.
	closed := make([]bool, len(r.results))
	aborts := make([]replyAborts, len(r.results))
	for i, lookup := range r.lookups {
		aborts[i] = newReplyAborts(lookup.GetAborts())
	}
	blocks := r.log.options.Cache.NewReader()
	spans := spanLoader{Log: r.log, source: blocks}
	for at, read := range reads {
		if total > 0 && r.fetch.MaxBytes-total < batch.HeaderBytes {
			break
		}
		i, request, result := read.request, r.fetch.Partitions[read.request], &r.results[read.request]
		if closed[i] {
			continue
		}
		if prefetch.reaches(at) {
			blocks.Forget()
			prefetch.advanceTo(ctx, at)
		}
		coveredTo, _ := r.fetch.offsetLimits(r.lookups[i])
		var past bool
		batches, err := spans.load(ctx, read.spanRead) // there are none after an error
		for b := range batches.From(request.Offset) {
			n := len(b.Stored)
			full := total > 0 && (total+n > r.fetch.MaxBytes || len(result.Records)+n > request.MaxBytes)
			past = b.Base >= coveredTo
			closed[i] = past || full || !aborts[i].admit(b, result.Records == nil)
			if closed[i] {
				break
			}
			if result.Records == nil {
				result.Records = room[i]
			}
			result.Records, result.Aborts, total = b.AppendTo(result.Records), aborts[i].needed(), total+n
		}
		if past && result.Records == nil {
			// Compaction removed all the batches below coveredTo, which can happen when markers
			// were lost. An empty batch moves the consumer on.
			result.Records, err = batch.NewEmpty(coveredTo-1, coveredTo-1, ids.LeaderEpoch(read.Extent.GetLeaderEpoch()))
		}
		if err != nil {
			// Serve the batches before the failure. The next fetch starts there and gets the
			// error.
			closed[i] = true
			if result.Records == nil {
				result.Err = r.readError(read, err)
			}
		}
	}
	return total
}

// readError returns a partition's error for a failed read. At the first try, a missing
// segment also marks the reply stale and drops the partition's cached extents.
func (r *reply) readError(read plannedRead, err error) error {
	switch {
	case !errors.Is(err, errSegmentMissing):
		return err
	case r.lastTry:
		return r.log.reportDamage(read.spanRead, err)
	}
	r.stale = true
	r.log.options.Metadata.InvalidateTail(r.fetch.Partitions[read.request].Partition)
	return err
}

// splitBuffer cuts buffer into empty slices with the given capacities.
func splitBuffer(buffer []byte, sizes []int) [][]byte {
	parts := make([][]byte, len(sizes))
	for i, n := range sizes {
		parts[i], buffer = buffer[:0:n], buffer[n:]
	}
	return parts
}
