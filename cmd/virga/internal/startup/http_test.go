package startup

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"virga/gateway"
	"virga/internal/node"
)

func TestHTTPPortIsBounded(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Process{http: listener, registry: prometheus.NewRegistry(), Config: node.Config{Logger: slog.New(slog.DiscardHandler)}}
	p.ServeHTTP(func() bool { return true }, http.NotFound)
	defer p.Close()

	var oldest net.Conn
	for range maxHTTPConnections {
		silent, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
		if oldest == nil {
			oldest = silent
		}
	}
	for padding, want := range map[int]int{48 << 10: http.StatusOK, 128 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, p.httpURL()+"/healthz", nil)
		request.Header.Set("Authorization", strings.Repeat("x", padding))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != want {
			t.Errorf("a header of %d bytes gets %s", padding, response.Status)
		}
	}
	_ = oldest.SetReadDeadline(time.Now().Add(httpTimeout / 3))
	if _, err := io.ReadAll(oldest); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the oldest connection kept its place")
	}
}

func TestWarningOfAConsoleWithoutTLS(t *testing.T) {
	for name, change := range map[string]func(*Process){
		"":                  func(*Process) {},
		"HTTPS":             func(p *Process) { p.httpTLS = &tls.Config{} },
		"HTTP on loopback":  func(p *Process) { p.http = unbound{ip: "127.0.0.1"} },
		"no console":        func(p *Process) { p.Config.Console = nil },
		"Kafka without TLS": func(p *Process) { p.Config.Listeners[0].TLS = nil },
	} {
		var log strings.Builder
		p := &Process{http: unbound{ip: "0.0.0.0"}, Config: node.Config{
			Console: &gateway.ConsoleOptions{}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Listeners: []gateway.Listener{{Listener: unbound{ip: "0.0.0.0"}, TLS: &tls.Config{}}},
		}}
		change(p)
		if p.warnOfPlainConsole(); strings.Contains(log.String(), "--http-tls-cert") != (name == "") {
			t.Errorf("with %q the log has %q", name, &log)
		}
	}
}
