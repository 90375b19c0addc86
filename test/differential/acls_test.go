//go:build system

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var aclAPIs = []kmsg.Key{kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs}

var accessScenarios = []scenario{
	sweep("acls/disabled", playDisabledACLs, aclAPIs...),
	{name: "quotas", play: playQuotas, sweep: []kmsg.Key{kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas}, alone: true},
}

type (
	acl       = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

const (
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
)

func allow(user string, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl {
	return acl{
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
		ResourceType: kind, ResourceName: name, ResourcePatternType: literal,
	}
}

func createACLs(acls ...acl) *kmsg.CreateACLsRequest { return &kmsg.CreateACLsRequest{Creations: acls} }

func deleteACLs(filters ...aclFilter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

func describeACLs(f aclFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

// aclsOf picks all of a user's ACLs.
func aclsOf(user string) aclFilter {
	return aclFilter{
		Principal: new("User:" + user), ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func changed[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func playDisabledACLs(s *session) {
	s.ask("no authorizer", createACLs(allow("a", kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "t")))
	s.ask("no authorizer", describeACLs(aclsOf("a")))
	s.ask("no authorizer", deleteACLs(aclsOf("a")))
}

func playManageACLs(s *session) {
	user := s.name("user")
	plain, all := allow(user, kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "orders"), aclsOf(user)
	s.ask("of each kind", createACLs(plain, plain,
		changed(plain, func(a *acl) { a.ResourceName = "*" }),
		changed(plain, func(a *acl) { a.ResourceName, a.ResourcePatternType = "ord", prefixed }),
		changed(plain, func(a *acl) { a.ResourceName, a.ResourcePatternType = "orders.eu", prefixed }),
		changed(plain, func(a *acl) { a.Host, a.PermissionType = "10.0.0.1", kmsg.ACLPermissionTypeDeny }),
		changed(plain, func(a *acl) { a.Host = "10.0.0.0/8" }),
		changed(plain, func(a *acl) { a.Host, a.Operation = "a name", kmsg.ACLOperationAll }),
		allow(user, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeGroup, "orders"),
		allow(user, kmsg.ACLOperationDescribeTokens+1, kmsg.ACLResourceTypeTransactionalId, "x"),
		allow(user, kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeDelegationToken, "x"),
		allow(user, kmsg.ACLOperationAlter, kmsg.ACLResourceTypeCluster, "kafka-cluster")))
	s.ask("good and bad", createACLs(plain,
		changed(plain, func(a *acl) { a.ResourceName = "" }),
		changed(plain, func(a *acl) { a.Principal = user }),
		changed(plain, func(a *acl) { a.Host = "10.0.0.0/99" }),
		allow(user, kmsg.ACLOperationAlter, kmsg.ACLResourceTypeCluster, "another")))

	filters := []aclFilter{
		changed(all, func(f *aclFilter) { f.Host = new("10.0.0.1") }),
		changed(all, func(f *aclFilter) { f.Host, f.PermissionType = new("*"), kmsg.ACLPermissionTypeDeny }),
		changed(all, func(f *aclFilter) { f.Operation = kmsg.ACLOperationAll }),
		changed(all, func(f *aclFilter) { f.ResourceType = kmsg.ACLResourceTypeGroup }),
	}
	for pattern := kmsg.ACLResourcePatternTypeAny; pattern <= prefixed; pattern++ {
		for _, name := range []*string{new("orders"), new("ord"), new("*"), nil} {
			filters = append(filters, changed(all, func(f *aclFilter) { f.ResourcePatternType, f.ResourceName = pattern, name }))
		}
	}
	for i, filter := range filters {
		s.ask(fmt.Sprint("filter ", i), describeACLs(filter))
	}
	s.ask("filters that overlap", deleteACLs(filters[:5]...))
	s.ask("what is left", describeACLs(all))
	s.ask("the rest", deleteACLs(all))
	s.ask("nothing", describeACLs(all))
}

func playRestrictedRegex(s *session) {
	s.user = roundUser(maxRounds - 1) // the first is in use by another scenario
	seen, unseen, g := s.topic("seen", 2), s.topic("unseen", 3), s.group("g")
	s.call(createACLs(
		allow(s.user, kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, string(g)),
		allow(s.user, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, seen.name)))

	c := s.consumer("a", g)
	c.conn = clientConn
	s.try("a topic that it may not describe", c.join(unseen))
	c.beat(with(c.join(seen), func(r *heartbeatRequest) { r.SubscribedTopicNames, r.SubscribedTopicRegex = nil, new(s.prefix+".*") }))
	s.settle(2, c)
	s.note("assigned", s.normalize(c.owned))
}
