package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/kv"
	"virga/internal/metapb"
)

// Bounds on one answer. A caller that wants more asks again.
const (
	// MaxCursors is the most that one LocateQuery may hold.
	MaxCursors = 2048
	// ProducerPage is the length of a full page of producers.
	ProducerPage = 4096

	catalogPageBytes = 4 << 20
	// Each cursor gets an equal share of the extents that an answer may hold, and
	// of those that a query may look at.
	maxAnswerExtents  = 8 * MaxCursors
	maxScannedExtents = 32 * MaxCursors
)

// Answer runs a query against one view of the store.
func Answer(store kv.Reader, q *metapb.Query) (*metapb.Answer, error) {
	r, answer := &rows{store: store}, &metapb.Answer{}
	switch body := q.GetBody().(type) {
	case *metapb.Query_Catalog:
		answer.Catalog = r.catalog(body.Catalog)
	case *metapb.Query_Locate:
		cursors, existing := body.Locate.GetCursors(), r.partitionSet()
		if len(cursors) > MaxCursors {
			return nil, fault.InvalidRequest.Errorf("a query may hold %d cursors, not %d", MaxCursors, len(cursors))
		}
		for _, cursor := range cursors {
			location := &metapb.Location{}
			if existing.has(cursor.GetId().Partition()) {
				location = r.locate(cursor, len(cursors))
			}
			answer.Locations = append(answer.Locations, location)
		}
	case *metapb.Query_Producers:
		p := body.Producers.GetId().Partition()
		if !r.topic(p.Topic).Has(p.Index) && r.err == nil {
			return nil, errUnknownTopic
		}
		scan(r, producerPrefix(p), producerKey(p, ids.Producer(body.Producers.GetFrom())), func(producer *metapb.Producer) bool {
			answer.Producers = append(answer.Producers, producer)
			return len(answer.Producers) < ProducerPage
		})
	default:
		return nil, fault.InvalidRequest.New("the query is unknown to this release")
	}
	return answer, r.err
}

func (r *rows) catalog(q *metapb.CatalogQuery) *metapb.Catalog {
	c := &metapb.Catalog{Cluster: r.cluster(), Properties: r.properties(), Leases: r.leases()}
	size := 0
	add := func(topic *metapb.Topic) bool {
		if topic != nil && !c.GetMore() {
			if c.More = size >= catalogPageBytes; !c.GetMore() {
				c.Topics = append(c.Topics, topic)
				size += proto.Size(topic)
			}
		}
		return !c.GetMore()
	}
	for _, name := range q.GetNames() {
		add(r.topicNamed(name))
	}
	for _, id := range q.GetIds() {
		add(r.topic(metapb.TopicID(id)))
	}
	if q.GetAll() {
		r.fail(r.store.Scan(append(nameKey(q.GetAfter()), 0), kv.PrefixEnd(nameKey("")), func(_, id []byte) bool {
			return add(r.topic(metapb.TopicID(id)))
		}))
	}
	return c
}

// locate answers one of a query's n cursors.
func (r *rows) locate(c *metapb.Cursor, n int) *metapb.Location {
	p := c.GetId().Partition()
	l := &metapb.Location{Bounds: r.bounds(p)}
	l.Next = l.GetBounds().GetEnd()
	from := ids.Offset(max(c.GetOffset(), l.GetBounds().GetStart()))
	if c.GetBytes() <= 0 || int64(from) >= l.GetNext() {
		return l
	}
	var scanned int
	var bytes int64
	scan(r, extentPrefix(p), extentKey(p, from), func(e *metapb.Extent) bool {
		if c.MinTimestamp == nil || e.MaxTimestamp() >= c.GetMinTimestamp() {
			// The cursor may stand anywhere in its first span, so that counts for nothing.
			if len(l.Extents) > 0 || e.GetBase() >= int64(from) {
				bytes += e.Bytes()
			}
			l.Extents = append(l.Extents, e)
		}
		scanned++
		more := bytes < c.GetBytes() && len(l.Extents) < maxAnswerExtents/n && scanned < maxScannedExtents/n
		if !more {
			l.Next = int64(e.End())
		}
		return more
	})
	return l
}

// HasLease reports whether the lease is live.
func HasLease(store kv.Reader, id ids.Lease) (bool, error) {
	_, found, err := store.Get(leaseKey(id))
	return found, err
}

// CheckLayout refuses a store that a later release has rewritten.
func CheckLayout(store kv.Reader) error {
	r := &rows{store: store}
	if layout := r.cluster().GetLayout(); layout > layoutVersion {
		return fmt.Errorf("the metadata has layout %d, and this release reads up to %d; upgrade this node", layout, layoutVersion)
	}
	return r.err
}
