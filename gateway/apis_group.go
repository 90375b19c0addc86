package gateway

import "github.com/twmb/franz-go/pkg/kmsg"

// groupAPIs are all answered by the coordinator on the metadata leader. Version 0
// of OffsetCommit and OffsetFetch is left out: it meant offsets in ZooKeeper.
func groupAPIs() []api {
	return []api{
		{key: kmsg.JoinGroup, min: 0, max: 9, maxFrame: listFrame, reads: true, handle: forwarded(refuseJoinGroup)},
		{key: kmsg.SyncGroup, min: 0, max: 5, maxFrame: listFrame, reads: true, handle: forwarded(refuseSyncGroup)},
		{key: kmsg.Heartbeat, min: 0, max: 4, maxFrame: smallFrame, reads: true, handle: forwarded(refuseHeartbeat)},
		{key: kmsg.LeaveGroup, min: 0, max: 5, maxFrame: listFrame, reads: true, handle: forwarded(refuseLeaveGroup)},
		{key: kmsg.ConsumerGroupHeartbeat, min: 0, max: 1, maxFrame: listFrame, reads: true, handle: forwarded(refuseConsumerGroupHeartbeat)},
		{key: kmsg.OffsetCommit, min: 1, max: 10, maxFrame: listFrame, handle: forwarded(refuseOffsetCommit)},
		{key: kmsg.OffsetFetch, min: 1, max: 10, maxFrame: listFrame, reads: true, handle: forwarded(refuseOffsetFetch)},
		{key: kmsg.OffsetDelete, min: 0, max: 0, maxFrame: listFrame, handle: forwarded(refuseOffsetDelete)},
		{key: kmsg.ListGroups, min: 0, max: 5, maxFrame: smallFrame, reads: true, handle: forwarded(refuseListGroups)},
		{key: kmsg.DescribeGroups, min: 0, max: 6, maxFrame: listFrame, reads: true, handle: forwarded(refuseDescribeGroups)},
		{key: kmsg.ConsumerGroupDescribe, min: 0, max: 1, maxFrame: listFrame, reads: true, handle: forwarded(refuseConsumerGroupDescribe)},
		{key: kmsg.DeleteGroups, min: 0, max: 3, maxFrame: listFrame, handle: forwarded(refuseDeleteGroups)},
	}
}
