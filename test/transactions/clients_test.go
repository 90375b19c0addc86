//go:build system

package transactions

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"virga/test/internal/rig"
)

// Each program, given BROKERS NAME, reads ten records from NAME-in and writes them
// to NAME-out three times, with the offsets of the group NAME: in a transaction
// that it aborts, in one whose producer is fenced, and in one that it commits. It
// prints "fenced" when that is refused, and then what read_committed shows.
func TestOtherClients(t *testing.T) {
	const records = 10
	c := startCluster(t)
	for name, program := range map[string]func(*testing.T) rig.Program{
		"confluent-kafka": func(t *testing.T) rig.Program { return rig.Python(t, "programs/confluent.py") },
		"kafkajs":         func(t *testing.T) rig.Program { return rig.Node(t, "programs/kafkajs.js") },
		"sarama":          func(t *testing.T) rig.Program { return rig.GoClient(t, "sarama-transactions") },
	} {
		t.Run(name, func(t *testing.T) {
			c := *c
			c.t = t
			c.create(name+"-in", 1, nil)
			c.create(name+"-out", 1, nil)
			want := "fenced\n"
			for i := range records {
				c.check(c.kafka.ProduceSync(c.context(), &kgo.Record{Topic: name + "-in", Value: fmt.Append(nil, i)}).FirstErr())
				want += fmt.Sprintln("committed", i)
			}
			if got := rig.Run(t, program(t).Command(t, c.brokers, name)); got != want {
				t.Errorf("it printed:\n%swant:\n%s", got, want)
			}
			if got := c.offsets(name + "-out"); got != 3*(records+1) {
				t.Errorf("the output ends at %d, want three transactions with a marker each", got)
			}
			offsets, err := c.admin.FetchOffsets(kadm.RequireStable(c.context()), name)
			c.check(err)
			if got, _ := offsets.Lookup(name+"-in", 0); got.At != records {
				t.Errorf("the group is at %+v, want %d", got, records)
			}
		})
	}
}
