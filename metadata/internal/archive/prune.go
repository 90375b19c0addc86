package archive

import (
	"context"
	"errors"
	"time"

	"virga/internal/bucket"
	"virga/internal/fault"
)

// KeepFor is the least time for which a link stays. A writer that has been out
// of touch for a good part of that cannot rely on its next number being taken.
const KeepFor = 2 * time.Minute

// Prune deletes what lies before the last snapshot that is older than [KeepFor].
//
// A fence stays for ever, since its number is the one that the old cluster will
// try next, however late. Only a closed fence goes like the rest: the writer
// before it has stopped for good.
func Prune(ctx context.Context, b bucket.Bucket, head Link) error {
	keep, err := oldSnapshot(ctx, b, head)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil // the chain that is left is too young
	} else if err != nil {
		return err
	}
	if err := pruneUnder(ctx, b, linkPrefix, keep); err != nil {
		return err
	}
	return pruneUnder(ctx, b, partPrefix, keep)
}

// oldSnapshot walks back from snapshot to snapshot.
func oldSnapshot(ctx context.Context, b bucket.Bucket, link Link) (number uint64, err error) {
	for {
		if link, err = Header(ctx, b, link.Snapshot); err != nil || time.Since(link.Time) >= KeepFor {
			return link.Number, err
		}
		if link, err = Header(ctx, b, link.Number-1); err != nil {
			return 0, err
		}
	}
}

func pruneUnder(ctx context.Context, b bucket.Bucket, prefix string, keep uint64) error {
	var keys []string
	for object, err := range b.List(ctx, prefix) {
		if err != nil {
			return err
		}
		number, ok := numberIn(object.Key, prefix)
		if !ok {
			continue
		}
		if number >= keep {
			break
		}
		if prefix == linkPrefix && object.Size == emptyBytes {
			link, err := Header(ctx, b, number)
			if errors.Is(err, fault.Damaged) || errors.Is(err, bucket.ErrNotFound) || link.Kind == Fence && !link.Closed {
				continue
			} else if err != nil {
				return err
			}
		}
		if keys = append(keys, object.Key); len(keys) == bucket.MaxDeleteKeys {
			if err := b.Delete(ctx, keys...); err != nil {
				return err
			}
			keys = nil
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return b.Delete(ctx, keys...)
}
