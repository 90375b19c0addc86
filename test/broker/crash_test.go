//go:build system

package broker

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

func TestTwentyKillsLoseAndRepeatNothing(t *testing.T) {
	for name, flags := range map[string]func(*testing.T) []string{
		"directory": func(*testing.T) []string { return nil },
		"minio": func(t *testing.T) []string {
			return []string{"--bucket", rig.StartMinIO(t).BucketURL("kills"), "--flush-interval", "20ms"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			virga := rig.StartVirga(t, flags(t)...)
			l := startLoad(t, virga.Addr, 200, 100*time.Microsecond)
			random := rand.New(rand.NewPCG(20, 9))
			for range 20 {
				l.progress(100)
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				virga.Kill()
				virga.Start()
			}
			l.progress(100)
			l.verify()
		})
	}
}

func TestABucketOutageStopsAcknowledgementsAndNothingElse(t *testing.T) {
	const memory = 256 << 20
	minio := rig.StartMinIO(t)
	virga := rig.StartVirga(t, "--bucket", minio.BucketURL("outage"), "--memory", "256MiB")
	// The producer is willing to have far more unanswered than the broker may hold.
	l := startLoad(t, virga.Addr, 100<<10, time.Millisecond, kgo.MaxBufferedRecords(4000))
	l.progress(100)

	minio.Kill()
	time.Sleep(3 * time.Second) // for the replies to what had been stored
	before := l.acked.Load()
	rig.Eventually(t, func() error {
		if resident := virga.Metric("process_resident_memory_bytes"); resident > memory*1.25 {
			t.Fatalf("%.0f bytes are resident with a budget of %d", resident, memory)
		}
		if err := rig.Answers(virga.HTTP + "/healthz")(); err != nil {
			t.Fatal(err)
		}
		if virga.Metric("virga_log_voided_segments_total") == 0 {
			return errors.New("no upload has been given up")
		}
		return nil
	})
	if after := l.acked.Load(); after != before {
		t.Errorf("%d records were acknowledged with no bucket", after-before)
	}

	minio.Start()
	l.progress(100)
	l.verify()
}
