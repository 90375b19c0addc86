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
)

var errHungUp = errors.New("it closed the connection without an answer")

// firstToAnswer returns the address that first proves to speak Kafka's protocol.
func firstToAnswer(ctx context.Context, addresses []string) (string, error) {
	probing, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(addresses))
	done := make(chan int, len(addresses))
	for i, address := range addresses {
		go func() {
			if err := exchange(probing, address, probeTimeout, &kmsg.ApiVersionsRequest{}, &kmsg.ApiVersionsResponse{}); err != nil {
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
	_, address, err := o.reach(ctx)
	if err != nil {
		return err
	}
	err = exchange(ctx, address, ownRequestTimeout, request, response)
	if errors.Is(err, errHungUp) {
		return fmt.Errorf("this command needs Virga, and %s hung up on it as other Kafka brokers do; "+
			"\"virga cluster info\" works with any", address)
	} else if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}

// reach returns the seeds and the one that answered first.
func (o *Options) reach(ctx context.Context) (seeds []string, answered string, err error) {
	if seeds, err = o.seeds(); err != nil {
		return nil, "", err
	}
	if answered, err = firstToAnswer(ctx, seeds); err != nil {
		return nil, "", fmt.Errorf("cannot reach a broker: %w; start one with \"virga serve\", or name one with --brokers", err)
	}
	return seeds, answered, nil
}

// exchange makes one request that is not flexible, on a connection of its own.
func exchange(ctx context.Context, address string, timeout time.Duration, request kmsg.Request, response kmsg.Response) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := roundTrip(limited, address, request)
	dns, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case err == nil:
		return response.ReadFrom(body)
	case ctx.Err() != nil:
		return ctx.Err()
	case isDNS:
		return fmt.Errorf("cannot look up the name: %s", dns.Err)
	case limited.Err() != nil:
		return fmt.Errorf("no answer in %s", timeout)
	case errors.Is(err, syscall.ECONNREFUSED):
		return syscall.ECONNREFUSED
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return errHungUp
	}
	return err
}

func roundTrip(ctx context.Context, address string, request kmsg.Request) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, correlationID)
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	var head [8]byte // size and correlation id
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size < 4 || size > maxReplyBytes || binary.BigEndian.Uint32(head[4:]) != correlationID {
		return nil, fmt.Errorf("it is not a plain Kafka port: its answer begins %q", head[:])
	}
	body := make([]byte, size-4)
	_, err = io.ReadFull(conn, body)
	return body, err
}
