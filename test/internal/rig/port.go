package rig

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server restarts.
const (
	firstPort    = 20000
	portCount    = 12000
	portAttempts = 200
)

// FreeAddr returns a loopback address for a TCP server. No other test gets the
// same one, in any process, until this test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range portAttempts {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		// Holding the UDP port of the same number is the reservation.
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		// A trial listener could leak into a child that is being forked.
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			claim.Close()
			continue
		}
		t.Cleanup(func() { claim.Close() })
		return addr
	}
	t.Fatalf("no free port in %d attempts", portAttempts)
	return ""
}
