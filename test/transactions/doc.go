// Package transactions tests exactly-once processing with real clients against
// real processes, some of which are killed.
package transactions
