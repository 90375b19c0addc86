package simnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func connected(t *testing.T, test func(t *testing.T, n *Network, client, server net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New()
		l, err := n.Host("server").Listen(":1")
		expect(t, err, nil)
		client, err := n.Host("client").Dial(t.Context(), "server:1")
		expect(t, err, nil)
		server, err := l.Accept()
		expect(t, err, nil)
		test(t, n, client, server)
	})
}

func TestBytesArriveInOrderThroughAFullBuffer(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, client, server net.Conn) {
		n.SetLatency(time.Second)
		sent := make([]byte, 3*bufferBytes-7)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		start := time.Now()
		go func() {
			_, _ = client.Write(sent)
			_ = client.Close()
		}()
		got, err := io.ReadAll(server)
		expect(t, err, nil)
		if !bytes.Equal(got, sent) || time.Since(start) != 3*time.Second {
			t.Fatalf("read %d of %d bytes in %v", len(got), len(sent), time.Since(start))
		}
	})
}

func TestAFailedWriteDoesNotOvertakeThePeersLastData(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, client, server net.Conn) {
		n.SetLatency(time.Second)
		_, err := server.Write([]byte("last"))
		expect(t, errors.Join(err, server.Close()), nil)
		_, err = client.Write([]byte("late"))
		expect(t, err, syscall.EPIPE)
		start := time.Now()
		if got, err := io.ReadAll(client); err != nil || string(got) != "last" || time.Since(start) != 0 {
			t.Fatalf("read %q after %v: %v", got, time.Since(start), err)
		}
	})
}

func TestPartitionStallsUntilHealed(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, client, server net.Conn) {
		n.Partition("client")
		expect(t, client.SetDeadline(time.Now().Add(time.Second)), nil)
		written, err := client.Write(make([]byte, bufferBytes+1))
		expect(t, err, os.ErrDeadlineExceeded)
		expect(t, client.Close(), nil)
		expect(t, server.SetReadDeadline(time.Now().Add(time.Second)), nil)
		_, err = server.Read(make([]byte, 1))
		expect(t, err, os.ErrDeadlineExceeded)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = n.Host("client").Dial(ctx, "server:1")
		expect(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, n.Heal)
		expect(t, server.SetReadDeadline(time.Time{}), nil)
		if got, err := io.ReadAll(server); err != nil || len(got) != written || written != bufferBytes {
			t.Fatalf("read %d of %d bytes: %v", len(got), written, err)
		}
	})
}

func TestKillEndsOneBootOfAHost(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, client, _ net.Conn) {
		old := n.Host("server")
		_, err := old.Listen("server:1")
		expect(t, err, syscall.EADDRINUSE)
		time.AfterFunc(time.Second, func() { n.Kill("server") })
		_, err = client.Read(make([]byte, 1))
		expect(t, err, io.EOF)
		_, err = client.Write([]byte{1})
		expect(t, err, syscall.EPIPE)
		if !errors.As(err, new(*os.SyscallError)) {
			t.Errorf("%v is no os.SyscallError, by which clients know to retry", err)
		}
		_, err = n.Host("client").Dial(t.Context(), "server:1")
		expect(t, err, syscall.ECONNREFUSED)

		_, err = n.Host("server").Listen("server:1")
		expect(t, err, nil)
		_, err = old.Dial(t.Context(), "server:1")
		expect(t, err, syscall.ENETDOWN)
		_, err = n.Host("client").Dial(t.Context(), "server:1")
		expect(t, err, nil)
	})
}
