package cloud

import (
	"context"
	"fmt"

	"cloud.google.com/go/storage"

	"virga/internal/bucket"
)

// Policy implements [bucket.Governed] for GCS. Azure keeps these settings with
// the account, where credentials for data cannot read them.
func (s *store) Policy(ctx context.Context) (policy bucket.Policy, err error) {
	var client *storage.Client
	g, ok := s.provider.(gcs)
	if !ok || !s.blobs.As(&client) {
		return policy, nil
	}
	attrs, err := client.Bucket(g.name).Attrs(ctx)
	if err != nil {
		return policy, err
	}
	policy.Versioning = attrs.VersioningEnabled
	for i, rule := range attrs.Lifecycle.Rules {
		when := rule.Condition
		if rule.Action.Type != storage.DeleteAction || when.Liveness == storage.Archived || when.NumNewerVersions > 0 || when.DaysSinceNoncurrentTime > 0 {
			continue
		}
		if len(when.MatchesPrefix) == 0 {
			when.MatchesPrefix = []string{""}
		}
		for _, prefix := range when.MatchesPrefix {
			policy.Expiry = append(policy.Expiry, bucket.ExpiryRule{Name: fmt.Sprint("number ", i+1), Prefix: prefix})
		}
	}
	return policy, nil
}
