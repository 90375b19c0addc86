package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"virga/cache"
	"virga/internal/bucket"
	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata"
)

const (
	// diskReadTimeout is the time that a disk gets for each maxReadBytes of a read, unless
	// it is the last copy to try.
	diskReadTimeout = 2 * time.Second
	// maxCachedPlacements limits Client.newerPlacements. At the limit the map is cleared,
	// which costs one more metadata lookup for each of its segments.
	maxCachedPlacements = 1 << 14
	// maxLookups limits how often one read looks up the Placement of a segment that keeps
	// moving.
	maxLookups = 3
)

// ErrLost means that a segment is recorded as lost. Its records are a gap.
var ErrLost = errors.New("every copy of the segment is lost")

// ErrPermanentlyLost is ErrLost with no disk left that could bring the segment back.
var ErrPermanentlyLost = fmt.Errorf("%w for good", ErrLost)

// Read returns bytes of a segment from the nearest undamaged copy, on a disk or in the
// bucket. hint is the Placement from the segment's extent, which may be out of date. Read
// fails with bucket.ErrNotFound if the segment has been freed, and with fault.Damaged if
// only damaged copies are left.
func (c *Client) Read(ctx context.Context, id ids.Segment, hint *metapb.Placement, position, length int64) ([]byte, error) {
	r := &segmentRead{client: c, id: id, position: position, length: length}
	hint = c.newestPlacement(id, hint)
	data, err := r.tryPlacement(ctx, hint)
	if !r.placementWrong && (err == nil || bucketOnly(hint) || ctx.Err() != nil) {
		return data, err
	}
	// The hint may be wrong, so look up the current Placement and read again. Only a failure
	// seen after that lookup proves that the Placement in the metadata needs correcting.
	for range maxLookups {
		rows, lookupErr := c.options.Metadata.Segments(ctx, id)
		switch {
		case lookupErr != nil && err == nil:
			return data, nil
		case lookupErr != nil:
			return nil, lookupErr
		case !rows[0].IsLive():
			if err == nil {
				return data, nil
			}
			return nil, fmt.Errorf("segment %s has been freed: %w", id, bucket.ErrNotFound)
		}
		placement := rows[0].GetPlacement()
		if bucketOnly(placement) && bucketOnly(hint) {
			return data, err
		}
		c.cachePlacement(id, placement)
		data, err = r.tryPlacement(ctx, placement)
		placement, updateErr := r.updatePlacement(ctx, placement, err == nil)
		if err != nil && placement.GetLost() && len(r.damaged) == 0 {
			return nil, r.lostError(ctx, placement)
		}
		if err == nil || !errors.Is(updateErr, fault.Conflict) {
			break
		}
	}
	return data, err
}

// Get implements [cache.Source] for segments that are thought to be in the bucket.
func (c *Client) Get(ctx context.Context, key string, position, length int64) ([]byte, error) {
	id, ok := ids.ParseSegmentKey(key)
	if !ok {
		return nil, fmt.Errorf("%q names no segment: %w", key, bucket.ErrNotFound)
	}
	return c.Read(ctx, id, nil, position, length)
}

// Source returns the value for [cache.Range.From] when reading a segment. It is nil if the
// segment is only in the bucket.
func (c *Client) Source(id ids.Segment, hint *metapb.Placement) cache.Source {
	if hint == nil || bucketOnly(c.newestPlacement(id, hint)) {
		return nil
	}
	return segmentSource{client: c, id: id, hint: hint}
}

// segmentSource is a [cache.Source] for one segment that has copies on disks.
type segmentSource struct {
	client *Client
	id     ids.Segment
	hint   *metapb.Placement
}

func (s segmentSource) Get(ctx context.Context, _ string, position, length int64) ([]byte, error) {
	return s.client.Read(ctx, s.id, s.hint, position, length)
}

// bucketOnly reports whether the bucket has the only copy of a segment.
func bucketOnly(p *metapb.Placement) bool {
	return p.InBucket() && len(p.GetDisks())+len(p.GetDamaged()) == 0
}

// newestPlacement returns the newer of the hint and the Placement in newerPlacements.
func (c *Client) newestPlacement(id ids.Segment, hint *metapb.Placement) *metapb.Placement {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.newerPlacements[id]
	if cached.GetRevision() > hint.GetRevision() {
		return cached
	}
	return hint
}

