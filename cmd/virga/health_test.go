package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHealth(t *testing.T) {
	node := func(handler http.HandlerFunc) string {
		mux := http.NewServeMux()
		mux.Handle("GET /readyz", handler)
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	ready := node(func(http.ResponseWriter, *http.Request) {})
	starting := node(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "starting", http.StatusServiceUnavailable) })
	stuck := node(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	moved := node(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "http://"+ready+"/readyz")
		w.WriteHeader(http.StatusFound)
	})

	for _, c := range []struct {
		name, variable, args string
		status               int
		want                 string
	}{
		{"variable", ready, "", 0, "ready\n"},
		{"wildcard", strings.Replace(ready, "127.0.0.1", "0.0.0.0", 1), "", 0, "ready\n"},
		{"no host", strings.TrimPrefix(ready, "127.0.0.1"), "", 0, "ready\n"},
		{"flag wins", ready, "--http " + starting, 1, "is not ready: starting"},
		{"stuck", stuck, "--timeout 10ms", 1, "no answer from the node at " + stuck},
		{"redirect", moved, "", 1, "is not ready: 302 Found"},
		{"URL", "http://" + ready, "", 1, "write host:port"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("VIRGA_HTTP", c.variable)
			var out strings.Builder
			status := run(t.Context(), strings.Fields("health "+c.args), nil, &out, &out)
			if status != c.status || !strings.Contains(out.String(), c.want) {
				t.Errorf("got status %d and %q, want %d and %q", status, &out, c.status, c.want)
			}
		})
	}
}
