package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"virga/cmd/virga/internal/client"
	"virga/cmd/virga/internal/display"
	"virga/internal/clusterapi"
)

func clusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show Virga's nodes, with their roles, zones, leader and lag",
		Long: `Show Virga's nodes, with their roles, zones, leader and lag.

RAFT is a metadata node's part in the quorum, and LAG the number of Raft entries by
which it trails the leader.`,
		Example: "  virga cluster status",
		Args:    cobra.NoArgs,
	}
	return clientCommand(cmd, nil, func(ctx context.Context, in *invocation) error {
		var status clusterStatus
		if err := in.options.AskVirga(ctx, &clusterapi.StatusRequest{}, &status.StatusResponse); err != nil {
			return err
		}
		failure := client.Refusal(kerr.ErrorForCode(status.ErrorCode), status.ErrorMessage)
		if failure != nil && len(status.Nodes) == 0 {
			return failure
		}
		return errors.Join(failure, in.print(&status))
	})
}

type clusterStatus struct{ clusterapi.StatusResponse }

func (s *clusterStatus) Lay(page *display.Page) {
	page.Row("CLUSTER", s.ClusterID)
	page.Table("ADDRESS", "ROLES", "ZONE", "STATE", "RAFT", "LAG", "KAFKA")
	for _, node := range s.Nodes {
		state := "up"
		if !node.Reachable {
			state = "unreachable"
		} else if node.Draining {
			state = "draining"
		}
		var raft, lag string
		switch {
		case node.Leader:
			raft = "leader"
		case node.Voter:
			raft = "follower"
		case slices.Contains(node.Roles, "metadata"):
			raft = "learner"
		}
		if raft != "" {
			lag = display.Int(node.Lag)
		}
		page.Row(node.Address, strings.Join(node.Roles, ","), node.Zone, state, raft, lag, strings.Join(node.Kafka, ","))
	}
}
