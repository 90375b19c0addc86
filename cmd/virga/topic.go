package main

import (
	"context"

	"github.com/spf13/cobra"

	"virga/cmd/virga/internal/client"
)

func topicCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "topic", Short: "Manage topics, and write and read their records"}
	cmd.AddCommand(
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterConfigCommand(),
		topicAddPartitionsCommand(), topicTrimPrefixCommand(), topicDeleteCommand(), topicUndeleteCommand(), topicPurgeCommand(),
		topicProduceCommand(), topicConsumeCommand(), topicCopyCommand(),
	)
	return cmd
}

// topicNames lists the topics that are not internal.
func topicNames(ctx context.Context, c *client.Client) ([]string, error) {
	topics, err := c.Admin.ListTopics(ctx)
	return topics.Names(), err
}
