package gateway

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/fault"
)

const groupCoordinator = 0

var errNoTransactions = fault.InvalidRequest.New("Virga coordinates consumer groups only: it has no transactions or share groups")

// findCoordinator names a gateway, which forwards to the real coordinator.
func findCoordinator(c *call, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1}
	if request.CoordinatorType != groupCoordinator {
		found.ErrorCode, found.ErrorMessage = code(errNoTransactions), message(errNoTransactions)
	} else {
		// Without a catalog the answer is this gateway, which is as good as any.
		b := c.brokers(c.provideOffsetsTopic()).nearest()
		found.NodeID, found.Host, found.Port = int32(b.id), b.host, b.port
	}
	response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
	response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
	response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	for _, found.Key = range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, found)
	}
	return response
}
