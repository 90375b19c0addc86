package bucket

import (
	"context"
	"fmt"
	"strings"
)

// Policy is what a bucket does to objects by itself.
type Policy struct {
	Versioning bool
	// Expiry has the enabled rules that delete current objects, or move them to
	// where they cannot be read.
	Expiry []ExpiryRule
}

// ExpiryRule applies to the keys that start with Prefix.
type ExpiryRule struct{ Name, Prefix string }

// Governed is a bucket that can report its policy. It returns as much of that as
// it could read, also with an error.
type Governed interface {
	Policy(ctx context.Context) (Policy, error)
}

func policyOf(ctx context.Context, b Bucket) (Policy, error) {
	if g, ok := b.(Governed); ok {
		return g.Policy(ctx)
	}
	return Policy{}, nil
}

func (r *resilient) Policy(ctx context.Context) (Policy, error) { return policyOf(ctx, r.inner) }

// Policy leaves out the rules that cannot reach below the prefix.
func (p prefixed) Policy(ctx context.Context) (Policy, error) {
	whole, err := policyOf(ctx, p.inner)
	policy := Policy{Versioning: whole.Versioning}
	for _, rule := range whole.Expiry {
		if strings.HasPrefix(p.prefix, rule.Prefix) || strings.HasPrefix(rule.Prefix, p.prefix) {
			policy.Expiry = append(policy.Expiry, ExpiryRule{Name: rule.Name, Prefix: rule.Prefix[min(len(rule.Prefix), len(p.prefix)):]})
		}
	}
	return policy, err
}

// Hazards returns a warning for each way in which the bucket works against Virga.
// After an error there may be more. It makes one attempt.
func Hazards(ctx context.Context, b Bucket) (warnings []string, err error) {
	policy, err := policyOf(ctx, b)
	for _, rule := range policy.Expiry {
		warnings = append(warnings, fmt.Sprintf(
			"the bucket's lifecycle rule %q expires or archives objects, which can lose records: remove it, and set retention.ms on topics", rule.Name))
	}
	if policy.Versioning {
		warnings = append(warnings, "the bucket has versioning, so deleted records stay in it as old versions: turn it off, or add a rule that expires noncurrent versions")
	}
	return warnings, err
}
