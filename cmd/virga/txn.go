package main

import (
	"context"

	"github.com/spf13/cobra"

	"virga/cmd/virga/internal/client"
)

func txnCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "txn", Short: "Inspect and abort transactions"}
	cmd.AddCommand(txnListCommand(), txnDescribeCommand(), txnAbortCommand())
	return cmd
}

func transactionalIDs(ctx context.Context, c *client.Client) ([]string, error) {
	listed, err := c.Admin.ListTransactions(ctx, nil, nil)
	return listed.TransactionalIDs(), err
}
