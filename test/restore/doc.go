// Package restore tests the archive and --restore: on whole nodes under fake
// time, and with the build tag system on real processes and MinIO.
package restore
