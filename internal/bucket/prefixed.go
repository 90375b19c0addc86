package bucket

import (
	"context"
	"iter"
	"strings"
)

// prefixed is the part of a bucket below a prefix. The prefix ends in a slash,
// so that clusters at "a" and "ab" never see each other's objects.
type prefixed struct {
	inner  Bucket
	prefix string
}

func (p prefixed) Put(ctx context.Context, key string, body []byte) error {
	return p.inner.Put(ctx, p.prefix+key, body)
}

func (p prefixed) Create(ctx context.Context, key string, body []byte) error {
	return p.inner.Create(ctx, p.prefix+key, body)
}

func (p prefixed) Get(ctx context.Context, key string, position, length int64) ([]byte, error) {
	return p.inner.Get(ctx, p.prefix+key, position, length)
}

func (p prefixed) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range p.inner.List(ctx, p.prefix+prefix) {
			object.Key = strings.TrimPrefix(object.Key, p.prefix)
			if !yield(object, err) {
				return
			}
		}
	}
}

func (p prefixed) Delete(ctx context.Context, keys ...string) error {
	full := make([]string, len(keys))
	for i, key := range keys {
		full[i] = p.prefix + key
	}
	return p.inner.Delete(ctx, full...)
}

func (p prefixed) Close() error { return p.inner.Close() }
