package startup

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// Anyone may connect to the HTTP port, so these bound what it holds. A header has
// room for the console's ticket with the largest token in it.
const (
	maxHTTPConnections = 512
	maxHTTPHeaderBytes = 64 << 10
)

// seats closes the connection that has been quiet longest when there is one too
// many. Making the new one wait would let a crowd fail the node's probes.
type seats struct {
	mu    sync.Mutex
	conns []net.Conn // by their last change of state
}

func (s *seats) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.conns, conn)
	if i >= 0 {
		s.conns = slices.Delete(s.conns, i, i+1)
	}
	if state == http.StateNew || i >= 0 && (state == http.StateActive || state == http.StateIdle) {
		s.conns = append(s.conns, conn)
	}
	if len(s.conns) <= maxHTTPConnections {
		return
	}
	oldest := s.conns[0]
	s.conns = slices.Delete(s.conns, 0, 1)
	if secured, ok := oldest.(*tls.Conn); ok {
		oldest = secured.NetConn() // closing TLS writes, and so may wait
	}
	_ = oldest.Close()
}
