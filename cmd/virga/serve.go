package main

import "github.com/spf13/cobra"

func serveCommand() *cobra.Command {
	return &cobra.Command{Use: "serve", Short: "Run a broker", Args: cobra.NoArgs}
}
