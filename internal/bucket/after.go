package bucket

import (
	"context"
	"fmt"
	"iter"
)

// After returns a bucket whose calls wait until ready is closed.
func After(ready <-chan struct{}, b Bucket) Bucket { return after{Bucket: b, ready: ready} }

type after struct {
	Bucket
	ready <-chan struct{}
}

func (a after) do(ctx context.Context, call func() error) error {
	select {
	case <-a.ready:
		return call()
	case <-ctx.Done():
		return fmt.Errorf("the bucket has not answered since this node started: %w", ctx.Err())
	}
}

func (a after) Put(ctx context.Context, key string, body []byte) error {
	return a.do(ctx, func() error { return a.Bucket.Put(ctx, key, body) })
}

func (a after) Create(ctx context.Context, key string, body []byte) error {
	return a.do(ctx, func() error { return a.Bucket.Create(ctx, key, body) })
}

func (a after) Get(ctx context.Context, key string, position, length int64) (data []byte, err error) {
	err = a.do(ctx, func() (err error) {
		data, err = a.Bucket.Get(ctx, key, position, length)
		return err
	})
	return data, err
}

func (a after) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := a.do(ctx, func() error {
			a.Bucket.List(ctx, prefix)(yield)
			return nil
		})
		if err != nil {
			yield(Object{}, err)
		}
	}
}

func (a after) Delete(ctx context.Context, keys ...string) error {
	return a.do(ctx, func() error { return a.Bucket.Delete(ctx, keys...) })
}
