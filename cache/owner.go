package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"virga/cache/internal/cachepb"
)

const (
	// ownerTimeout is how long an owner has, its own read of the source
	// included, before the source is read without it.
	ownerTimeout = 2 * time.Second
	// partBytes keeps gRPC's buffers small, since they are outside the budget.
	partBytes = 128 << 10
)

// loadFromOwner reports false if the source must be read instead.
func (c *Cache) loadFromOwner(p plan) ([]byte, bool) {
	data, err := c.askOwner(p)
	c.metrics.peer.record(data, err)
	if err != nil && status.Code(err) != codes.Aborted && c.open.Err() == nil && c.zone.avoid(p.owner) {
		c.logger.Warn("a gateway's cache does not answer; reading its chunks from the source",
			"gateway", p.owner, "for", avoidFor, "error", err)
	}
	return data, err == nil
}

func (c *Cache) askOwner(p plan) ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.open, ownerTimeout)
	defer cancel()
	stream, err := cachepb.NewCacheClient(c.network.Conn(p.owner)).Read(ctx, &cachepb.ReadRequest{
		Key: p.want.key, ObjectSize: p.objectSize, Position: p.want.start, Length: p.want.length(), Replay: p.share == &c.store.replay,
	}, grpc.CallContentSubtype(partCodec{}.Name()))
	if err != nil {
		return nil, err
	}
	whole := &cachepb.ReadResponse{Data: make([]byte, 0, p.want.length())}
	for err == nil {
		err = stream.RecvMsg(whole)
	}
	if !errors.Is(err, io.EOF) || len(whole.Data) < cap(whole.Data) {
		return nil, fmt.Errorf("after %d of %d bytes: %w", len(whole.Data), cap(whole.Data), err)
	}
	return whole.Data, nil
}

// service answers the other gateways of the zone.
type service struct {
	cachepb.UnimplementedCacheServer
	cache *Cache
}

func (s service) Read(req *cachepb.ReadRequest, stream grpc.ServerStreamingServer[cachepb.ReadResponse]) error {
	if req.Length > maxSharedBytes {
		return status.Errorf(codes.Aborted, "%d bytes exceed the limit of %d", req.Length, maxSharedBytes)
	}
	r := Range{Key: req.Key, ObjectSize: req.ObjectSize, Position: req.Position, Length: req.Length, Exact: req.ObjectSize == 0, Replay: req.Replay}
	data, err := s.cache.read(stream.Context(), r, viaSource)
	switch {
	case errors.Is(err, errClosed):
		return status.Error(codes.Unavailable, err.Error())
	case stream.Context().Err() != nil:
		return status.FromContextError(stream.Context().Err()).Err()
	case err != nil:
		return status.Error(codes.Aborted, err.Error())
	}
	for part := range slices.Chunk(data, partBytes) {
		if err := stream.Send(&cachepb.ReadResponse{Data: part}); err != nil {
			return err
		}
	}
	return nil
}
