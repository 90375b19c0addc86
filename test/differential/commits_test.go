//go:build system

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var commitScenarios = []scenario{
	sweep("commits/store", playCommits, kmsg.OffsetCommit, kmsg.OffsetFetch),
	sweep("commits/delete", playDeleteCommits, kmsg.OffsetDelete, kmsg.DeleteGroups),
	sweep("commits/offsets-topic", playOffsetsTopic),
}

type group string

// group returns a new group's name once its coordinator answers. Kafka's starts
// when it is first looked for.
func (s *session) group(short string) group {
	g := group(s.name(short))
	if s.broker.isKafka {
		s.await("the group coordinator", func() bool {
			s.call(findCoordinator(0, string(g)))
			return !kerr.IsRetriable(kerr.ErrorForCode(s.call(g.describe()).(*kmsg.DescribeGroupsResponse).Groups[0].ErrorCode))
		})
	}
	return g
}

// commit is from outside the group, as by a consumer that assigns itself.
func (g group) commit(t topic, offset int64, partitions ...int32) *kmsg.OffsetCommitRequest {
	entry := kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id}
	for _, partition := range partitions {
		entry.Partitions = append(entry.Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, Timestamp: -1, LeaderEpoch: -1})
	}
	return &kmsg.OffsetCommitRequest{Group: string(g), Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{entry}}
}

func (g group) allOffsets() *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Group: string(g), Groups: []kmsg.OffsetFetchRequestGroup{{Group: string(g), MemberEpoch: -1}}}
}

func (g group) offsets(t topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	req := g.allOffsets()
	req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: partitions}}
	req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: partitions}}
	return req
}

func (g group) deleteOffsets(t topic, partitions ...int32) *kmsg.OffsetDeleteRequest {
	entry := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
	for _, partition := range partitions {
		entry.Partitions = append(entry.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: partition})
	}
	return &kmsg.OffsetDeleteRequest{Group: string(g), Topics: []kmsg.OffsetDeleteRequestTopic{entry}}
}

func (g group) describe() *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: []string{string(g)}}
}

func (g group) delete() *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: []string{string(g)}}
}

func playCommits(s *session) {
	t, u, ghost, g := s.topic("t", 4), s.topic("u", 1), s.ghost(), s.group("g")
	noted := func(partition int32, metadata string) kmsg.Request {
		return with(g.commit(t, 7, partition), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].Metadata, r.Topics[0].Partitions[0].LeaderEpoch = &metadata, 0
		})
	}
	s.ask("an unknown group", g.offsets(t, 0))
	s.ask("a generation of an unknown group", with(g.commit(t, 1, 0), func(r *kmsg.OffsetCommitRequest) { r.Generation, r.MemberID = 1, "m" }))
	s.ask("plain", g.commit(t, 5, 0))
	s.ask("backwards", g.commit(t, 3, 0))
	s.ask("negative", g.commit(u, -5, 0))
	s.ask("with metadata and an epoch", noted(1, "note"))
	s.ask("metadata at the limit", noted(2, strings.Repeat("m", 4096)))
	s.ask("metadata over the limit", noted(3, strings.Repeat("m", 4097)))
	s.ask("unknown partitions", g.commit(t, 4, 0, 4, -1))
	s.ask("an unknown topic", g.commit(ghost, 1, 0))

	s.ask("what was committed", g.offsets(t, 0, 1, 2, 3, 4))
	s.ask("an unknown topic", g.offsets(ghost, 0))
	s.ask("stable", with(g.offsets(u, 0), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
	if s.version(kmsg.OffsetFetch) >= 2 {
		s.ask("all topics", g.allOffsets())
	}
	other := s.group("other")
	s.ask("two groups", with(g.offsets(u, 0), func(r *kmsg.OffsetFetchRequest) { r.Groups = append(r.Groups, other.allOffsets().Groups...) }))
	s.ask("a group of commits alone", g.describe())
	s.list("a group of commits alone", &kmsg.ListGroupsRequest{})
}

func playDeleteCommits(s *session) {
	t, u, g := s.topic("t", 3), s.topic("u", 1), s.group("g")
	s.ask("an unknown group", g.deleteOffsets(t, 0))
	s.ask("an unknown group", g.delete())
	s.ask("no group name", group("").deleteOffsets(t, 0))
	s.call(g.commit(t, 5, 0, 1))
	s.call(g.commit(u, 5, 0))
	s.ask("committed, uncommitted and unknown partitions", g.deleteOffsets(t, 0, 2, 3))
	s.ask("an unknown topic", g.deleteOffsets(s.ghost(), 0))
	s.ask("what is left", g.allOffsets())

	s.call(deleteTopics(u.name))
	s.ask("a new topic of an old name", g.offsets(s.topic("u", 1), 0))

	s.ask("a group of commits alone", g.delete())
	s.ask("the deleted group", g.allOffsets())
	s.ask("the deleted group", g.describe())
}

func playOffsetsTopic(s *session) {
	offsets, g := topic{name: "__consumer_offsets"}, s.group("g")
	s.call(findCoordinator(0, string(g)))
	s.call(g.commit(s.topic("t", 1), 1, 0))
	described := s.call(metadata(offsets.name)).(*kmsg.MetadataResponse).Topics[0]
	s.note("the offsets topic is there and internal", described.ErrorCode == 0 && described.IsInternal)
	var records int64
	for _, p := range described.Partitions {
		records += s.call(offsets.listOffsets(latest, p.Partition)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
	}
	s.note("the offsets topic has records", records > 0)
	s.ask("the offsets topic", createTopics(newTopic(offsets.name, 1, 1)))
	s.ask("the offsets topic", s.known(topic{offsets.name, described.TopicID}).produce(0, batch{}.of(1)))
}
