package metapb

import (
	"slices"

	"virga/internal/ids"
)

// LastStableOffset returns the offset before which every transaction has ended. It never
// falls.
func (b *Bounds) LastStableOffset() ids.Offset {
	if b.GetOpenTransactions() == 0 {
		return ids.Offset(b.GetEnd())
	}
	return ids.Offset(max(b.GetFirstOpen(), b.GetStart()))
}

// AddExtentBytes adds an extent's size to the partition's byte counts.
func (b *Bounds) AddExtentBytes(e *Extent) { b.addBytes(e, e.Bytes()) }

// SubtractExtentBytes undoes AddExtentBytes.
func (b *Bounds) SubtractExtentBytes(e *Extent) { b.addBytes(e, -e.Bytes()) }

func (b *Bounds) addBytes(e *Extent, bytes int64) {
	b.Bytes += bytes
	if !e.HasSegment() {
		b.MarkerBytes += bytes
	} else if !e.GetPlacement().InBucket() {
		b.DiskOnlyBytes += bytes
	}
}

// BucketBytes returns how many of the partition's bytes are in the bucket.
func (b *Bounds) BucketBytes() int64 { return b.GetBytes() - b.GetDiskOnlyBytes() - b.GetMarkerBytes() }

// maxEpochStarts limits how many leader epochs, and so how many restores, Bounds records. For
// an older epoch EpochEnd returns too high an offset, so a consumer that asks about it is not
// told of a truncation.
const maxEpochStarts = 8

// RecordEpoch records that records were appended at offset during a leader epoch.
func (b *Bounds) RecordEpoch(epoch ids.LeaderEpoch, offset ids.Offset) {
	if b.EpochAt(offset) < epoch {
		b.Epochs = append(b.Epochs, &EpochStart{Epoch: int32(epoch), Offset: int64(offset)})
		b.Epochs = b.Epochs[max(0, len(b.Epochs)-maxEpochStarts):]
	}
}

// EpochAt returns the leader epoch in which an offset was written, or an earlier epoch if that
// one is no longer recorded.
func (b *Bounds) EpochAt(offset ids.Offset) (epoch ids.LeaderEpoch) {
	for _, start := range b.GetEpochs() {
		if start.GetOffset() <= int64(offset) {
			epoch = ids.LeaderEpoch(start.GetEpoch())
		}
	}
	return epoch
}

// EpochEnd returns the end offset of a leader epoch: every record before it was written in
// that epoch or an earlier one.
func (b *Bounds) EpochEnd(epoch ids.LeaderEpoch) ids.Offset {
	for _, start := range b.GetEpochs() {
		if start.GetEpoch() > int32(epoch) {
			return ids.Offset(start.GetOffset())
		}
	}
	return ids.Offset(b.GetEnd())
}

// Copy is proto.Clone without reflection, which the feed would pay for each extent. The copy shares
// the elements of Epochs, which never change.
func (b *Bounds) Copy() *Bounds {
	if b == nil {
		return nil
	}
	return &Bounds{
		Start: b.Start, End: b.End, Bytes: b.Bytes, DroppedTo: b.DroppedTo, DiskOnlyBytes: b.DiskOnlyBytes, MarkerBytes: b.MarkerBytes,
		OpenTransactions: b.OpenTransactions, FirstOpen: b.FirstOpen, AbortsEnd: b.AbortsEnd, AbortClasses: b.AbortClasses,
		Epochs: slices.Clone(b.Epochs), FreshFrom: b.FreshFrom, HasRemoved: b.HasRemoved,
	}
}
