// Package compaction checks, under the build tag system, that other clients can
// read what compaction writes.
package compaction
