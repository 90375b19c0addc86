package node

import (
	"context"

	"virga/internal/bucket"
	"virga/objectlog/housekeeping"
)

// keepHouse takes jobs from the metadata leader until the node stops.
func (n *Node) keepHouse() {
	c, m := n.config, n.memory
	n.running.Go(n.warnOfHazards)
	housekeeping.Run(n.ctx, housekeeping.Options{
		Cluster: n.cluster, Properties: c.Properties, Metadata: n.client, Bucket: c.Bucket, Storage: n.storage, Cache: n.cache,
		Memory: m.jobs, Throttle: n.log.Throttle,
		Busy:   func() bool { return m.requests.Waiting()+m.buffers.Waiting()+m.replies.Waiting() > 0 },
		Logger: c.Logger, Registerer: c.Registerer,
	})
}

// warnOfHazards needs rights that nothing else does, so lacking them is no fault.
func (n *Node) warnOfHazards() {
	ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
	defer cancel()
	warnings, err := bucket.Hazards(ctx, n.config.Bucket)
	for _, warning := range warnings {
		n.config.Logger.Warn(warning)
	}
	if err != nil && n.ctx.Err() == nil {
		n.config.Logger.Info("cannot tell whether the bucket has versioning or lifecycle rules", "error", err)
	}
}
