// Package share keeps the share partitions of Kafka's share groups (KIP-932): which records each
// group has finished, which are locked by whom, and how often each has been delivered. Start with
// [Service] here, then exchange.go, and then partition.go for the states of a record.
//
// The leader holds no records. A gateway looks at the batches ahead and offers their offsets, the
// leader chooses among them, and the gateway then sends the bytes. Package group has the members.
package share

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/group"
	"virga/metadata/server/kv"
)

// Options is what a Service needs from the metadata leader. It is valid for one Raft term.
type Options struct {
	// Propose makes a change durable, after those proposed before it, and only in this term. After an
	// error it may still apply.
	Propose func(context.Context, *metapb.ShareChange) error
	// Barrier returns nil once View shows all that was committed before the call.
	Barrier func(context.Context) error
	View    func(func(kv.Reader) error) error
	Query   func(*metapb.Query) (*metapb.Answer, error)
	// FindTopic and Bounds read the rows of package state. deleted is set until a topic is purged.
	FindTopic func(kv.Reader, ids.Topic) (topic *metapb.Topic, deleted bool, err error)
	Bounds    func(kv.Reader, ids.Partition) (*metapb.Bounds, error)
	Groups    *group.Coordinator
	Metrics   *Metrics
	Logger    *slog.Logger
}

// Service answers for all share partitions during one term of a metadata leader.
//
// A request changes the partitions in memory at once. Run then writes the changed rows through Raft,
// a round at a time, and requests that arrive during a round share the next. A reply waits for the
// round that has its changes. So:
//
//   - A confirmed acknowledgement is durable.
//   - A record is delivered only once its lock and delivery count are durable. A deposed leader thus
//     delivers nothing, and the next one honours every lock.
//
// If a round fails, memory is dropped and rows are read again as they are needed.
type Service struct {
	Options
	// started is closed once the service first has memory, or Run has ended.
	started chan struct{}
	wake    chan struct{}
	// anyLetters saves most callers of LettersWaiting the lock.
	anyLetters atomic.Bool

	mu sync.Mutex
	// memory is nil before the start, during a reload and after Run.
	memory *memory
}

// NewService returns a Service that answers once Run is called.
func NewService(o Options) *Service {
	return &Service{Options: o, started: make(chan struct{}), wake: make(chan struct{}, 1)}
}

// Serve answers a gateway. mustLast reports whether the gateway will act on rows that were just written,
// so that a restore should not undo them.
func (s *Service) Serve(ctx context.Context, request *metapb.ShareRequest) (reply *metapb.ShareReply, mustLast bool, err error) {
	switch body := request.GetBody().(type) {
	case *metapb.ShareRequest_Exchange:
		reply, mustLast, err = s.exchange(ctx, body.Exchange)
	case *metapb.ShareRequest_TakeLetters:
		reply = &metapb.ShareReply{}
		reply.Letters, err = s.takeLetters(ctx)
		// A restore could replay the letters, so it must not undo the rejections that they stand for.
		mustLast = reply.GetLetters() != nil
	case *metapb.ShareRequest_ReportLetters:
		reply, err = &metapb.ShareReply{}, s.reportLetters(ctx, body.ReportLetters)
	default:
		err = fault.InvalidRequest.New("the request is unknown to the metadata leader's release")
	}
	if err != nil {
		return nil, false, err
	}
	reply.LettersWaiting = s.LettersWaiting()
	return reply, mustLast, nil
}

var errNotRunning = fault.Unavailable.New("the share partitions are being loaded")

// withMemory calls use under the lock.
func (s *Service) withMemory(ctx context.Context, use func(*memory) error) error {
	select {
	case <-s.started:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory == nil || ctx.Err() != nil {
		return errNotRunning
	}
	return use(s.memory)
}

// readGroup returns a share group as it is stored.
func (s *Service) readGroup(id string) (g group.ShareGroup, found bool, err error) {
	err = s.View(func(r kv.Reader) (err error) {
		g, found, err = group.ReadShareGroup(r, id)
		return err
	})
	return g, found, err
}
