package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"virga/cmd/virga/internal/client"
	"virga/internal/clusterapi"
)

func clusterDecommissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "decommission ADDRESS",
		Short:   "Remove a node from a Virga cluster",
		Long:    `Remove a node from a Virga cluster. ADDRESS is as "virga cluster status" shows it.`,
		Example: "  virga cluster decommission metadata-3:9093",
		Args:    cobra.ExactArgs(1),
	}
	askFirst(cmd)
	return clientCommand(cmd, nil, func(ctx context.Context, in *invocation) error {
		if err := in.confirm(ctx, fmt.Sprintf("Remove %s from the cluster?", in.args[0])); err != nil {
			return err
		}
		return in.changeEach("NODE", in.args, func(address string) error {
			var response clusterapi.DecommissionResponse
			if err := in.options.AskVirga(ctx, &clusterapi.DecommissionRequest{Address: address}, &response); err != nil {
				return err
			}
			return client.Refusal(kerr.ErrorForCode(response.ErrorCode), response.ErrorMessage)
		})
	})
}
