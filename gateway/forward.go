package gateway

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/metapb"
	"virga/metadata"
)

// forwarded makes a handler that has the coordinator answer. If the coordinator
// cannot be reached, refuse words a reply with the given retriable code.
func forwarded[R kmsg.Request](refuse func(request R, code int16) kmsg.Response) func(*call) kmsg.Response {
	return handler(func(c *call, request R) kmsg.Response {
		ctx := c.ctx
		if key := c.api.key; key == kmsg.JoinGroup || key == kmsg.SyncGroup {
			ctx = c.conn.reading // they wait for the other members, for as long as it takes
		}
		body, err := c.conn.session.Forward(ctx, c.conn.opened, &metapb.Forward{
			Key: int32(request.Key()), Version: int32(request.GetVersion()), Body: c.frame.Body,
			ClientId: []byte(c.frame.ClientID), Host: c.conn.host,
		})
		if errors.Is(err, metadata.ErrLapsed) {
			c.conn.stopReading()
		}
		if err != nil {
			c.conn.gateway.options.Logger.Debug("no answer from the coordinator", "api", c.api.name(), "error", err)
			return refuse(request, kerr.CoordinatorNotAvailable.Code)
		}
		return encoded{Response: request.ResponseKind(), body: body}
	})
}

// encoded is a response that is passed on as it came.
type encoded struct {
	kmsg.Response
	body []byte
}

func (e encoded) AppendTo(dst []byte) []byte { return append(dst, e.body...) }
