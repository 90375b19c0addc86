//go:build system

package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/test/internal/rig"
)

const (
	superuser, password = "admin", "password"
	// Each round has a user of its own, so that rounds can share a broker.
	maxRounds = 32
	// clientConn is the one connection of a session that is not the superuser's.
	clientConn = "client"
)

func roundUser(round int) string { return fmt.Sprint("client", round) }

// startSecured runs a second pair of brokers, which ask for logins and enforce ACLs.
func startSecured(t *testing.T) (kafka, virga *broker) {
	users, request := []string{superuser}, &kmsg.AlterUserSCRAMCredentialsRequest{}
	for round := range maxRounds {
		user := credential(roundUser(round), 1, 4096)
		var err error
		if user.SaltedPassword, err = pbkdf2.Key(sha256.New, password, user.Salt, int(user.Iterations), sha256.Size); err != nil {
			t.Fatal(err)
		}
		users, request.Upsertions = append(users, user.Name), append(request.Upsertions, user)
	}
	virga = discover(t, rig.StartVirga(t, "--auth", "sasl", "--superuser", superuser+":"+password).Addr, superuser)
	c, err := dial(virga.addr, superuser)
	if err == nil {
		defer c.Close()
		_, err = c.call(request)
	}
	if err != nil {
		t.Fatal(err)
	}
	return discover(t, rig.StartSecuredKafka(t, password, users...).Addr, superuser), virga
}

func (c *conn) logIn(user string) error {
	if _, err := c.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}); err != nil {
		return err
	}
	resp, err := c.call(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.(*kmsg.SASLAuthenticateResponse).ErrorCode)
}

// userOf returns who logs in on a connection, if anyone does.
func (s *session) userOf(connName string) string {
	if connName == clientConn {
		return s.user
	}
	return s.broker.admin
}

// try is ask for the user whom ACLs restrict.
func (s *session) try(label string, req kmsg.Request) kmsg.Response {
	return s.send(clientConn, req).record(label)
}
