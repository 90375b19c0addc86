package gateway

import "github.com/twmb/franz-go/pkg/kmsg"

func adminAPIs() []api {
	return []api{
		{key: kmsg.CreateTopics, max: 7, maxFrame: listFrame, handle: handler(createTopics)},
		{key: kmsg.DeleteTopics, max: 6, maxFrame: listFrame, handle: handler(deleteTopics)},
		{key: kmsg.CreatePartitions, max: 3, maxFrame: listFrame, handle: handler(createPartitions)},
		{key: kmsg.DeleteRecords, max: 2, maxFrame: listFrame, handle: handler(deleteRecords)},
		{key: kmsg.AlterConfigs, max: 2, maxFrame: listFrame, handle: handler(alterConfigs)},
		{key: kmsg.IncrementalAlterConfigs, max: 1, maxFrame: listFrame, handle: handler(incrementalAlterConfigs)},

		{key: kmsg.DescribeCluster, max: 2, maxFrame: smallFrame, reads: true, handle: handler(describeCluster)},
		{key: kmsg.DescribeConfigs, max: 4, maxFrame: listFrame, reads: true, handle: handler(describeConfigs)},
		{key: kmsg.ListConfigResources, max: 1, maxFrame: smallFrame, reads: true, handle: handler(listConfigResources)},
		{key: kmsg.DescribeLogDirs, max: 5, maxFrame: listFrame, reads: true, handle: handler(describeLogDirs)},
		{key: kmsg.DescribeTopicPartitions, maxFrame: listFrame, reads: true, handle: handler(describeTopicPartitions)},
		{key: kmsg.DescribeProducers, maxFrame: listFrame, reads: true, handle: handler(describeProducers)},

		// Partitions have no leader to elect and no copy to move, so these only read.
		{key: kmsg.ElectLeaders, max: 2, maxFrame: listFrame, reads: true, handle: handler(electLeaders)},
		{key: kmsg.AlterPartitionAssignments, max: 1, maxFrame: listFrame, reads: true, handle: handler(alterPartitionReassignments)},
		{key: kmsg.ListPartitionReassignments, maxFrame: listFrame, reads: true, handle: handler(listPartitionReassignments)},
	}
}
