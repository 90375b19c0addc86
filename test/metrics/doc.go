// Package metrics holds what nodes export against the manual, the dashboard and
// the alert rules.
package metrics
