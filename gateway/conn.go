package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"virga/gateway/internal/wire"
	"virga/internal/metapb"
	"virga/metadata"
	"virga/objectlog"
)

// lingerTime is how long a closing connection waits for the client to hang up.
// Closing with requests unread would reset it, and could lose the last replies.
const lingerTime = 500 * time.Millisecond

// conn is one client's connection. One goroutine reads requests and starts each
// Produce at once. Another finishes the requests in order and sends the replies.
type conn struct {
	gateway  *Gateway
	socket   net.Conn
	reader   *wire.Reader
	listener *metapb.Listener
	host     string
	identity atomic.Pointer[identity]
	opened   time.Time
	// traffic counts the bytes in both directions since the last balancing.
	traffic atomic.Int64

	// The connection ends with its session, so that a request which sat in the
	// socket of a paused gateway is never acted on.
	session *metadata.Session
	stream  *objectlog.Stream

	// ctx ends when the connection is given up. reading ends before that, when no
	// more requests will be read; requests that only wait are then answered.
	ctx, reading      context.Context
	drop, stopReading context.CancelFunc
	pipeline          *pipeline
}

func newConn(g *Gateway, socket net.Conn, listener *metapb.Listener, session *metadata.Session) *conn {
	c := &conn{
		gateway: g, socket: socket, reader: wire.NewReader(socket, g.options.Requests, frameLimit), listener: listener,
		opened: time.Now(), session: session, stream: g.options.Log.NewStream(session), pipeline: newPipeline(),
	}
	c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
	c.identity.Store(&identity{user: anonymous, host: c.host})
	c.ctx, c.drop = context.WithCancel(session.Context())
	c.reading, c.stopReading = context.WithCancel(c.ctx)
	return c
}

func (c *conn) run() {
	defer c.drop()
	defer context.AfterFunc(c.gateway.serving, c.drop)()
	defer context.AfterFunc(c.gateway.accepting, c.stopReading)()
	context.AfterFunc(c.ctx, func() { _ = c.socket.Close() })

	replied := make(chan struct{})
	go func() {
		defer close(replied)
		c.replyInOrder()
	}()
	err := c.readRequests()
	if c.reading.Err() == nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.gateway.metrics.badRequests.Inc()
		c.gateway.options.Logger.Warn("closing a connection", "client", c.socket.RemoteAddr().String(), "error", err)
	}
	c.stopReading()
	c.reader.Stop() // now, or a late halt would cut the linger short
	c.pipeline.close()
	<-replied
	c.linger()
}

func (c *conn) readRequests() error {
	// changed is closed once the last request that may change anything is done.
	var changed chan struct{}
	for {
		call, err := c.readRequest()
		if err != nil {
			return err
		}
		if call.api.start != nil && changed != nil {
			<-changed // a Produce must see the topic that was created ahead of it
		}
		if err := c.pipeline.reserve(c.reading, call); err != nil {
			call.frame.Release()
			return err
		}
		if call.api.start != nil {
			call.finish = call.api.start(call)
		} else if !call.api.reads {
			changed = make(chan struct{})
			call.finished = changed
		}
		c.pipeline.push(call)
	}
}

func (c *conn) readRequest() (*call, error) {
	frame, err := c.reader.Next(c.reading)
	if err != nil {
		return nil, err
	}
	c.traffic.Add(int64(len(frame.Body)))
	call := &call{conn: c, frame: frame, api: apis[frame.Key], arrived: time.Now()}
	if call.request, err = call.api.decode(c.reading, frame); err != nil {
		frame.Release()
		return nil, fmt.Errorf("%s v%d from client %q: %w", call.api.name(), frame.Version, frame.ClientID, err)
	}
	return call, nil
}

func (c *conn) linger() {
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		defer time.AfterFunc(lingerTime, c.drop).Stop()
		if c.socket.SetReadDeadline(time.Time{}) == nil {
			_, _ = io.Copy(io.Discard, c.socket)
		}
	}
}
