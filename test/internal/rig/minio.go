package rig

import (
	"net/url"
	"testing"
)

// MinIO is an S3 server that accepts AccessKey and SecretKey.
type MinIO struct {
	*Process
	Endpoint string // as http://host:port
	DataDir  string
}

// StartMinIO runs an empty MinIO. It has no console and calls nobody.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	addr := FreeAddr(t)
	m := &MinIO{Endpoint: "http://" + addr, DataDir: t.TempDir()}
	m.Process = NewProcess(t, Answers(m.Endpoint+"/minio/health/cluster"), Tool(t, "minio"),
		"server", "--quiet", "--address", addr, "--certs-dir", t.TempDir(), m.DataDir)
	m.Env = []string{
		"MINIO_ROOT_USER=" + AccessKey,
		"MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_BROWSER=off",
		"MINIO_UPDATE=off",
		"MINIO_CALLHOME_ENABLE=off",
		"MINIO_PROMETHEUS_AUTH_TYPE=public",
	}
	m.Start()
	return m
}

// BucketURL returns a value for --bucket, with which Virga makes the bucket if
// it is missing. Children have the keys already; see Credentials.
func (m *MinIO) BucketURL(name string) string {
	return "s3://" + name + "?" + url.Values{
		"endpoint":       {m.Endpoint},
		"region":         {Region},
		"use_path_style": {"true"},
		"create_bucket":  {"true"},
	}.Encode()
}
