//go:build system

package bench

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"virga/test/internal/rig"
)

// throttledMiB is what a throttled bucket takes in a second.
const throttledMiB = 20

// throttled returns minio behind a link that all uploads share.
func throttled(b *testing.B, minio *rig.MinIO) *rig.MinIO {
	target, err := url.Parse(minio.Endpoint)
	if err != nil {
		b.Fatal(err)
	}
	link := rate.NewLimiter(throttledMiB<<20, 1<<20)
	proxy := httputil.NewSingleHostReverseProxy(target) // keeps Host, which is signed
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = throttledBody{r.Body, link}
		proxy.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	return &rig.MinIO{Process: minio.Process, Endpoint: server.URL}
}

type throttledBody struct {
	io.ReadCloser
	link *rate.Limiter
}

func (t throttledBody) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p[:min(len(p), t.link.Burst())])
	time.Sleep(t.link.ReserveN(time.Now(), n).Delay())
	return n, err
}

// overload hands producers, which never refuse a record, eleven times what a
// throttled bucket takes. It returns the MiB/s that they were given and that the
// node stored, and lasts long enough for the cache to fill as well.
func overload(b *testing.B, virga *rig.Virga) (offered, stored float64) {
	const (
		producers, partitions = 64, 256
		recordBytes           = 16 << 10
		recordsPerSecond      = 11 * throttledMiB << 20 / recordBytes
		records               = 30 * recordsPerSecond
	)
	clients := make([]*kgo.Client, producers)
	for i := range clients {
		var err error
		clients[i], err = kgo.NewClient(kgo.SeedBrokers(virga.Addr), kgo.DefaultProduceTopic("overload"), kgo.MaxBufferedRecords(records),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
		if err != nil {
			b.Fatal(err)
		}
		defer clients[i].Close()
	}
	if _, err := kadm.NewClient(clients[0]).CreateTopic(b.Context(), partitions, -1, nil, "overload"); err != nil {
		b.Fatal(err)
	}
	value := make([]byte, recordBytes)
	rand.Read(value)
	start := time.Now()
	for n := range records {
		time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / recordsPerSecond)))
		clients[n%producers].Produce(b.Context(), &kgo.Record{Partition: int32(n % partitions), Value: value}, nil)
	}
	perSecond := 1 / time.Since(start).Seconds() / (1 << 20)
	offered, stored = records*recordBytes*perSecond, virga.Metric("virga_log_appended_bytes_total")*perSecond
	if offered < 10*throttledMiB || stored == 0 {
		b.Fatalf("%.0f MiB/s were offered and %.0f stored, which is not the overload that was meant", offered, stored)
	}
	return offered, stored
}
