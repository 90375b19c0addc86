package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"virga/internal/certs"
)

// maxHealthReply bounds what is shown of an answer, which may not be Virga's.
const maxHealthReply = 200

func healthCommand() *cobra.Command {
	var address, authority string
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
			scheme, trust, err := healthTLS(authority)
			if err != nil {
				return err
			}
			// A wildcard, as a node's own VIRGA_HTTP may be, dials this machine.
			request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, scheme+address+"/readyz", nil)
			if err != nil {
				return err
			}
			// A transport of our own ignores HTTP_PROXY, which is meant for the bucket.
			client := http.Client{
				Timeout:       timeout,
				Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust},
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
	cmd.Flags().StringVar(&authority, "tls-ca", "", "use HTTPS, and trust the authorities in this PEM `file` (default: the certificate in VIRGA_HTTP_TLS_CERT, if that is set)")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Second, "how long to wait for the answer")
	return cmd
}

// healthTLS lets a node's own variables be enough for its check.
func healthTLS(authority string) (scheme string, config *tls.Config, err error) {
	config = &tls.Config{}
	switch own := os.Getenv("VIRGA_HTTP_TLS_CERT"); {
	case authority != "":
		config.RootCAs, err = certs.Pool(authority)
	case own != "":
		config, err = certs.Pinned(own)
	default:
		return "http://", nil, nil
	}
	return "https://", config, err
}
