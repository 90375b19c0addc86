package rig

import (
	"strings"
	"testing"
)

// ClusterSecret is the secret of every node that NewMember makes.
const ClusterSecret = "virga-test-cluster"

// NewMember is NewVirga for a node of the cluster whose metadata nodes are at
// peers. It has the cluster port listen, and needs a --bucket among its flags.
func NewMember(t testing.TB, roles, listen string, peers []string, flags ...string) *Virga {
	t.Helper()
	return NewVirga(t, append([]string{
		"--roles", roles, "--cluster-listen", listen, "--peers", strings.Join(peers, ","),
		"--cluster-secret", ClusterSecret, "--memory", "256MiB",
	}, flags...)...)
}
