package objectlog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"virga/internal/budget"
	"virga/internal/metapb"
	"virga/metadata"
	"virga/objectlog/internal/batch"
)

// reply gathers the records of one fetch.
type reply struct {
	log     *Log
	fetch   Fetch
	got     []Got
	places  []metadata.Place
	lastTry bool
	// stale is set if a partition should be looked up again.
	stale bool
}

// step is a piece that may go into the reply, for the want at an index.
type step struct {
	piece
	want int
	tail bool
	// rank is a fresh segment's age. It never falls from one step of a want to the next.
	rank uint64
}

// fill reads as much as the fetch's limits allow.
func (r *reply) fill(ctx context.Context) *budget.Grant {
	steps := r.plan()
	if len(steps) == 0 {
		return nil
	}
	steps, ahead, expected, total := r.choose(steps)
	grant, err := r.log.options.Replies.Acquire(ctx, 2*int64(total))
	if err != nil {
		return nil // an empty reply: the consumer asks again
	}
	for _, s := range slices.Concat(steps[1:], ahead) {
		if s.extent.GetMarker() == nil {
			r.log.options.Cache.Prefetch(r.log.place(s.piece))
		}
	}
	r.copy(ctx, steps, expected)
	return grant
}

// choose splits a plan into the steps that this reply may need and those to read
// ahead. It also bounds the reply's size, for each want and in all. Only reading
// a piece shows where its batches end, so it errs towards too many.
func (r *reply) choose(plan []step) (steps, ahead []step, sizes []int, total int) {
	sizes = make([]int, len(r.got))
	// sure leaves out a piece in which the offset stands, perhaps at its very end.
	sure, sureTotal, aheadBytes := make([]int, len(r.got)), 0, 0
	for i, s := range plan {
		w, n := r.fetch.Wants[s.want], int(s.span.GetBytes())
		if i > 0 && (sure[s.want] >= w.MaxBytes || sureTotal >= r.fetch.MaxBytes || total >= 2*r.log.maxReplyBytes()) {
			if aheadBytes += n; !s.tail && aheadBytes <= (lookAhead-1)*r.log.maxReplyBytes() {
				ahead = append(ahead, s)
			}
			continue
		}
		steps = append(steps, s)
		if s.base >= w.Offset {
			sureTotal += min(n, w.MaxBytes-sure[s.want])
			sure[s.want] += n
		}
		if i > 0 {
			n = max(0, min(n, w.MaxBytes-sizes[s.want]))
		}
		sizes[s.want], total = sizes[s.want]+n, total+n
	}
	return steps, ahead, sizes, total
}

// plan lists the pieces that the wants could use, in the order to read them.
//
// That is the request's order, as in Kafka, while they all fit in one reply. A
// replay of many partitions instead takes the oldest segments first, so that it
// is done with each while that is in the cache.
func (r *reply) plan() (steps []step) {
	total := 0
	for i, place := range r.places {
		if r.got[i].Err != nil || r.fetch.Wants[i].BoundsOnly {
			continue
		}
		known, end := r.fetch.limits(place)
		replay, rank := known < end, uint64(0)
		for _, e := range place.GetExtents() {
			if !place.Tail && !e.GetMerged() {
				rank = max(rank, e.GetIndex())
			}
			for base, span := range e.SpansFrom(r.fetch.Wants[i].Offset) {
				if max(base, r.fetch.Wants[i].Offset) >= known {
					break
				}
				steps = append(steps, step{piece: piece{extent: e, span: span, base: base, replay: replay}, want: i, tail: place.Tail, rank: rank})
				total += int(span.GetBytes())
			}
		}
	}
	if total > r.log.maxReplyBytes() {
		// The first step stays first: clients rotate their wants to be fair.
		slices.SortStableFunc(steps[1:], func(a, b step) int { return cmp.Compare(a.rank, b.rank) })
	}
	return steps
}

// copy takes each batch out of the cache at once. Holding on to them until all
// were chosen would keep evicted chunks alive.
func (r *reply) copy(ctx context.Context, steps []step, expected []int) {
	closed, total := make([]bool, len(r.got)), 0
	aborts := make([]abortList, len(r.got))
	for i, place := range r.places {
		aborts[i] = newAbortList(place.GetAborts())
	}
	for _, s := range steps {
		if total > 0 && r.fetch.MaxBytes-total < batch.HeaderBytes {
			break
		}
		i, w, got := s.want, r.fetch.Wants[s.want], &r.got[s.want]
		if closed[i] {
			continue
		}
		known, _ := r.fetch.limits(r.places[i])
		var past bool
		err := r.log.eachBatch(ctx, s.piece, w.Offset, func(b storedBatch) bool {
			n := len(b.batch)
			full := total > 0 && (total+n > r.fetch.MaxBytes || len(got.Records)+n > w.MaxBytes)
			past = b.base >= known
			if closed[i] = past || full || !aborts[i].admit(b, got.Records == nil); closed[i] {
				return false
			}
			if got.Records == nil {
				got.Records = make([]byte, 0, max(n, expected[i]))
			}
			got.Records, got.Aborts, total = b.appendTo(got.Records), aborts[i].needed(), total+n
			return true
		})
		if past && got.Records == nil {
			// Compaction went over lost markers, and left no batch that moves the reader on.
			got.Records, err = piece{extent: s.extent, span: &metapb.Span{Offsets: 1}, base: known - 1}.gap()
		}
		if err != nil {
			// What precedes the failure is served, and the next fetch meets it first.
			if closed[i] = true; got.Records == nil {
				got.Err = r.failure(s, err)
			}
		}
	}
	r.log.metrics.readBytes.Add(float64(total))
}

func (r *reply) failure(s step, err error) error {
	switch {
	case !errors.Is(err, errGone):
		return err
	case r.lastTry:
		return r.log.damaged(s.piece, err)
	}
	r.stale = true
	r.log.options.Metadata.Doubt(r.fetch.Wants[s.want].Partition)
	return err
}
