package gateway

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/gateway/internal/wire"
	"virga/internal/access"
	"virga/internal/budget"
	"virga/metadata"
	"virga/objectlog"
)

// requestTimeout limits how long a request waits for the metadata tier. It is longer than a Raft
// election, and shorter than clients' own timeouts, so that they get a retriable error.
const requestTimeout = 10 * time.Second

// call is the state of one request, from when it is decoded until its reply is sent.
type call struct {
	conn    *conn
	frame   *wire.Frame
	api     *api
	request kmsg.Request
	arrived time.Time
	// client is whose memory the call uses, and requestBytes how much of Options.Requests it took.
	client       budget.Client
	requestBytes int64
	// needsReply is set if the client expects a reply, so the call counts in conn.pendingReplies.
	needsReply bool

	// ctx ends requestTimeout after the handler starts. It is nil for a Produce, which has its own
	// deadline.
	ctx context.Context
	// finish is set for a Produce, which starts as soon as it is read. It waits for the result.
	finish func() kmsg.Response
	// handled is set for a request that may change state, and is closed when its handler returns.
	handled chan struct{}
	// appendDone is set for a Produce, and is closed when every batch has its result. The frame's
	// share of the memory budget is held until then. The log owns the frame's bytes, and frees
	// them.
	appendDone <-chan struct{}
	// rereadCatalogs caches the linearizable reads that recheckIfUnknownTopic has made for this call.
	rereadCatalogs map[topicRef]*metadata.Catalog

	// rights is what the ACLs allow the client. rightsFresh is set once rightsAllow has tried a
	// linearizable read of them, which it does at most once for each call.
	rights      access.Rights
	rightsFresh bool
	// rightsErr is why that read failed. From then on the rights allow nothing.
	rightsErr error

	// replyMemory is what reserveReplyMemory has reserved, and slowShare the same bytes of
	// slowReplies if the client reads slowly.
	replyMemory, slowShare *budget.Grant
	// listing is set if the reply is shared with other calls.
	listing *listing
	// records is the memory that holds a Fetch's records until the reply has been written.
	records objectlog.Buffer
}

// expectsReply reports whether the client waits for a reply. It does, except to a Produce with acks=0.
func (c *call) expectsReply() bool {
	produce, ok := c.request.(*kmsg.ProduceRequest)
	return !ok || produce.Acks != 0
}

// run executes the request and returns its response. Nil means that no reply is sent: the request was
// a Produce with acks=0, or the connection is being aborted.
func (c *call) run() kmsg.Response {
	if c.handled != nil {
		defer close(c.handled)
	}
	if c.finish != nil {
		return c.finish()
	}
	if c.conn.ctx.Err() != nil {
		return nil
	}
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(c.clientContext(), requestTimeout)
	defer cancel()
	response := c.authorizeAndHandle()
	if response == nil {
		c.conn.abort()
	}
	return response
}

// authorizeAndHandle loads the client's rights and runs the handler. If the ACLs cannot be read it
// returns nil, which closes the connection: clients retry after that, but take a denial as final.
func (c *call) authorizeAndHandle() kmsg.Response {
	if !c.api.aclRule.public && c.loadRights(c.ctx) != nil {
		return nil
	}
	response := c.handleIfAllowed()
	if c.rightsErr == nil {
		return response
	}
	return nil
}

// handleIfAllowed checks the API's operation on the cluster, if it has one, and calls the handler. It
// also audits Virga's own requests that alter the cluster.
func (c *call) handleIfAllowed() kmsg.Response {
	rule := c.api.aclRule
	if rule.cluster != 0 {
		if err := c.authorize(rule.cluster, access.Cluster); err != nil {
			return c.api.buildErrorResponse(c.request, err)
		}
	}
	response := c.api.handle(c)
	if c.api.newVirgaRequest != nil && rule.cluster == opAlter && response != nil {
		// Audit the decoded request, encoded again. The raw bytes could hide the change behind
		// padding.
		audited := c.request
		if secret, ok := audited.(interface{ Redacted() kmsg.Request }); ok {
			audited = secret.Redacted()
		}
		c.auditChangeCode(int16(errorField(response, "ErrorCode").Int()), "request", string(audited.AppendTo(nil)))
	}
	return response
}

// encode returns the reply's frame. A Fetch's frame has several parts, so that its records are not
// copied.
func (c *call) encode(response kmsg.Response) net.Buffers {
	if c.listing != nil {
		return wire.EncodedResponse(c.frame.CorrelationID, response, c.listing.body)
	}
	switch r := response.(type) {
	case *kmsg.ProduceResponse:
		return wire.ProduceResponse(c.frame.CorrelationID, r)
	case *kmsg.FetchResponse:
		return wire.FetchResponse(c.frame.CorrelationID, r)
	case *kmsg.ShareFetchResponse:
		return wire.ShareFetchResponse(c.frame.CorrelationID, r)
	}
	return net.Buffers{wire.AppendResponse(nil, c.frame.CorrelationID, response)}
}

// releaseRequest returns the request's share of the memory budget, and may be called twice.
// The log may still be working on a Produce that timed out, and then the share is returned
// once appendDone is closed.
func (c *call) releaseRequest() {
	appendDone := c.appendDone
	if appendDone != nil {
		select {
		case <-appendDone:
		default:
			frame := *c.frame
			c.appendDone, c.frame = nil, &wire.Frame{Header: frame.Header}
			go func() {
				<-appendDone
				frame.Release()
			}()
		}
	}
	c.frame.Release()
}

// clientContext ends with the connection, and makes waits for memory take the client's turn.
func (c *call) clientContext() context.Context { return budget.WithClient(c.conn.ctx, c.client) }

func (c *call) metadata() *metadata.Client { return c.conn.gateway.options.Metadata }

// freshCatalog reads the selected topics and the cluster's state linearizably, bypassing the cache.
func (c *call) freshCatalog(s metadata.Selection) (*metadata.Catalog, error) {
	return c.metadata().Catalog(c.ctx, s)
}
