package gateway

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/metapb"
	"virga/metadata"
)

// logDir is the name under which tools see the bucket.
const logDir = "bucket"

// describeLogDirs gives the sizes of the partitions whose replica lists name this
// broker, so that a tool which asks every broker can add them up as for Kafka.
func describeLogDirs(c *call, request *kmsg.DescribeLogDirsRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	topics, err := c.replicaSizes(request.Topics)
	if err != nil && request.Version < 3 {
		return nil // the reply has no way to say "unknown", and "none" would be wrong
	}
	if response.ErrorCode = code(err); err == nil {
		response.Dirs = []kmsg.DescribeLogDirsResponseDir{{Dir: logDir, Topics: topics, TotalBytes: -1, UsableBytes: -1}}
	}
	return response
}

// replicaSizes takes a nil list to mean all partitions.
func (c *call) replicaSizes(asked []kmsg.DescribeLogDirsRequestTopic) ([]kmsg.DescribeLogDirsResponseDirTopic, error) {
	s, wanted := metadata.Selection{All: asked == nil}, map[string][]int32{}
	for _, t := range asked {
		s.Names, wanted[t.Topic] = append(s.Names, t.Topic), append(wanted[t.Topic], t.Partitions...)
	}
	catalog, err := c.catalog(s)
	if err != nil {
		return nil, err
	}

	var cursors []*metapb.Cursor
	view := c.brokers(catalog)
	for _, topic := range catalog.GetTopics() {
		placement, indexes := view.placement(topic), slices.Sorted(slices.Values(wanted[topic.GetName()]))
		for i := range topic.GetPartitions() {
			if _, ok := slices.BinarySearch(indexes, i); (ok || s.All) && slices.Contains(placement.replicas(i), int32(view.self.id)) {
				cursors = append(cursors, &metapb.Cursor{Id: &metapb.PartitionID{Topic: topic.GetId(), Index: i}})
			}
		}
	}
	locations, err := c.metadata().Locate(c.ctx, cursors...)
	if err != nil {
		return nil, err
	}

	var topics []kmsg.DescribeLogDirsResponseDirTopic
	for i, l := range locations {
		if l.GetBounds() == nil {
			continue // deleted meanwhile
		}
		p := cursors[i].GetId().Partition()
		if name := catalog.WithID(p.Topic).GetName(); len(topics) == 0 || topics[len(topics)-1].Topic != name {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p.Index, Size: l.GetBounds().GetBytes()})
	}
	return topics, nil
}
