//go:build synctests

package restore

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"virga/internal/node/nodetest"
)

func TestClientsOutliveScalingToZero(t *testing.T) {
	onSite(t, func(s *site) {
		n := s.start("a", restore)
		s.write(n.Dial(), "t")
		s.write(n.Dial(), "atomic")
		var assignments atomic.Int32
		quick := kgo.MetadataMinAge(100 * time.Millisecond)
		producer := n.Client(quick, kgo.DefaultProduceTopic("t"))
		transactor := n.Client(quick, kgo.DefaultProduceTopic("atomic"), kgo.TransactionalID("id"))
		member := n.Client(quick, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t", "atomic"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { assignments.Add(1) }))
		ctx, cancel := context.WithTimeout(s.Context(), 10*time.Minute)
		defer cancel()

		const rounds = 4
		got := map[string][]string{}
		for round := range rounds {
			value := strconv.Itoa(round)
			s.must(producer.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
			s.must(transactor.BeginTransaction())
			s.must(transactor.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())

			n.Stop()
			time.Sleep(5 * time.Second)
			n = s.start("a", restore)

			s.must(transactor.EndTransaction(ctx, kgo.TryCommit))
			for len(got["t"]) <= round || len(got["atomic"]) <= round {
				fetches := member.PollFetches(ctx)
				s.must(fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { got[r.Topic] = append(got[r.Topic], string(r.Value)) })
			}
			s.must(member.CommitUncommittedOffsets(ctx))
		}
		if want := numbered(0, rounds); !slices.Equal(got["t"], want) || !slices.Equal(got["atomic"], want) || assignments.Load() != 1 {
			s.Errorf("the member read %q over %d assignments", got, assignments.Load())
		}
		member.Close()
	})
}

func TestManyStartsLeaveAShortArchive(t *testing.T) {
	onSite(t, func(s *site) {
		values := numbered(0, 200)
		var n *nodetest.Node
		for _, value := range values {
			n = s.start("a", restore)
			s.write(n.Dial(), "t", value)
			time.Sleep(2 * time.Second)
			n.Stop()
		}
		if kept := len(s.bucket.Objects(links)); kept > 520 {
			s.Errorf("%d links are kept", kept)
		}
		s.holds(s.replace(n), "t", values...)
	})
}
