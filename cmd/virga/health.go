package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// maxHealthReply bounds what is shown of an answer, which may not be Virga's.
const maxHealthReply = 200

func healthCommand() *cobra.Command {
	var address string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Succeed if a node is ready to serve",
		Long:  "Succeed if a node's /readyz does. This is the health check of the container image, which has no curl.",
		Example: `  virga health
  virga health --http metadata-1:9644`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address = cmp.Or(address, os.Getenv("VIRGA_HTTP"), "127.0.0.1:9644")
			if _, _, err := net.SplitHostPort(address); err != nil {
				return fmt.Errorf("--http %q is not an address; write host:port", address)
			}
			// A wildcard, as a node's own VIRGA_HTTP may be, dials this machine.
			request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, "http://"+address+"/readyz", nil)
			if err != nil {
				return err
			}
			// A transport of our own ignores HTTP_PROXY, which is meant for the bucket.
			client := http.Client{
				Timeout:       timeout,
				Transport:     &http.Transport{DisableKeepAlives: true},
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			}
			response, err := client.Do(request)
			if err != nil {
				return fmt.Errorf("no answer from the node at %s: %w", address, err)
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				reason, _ := io.ReadAll(io.LimitReader(response.Body, maxHealthReply))
				return fmt.Errorf("the node at %s is not ready: %s", address, cmp.Or(strings.TrimSpace(string(reason)), response.Status))
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "ready")
			return err
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "the node's HTTP `address` (default: VIRGA_HTTP, or else 127.0.0.1:9644)")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Second, "how long to wait for the answer")
	return cmd
}
