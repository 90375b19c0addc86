//go:build system

package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type quotaEntity = []kmsg.AlterClientQuotasRequestEntryEntity

// entity takes an empty name for the default.
func entity(kind, name string) quotaEntity {
	if name == "" {
		return quotaEntity{{Type: kind}}
	}
	return quotaEntity{{Type: kind, Name: &name}}
}

// alterQuota takes "key=value" to set a quota, and "-key" to remove one.
func alterQuota(of quotaEntity, edits ...string) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Entity: of}
	for _, edit := range edits {
		key, text, sets := strings.Cut(strings.TrimPrefix(edit, "-"), "=")
		value, _ := strconv.ParseFloat(text, 64)
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value, Remove: !sets})
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func quotaPart(kind string, match kmsg.QuotasMatchType, name *string) kmsg.DescribeClientQuotasRequestComponent {
	return kmsg.DescribeClientQuotasRequestComponent{EntityType: kind, MatchType: match, Match: name}
}

func describeQuotas(strict bool, parts ...kmsg.DescribeClientQuotasRequestComponent) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: parts, Strict: strict}
}

func playQuotas(s *session) {
	const exact, fallback, anyName = kmsg.QuotasMatchTypeExact, kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny
	user, client := s.name("user"), s.name("client")
	set, unset := &kmsg.AlterClientQuotasRequest{}, &kmsg.AlterClientQuotasRequest{}
	for _, u := range []quotaEntity{entity("user", user), entity("user", ""), nil} {
		for _, c := range []quotaEntity{entity("client-id", client), entity("client-id", ""), nil} {
			of := slices.Concat(u, c)
			set.Entries = append(set.Entries, alterQuota(of, fmt.Sprint("producer_byte_rate=", 1_000_000_000+len(set.Entries)), "consumer_byte_rate=2e9").Entries...)
			unset.Entries = append(unset.Entries, alterQuota(of, "-producer_byte_rate", "-consumer_byte_rate").Entries...)
		}
	}
	s.ask("every kind of entity, and none", set)

	own := entity("user", user)
	for _, edit := range []string{"producer_byte_rate=0", "producer_byte_rate=-1", "producer_byte_rate=1.5", "producer_byte_rate=1e30", "no_such_rate=1", "-consumer_byte_rate"} {
		s.ask(edit, alterQuota(own, edit))
	}
	s.ask("a key twice", alterQuota(own, "producer_byte_rate=5", "producer_byte_rate=6"))
	s.ask("an unknown type", alterQuota(entity("group", "g"), "producer_byte_rate=5"))
	s.ask("a dry run", with(alterQuota(own, "producer_byte_rate=5"), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	s.ask("request time", with(alterQuota(own, "request_percentage=50"), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))

	for i, parts := range [][]kmsg.DescribeClientQuotasRequestComponent{
		nil,
		{quotaPart("user", exact, &user)},
		{quotaPart("user", fallback, nil)},
		{quotaPart("client-id", anyName, nil)},
		{quotaPart("user", anyName, nil), quotaPart("client-id", exact, &client)},
		{quotaPart("ip", anyName, nil)},
		{quotaPart("ip", anyName, nil), quotaPart("user", anyName, nil)},
		{quotaPart("user", anyName, nil), quotaPart("user", fallback, nil)},
		{quotaPart("user", exact, nil)},
		{quotaPart("group", anyName, nil)},
	} {
		s.ask(fmt.Sprint("filter ", i), describeQuotas(false, parts...))
		s.ask(fmt.Sprint("strict filter ", i), describeQuotas(true, parts...))
	}
	s.ask("remove them", unset)
	s.ask("none left", describeQuotas(false))
}
