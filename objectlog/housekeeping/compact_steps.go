package housekeeping

import (
	"context"
	"errors"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/objectlog/internal/batch"
	"virga/objectlog/storage"
)

// readRun is consecutive extents that a compaction could read, with the batches of each.
type readRun struct {
	extentRun
	batches [][]batch.Batch
	// afterDamage is set if the offsets before the run could not be read.
	afterDamage bool
	// endsStep is set for the last run of a step.
	endsStep bool
}

// eachStep reads a range's extents, half a window at a time, and visits the runs between those
// that are damaged. It looks them up anew for each step, since a merge may move some during a
// long pass. It reports damage and holes to c.skip before it visits any run of their step.
func (c *compactor) eachStep(ctx context.Context, r *metapb.OffsetRange, visit func(readRun) (more bool, err error)) error {
	// next is the offset after the last extent that could be read.
	next := ids.Offset(r.GetFrom())
	for from, to := next, ids.Offset(r.GetTo()); from < to; {
		s, err := c.lookUpStep(ctx, metapb.NewRange(r.Partition(), from, to))
		if err != nil || len(s.extents) == 0 {
			return err
		}
		from = s.extents[len(s.extents)-1].End()
		runs, err := c.readRuns(ctx, s, max(next, s.start))
		if err != nil {
			return err
		}
		for i, run := range runs {
			run.endsStep, next = i == len(runs)-1, run.extents[len(run.extents)-1].End()
			if more, err := visit(run); !more || err != nil {
				return err
			}
		}
	}
	return nil
}

// lookUpStep returns the first extents of a range that fit in half a window.
func (c *compactor) lookUpStep(ctx context.Context, r *metapb.OffsetRange) (s extentRun, err error) {
	c.hole = nil
	err = c.eachRun(ctx, []*metapb.OffsetRange{r}, true, func(first extentRun) (bool, error) {
		s = first
		return false, nil
	})
	if err != nil || len(s.extents) == 0 {
		if c.hole != nil {
			c.skip(ids.Offset(r.GetFrom()), c.hole)
		}
		return s, err
	}
	n, size := 1, memoryBytes(s.extents[0])
	for ; n < len(s.extents) && size+memoryBytes(s.extents[n]) <= c.halfWindow(); n++ {
		size += memoryBytes(s.extents[n])
	}
	s.extents = s.extents[:n]
	return s, nil
}

// readRuns reads a step's extents, and splits them where offsets cannot be read. next is where
// the last run before them ended.
func (c *compactor) readRuns(ctx context.Context, s extentRun, next ids.Offset) (runs []readRun, _ error) {
	w, err := c.readWindow(ctx, s.extents)
	if err != nil {
		return nil, err
	}
	for _, e := range s.extents {
		batches, err := w.batches(e, s.start)
		switch {
		case errors.Is(err, errFreed):
			return nil, errPartitionChanged
		case errors.Is(err, fault.Damaged) || errors.Is(err, errUnreadable) || errors.Is(err, storage.ErrLost):
			c.skip(next, err)
			continue
		case err != nil:
			return nil, err
		}
		afterDamage := ids.Offset(e.GetBase()) > next
		if afterDamage {
			c.skip(next, metapb.NewRange(s.partition, next, ids.Offset(e.GetBase())).HoleError())
		}
		if afterDamage || len(runs) == 0 {
			runs = append(runs, readRun{extentRun: s, afterDamage: afterDamage})
			runs[len(runs)-1].extents = nil
		}
		last := &runs[len(runs)-1]
		last.extents, last.batches, next = append(last.extents, e), append(last.batches, batches), e.End()
	}
	return runs, nil
}
