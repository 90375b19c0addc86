package state

import (
	"slices"

	"virga/internal/metapb"
)

// ChangeKind says what a restore loses if the archive lacks a command. The archiver decides
// from it how long the command may wait for a link. No row depends on it.
type ChangeKind int

const (
	// OtherChange is any change that a restore knows only from the archive.
	OtherChange ChangeKind = iota
	// PlainCommit is a commit that took all of its batches, none of them in a transaction, and
	// would take them again in a replay.
	PlainCommit
	// Rewrite is work that housekeeping does again after a restore. The segments that it frees
	// are deleted only once it is archived.
	Rewrite
	// RewriteOffDisks is a Rewrite that takes records off disks. Those may need the space, and a
	// restore finds only the records that have reached the bucket.
	RewriteOffDisks
	// Bookkeeping changes nothing that a client reads: it renews committed offsets, folds the
	// fresh log, or forgets segments that have been deleted.
	Bookkeeping
)

// changeKind classifies the command that has just been applied.
func (ex *execution) changeKind(c *metapb.Command) ChangeKind {
	switch work := c.GetHousekeeping(); {
	case ex.result.GetFault() != nil:
	case ex.onlyRenewsOffsets, work.GetForgetFreed() != nil, c.GetFoldFresh() != 0:
		return Bookkeeping
	case work.GetRecordCompaction() != nil, work.GetExpire() != nil:
		return ex.rewriteKind()
	case c.GetPutTable() != nil:
		// A job asks for the archive before it publishes or deletes anything.
		return Rewrite
	case work.GetSwap() != nil:
		// A merge on disks may be what gives records their last copies.
		if ex.segment(metapb.SegmentID(work.GetSwap().GetSegment())).GetPlacement().InBucket() {
			return ex.rewriteKind()
		}
	case ex.isPlainCommit(c.GetCommit()):
		return PlainCommit
	}
	return OtherChange
}

func (ex *execution) rewriteKind() ChangeKind {
	if ex.leavesDisks {
		return RewriteOffDisks
	}
	return Rewrite
}

func (ex *execution) isPlainCommit(c *metapb.Commit) bool {
	// A replay takes the batches that the commit left out, and lets no producer expire.
	if !c.GetComplete() || ex.producerExpired {
		return false
	}
	for _, part := range c.GetPartitions() {
		if slices.ContainsFunc(part.GetBatches(), func(b *metapb.CommitBatch) bool { return b.GetTransactional() || b.GetLastTry() }) {
			return false
		}
	}
	return !slices.ContainsFunc(ex.result.GetBatchResults(), func(r *metapb.BatchResult) bool { return r.GetErrorKind() != 0 || r.GetDuplicate() })
}