func (c *Client) cachePlacement(id ids.Segment, placement *metapb.Placement) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.newerPlacements) >= maxCachedPlacements {
		clear(c.newerPlacements)
	}
	c.newerPlacements[id] = placement
}

// segmentRead is the state of one call of Client.Read.
type segmentRead struct {
	client           *Client
	id               ids.Segment
	position, length int64

	// The fields below describe the last call of tryPlacement. placementWrong is set if the
	// Placement was marked as lost, or listed a copy that is missing or damaged. missing and
	// damaged list the disks of such copies.
	catalog          *metadata.Catalog
	placementWrong   bool
	missing, damaged []uint64
}

// tryPlacement tries each copy in the Placement until one read succeeds.
func (r *segmentRead) tryPlacement(ctx context.Context, placement *metapb.Placement) (data []byte, err error) {
	r.placementWrong, r.missing, r.damaged = placement.GetLost(), nil, nil
	if bucketOnly(placement) {
		return r.fromBucket(ctx)
	}
	if r.catalog, err = r.client.options.Metadata.CachedCatalog(ctx, metadata.Selection{}); err != nil {
		return nil, err
	}
	// If all fail, prefer to report an error that a retry may cure, then damage, and last a
	// missing copy.
	var transientErr, damageErr error
	order := r.readOrder(placement)
	for i, d := range order {
		if d == nil {
			data, err = r.fromBucket(ctx)
		} else {
			data, err = r.fromDisk(ctx, d, i == len(order)-1)
		}
		switch {
		case err == nil:
			return data, nil
		case errors.Is(err, fault.Damaged):
			damageErr = err
		case !errors.Is(err, ErrNoCopy) && !errors.Is(err, bucket.ErrNotFound):
			transientErr = cmp.Or(transientErr, err)
		}
	}
	return nil, cmp.Or(transientErr, damageErr, fault.Damaged.Errorf("no storage node that is in the cluster has segment %s", r.id))
}

// readOrder returns the disks to try, best first, with nil standing for the bucket.
func (r *segmentRead) readOrder(placement *metapb.Placement) (order metapb.Disks) {
	const own, near, far, inBucket, slowOrAway, damaged = 0, 1, 2, 3, 4, 5
	c, ranks := r.client, map[*metapb.Disk]int{nil: inBucket}
	for _, id := range slices.Concat(placement.GetDisks(), placement.GetDamaged()) {
		d := metapb.Disks(r.catalog.GetDisks()).Find(ids.Disk(id))
		switch {
		case d == nil || d.GetReplacedMs() != 0:
			continue
		case slices.Contains(placement.GetDamaged(), id):
			ranks[d] = damaged
		case !d.Live() || c.isSlow(d.DiskID()):
			ranks[d] = slowOrAway
		case c.Disk(d).localStore() != nil:
			ranks[d] = own
		case d.GetZone() == c.options.Zone:
			ranks[d] = near
		default:
			ranks[d] = far
		}
		order = append(order, d)
	}
	if placement.InBucket() {
		order = append(order, nil)
	}
	slices.SortStableFunc(order, func(a, b *metapb.Disk) int { return cmp.Compare(ranks[a], ranks[b]) })
	return order
}

func (r *segmentRead) fromBucket(ctx context.Context) ([]byte, error) {
	data, err := r.client.options.Bucket.Get(ctx, r.id.Key(), r.position, r.length)
	r.placementWrong = r.placementWrong || errors.Is(err, bucket.ErrNotFound)
	return data, err
}

func (r *segmentRead) fromDisk(ctx context.Context, d *metapb.Disk, last bool) ([]byte, error) {
	attempt := ctx
	if !last {
		var cancel context.CancelFunc
		attempt, cancel = context.WithTimeout(ctx, diskReadTimeout*time.Duration(1+r.length/maxReadBytes))
		defer cancel()
	}
	data, err := r.client.Disk(d).Read(attempt, r.id, r.position, r.length)
	// fromDisk reads from one disk, notes a missing or damaged copy, and marks the disk as
	// slow if it times out. last says that no other copy is left to try.
	switch {
	case errors.Is(err, ErrNoCopy):
		r.placementWrong, r.missing = true, append(r.missing, d.GetId())
	case errors.Is(err, fault.Damaged):
		r.placementWrong, r.damaged = true, append(r.damaged, d.GetId())
	case err != nil && attempt.Err() != nil && ctx.Err() == nil:
		r.client.setSlow(d.DiskID(), true)
	}
	return data, err
}
