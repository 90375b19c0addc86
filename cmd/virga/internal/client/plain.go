package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	probeTimeout = 5 * time.Second
	// ownRequestTimeout allows for a change of Raft membership.
	ownRequestTimeout = time.Minute
	maxReplyBytes     = 16 << 20
	correlationID     = 1
	// tlsAlert starts what a TLS listener may say to plaintext.
	tlsAlert = 0x15
)

var errHungUp = errors.New("it closed the connection without an answer")

// firstToAnswer returns the address that first proves to speak Kafka's protocol.
func (s security) firstToAnswer(ctx context.Context, addresses []string) (string, error) {
	probing, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(addresses))
	done := make(chan int, len(addresses))
	for i, address := range addresses {
		go func() {
			if err := s.exchange(probing, address, probeTimeout, &kmsg.ApiVersionsRequest{}, &kmsg.ApiVersionsResponse{}); err != nil {
				errs[i] = fmt.Errorf("%s: %w", address, err)
			}
			done <- i
		}()
	}
	for range addresses {
		if i := <-done; errs[i] == nil {
			return addresses[i], nil
		}
	}
	return "", errors.Join(errs...)
}

// AskVirga sends one of Virga's own requests, which franz-go does not know. It
// asks nothing else of the cluster, so it also works on one without a quorum.
func (o *Options) AskVirga(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	c, err := o.reach(ctx)
	if err != nil {
		return err
	}
	address := c.answered
	err = c.security.exchange(ctx, address, ownRequestTimeout, request, response)
	if errors.Is(err, errHungUp) {
		return fmt.Errorf("this command needs Virga, and %s hung up on it as other Kafka brokers do; "+
			"\"virga cluster info\" works with any; %s", address, needsLogin)
	} else if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

// reach returns a client that knows which seed answered first, and is not yet open.
func (o *Options) reach(ctx context.Context) (c *Client, err error) {
	c = &Client{}
	if c.seeds, err = o.seeds(); err != nil {
		return nil, err
	}
	if c.security, err = o.security(); err != nil {
		return nil, err
	}
	switch c.answered, err = c.security.firstToAnswer(ctx, c.seeds); {
	case err == nil:
		return c, nil
	case errors.Is(err, errTurnedAway):
		return nil, err
	case errors.Is(err, errHungUp) && c.security.tls == nil:
		return nil, fmt.Errorf("cannot reach a broker: %w; if it has TLS, give --tls or --tls-ca, or else check --brokers", err)
	}
	return nil, fmt.Errorf("cannot reach a broker: %w; start one with \"virga serve\", or name one with --brokers", err)
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

// exchange makes one request that is not flexible, on a connection of its own.
func (s security) exchange(ctx context.Context, address string, timeout time.Duration, request kmsg.Request, response kmsg.Response) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := s.dialAndAsk(limited, address, request, response)
	var alert *net.OpError
	dns, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case isDNS:
		return fmt.Errorf("cannot look up the name: %s", dns.Err)
	case limited.Err() != nil:
		return fmt.Errorf("no answer in %s", timeout)
	case errors.Is(err, syscall.ECONNREFUSED):
		return syscall.ECONNREFUSED
	case hungUp(err):
		return errHungUp
	case errors.As(err, &alert) && alert.Op == "remote error":
		// Under TLS 1.3 this comes after the handshake.
		return fmt.Errorf("%w: it answers %q; check --tls-client-cert", errTurnedAway, alert.Err)
	}
	return err
}

func (s security) dialAndAsk(ctx context.Context, address string, request kmsg.Request, response kmsg.Response) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, err := s.open(ctx, socket, address)
	if err != nil {
		return err
	}
	return roundTrip(conn, request, response)
}

func roundTrip(conn net.Conn, request kmsg.Request, response kmsg.Response) error {
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, correlationID)
	if _, err := conn.Write(frame); err != nil {
		return err
	}
	var head [8]byte // size and correlation id
	if n, err := io.ReadFull(conn, head[:]); n > 0 && head[0] == tlsAlert {
		return errHungUp
	} else if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size < 4 || size > maxReplyBytes || binary.BigEndian.Uint32(head[4:]) != correlationID {
		return fmt.Errorf("it is not a plain Kafka port: its answer begins %q", head[:])
	}
	body := make([]byte, size-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return response.ReadFrom(body)
}
