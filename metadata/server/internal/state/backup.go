package state

import (
	"errors"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
)

// backupKey is group-local, so that reports of progress cause no links.
func backupKey() []byte { return []byte{groupLocalPrefix, 'b'} }

// backup returns the Backup row, or nil. A backup whose gateway has lost its lease is returned as
// ended and failed.
func (r *rows) backup() *metapb.Backup {
	b := get[metapb.Backup](r, backupKey())
	if b.Running() && r.lease(ids.Lease(b.GetLease())) == nil {
		b.EndedMs, b.Failure = b.GetBeganMs(), metapb.BackupInterrupted
	}
	return b
}

// Backup returns the backup that is running, or else the last one, or nil.
func (s *View) Backup() *metapb.Backup { return s.r.backup() }

func (ex *execution) applyBackupCommand(c *metapb.BackupCommand) error {
	cluster := ex.cluster()
	if err := cluster.RequireLevel2("a backup"); err != nil {
		return err
	}
	switch body := c.GetBody().(type) {
	case *metapb.BackupCommand_Begin:
		return ex.beginBackup(body.Begin)
	case *metapb.BackupCommand_Report:
		return ex.reportBackup(body.Report)
	case *metapb.BackupCommand_BeginDrill:
		cluster.Drill, cluster.Branch = true, body.BeginDrill
		ex.putCluster(cluster)
		ex.skipSchemaIDsOfOriginal()
		// These are the original's storage nodes, which a drill must not call.
		for _, d := range ex.disks() {
			ex.tx.Delete(diskKey(d.DiskID()))
		}
	case *metapb.BackupCommand_MoveToBucket:
		ex.moveToBucket(metapb.SegmentID(body.MoveToBucket))
	case *metapb.BackupCommand_Adopt:
		cluster.Drill, ex.changes.Catalog = false, true
		ex.putCluster(cluster)
	default:
		ex.fail(errors.New("a backup command is unknown to this release; upgrade this node"))
	}
	return nil
}

func (ex *execution) beginBackup(b *metapb.Backup) error {
	last := ex.backup()
	if last.Running() {
		return fault.Conflict.Errorf("a backup to %s is running", last.GetTo())
	}
	b.Id, b.BeganMs, b.Through, b.LastSuccessMs = ex.index, ex.nowMs, ex.clock().GetLastChanged(), last.GetLastSuccessMs()
	ex.put(backupKey(), b)
	// A write to an archived row makes a link due at once, with the changes that were waiting.
	ex.putCluster(ex.cluster())
	return nil
}

func (ex *execution) reportBackup(c *metapb.ReportBackup) error {
	b := ex.backup()
	if !b.Running() || b.GetId() != c.GetId() {
		return fault.Conflict.New("the backup has ended")
	}
	if c.GetProgress() != nil {
		b.Progress = c.GetProgress()
	}
	if c.GetEnded() {
		b.EndedMs, b.Failure = ex.nowMs, c.GetFailure()
		if c.GetFailure() == "" {
			b.LastSuccessMs = b.GetBeganMs()
		}
	}
	ex.put(backupKey(), b)
	return nil
}

// moveToBucket records that a live segment is in the bucket and on no disk. Only a restore from a
// backup may do that, since no reader has seen its extents yet.
func (ex *execution) moveToBucket(id ids.Segment) {
	refs := ex.newSegmentRefs()
	row := refs.segment(id)
	if row == nil {
		return
	}
	contents := get[metapb.SegmentContents](&ex.rows, contentsKey(id, row))
	ex.updatePlacement(id, row, &metapb.Placement{Bucket: true})
	refs.flush()
	for _, ranges := range contents.GetTopics() {
		for i, index := range ranges.GetIndexes() {
			p, from := ids.Partition{Topic: metapb.TopicID(ranges.GetTopic()), Index: index}, ranges.GetBases()[i]
			ex.moveExtentsToBucket(id, p, from, from+ranges.GetLengths()[i])
		}
	}
}

func (ex *execution) moveExtentsToBucket(id ids.Segment, p ids.Partition, from, to int64) {
	var moved []*metapb.Extent
	x := ex.partition(p)
	for e := range x.extents(ids.Offset(from)) {
		if e.GetPlacement() != nil && e.HasSegment() && metapb.SegmentID(e.GetSegment()) == id {
			moved = append(moved, e)
		}
		if int64(e.End()) >= to {
			break
		}
	}
	for _, e := range moved {
		ex.deleteExtent(x, x.locate(e))
		e.Placement = nil
		ex.addExtent(x, e)
	}
	if len(moved) > 0 {
		ex.putBounds(x, nil)
	}
}
