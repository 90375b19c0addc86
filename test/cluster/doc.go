// Package cluster tests one promise of a cluster at a time: under fake time where
// it can (build tag synctests), and otherwise on real processes (system).
// Package fault tests them all at once.
package cluster
