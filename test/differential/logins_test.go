//go:build system

package differential

import (
	"context"
	"encoding/binary"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	scramclient "github.com/twmb/franz-go/pkg/sasl/scram"

	"virga/internal/scram"
)

// A visitor is a connection that comes with no login.
type visitor struct {
	s     *session
	label string
}

func (s *session) visitor(label string) visitor { return visitor{s, label} }

func (v visitor) ask(req kmsg.Request) kmsg.Response {
	return v.s.send(strangerConn+v.label, req).record(v.label)
}

func (v visitor) handshake(mechanism string) visitor {
	v.ask(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
	return v
}

func (v visitor) authenticate(message []byte) visitor {
	v.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
	return v
}

func (v visitor) logIn(user string) visitor {
	return v.handshake("PLAIN").authenticate(plainLogin("", user, password))
}

// work records whether the connection is served or closed.
func (v visitor) work() { v.ask(&kmsg.DescribeClusterRequest{EndpointType: 1}) }

func plainLogin(as, user, password string) []byte {
	return []byte(as + "\x00" + user + "\x00" + password)
}

// salted is the credential of a user who has the common password.
func salted(user string, m scram.Mechanism) upsertion {
	u := credential(user, int8(m), scram.MinIterations)
	var err error
	u.SaltedPassword, err = m.Salted(password, u.Salt, scram.MinIterations)
	must(err)
	return u
}

func playPlainLogins(s *session) {
	for _, attempt := range []struct {
		label   string
		message []byte
	}{
		{"the right password", plainLogin("", s.user, password)},
		{"in its own name", plainLogin(s.user, s.user, password)},
		{"in another's name", plainLogin(superuser, s.user, password)},
		{"a wrong password", plainLogin("", s.user, "wrong")},
		{"no password", plainLogin("", s.user, "")},
		{"an unknown user", plainLogin("", "unknown", password)},
		{"no separators", []byte(password)},
	} {
		s.visitor(attempt.label).handshake("PLAIN").authenticate(attempt.message).work()
	}

	s.visitor("twice").logIn(s.user).logIn(s.user).work()
	s.visitor("again as another user").logIn(s.user).logIn(superuser).work()
	s.visitor("again with a wrong password").logIn(s.user).handshake("PLAIN").authenticate(plainLogin("", s.user, "wrong")).work()
	s.visitor("again with another mechanism").logIn(s.user).handshake("SCRAM-SHA-256").authenticate([]byte("n,,n=" + s.user + ",r=nonce")).work()
}

// converse records the replies of a SCRAM exchange without their nonces, which the client checks.
func (v visitor) converse(m sasl.Mechanism) {
	v.handshake(m.Name())
	exchange, message, err := m.Authenticate(context.Background(), "")
	for done := false; !done && err == nil; {
		reply := v.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).(*kmsg.SASLAuthenticateResponse)
		if len(reply.SASLAuthBytes) == 0 {
			break
		}
		done, message, err = exchange.Challenge(reply.SASLAuthBytes)
		v.s.steps[len(v.s.steps)-1].reply.children["SASLAuthBytes"] = leaf("accepted by the client")
	}
	must(err)
	v.work()
}

func playSCRAMLogins(s *session) {
	both, one := s.name("both"), s.name("one")
	s.call(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{salted(both, scram.SHA256), salted(one, scram.SHA256)}})
	s.call(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{salted(both, scram.SHA512)}})
	right := scramclient.Auth{User: both, Pass: password}
	s.visitor("SHA-256").converse(right.AsSha256Mechanism())
	s.visitor("SHA-512").converse(right.AsSha512Mechanism())
	s.visitor("a wrong password").converse(scramclient.Auth{User: both, Pass: "wrong"}.AsSha256Mechanism())
	s.visitor("in another's name").converse(scramclient.Auth{Zid: superuser, User: both, Pass: password}.AsSha256Mechanism())
	s.visitor("not SCRAM").handshake("SCRAM-SHA-256").authenticate(plainLogin("", both, password)).work()
	s.visitor("an unknown user").handshake("SCRAM-SHA-512").authenticate([]byte("n,,n=unknown,r=nonce"))
	s.visitor("a user with the other mechanism").handshake("SCRAM-SHA-512").authenticate([]byte("n,,n=" + one + ",r=nonce"))
}

func playHandshakes(s *session) {
	s.visitor("an unknown mechanism").handshake("GSSAPI").work()
	s.visitor("a mechanism in lower case").handshake("plain").work()
	if s.version(kmsg.SASLHandshake) > 0 {
		return
	}
	for _, secret := range []string{password, "wrong"} {
		v := s.visitor("with no header: " + secret).handshake("PLAIN")
		c, message := s.conns[strangerConn+v.label], plainLogin("", s.user, secret)
		must(c.SetDeadline(time.Now().Add(replyTimeout)))
		_, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
		must(err)
		size := make([]byte, 4)
		_, err = io.ReadFull(c, size)
		s.note(v.label, size)
		s.note(v.label, closedOr(err))
		v.work()
	}
}

func playLoginsOutOfTurn(s *session) {
	message := plainLogin("", s.user, password)
	s.visitor("no login").work()
	s.visitor("no handshake").authenticate(message).work()
	s.visitor("two handshakes").handshake("PLAIN").handshake("PLAIN").work()
	s.visitor("a password after the login").logIn(s.user).authenticate(message).work()

	for _, v := range []visitor{s.visitor("a stray request"), s.visitor("a stray request in a second login").logIn(s.user)} {
		v.handshake("PLAIN").work()
	}
	s.visitor("a stray request for versions").handshake("PLAIN").ask(&kmsg.ApiVersionsRequest{ClientSoftwareName: "a", ClientSoftwareVersion: "1", NodeID: -1})
}
