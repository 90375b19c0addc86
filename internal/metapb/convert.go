package metapb

import (
	"strings"

	"virga/internal/fault"
	"virga/internal/ids"
)

// NewPartitionID converts p to its message.
func NewPartitionID(p ids.Partition) *PartitionID {
	return &PartitionID{Topic: p.Topic[:], Index: p.Index}
}

// Partition is the inverse of [NewPartitionID].
func (p *PartitionID) Partition() ids.Partition {
	return ids.Partition{Topic: TopicID(p.GetTopic()), Index: p.GetIndex()}
}

// TopicID converts a message's bytes field to a topic id.
func TopicID(field []byte) (id ids.Topic) {
	if len(field) == len(id) {
		return ids.Topic(field) // which takes no call, unlike copy
	}
	copy(id[:], field)
	return id
}

// SegmentID converts a message's bytes field to a segment id.
func SegmentID(field []byte) ids.Segment {
	if len(field) == ids.SegmentBytes {
		return ids.SegmentFrom([ids.SegmentBytes]byte(field))
	}
	var id [ids.SegmentBytes]byte
	copy(id[:], field)
	return ids.SegmentFrom(id)
}

// TopicID returns the topic's id.
func (t *Topic) TopicID() ids.Topic { return TopicID(t.GetId()) }

// HasPartition reports whether the topic, which may be nil, has the partition.
func (t *Topic) HasPartition(index int32) bool { return index >= 0 && index < t.GetPartitions() }

// ClusterID returns the cluster's id.
func (c *Catalog) ClusterID() (id ids.Cluster) {
	copy(id[:], c.GetClusterId())
	return id
}

// NewFault converts err, which may be nil, to its message.
func NewFault(err error) *Fault {
	if err == nil {
		return nil
	}
	return &Fault{Kind: uint32(fault.KindOf(err)), Message: strings.ToValidUTF8(err.Error(), "?")}
}

// Err is the inverse of [NewFault].
func (f *Fault) Err() error {
	if f == nil {
		return nil
	}
	return fault.Kind(f.GetKind()).New(f.GetMessage())
}
