package gateway

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/clusterapi"
	"virga/internal/fault"
	"virga/internal/metapb"
	"virga/metadata"
)

func clusterStatus(c *call, _ *clusterapi.StatusRequest) kmsg.Response {
	nodes, err := c.nodes()
	response := &clusterapi.StatusResponse{ClusterID: c.conn.gateway.options.Cluster.String(), Nodes: nodes}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = code(err), err.Error()
	}
	return response
}

// nodes joins the metadata tier's members with the gateways' leases.
func (c *call) nodes() ([]clusterapi.Node, error) {
	catalog, err := c.catalog(metadata.Selection{})
	if err != nil {
		return nil, err
	}
	members, err := c.metadata().Members(c.ctx)
	if err != nil {
		return nil, err
	}
	var nodes []clusterapi.Node
	for _, m := range members {
		nodes = append(nodes, clusterapi.Node{
			Address: m.GetAddress(), Roles: m.GetRoles(), Zone: m.GetZone(),
			Leader: m.GetLeader(), Voter: m.GetVoter(), Reachable: m.GetReachable(), Lag: int64(m.GetLag()),
		})
	}
	for _, lease := range catalog.GetLeases() {
		gateway := lease.GetGateway()
		i := slices.IndexFunc(members, func(m *metapb.Member) bool { return m.GetAddress() == gateway.GetAddress() })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, clusterapi.Node{Address: gateway.GetAddress(), Roles: []string{"gateway"}, Zone: gateway.GetZone(), Reachable: true})
		}
		nodes[i].Draining, nodes[i].Kafka = lease.GetDraining(), nil
		for _, l := range gateway.GetListeners() {
			nodes[i].Kafka = append(nodes[i].Kafka, l.GetName()+"="+address(l))
		}
	}
	slices.SortStableFunc(nodes, func(a, b clusterapi.Node) int { return cmp.Compare(a.Address, b.Address) })
	return nodes, nil
}

func decommission(c *call, request *clusterapi.DecommissionRequest) kmsg.Response {
	nodes, err := c.nodes()
	if slices.ContainsFunc(nodes, func(n clusterapi.Node) bool {
		return n.Address == request.Address && !slices.Contains(n.Roles, "metadata")
	}) {
		err = fault.InvalidRequest.Errorf("%q is only a gateway and holds nothing; stop it, and it leaves by itself", request.Address)
	}
	if err == nil {
		err = c.metadata().RemoveMember(c.ctx, request.Address)
	}
	if err != nil {
		return &clusterapi.DecommissionResponse{ErrorCode: code(err), ErrorMessage: err.Error()}
	}
	return &clusterapi.DecommissionResponse{}
}
