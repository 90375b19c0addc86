package server

import (
	"context"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/share"
	"virga/metadata/server/internal/state"
	"virga/metadata/server/kv"
)

func (l *leaderState) newShares() *share.Service {
	s := l.server
	return share.NewService(share.Options{
		Propose: func(ctx context.Context, c *metapb.ShareChange) error {
			_, err := l.proposeInTerm(ctx, &metapb.Command{Body: &metapb.Command_ShareChange{ShareChange: c}})
			return err
		},
		Barrier: l.barrier, View: s.view, Query: s.runQuery, FindTopic: state.FindTopic,
		Bounds: func(r kv.Reader, p ids.Partition) (bounds *metapb.Bounds, err error) {
			err = state.WithView(r, func(v *state.View) { bounds = v.Bounds(p) })
			return bounds, err
		},
		Groups: l.groups, Metrics: s.shareMetrics, Logger: s.options.Logger,
	})
}

// serveShare answers a request about share partitions. A serverless node confirms an acknowledgement or
// a delivery, or hands out dead letters, only once the archive has it.
func (l *leaderState) serveShare(ctx context.Context, request *metapb.ShareRequest) (*metapb.ShareReply, error) {
	if err := l.checkLease(ctx, ids.Lease(request.GetLease())); err != nil {
		return nil, err
	}
	reply, mustLast, err := l.shares.Serve(ctx, request)
	if err != nil || !mustLast || !l.server.serverless() {
		return reply, err
	}
	status, err := l.archiver.readStatus()
	if err != nil {
		return nil, fault.OutcomeUnknown.Wrap(err)
	}
	p := l.archiver.progress
	return reply, p.await(ctx, min(l.server.lastGroupChange.Load(), status.LastChanged), p.awaited, true)
}
