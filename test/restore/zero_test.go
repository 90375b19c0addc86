//go:build synctests

package restore

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestClientsOutliveScalingToZero(t *testing.T) {
	onSite(t, func(s *site) {
		n := s.start("a", restore)
		s.write(n.Dial(), "t")
		s.write(n.Dial(), "atomic")
		quick := kgo.MetadataMinAge(100 * time.Millisecond)
		producer := n.Client(quick, kgo.DefaultProduceTopic("t"))
		transactor := n.Client(quick, kgo.DefaultProduceTopic("atomic"), kgo.TransactionalID("id"))
		member := n.Client(quick, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t", "atomic"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		ctx, cancel := context.WithTimeout(s.Context(), 10*time.Minute)
		defer cancel()

		var id string
		for ; id == "" && ctx.Err() == nil; id, _ = member.GroupMetadata() {
			time.Sleep(5 * time.Second)
		}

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
				for _, f := range fetches.Errors() {
					// The client reports that it found no broker, and joins again.
					if _, away := errors.AsType[*kgo.ErrGroupSession](f.Err); !away {
						s.Fatal(f.Err)
					}
				}
				fetches.EachRecord(func(r *kgo.Record) { got[r.Topic] = append(got[r.Topic], string(r.Value)) })
			}
			s.must(member.CommitUncommittedOffsets(ctx))
		}
		last, _ := member.GroupMetadata()
		if want := numbered(0, rounds); !slices.Equal(got["t"], want) || !slices.Equal(got["atomic"], want) || last != id {
			s.Errorf("the member read %q, first as %s and last as %s", got, id, last)
		}
		member.Close()
	})
}
