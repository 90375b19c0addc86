package batch

import "virga/internal/ids"

// A marker is a control batch of one record:
//
//	key    version (2) = 0 | type (2): 0 aborts, 1 commits
//	value  version (2) = 0 | coordinator epoch (4) = 0
const (
	abortKey    = "\x00\x00\x00\x00"
	commitKey   = "\x00\x00\x00\x01"
	markerValue = "\x00\x00\x00\x00\x00\x00"
)

// NewMarker returns the batch that ends a transaction, at offset 0.
func NewMarker(producer ids.Producer, epoch ids.ProducerEpoch, commit bool, timestamp int64) (Batch, error) {
	key := abortKey
	if commit {
		key = commitKey
	}
	return Encode(
		Header{Producer: producer, ProducerEpoch: epoch, BaseSequence: -1, Transactional: true, Control: true},
		[]Record{{Timestamp: timestamp, Key: []byte(key), Value: []byte(markerValue)}},
	)
}
