//go:build system

package differential

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var consumerAPIs = []kmsg.Key{kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe}

var consumerScenarios = []scenario{
	sweep("consumer/reconcile", playReconcile, consumerAPIs...),
	sweep("consumer/refusals", playConsumerRefusals, consumerAPIs...),
	sweep("consumer/static", playStaticConsumer),
	sweep("consumer/regex", playRegex),
	sweep("consumer/from-classic", playFromClassic),
}

const leaveEpoch, staticLeaveEpoch = -1, -2

type heartbeatRequest = kmsg.ConsumerGroupHeartbeatRequest

// A consumer speaks the protocol of KIP-848. A coordinator may compute an
// assignment some heartbeats after its cause, so scenarios record where a group
// settles and not each heartbeat on the way.
type consumer struct {
	s *session
	// conn, if set, is where it beats.
	conn  string
	group group
	id    string
	epoch int32
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (s *session) consumer(name string, g group) *consumer {
	return &consumer{s: s, group: g, id: s.name(name), owned: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}
}

func (c *consumer) heartbeatAt(epoch int32) *heartbeatRequest {
	return &heartbeatRequest{Group: string(c.group), MemberID: c.id, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

func (c *consumer) join(t topic) *heartbeatRequest {
	req := c.heartbeatAt(0)
	req.RebalanceTimeoutMillis, req.ServerAssignor = foreverMillis, new("range")
	req.SubscribedTopicNames, req.Topics = []string{t.name}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	return req
}

// beat sends a heartbeat that must succeed, and obeys the reply.
func (c *consumer) beat(req *heartbeatRequest) {
	reply, err := c.s.send(cmp.Or(c.conn, "unrecorded"), req).wait()
	must(err)
	resp := reply.(*kmsg.ConsumerGroupHeartbeatResponse)
	must(kerr.ErrorForCode(resp.ErrorCode))
	c.epoch = resp.MemberEpoch
	if resp.Assignment != nil {
		c.owned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, t := range resp.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func (c *consumer) acknowledge() {
	c.beat(with(c.heartbeatAt(c.epoch), func(r *heartbeatRequest) { r.Topics = c.owned }))
}

func (c *consumer) partitions() (count int) {
	for _, t := range c.owned {
		count += len(t.Partitions)
	}
	return count
}

func (c *consumer) commit(t topic, epoch int32) kmsg.Request {
	return with(c.group.commit(t, 1, 0), func(r *kmsg.OffsetCommitRequest) { r.MemberID, r.Generation = c.id, epoch })
}

func (g group) describeConsumers() *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{string(g)}}
}

// settle beats until the group is stable and its consumers own that many partitions.
func (s *session) settle(partitions int, consumers ...*consumer) {
	s.await("a stable group", func() bool {
		owned := 0
		for _, c := range consumers {
			c.acknowledge()
			owned += c.partitions()
		}
		described := s.call(consumers[0].group.describeConsumers()).(*kmsg.ConsumerGroupDescribeResponse)
		return owned == partitions && described.Groups[0].State == "Stable"
	})
}

func playReconcile(s *session) {
	t, g := s.topic("t", 4), s.group("g")
	a, b := s.consumer("a", g), s.consumer("b", g)
	a.beat(with(a.join(t), func(r *heartbeatRequest) { r.RackID = new("rack") }))
	s.settle(4, a)
	s.ask("one member", g.describeConsumers())
	s.ask("nothing new", a.heartbeatAt(a.epoch))
	s.ask("a full heartbeat", with(a.join(t), func(r *heartbeatRequest) { r.MemberEpoch, r.Topics = a.epoch, a.owned }))

	b.beat(b.join(t))
	s.await("a revocation", func() bool {
		a.beat(a.heartbeatAt(a.epoch))
		return a.partitions() == 2
	})
	b.acknowledge()
	s.note("partitions given before they were released", b.partitions())
	s.ask("while revoking", a.commit(t, a.epoch))
	s.list("while revoking", &kmsg.ListGroupsRequest{})
	s.settle(4, a, b)
	s.ask("two members", g.describeConsumers())
	s.ask("a consumer group", g.describe())

	s.call(t.grow(6))
	s.settle(6, a, b)
	s.ask("more partitions", g.describeConsumers())
	s.ask("leave", a.heartbeatAt(leaveEpoch))
	s.settle(6, b)
	s.ask("one member left", g.describeConsumers())
	s.ask("the last one leaves", b.heartbeatAt(leaveEpoch))
	s.list("empty", &kmsg.ListGroupsRequest{})
	s.ask("empty", g.delete())
}

func playConsumerRefusals(s *session) {
	t, g := s.topic("t", 1), s.group("g")
	a, stranger := s.consumer("a", g), s.consumer("stranger", g)
	s.ask("an unknown group", a.heartbeatAt(1))
	s.ask("an unknown group", g.describeConsumers())
	refused := func(label string, change func(*heartbeatRequest)) { s.ask(label, with(a.join(t), change)) }
	refused("no group name", func(r *heartbeatRequest) { r.Group = "" })
	refused("no rebalance timeout", func(r *heartbeatRequest) { r.RebalanceTimeoutMillis = -1 })
	refused("no subscription", func(r *heartbeatRequest) { r.SubscribedTopicNames = nil })
	refused("null partitions", func(r *heartbeatRequest) { r.Topics = nil })
	refused("an unknown assignor", func(r *heartbeatRequest) { r.ServerAssignor = new("nonsense") })
	refused("an empty instance id", func(r *heartbeatRequest) { r.InstanceID = new("") })
	refused("an empty rack", func(r *heartbeatRequest) { r.RackID = new("") })
	refused("epoch -3", func(r *heartbeatRequest) { r.MemberEpoch = -3 })
	refused("a static leave with no instance id", func(r *heartbeatRequest) { r.MemberEpoch = staticLeaveEpoch })
	if s.version(kmsg.ConsumerGroupHeartbeat) >= 1 {
		refused("no member id", func(r *heartbeatRequest) { r.MemberID = "" })
		refused("a bad regex", func(r *heartbeatRequest) { r.SubscribedTopicRegex = new("[") })
	}

	a.beat(a.join(t))
	s.settle(1, a)
	s.ask("an unknown member", stranger.heartbeatAt(a.epoch))
	s.ask("an unknown member leaves", stranger.heartbeatAt(leaveEpoch))
	s.ask("an unknown member", stranger.commit(t, a.epoch))
	s.ask("a later epoch", a.commit(t, a.epoch+1))
	s.ask("an earlier epoch", a.commit(t, a.epoch-1))
	s.ask("from outside a live group", g.commit(t, 1, 0))
	fetchAs := func(id string, epoch int32) kmsg.Request {
		return with(g.offsets(t, 0), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = &id, epoch })
	}
	s.ask("a member", fetchAs(a.id, a.epoch))
	s.ask("a later epoch", fetchAs(a.id, a.epoch+1))
	s.ask("an unknown member", fetchAs(stranger.id, a.epoch))
	s.ask("a subscribed topic", g.deleteOffsets(t, 0))
	s.ask("a live group", g.delete())
	s.ask("authorized operations", with(g.describeConsumers(), func(r *kmsg.ConsumerGroupDescribeRequest) { r.IncludeAuthorizedOperations = true }))
	s.ask("a later epoch", a.heartbeatAt(a.epoch+1))
	s.ask("at last", a.heartbeatAt(leaveEpoch))
}

func playStaticConsumer(s *session) {
	t, g := s.topic("t", 2), s.group("g")
	old, successor := s.consumer("old", g), s.consumer("successor", g)
	static := func(r *heartbeatRequest) { r.InstanceID = new("one") }
	old.beat(with(old.join(t), static))
	s.settle(2, old)
	s.ask("an instance in use", with(successor.join(t), static))
	s.ask("leave for a while", with(old.heartbeatAt(staticLeaveEpoch), static))
	s.ask("while it is away", g.describeConsumers())
	s.ask("the instance returns", with(successor.join(t), static))
	s.ask("the old id", with(old.heartbeatAt(old.epoch), static))
	s.ask("leave for good", with(successor.heartbeatAt(leaveEpoch), static))
}

func playRegex(s *session) {
	first, second, g := s.topic("in-1", 2), s.topic("in-2", 2), s.group("g")
	s.topic("in-1-not", 1)
	a, b := s.consumer("a", g), s.consumer("b", g)
	for _, c := range []*consumer{a, b} {
		c.beat(with(c.join(first), func(r *heartbeatRequest) {
			r.ServerAssignor, r.SubscribedTopicNames = new("uniform"), []string{}
			r.SubscribedTopicRegex = new(regexp.QuoteMeta(s.prefix) + "in-[0-9]")
		}))
	}
	s.settle(4, a, b)
	// Which member gets which partition is the assignor's choice.
	s.note("partitions of each", []int{a.partitions(), b.partitions()})
	s.note("a topic that does not match", slices.ContainsFunc(slices.Concat(a.owned, b.owned), func(t kmsg.ConsumerGroupHeartbeatRequestTopic) bool {
		return t.TopicID != first.id && t.TopicID != second.id
	}))
	s.ask("leave", a.heartbeatAt(leaveEpoch))
	s.ask("leave", b.heartbeatAt(leaveEpoch))
}

func playFromClassic(s *session) {
	t, g := s.topic("t", 2), s.group("g")
	old, modern := s.member("old", g, t), s.consumer("new", g)
	old.join("a classic member")()
	s.ask("a classic member", old.sync(old))
	s.ask("a classic member", old.commit(3))
	s.ask("a classic group", g.describeConsumers())

	modern.beat(modern.join(t))
	s.await("a rebalance", func() bool {
		modern.acknowledge()
		return s.call(old.heartbeat()).(*kmsg.HeartbeatResponse).ErrorCode == kerr.RebalanceInProgress.Code
	})
	old.join("in a consumer group")()
	s.ask("in a consumer group", old.heartbeat())
	s.note("the sync's error", s.call(old.sync()).(*kmsg.SyncGroupResponse).ErrorCode)
	s.settle(1, modern)
	s.list("both protocols", &kmsg.ListGroupsRequest{})
	s.ask("the classic member", old.leave())
	s.settle(2, modern)
	s.ask("after the move", g.describeConsumers())
	s.ask("after the move", g.allOffsets())
	s.ask("leave", modern.heartbeatAt(leaveEpoch))
}
