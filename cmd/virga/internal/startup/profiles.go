package startup

import (
	"net/http"
	"net/http/pprof"

	"golang.org/x/sync/semaphore"
)

// maxProfiles bounds the profiles that are in memory, of which a dump of all
// stacks may take 64 MiB. One more gets a 503.
const maxProfiles = 3

// profiles serves /debug/pprof/, but for the command line, which may hold secrets.
func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	room := semaphore.NewWeighted(maxProfiles)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !room.TryAcquire(1) {
			http.Error(w, "too many profiles are being taken; try again when one has ended", http.StatusServiceUnavailable)
			return
		}
		defer room.Release(1)
		mux.ServeHTTP(w, r)
	})
}
