//go:build system

package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"virga/cmd/virga/node/nodetest"
	"virga/internal/testkit/batchtest"
	"virga/test/internal/rig"
)

// registrars is how many registrations fill a registry at once. They share the archive's writes.
const registrars = 128

var registryClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: registrars}}

// registerSchema registers the nth schema, a record of about 300 bytes.
func registerSchema(virga *rig.Virga, subject string, n int) error {
	text := fmt.Sprintf(`{"type":"record","name":"Order","namespace":"shop","doc":"Revision %d of an order.","fields":[{"name":"id","type":"long"},`+
		`{"name":"customer","type":"string"},{"name":"total","type":"double"},{"name":"note","type":["null","string"],"default":null}]}`, n)
	response, err := registryClient.Post(virga.HTTP+"/subjects/"+subject+"/versions", "application/json", strings.NewReader(fmt.Sprintf(`{"schema":%q}`, text)))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("schema %d: %s", n, reply)
	}
	return err
}

// fillRegistry gives each subject ten versions.
func fillRegistry(b *testing.B, virga *rig.Virga, schemas int) {
	var calls errgroup.Group
	calls.SetLimit(registrars)
	for n := range schemas {
		calls.Go(func() error { return registerSchema(virga, fmt.Sprint("s", n%(schemas/10)), n) })
	}
	if err := calls.Wait(); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkSchemaCount compares a node that has 100,000 schemas with one that has 1,000, in turns: the
// CPU time and the elapsed time to start, and to register schemas one after another.
func BenchmarkSchemaCount(b *testing.B) {
	const registrations = 500
	nodes := map[string]*rig.Virga{"few": rig.StartVirga(b), "many": rig.StartVirga(b)}
	fillRegistry(b, nodes["few"], 1000)
	fillRegistry(b, nodes["many"], setting(b, "VIRGA_BENCH_SCHEMAS", 100_000))
	medians(b, func(round int) map[string]float64 {
		m := map[string]float64{}
		for size, virga := range nodes {
			virga.Stop()
			began := time.Now()
			virga.StartPromptly()
			m["start-ms/"+size], m["start-cpu-ms/"+size] = 1000*time.Since(began).Seconds(), 1000*virga.Usage().CPUSeconds
			began = time.Now()
			m["register-cpu-ms/"+size] = 1000.0 / registrations * cpuDuring(func() {
				for n := range registrations {
					if err := registerSchema(virga, fmt.Sprint("s", n%100), -1-round*registrations-n); err != nil {
						b.Fatal(err)
					}
				}
			}, virga.Process)
			m["register-ms/"+size] = 1000 * time.Since(began).Seconds() / registrations
		}
		for _, unit := range []string{"start-ms", "start-cpu-ms", "register-ms", "register-cpu-ms"} {
			m[unit+"-ratio"] = m[unit+"/many"] / m[unit+"/few"]
		}
		return m
	})
}

// BenchmarkSchemaValidation compares the CPU time of writing uncompressed batches to a topic that checks
// ids with that for one that does not, in short turns on one node.
func BenchmarkSchemaValidation(b *testing.B) {
	const batchBytes, turns, inFlight = 512 << 10, 8, 16
	for _, recordBytes := range []int{100, 1024} {
		b.Run(fmt.Sprint(recordBytes, "B"), func(b *testing.B) {
			virga := rig.StartVirga(b, "--set", "merge.after.ms=-1")
			for topic, checks := range map[string]string{"plain": "false", "checked": "true"} {
				rig.Run(b, rig.Command(b, rig.Binary(b), "topic", "create", topic, "-c", "value.schema.id.validation="+checks, "--brokers", virga.Addr))
			}
			if err := registerSchema(virga, "checked-value", 0); err != nil {
				b.Fatal(err)
			}
			socket, err := net.Dial("tcp", virga.Addr)
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = socket.Close() }()
			value := "\x00\x00\x00\x00\x01" + strings.Repeat("x", recordBytes-5)
			conn, records, mib := nodetest.NewConn(b, socket), batchtest.Of(slices.Repeat([]string{value}, batchBytes/recordBytes)...).Bytes(), mebibytes(b, 1024)
			write := func(topic string) {
				requests := slices.Repeat([]kmsg.Request{nodetest.ProduceRequest(topic, 0, records)}, inFlight)
				for range mib << 20 / turns / batchBytes / inFlight {
					conn.Send(requests...)
					for range inFlight {
						if reply := nodetest.Receive[*kmsg.ProduceResponse](conn).Topics[0].Partitions[0]; reply.ErrorCode != 0 {
							b.Fatalf("%s: %+v", topic, reply)
						}
					}
				}
			}
			for range 2 * turns / 3 { // fills the cache
				write("plain")
			}
			medians(b, func(int) map[string]float64 {
				m := map[string]float64{}
				for range turns {
					for _, topic := range []string{"plain", "checked"} {
						m["cpu-s/GiB-"+topic] += cpuDuring(func() { write(topic) }, virga.Process) * 1024 / float64(mib)
					}
				}
				m["ratio"] = m["cpu-s/GiB-checked"] / m["cpu-s/GiB-plain"]
				return m
			})
		})
	}
}
