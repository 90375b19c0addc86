package gateway

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/ids"
)

// maxDescribedProducers bounds a reply. The partitions beyond it are refused.
const maxDescribedProducers = 1 << 18

func describeProducers(c *call, request *kmsg.DescribeProducersRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.DescribeProducersResponse)
	read := readTopics(c, request.Topics, func(t kmsg.DescribeProducersRequestTopic) string { return t.Topic })
	described := 0
	for _, t := range request.Topics {
		reply := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			producers, err := c.activeProducers(read, t.Topic, index)
			reply.Partitions = append(reply.Partitions, kmsg.DescribeProducersResponseTopicPartition{
				Partition: index, ErrorCode: code(err), ErrorMessage: message(err), ActiveProducers: producers,
			})
			if described += len(producers); described > maxDescribedProducers {
				read.err = errTooMuchToDescribe
			}
		}
		response.Topics = append(response.Topics, reply)
	}
	return response
}

func (c *call) activeProducers(read topicsRead, name string, index int32) ([]kmsg.DescribeProducersResponseTopicPartitionActiveProducer, error) {
	topic, err := read.validTopic(name)
	if err != nil {
		return nil, err
	}
	producers, err := c.metadata().Producers(c.ctx, ids.Partition{Topic: topic.TopicID(), Index: index})
	if err != nil {
		return nil, err
	}
	var active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	expiry := read.Defaults.Cluster().ProducerIDExpiration
	for _, p := range producers {
		recent := p.GetRecent()
		if len(recent) == 0 || time.Since(time.UnixMilli(p.GetWrittenMs())) > expiry {
			continue
		}
		last := recent[len(recent)-1]
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.GetId(), ProducerEpoch: p.GetEpoch(), LastTimestamp: last.GetMaxTimestamp(),
			LastSequence:     (last.GetSequence() + last.GetRecords() - 1) & math.MaxInt32, // sequences wrap to 0
			CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
		})
	}
	return active, nil
}
