package startup

import (
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// httpTimeout bounds each part of an exchange with a slow or idle client.
const httpTimeout = 30 * time.Second

// ServeHTTP answers probes and scrapes until Close, from before the node starts.
func (p *Process) ServeHTTP(ready func() bool) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "starting, stopping, or cut off from the metadata leader", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}))
	server := &http.Server{
		Handler: mux, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpTimeout,
		ErrorLog: slog.NewLogLogger(p.Config.Logger.Handler(), slog.LevelWarn),
	}
	p.closers = append(p.closers, server)
	go func() { _ = server.Serve(p.http) }()
}
