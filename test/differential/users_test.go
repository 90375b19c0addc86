//go:build system

package differential

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var userScenarios = []scenario{
	sweep("SASL on a listener without it", func(s *session) {
		s.ask("a handshake", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		s.ask("a password", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00a\x00b")})
	}, kmsg.SASLHandshake, kmsg.SASLAuthenticate),
	{name: "users", play: manageUsers, alone: true},
}

type (
	upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func credential(user string, mechanism int8, iterations int32) upsertion {
	return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{7}, 32*int(mechanism))}
}

func manageUsers(s *session) {
	alter := func(label string, deletions []deletion, upsertions ...upsertion) {
		s.ask(label, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
	}
	describe := func(label string, users ...string) {
		request := &kmsg.DescribeUserSCRAMCredentialsRequest{}
		for _, user := range users {
			request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
		}
		s.ask(label, request)
	}
	alice, bob, carol := s.name("alice"), s.name("bob"), s.name("carol")

	describe("no users")
	alter("two users", nil, credential(alice, 1, 4096), credential(bob, 2, 16384))
	alter("a second mechanism", nil, credential(alice, 2, 8192))
	alter("a new password", nil, credential(bob, 2, 5000))
	describe("all users")
	describe("known, unknown and repeated", alice, carol, bob, bob)

	alter("bad credentials", nil, credential("", 1, 4096), credential(carol, 1, 4095), credential(bob, 2, 16385), credential(alice, 3, 4096))
	alter("both mechanisms at once", nil, credential(carol, 1, 4096), credential(carol, 2, 4096))
	alter("deleted and set", []deletion{{Name: alice, Mechanism: 1}}, credential(alice, 1, 4096))
	alter("bad deletions", []deletion{{Name: "", Mechanism: 1}, {Name: carol, Mechanism: 1}, {Name: bob, Mechanism: 1}, {Name: alice, Mechanism: 0}})
	describe("after the refusals")

	alter("deletions", []deletion{{Name: alice, Mechanism: 1}, {Name: bob, Mechanism: 2}})
	describe("after the deletions", alice, bob)
	alter("the last", []deletion{{Name: alice, Mechanism: 2}})
	describe("none left")
}
