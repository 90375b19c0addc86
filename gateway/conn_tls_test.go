package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/gateway"
	"virga/internal/batchtest"
	"virga/internal/certs"
	"virga/internal/certs/certtest"
	"virga/internal/node"
	"virga/internal/node/nodetest"
)

// withTLS runs a node that names its clients by their certificates.
func withTLS(t *testing.T, test func(t *testing.T, g *guarded, authority *certtest.Identity, files certs.Files)) {
	synctest.Test(t, func(t *testing.T) {
		authority := certtest.NewAuthority(t)
		server := authority.Issue("first")
		files := certs.Files{Cert: server.CertFile, Key: server.KeyFile, ClientCA: authority.CertFile}
		config, err := certs.Server(files, tls.RequireAndVerifyClientCert, slog.New(slog.NewTextHandler(t.Output(), nil)))
		if err != nil {
			t.Fatal(err)
		}
		test(t, startGuarded(t, func(c *node.Config) {
			c.Listeners[0].Auth, c.Listeners[0].TLS, c.Security.SuperuserNames = gateway.AuthMTLS, config, []string{"CN=admin"}
		}), authority, files)
	})
}

func (g *guarded) dialTLS(config *tls.Config) *nodetest.Conn {
	return nodetest.NewConn(g.t, tls.Client(g.Dial().Conn, config))
}

func TestCertificatesNameClients(t *testing.T) {
	withTLS(t, func(t *testing.T, g *guarded, authority *certtest.Identity, _ certs.Files) {
		for principal, edit := range map[string]func(*x509.Certificate){
			`User:CN=billing,OU=a\\,b,O=Example`: func(c *x509.Certificate) {
				c.Subject.Organization, c.Subject.OrganizationalUnit = []string{"Example"}, []string{"a,b"}
			},
			"User:spiffe://example.org/billing": func(c *x509.Certificate) {
				c.Subject, c.URIs = pkix.Name{}, []*url.URL{{Scheme: "spiffe", Host: "example.org", Path: "/billing"}}
			},
		} {
			c := g.dialTLS(authority.Trust(authority.Issue("billing", edit, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Minute) })))
			if !served(t, c) {
				t.Errorf("%s is not served", principal)
			}
			if time.Sleep(time.Minute); served(t, c) {
				t.Errorf("%s is served after its certificate expired", principal)
			}
			g.expectLog("event=session_ended", principal)
		}
	})
}

func TestBadCertificatesAreRefused(t *testing.T) {
	withTLS(t, func(t *testing.T, g *guarded, authority *certtest.Identity, _ certs.Files) {
		old := authority.Trust(authority.Issue("admin"))
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		for reason, c := range map[string]*nodetest.Conn{
			"plaintext on a TLS listener":  g.Dial(),
			"didn't provide a certificate": g.dialTLS(authority.Trust()),
			"unknown authority":            g.dialTLS(authority.Trust(certtest.NewAuthority(t).Issue("admin"))),
			"has expired":                  g.dialTLS(authority.Trust(authority.Issue("admin", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }))),
			"neither a subject nor a URI":  g.dialTLS(authority.Trust(authority.Issue(""))),
			"unsupported versions":         g.dialTLS(old),
		} {
			if served(t, c) {
				t.Errorf("served in spite of: %s", reason)
			}
			g.expectLog("event=login_failed", reason)
		}
	})
}

func TestCertificatesReload(t *testing.T) {
	withTLS(t, func(t *testing.T, g *guarded, authority *certtest.Identity, files certs.Files) {
		client := authority.Issue("admin")
		shown := func() string {
			time.Sleep(time.Second)
			c := g.dialTLS(authority.Trust(client))
			if !served(t, c) {
				return "refused"
			}
			return c.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
		}
		open, second, next := g.dialTLS(authority.Trust(client)), authority.Issue("second"), certtest.NewAuthority(t)
		seen := []string{shown()}
		served(t, open)
		for _, change := range [][2]string{{files.Cert, second.CertFile}, {files.Key, second.KeyFile}, {files.ClientCA, next.CertFile}} {
			certtest.Replace(t, change[0], change[1])
			seen = append(seen, shown())
		}
		client = next.Issue("admin")
		if got := strings.Join(append(seen, shown()), " "); got != "first first second refused second" || !served(t, open) {
			t.Errorf("as the files changed, clients saw: %s", got)
		}
	})
}

func TestSlowReaderOverTLSGetsItsReply(t *testing.T) {
	withTLS(t, func(t *testing.T, g *guarded, authority *certtest.Identity, _ certs.Files) {
		const batches, size = 3, 900 << 10
		c := g.dialTLS(authority.Trust(authority.Issue("admin")))
		c.Topic("large")
		for range batches {
			c.Produce("large", 0, batchtest.Of(strings.Repeat("x", size)))
		}
		request := nodetest.FetchRequest("large", 0, 0)
		request.MaxBytes, request.Topics[0].Partitions[0].PartitionMaxBytes = 2*batches*size, 2*batches*size
		c.Send(request)
		time.Sleep(time.Minute)
		if got := len(nodetest.Receive[*kmsg.FetchResponse](c).Topics[0].Partitions[0].RecordBatches); got < batches*size {
			t.Errorf("the reply has %d bytes of records", got)
		}
	})
}
