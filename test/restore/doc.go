// Package restore tests the archive and --restore on whole nodes under fake time.
package restore
