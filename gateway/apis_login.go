package gateway

import "github.com/twmb/franz-go/pkg/kmsg"

func loginAPIs() []api {
	return []api{
		{key: kmsg.SASLHandshake, max: 1, maxFrame: smallFrame, handle: handler(saslHandshake)},
		{key: kmsg.SASLAuthenticate, max: 2, maxFrame: tokenFrame, handle: handler(saslAuthenticate)},
		{key: kmsg.DescribeUserSCRAMCredentials, maxFrame: usersFrame, reads: true, handle: handler(describeUserSCRAMCredentials)},
		{key: kmsg.AlterUserSCRAMCredentials, maxFrame: usersFrame, handle: handler(alterUserSCRAMCredentials)},
	}
}

// usersFrame holds a few thousand users, each of which takes a command.
const usersFrame = 512 << 10
