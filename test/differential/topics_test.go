//go:build system

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScenarios = []scenario{
	sweep("topics/create", playCreateTopics, kmsg.CreateTopics),
	sweep("topics/delete", playDeleteTopics, kmsg.DeleteTopics),
	sweep("topics/same-name-again", playSameNameAgain),
}

func playCreateTopics(s *session) {
	type assignment = kmsg.CreateTopicsRequestTopicReplicaAssignment
	self := []int32{s.broker.self.NodeID}
	assigned := func(short string, partitions int32, to ...assignment) kmsg.CreateTopicsRequestTopic {
		t := newTopic(s.name(short), partitions, -1)
		t.ReplicaAssignment = to
		return t
	}
	one := func(label string, t kmsg.CreateTopicsRequestTopic) { s.ask(label, createTopics(t)) }

	one("plain", newTopic(s.name("a.b"), 3, 1))
	one("again", newTopic(s.name("a.b"), 3, 1))
	one("a name that collides in metrics", newTopic(s.name("a_b"), 1, 1))
	one("defaults", newTopic(s.name("defaults"), -1, -1))
	one("configs", newTopic(s.name("configs"), 1, 1, "retention.ms=604800000", "cleanup.policy=compact"))
	one("the longest name", newTopic(s.name(strings.Repeat("x", 249-len(s.prefix))), 1, 1))
	one("assigned", assigned("assigned", -1, assignment{Partition: 0, Replicas: self}, assignment{Partition: 1, Replicas: self}))

	s.ask("bad names", createTopics(newTopic("", 1, 1), newTopic(".", 1, 1), newTopic("..", 1, 1),
		newTopic("no spaces", 1, 1), newTopic("é", 1, 1), newTopic(strings.Repeat("x", 250), 1, 1)))
	s.ask("bad counts", createTopics(newTopic(s.name("p0"), 0, 1), newTopic(s.name("p-2"), -2, 1),
		newTopic(s.name("r0"), 1, 0), newTopic(s.name("r-2"), 1, -2)))
	s.ask("bad configs", createTopics(newTopic(s.name("key"), 1, 1, "no.such.key=1"),
		newTopic(s.name("value"), 1, 1, "retention.ms=soon"), newTopic(s.name("null"), 1, 1, "retention.ms")))
	s.ask("bad assignments", createTopics(
		assigned("with-count", 1, assignment{Replicas: self}),
		assigned("gap", -1, assignment{Partition: 1, Replicas: self}),
		assigned("no-replica", -1, assignment{}),
		assigned("replica-twice", -1, assignment{Replicas: append(self, self...)})))
	s.ask("one name twice", createTopics(newTopic(s.name("twice"), 1, 1), newTopic(s.name("twice"), 2, 1), newTopic(s.name("once"), 1, 1)))
	s.ask("no topics", createTopics())
	if s.version(kmsg.CreateTopics) >= 1 {
		s.ask("validate only", with(createTopics(newTopic(s.name("dry"), 2, 1), newTopic(s.name("a.b"), 1, 1), newTopic(s.name("p0"), 0, 1)),
			func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
	}
	s.list("what was created", &kmsg.MetadataRequest{})

	one("more replicas than brokers", newTopic(s.name("three"), 1, 3))
}

func playDeleteTopics(s *session) {
	a, b, c, d, ghost := s.topic("a", 2), s.topic("b", 1), s.topic("c", 1), s.topic("d", 1), s.ghost()
	s.ask("a known and an unknown topic", deleteTopics(a.name, ghost.name))
	s.ask("again", deleteTopics(a.name))
	s.ask("a bad name", deleteTopics("no spaces"))
	s.ask("one name twice", deleteTopics(b.name, b.name))
	s.ask("no topics", deleteTopics())
	if s.version(kmsg.DeleteTopics) >= 6 {
		type entry = kmsg.DeleteTopicsRequestTopic
		ask := func(label string, entries ...entry) {
			s.ask(label, &kmsg.DeleteTopicsRequest{Topics: entries, TimeoutMillis: timeoutMillis})
		}
		ask("a known and an unknown id", entry{TopicID: c.id}, entry{TopicID: ghost.id})
		ask("a name with an id", entry{Topic: &d.name, TopicID: d.id})
		ask("neither name nor id", entry{})
		ask("one id twice", entry{TopicID: d.id}, entry{TopicID: d.id})
		ask("one topic by name and by id", entry{Topic: &d.name}, entry{TopicID: d.id})
	}
	s.list("what is left", &kmsg.MetadataRequest{})
}

func playSameNameAgain(s *session) {
	old := s.topic("t", 2, "retention.ms=86400000")
	p := s.producer()
	s.fill(old, 0, batch{producer: p}.of(3))
	s.ask("delete", deleteTopics(old.name))
	s.ask("the deleted topic", old.listOffsets(latest, 0))
	fresh := s.topic("t", 1)
	s.ask("the new topic", metadata(fresh.name))
	s.ask("the old id", old.produce(0, batch{}.of(1)))
	s.ask("the old id", old.fetch(0, 0))
	s.ask("the new topic is empty", fresh.fetch(0, 0))
	s.ask("the old batch is no duplicate", fresh.produce(0, batch{producer: p}.of(3)))
	s.ask("the new topic", fresh.listOffsets(latest, 0, 1))
}
