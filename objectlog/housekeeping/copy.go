package housekeeping

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/objectlog/internal/segment"
	"virga/objectlog/storage"
)

// copy changes which disks hold some segments. Each task takes these steps:
//
//  1. The segment is read, verified and put on its new disks. A crash leaves copies
//     that no row lists, for the sweep.
//  2. If a copy is to be dropped and the bucket has none, those that stay are verified.
//  3. The row is changed, unless it has changed since the task was planned. The state
//     machine then queues the old copies for deletion.
func (j *job) copy(ctx context.Context, job *metapb.CopyJob) (failure error) {
	for _, task := range job.GetTasks() {
		if err := j.checkpoint(ctx); err != nil {
			return err
		}
		// A segment that was merged or moved meanwhile is no failure.
		if err := j.runCopyTask(ctx, task); !errors.Is(err, fault.Conflict) && !errors.Is(err, bucket.ErrNotFound) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

// runCopyTask carries out one task of a copy job. A task with no disks to add or drop
// asks for a check of the segment's replicas.
func (j *job) runCopyTask(ctx context.Context, task *metapb.CopyTask) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	id := metapb.SegmentID(task.GetSegment())
	rows, err := j.Metadata.Segments(ctx, id)
	if err != nil {
		return err
	}
	row := rows[0]
	if !row.IsLive() || row.GetPlacement().GetRevision() != task.GetRevision() {
		return nil
	}
	if err := j.replicate(ctx, id, row, task.GetAdd()); err != nil {
		return err
	}
	staying := slices.DeleteFunc(slices.Clone(row.GetPlacement().GetDisks()), func(disk uint64) bool { return slices.Contains(task.GetDrop(), disk) })
	checking := len(task.GetAdd())+len(task.GetDrop()) == 0
	if checking && len(staying) == 0 {
		return j.recheckDamaged(ctx, id, row.GetPlacement())
	}
	var bad []uint64
	if checking || len(task.GetDrop()) > 0 && !row.GetPlacement().InBucket() {
		if bad, err = j.findBadReplicas(ctx, id, staying); err != nil || checking && len(bad) == 0 {
			return err
		}
	}

	placement := row.GetPlacement().EditableCopy()
	for _, disk := range slices.Concat(task.GetAdd(), bad) {
		placement.RemoveDisk(ids.Disk(disk))
	}
	placement.Disks, placement.Damaged = append(placement.Disks, task.GetAdd()...), append(placement.Damaged, bad...)
	if len(bad) == 0 {
		for _, disk := range task.GetDrop() {
			placement.RemoveDisk(ids.Disk(disk))
		}
	}
	if err := j.session.SetPlacement(ctx, id, placement); err != nil {
		return err
	}
	for _, disk := range bad {
		j.metrics.badCopies.Inc()
		j.Logger.Error("a copy of a segment is damaged or missing, and will be made again", "segment", id.String(), "disk", ids.Disk(disk).String())
	}
	return nil
}

// recheckDamaged lists as replicas again the damaged copies that now pass verification, as
// they may after a drive's transient fault.
func (j *job) recheckDamaged(ctx context.Context, id ids.Segment, old *metapb.Placement) error {
	bad, err := j.findBadReplicas(ctx, id, old.GetDamaged())
	if err != nil || len(bad) == len(old.GetDamaged()) {
		return err
	}
	placement := old.EditableCopy()
	placement.Disks, placement.Damaged = slices.DeleteFunc(placement.GetDamaged(), func(disk uint64) bool { return slices.Contains(bad, disk) }), bad
	return j.session.SetPlacement(ctx, id, placement)
}

// replicate puts a segment on more disks.
func (j *job) replicate(ctx context.Context, id ids.Segment, row *metapb.Segment, targets []uint64) error {
	if len(targets) == 0 {
		return nil
	}
	data, err := j.Storage.Read(ctx, id, row.GetPlacement(), 0, row.GetBytes())
	if err != nil {
		return err
	}
	j.metrics.readBytes.Add(float64(len(data)))
	if whole, err := segment.Decode(data); err != nil {
		return err
	} else if whole.ID != id {
		return fault.Damaged.Errorf("segment %s is stored in the place of %s", whole.ID, id)
	}
	for _, target := range targets {
		disk, err := j.store.disk(ctx, ids.Disk(target))
		if err == nil {
			err = disk.Put(ctx, id, data)
		}
		if err != nil {
			return err
		}
		j.metrics.copiedBytes.Add(float64(len(data)))
	}
	return nil
}

// findBadReplicas has each disk verify its copy, and returns the disks whose copy is
// damaged or missing.
func (j *job) findBadReplicas(ctx context.Context, id ids.Segment, disks []uint64) (bad []uint64, err error) {
	catalog, err := j.Storage.Disks(ctx)
	if err != nil {
		return nil, err
	}
	for _, replica := range disks {
		d := catalog.Find(ids.Disk(replica))
		if !d.Live() {
			return nil, fault.Conflict.Errorf("disk %s has gone away", ids.Disk(replica))
		}
		if err := j.Storage.Disk(d).Verify(ctx, id); errors.Is(err, fault.Damaged) || errors.Is(err, storage.ErrNoCopy) {
			bad = append(bad, replica)
		} else if err != nil {
			return nil, err
		}
	}
	return bad, nil
}
