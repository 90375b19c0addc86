package housekeeping

import (
	"context"

	"virga/internal/metapb"
	"virga/metadata"
)

// delete removes objects that the state machine has freed. They can never be
// referred to again, so it does no harm however late it runs.
func (j *job) delete(ctx context.Context, order *metapb.DeleteJob) error {
	if err := j.store.remove(ctx, order.GetSegments()); err != nil {
		return err
	}
	return j.session.ForgetFreed(ctx, order.GetSegments())
}

// sweep tells the leader what is in the bucket. It deletes nothing.
func (j *job) sweep(ctx context.Context) error {
	var page []*metapb.Object
	report := func() error {
		request := &metapb.JobRequest{Body: &metapb.JobRequest_Objects{Objects: &metapb.ReportObjects{Objects: page}}}
		page = nil
		if _, err := j.session.Ask(ctx, j.number, request); err != nil {
			return err
		}
		return j.step(ctx)
	}
	err := j.store.list(ctx, func(o *metapb.Object) error {
		if page = append(page, o); len(page) < metadata.MaxObjects {
			return nil
		}
		return report()
	})
	if err != nil || len(page) == 0 {
		return err
	}
	return report()
}
