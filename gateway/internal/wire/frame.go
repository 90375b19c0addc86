package wire

import (
	"context"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/budget"
	"virga/internal/spare"
)

const (
	// maxDecodedBytes bounds what decoding one request may allocate, which
	// leaves out records. A Fetch of 100,000 partitions needs under a third.
	// A request that needs more is refused.
	maxDecodedBytes = 32 << 20
	// smallBytes bounds what may fall back on the pool's reserve.
	smallBytes = 64 << 10
)

// Frame is one request, read whole. It holds budget until it is released.
type Frame struct {
	Header
	// Body is what follows the header.
	Body []byte

	size      int
	pool      *budget.Pool
	maxCost   int64 // of decoding
	inReserve bool
	buffer    *spare.Buffer // nil unless the frame's bytes will be reused
	grant     *budget.Grant // the frame's bytes, and as a rule its decoded form
	decoded   *budget.Grant // the decoded form of an urgent frame outside the reserve
}

// urgent reports whether the frame must get through while the pool is full.
// Produce never must: waiting is how producers are slowed.
func (f *Frame) urgent() bool {
	return f.size <= smallBytes && f.Key != kmsg.Produce.Int16()
}

// admit takes budget for the first n bytes of the frame.
func (f *Frame) admit(ctx context.Context, n int) (err error) {
	switch {
	case f.urgent():
		f.grant, f.inReserve, err = f.acquireUrgently(ctx, int64(n))
	case n < f.size:
		f.grant, err = f.pool.Begin(ctx, int64(n))
	default:
		f.grant, err = f.pool.Acquire(ctx, int64(n))
	}
	return err
}

// enlarge moves what has arrived to the start of n bytes. Only a Produce's are
// reused: they are most of all bytes, and the log says when it is done with them.
func (f *Frame) enlarge(arrived []byte, n int) []byte {
	if f.Key != kmsg.Produce.Int16() {
		larger := make([]byte, n)
		copy(larger, arrived)
		return larger
	}
	larger := spare.Take(n)
	copy(larger.Bytes, arrived)
	f.buffer.Return()
	f.buffer = larger
	return larger.Bytes
}

func (f *Frame) acquireUrgently(ctx context.Context, n int64) (g *budget.Grant, inReserve bool, err error) {
	if g, ok := f.pool.TryAcquire(n); ok {
		return g, false, nil
	}
	g, err = f.pool.Reserve().Acquire(ctx, n)
	return g, true, err
}

// split parses the header of a whole frame and leaves the rest as the body.
func (f *Frame) split(frame []byte) error {
	in := kbin.Reader{Src: frame}
	f.Header = readHeader(&in)
	if req := kmsg.RequestForKey(f.Key); req != nil {
		req.SetVersion(f.Version)
		if req.IsFlexible() {
			kmsg.SkipTags(&in)
		}
	}
	if !in.Ok() {
		return f.refuse("the header runs past the end of the frame")
	}
	f.Body = in.Src
	return nil
}

// Decode parses the body, once there is budget for the result. Byte slices in
// the request alias Body; strings do not.
//
// Bytes after the last field are ignored, as Kafka ignores them.
func (f *Frame) Decode(ctx context.Context) (kmsg.Request, error) {
	req := kmsg.RequestForKey(f.Key)
	if req == nil || f.Version < 0 || f.Version > req.MaxVersion() {
		return nil, f.refuse("unknown version")
	}
	req.SetVersion(f.Version)
	cost, ok := measure(req, f.Body)
	switch {
	case cost > f.maxCost:
		return nil, f.refuse("too many elements: decoding would take more than %d bytes", f.maxCost)
	case !ok:
		return nil, f.refuse("malformed body: a field runs past the end of the frame")
	}
	if err := f.charge(ctx, cost); err != nil {
		return nil, err
	}
	if err := req.ReadFrom(f.Body); err != nil {
		return nil, f.refuse("malformed body: %v", err)
	}
	return req, nil
}

func (f *Frame) charge(ctx context.Context, cost int64) (err error) {
	if f.urgent() && !f.inReserve && cost <= f.pool.Reserve().Limit() {
		// The pool may have filled up since the frame was let in.
		f.decoded.Release()
		f.decoded, _, err = f.acquireUrgently(ctx, cost)
		return err
	}
	return f.grant.Grow(ctx, int64(f.size)+cost)
}

// TakeBuffer makes the caller the owner of the bytes that Body and the decoded
// request alias. The budget for them stays with the frame.
func (f *Frame) TakeBuffer() (b *spare.Buffer) {
	b, f.buffer = f.buffer, nil
	f.Body = nil
	return b
}

// Release gives the frame's memory back. Nothing that aliases Body may be used
// afterwards. It may be called again.
func (f *Frame) Release() {
	f.buffer.Return()
	f.Body, f.buffer = nil, nil
	f.grant.Release()
	f.decoded.Release()
}
