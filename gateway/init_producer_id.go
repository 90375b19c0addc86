package gateway

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID gives an idempotent producer a new id, whatever it had before.
func initProducerID(c *call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.InitProducerIDResponse)
	response.ProducerID, response.ProducerEpoch = -1, -1
	if request.TransactionalID != nil || request.Version >= 3 && (request.ProducerID == -1) != (request.ProducerEpoch == -1) {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response
	}
	id, err := c.conn.session.NewProducer(c.ctx)
	if err != nil {
		response.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		return response
	}
	response.ProducerID, response.ProducerEpoch = int64(id), 0
	return response
}
