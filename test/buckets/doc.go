// Package buckets runs the real bucket drivers against real servers on loopback:
// MinIO, fake-gcs-server and Azurite. Its tests need the build tag system.
package buckets
