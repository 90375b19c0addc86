package upkeep

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"virga/internal/fault"
	"virga/internal/metapb"
)

// purgeTopics drops the rows of the deleted topics whose time is up, one bounded
// command at a time.
func (p *Planner) purgeTopics(ctx context.Context) error {
	for after, more := []byte(nil), true; more; {
		var due *metapb.DeletedTopic
		err := p.view(func(v *view) {
			more = false
			scanned := 0
			for d := range v.DeletedTopics(after) {
				if v.purgeable(d) {
					due = d
				} else {
					after = d.GetTopic().GetId()
				}
				if scanned++; due != nil || scanned == pageRows {
					more = true
					return
				}
			}
		})
		if err == nil && due != nil {
			purge := &metapb.PurgeTopic{Id: due.GetTopic().GetId(), DeletedMs: due.GetDeletedMs()}
			err = p.options.Propose(ctx, &metapb.Chore{Body: &metapb.Chore_PurgeTopic{PurgeTopic: purge}})
		}
		if err != nil && !errors.Is(err, fault.UnknownTopic) { // it was brought back just in time
			return err
		}
		if err := sleep(ctx, pagePause); err != nil {
			return err
		}
	}
	return nil
}

func (v *view) purgeable(d *metapb.DeletedTopic) bool {
	return d.GetPurging() ||
		v.now.Sub(time.UnixMilli(d.GetDeletedMs())) >= v.DeleteDelay && v.defaults.Topic(d.GetTopic().GetOverrides()).RemoteDelete
}

func listDeleted(v *view, q *metapb.DeletedTopicsQuery, reply *metapb.JobReply) {
	size := 0
	for d := range v.DeletedTopics(q.GetAfter()) {
		reply.DeletedTopics = append(reply.DeletedTopics, d)
		if size += proto.Size(d); size >= answerBytes {
			return
		}
	}
}
