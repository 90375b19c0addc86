//go:build system

package differential

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var classicAPIs = []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups, kmsg.ListGroups}

var classicScenarios = []scenario{
	sweep("classic/rebalance", playRebalance, classicAPIs...),
	sweep("classic/refusals", playClassicRefusals, classicAPIs...),
	sweep("classic/static", playStaticMember),
}

// A member speaks the classic protocol on a connection of its own.
type member struct {
	s          *session
	name       string
	group      group
	topic      topic
	id         string
	instance   *string
	generation int32
}

func (s *session) member(name string, g group, t topic) *member {
	return &member{s: s, name: name, group: g, topic: t}
}

func (m member) joinRequest() *kmsg.JoinGroupRequest {
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{m.topic.name}}).AppendTo(nil)
	return &kmsg.JoinGroupRequest{
		Group: string(m.group), MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: foreverMillis, RebalanceTimeoutMillis: foreverMillis,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}, {Name: m.name, Metadata: subscription}},
	}
}

// join sends a join that will wait for the rebalance, after getting a member id
// where the version asks for that. The function that it returns takes the reply.
func (m *member) join(label string) func() {
	if m.id == "" && m.instance == nil && m.s.version(kmsg.JoinGroup) >= 4 {
		m.id = m.s.ask(label+", for an id", m.joinRequest()).(*kmsg.JoinGroupResponse).MemberID
	}
	reply := m.s.send(m.name, m.joinRequest())
	return func() {
		resp := reply.record(label).(*kmsg.JoinGroupResponse)
		m.id, m.generation = resp.MemberID, resp.Generation
	}
}

// sync gives the nth of members the nth partition.
func (m member) sync(members ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: string(m.group), Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for i, to := range members {
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic.name, Partitions: []int32{int32(i)}}}}
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.id, MemberAssignment: assignment.AppendTo(nil)})
	}
	return req
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: string(m.group), Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m member) leave() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Group: string(m.group), MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func (m member) commit(offset int64) *kmsg.OffsetCommitRequest {
	req := m.group.commit(m.topic, offset, 0)
	req.Generation, req.MemberID, req.InstanceID = m.generation, m.id, m.instance
	return req
}

func (m *member) awaitRebalance() {
	m.s.await("a rebalance", func() bool {
		return m.s.call(m.heartbeat()).(*kmsg.HeartbeatResponse).ErrorCode == kerr.RebalanceInProgress.Code
	})
}

func playRebalance(s *session) {
	t, g := s.topic("t", 2), s.group("g")
	a, b := s.member("a", g, t), s.member("b", g, t)
	look := func(state string) {
		s.ask(state, a.heartbeat())
		s.ask(state, a.commit(1))
		s.ask(state, g.describe())
		s.list(state, &kmsg.ListGroupsRequest{})
	}
	a.join("the first member")()
	look("before the first sync")
	s.ask("the first member", a.sync(a))
	look("stable")

	joined := b.join("the second member")
	a.awaitRebalance()
	s.ask("during a rebalance", a.sync(a))
	s.ask("during a rebalance", a.commit(2))
	a.join("the leader again")()
	joined()
	synced := s.send(b.name, b.sync())
	s.ask("the leader", a.sync(a, b))
	synced.record("the follower")
	look("two members")
	s.ask("the follower again", b.sync())
	b.join("the follower again, unchanged")()
	s.list("stable groups", &kmsg.ListGroupsRequest{StatesFilter: []string{"stable"}, TypesFilter: []string{"Classic"}})
	s.list("empty groups", &kmsg.ListGroupsRequest{StatesFilter: []string{"Empty"}})
	s.list("groups of another type", &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}})

	s.ask("the leader", a.leave())
	s.ask("after the leader left", b.heartbeat())
	b.join("the new leader")()
	s.ask("assigning nothing", b.sync())
	s.ask("the last member", b.leave())
	look("empty")
	s.ask("what was committed", g.allOffsets())
	s.ask("empty", g.delete())
}

func playClassicRefusals(s *session) {
	t, g := s.topic("t", 1), s.group("g")
	a, b := s.member("a", g, t), s.member("b", g, t)
	type join = kmsg.JoinGroupRequest
	s.ask("a short session", with(b.joinRequest(), func(r *join) { r.SessionTimeoutMillis = 5999 }))
	s.ask("a long session", with(b.joinRequest(), func(r *join) { r.SessionTimeoutMillis = 1_800_001 }))
	a.join("a member")()
	s.ask("a member", a.sync(a))
	s.ask("no protocols", with(b.joinRequest(), func(r *join) { r.Protocols = nil }))
	s.ask("no protocol in common", with(b.joinRequest(), func(r *join) { r.Protocols = r.Protocols[1:] }))
	s.ask("another protocol type", with(b.joinRequest(), func(r *join) { r.ProtocolType = "connect" }))
	s.ask("another protocol", with(a.sync(), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("other") }))

	stale, stranger, lost, nameless := *a, *a, *a, *a
	stale.generation++
	stranger.id, lost.group, nameless.group = "stranger", s.group("unknown"), ""
	for _, c := range []struct {
		label string
		member
	}{{"another generation", stale}, {"an unknown member", stranger}, {"an unknown group", lost}, {"no group name", nameless}} {
		s.ask(c.label, c.heartbeat())
		s.ask(c.label, c.sync())
		s.ask(c.label, c.commit(1))
		if c.member != stale {
			s.ask(c.label, c.joinRequest())
			s.ask(c.label, c.leave())
		}
	}
	s.ask("from outside a live group", g.commit(t, 1, 0))
	s.ask("a subscribed topic", g.deleteOffsets(t, 0))
	s.ask("another topic", g.deleteOffsets(s.topic("u", 1), 0))
	s.ask("a live group", g.delete())
	s.ask("known and unknown groups", &kmsg.DescribeGroupsRequest{Groups: []string{string(g), string(lost.group)}, IncludeAuthorizedOperations: true})
	s.ask("at last", a.leave())
}

func playStaticMember(s *session) {
	t, g := s.topic("t", 1), s.group("g")
	old, successor := s.member("a", g, t), s.member("a", g, t)
	old.instance, successor.instance = new("one"), new("one")
	old.join("a static member")()
	s.ask("a static member", old.sync(old))
	successor.join("the same instance again")()
	s.ask("the same instance again", successor.sync())
	s.ask("the old id", old.heartbeat())
	s.ask("the old id", old.sync())
	s.ask("the old id", old.commit(1))
	s.ask("the old id", old.joinRequest())
	s.ask("the old id", old.leave())
	s.ask("the new id", successor.commit(2))
	s.ask("one member", g.describe())
	s.ask("by instance alone", &kmsg.LeaveGroupRequest{Group: string(g), Members: []kmsg.LeaveGroupRequestMember{
		{InstanceID: new("one")}, {InstanceID: new("unknown")},
	}})
	s.ask("empty", g.describe())
}
