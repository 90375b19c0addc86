package restore

import (
	"context"
	"testing"
	"testing/synctest"

	"virga/internal/bucket"
	"virga/internal/node"
)

type hazardous struct{ bucket.Bucket }

func (hazardous) Policy(context.Context) (bucket.Policy, error) {
	return bucket.Policy{Versioning: true, Expiry: []bucket.ExpiryRule{{Name: "tidy-up"}}}, nil
}

func TestANodeWarnsOfABucketThatExpiresOrKeepsObjects(t *testing.T) {
	onSite(t, func(s *site) {
		s.start("a", func(c *node.Config) { c.Bucket = hazardous{c.Bucket} })
		synctest.Wait()
		s.logged("level=WARN", "lifecycle rule", "tidy-up", "has versioning")
	})
}
