package gateway

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/metadata"
)

// maxPartitionsPerPage is Kafka's default bound on one reply.
const maxPartitionsPerPage = 2000

func describeTopicPartitions(c *call, request *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
	var names []string
	for _, t := range request.Topics {
		names = append(names, t.Topic)
	}
	var from kmsg.DescribeTopicPartitionsRequestCursor
	if request.Cursor != nil {
		from = *request.Cursor
	}

	all, read := len(names) == 0, topicsRead{err: kerr.InvalidRequest}
	if request.Cursor == nil || from.Partition >= 0 && (all || slices.Contains(names, from.Topic)) {
		if read = c.readTopics(metadata.Selection{Names: names, All: all}); read.err != nil && all {
			return nil // the reply has no way to say "unknown", and "none" would be wrong
		}
	}
	if read.err != nil {
		for _, name := range names {
			reply := kmsg.NewDescribeTopicPartitionsResponseTopic()
			reply.Topic, reply.ErrorCode = &name, code(read.err)
			response.Topics = append(response.Topics, reply)
		}
		return response
	}

	if all {
		for _, topic := range read.GetTopics() {
			names = append(names, topic.GetName())
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	first, _ := slices.BinarySearch(names, from.Topic)
	view, room := c.brokers(read.Catalog), min(max(request.ResponsePartitionLimit, 1), maxPartitionsPerPage)
	for _, name := range names[first:] {
		var next int32
		if name == from.Topic {
			next = from.Partition
		}
		if room > 0 {
			reply := describePartitions(read, view, name, next, room)
			response.Topics = append(response.Topics, reply)
			next, room = next+int32(len(reply.Partitions)), room-int32(len(reply.Partitions))
			if !read.Named(name).Has(next) {
				continue
			}
		}
		response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
		break
	}
	return response
}

// describePartitions describes at most limit partitions, starting at first.
func describePartitions(read topicsRead, view brokers, name string, first, limit int32) kmsg.DescribeTopicPartitionsResponseTopic {
	topic, err := read.validTopic(name)
	reply := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, ErrorCode: code(err), AuthorizedOperations: allTopicOperations}
	if err != nil {
		return reply
	}
	reply.TopicID, reply.IsInternal = topic.TopicID(), isInternal(topic)
	placement := view.placement(topic)
	for i := first; topic.Has(i) && i-first < limit; i++ {
		replicas := placement.replicas(i)
		reply.Partitions = append(reply.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: i, LeaderID: replicas[0], LeaderEpoch: int32(read.LeaderEpoch()), Replicas: replicas, ISR: replicas,
			EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
		})
	}
	return reply
}
