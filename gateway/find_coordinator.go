package gateway

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/fault"
	"virga/metadata"
)

// The kinds of coordinator.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

var errUnknownCoordinator = fault.InvalidRequest.New("Virga coordinates consumer groups and transactions only")

// findCoordinator names a gateway, which forwards to the real coordinator.
func findCoordinator(c *call, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1}
	// Without a catalog the answer is this gateway, which is as good as any.
	var catalog *metadata.Catalog
	switch request.CoordinatorType {
	case groupCoordinator:
		catalog = c.provideOffsetsTopic()
	case transactionCoordinator:
		catalog, _ = c.metadata().CachedCatalog(c.ctx, metadata.Selection{})
	default:
		found.ErrorCode, found.ErrorMessage = code(errUnknownCoordinator), message(errUnknownCoordinator)
	}
	if found.ErrorCode == 0 {
		b := c.brokers(catalog).nearest()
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
