//go:build system

package bench

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"virga/internal/bucket"
	"virga/internal/bucket/s3"
	"virga/test/internal/rig"
)

// raw returns the MiB/s of plain 8 MiB PUTs and GETs, eight at a time.
func raw(b *testing.B, url string, mib int) (put, get float64) {
	const objectMiB, parallel = 8, 8
	for _, pair := range rig.Credentials() {
		name, value, _ := strings.Cut(pair, "=")
		b.Setenv(name, value)
	}
	store, err := bucket.Open(b.Context(), url, bucket.Options{Drivers: map[string]bucket.Driver{"s3": s3.Open}})
	if err == nil {
		err = bucket.Probe(b.Context(), store)
	}
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	body := make([]byte, objectMiB<<20)
	rand.Read(body)
	rate := func(request func(key string) error) float64 {
		var requests errgroup.Group
		requests.SetLimit(parallel)
		start := time.Now()
		for i := range mib / objectMiB {
			requests.Go(func() error { return request(strconv.Itoa(i)) })
		}
		if err := requests.Wait(); err != nil {
			b.Fatal(err)
		}
		return float64(mib) / time.Since(start).Seconds()
	}
	put = rate(func(key string) error { return store.Put(b.Context(), key, body) })
	get = rate(func(key string) error {
		_, err := store.Get(b.Context(), key, 0, int64(len(body)))
		return err
	})
	return put, get
}

// figures collects each round's measurements, by unit.
type figures map[string][]float64

func (f figures) add(round map[string]float64) {
	for unit, value := range round {
		f[unit] = append(f[unit], value)
	}
}

// report gives the median of each.
func (f figures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, values := range f {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}
