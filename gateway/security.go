package gateway

import "log/slog"

// Auth is how a listener learns who its clients are.
type Auth int

// The ways to log in.
const (
	// AuthNone makes every client the user ANONYMOUS.
	AuthNone Auth = iota
	// AuthSASL asks for a password or a token.
	AuthSASL
	// AuthMTLS takes the subject of the client's certificate.
	AuthMTLS
)

// Security is what all listeners share about their clients.
type Security struct {
	// Audit receives the audit log. Nil is the gateway's own logger.
	Audit *slog.Logger
}
