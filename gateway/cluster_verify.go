package gateway

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/clusterapi"
)

func clusterVerify(c *call, request *clusterapi.VerifyRequest) kmsg.Response {
	findings, next, err := c.conn.gateway.options.Log.Verify(c.ctx, request.From, request.Read)
	if err != nil {
		return &clusterapi.VerifyResponse{ErrorCode: code(err), ErrorMessage: err.Error()}
	}
	return &clusterapi.VerifyResponse{Findings: findings, Next: next}
}
