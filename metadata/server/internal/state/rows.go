package state

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/proto"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/kv"
)

// rows reads and decodes rows of the store. It remembers the store's first error in err
// instead of returning it, so that its callers need no error paths. Whoever creates a rows
// must check err before using anything that was computed from it.
type rows struct {
	store kv.Reader
	err   error
	// log is the member's fresh log, if it is known, and freshView the part that these rows have.
	log       *freshLog
	freshView *freshView
}

// message is a pointer to the generated protobuf struct M.
type message[M any] interface {
	*M
	proto.Message
}

// fail remembers err, unless an earlier error is remembered already.
func (r *rows) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// raw returns the undecoded value under key, and whether there is one.
func (r *rows) raw(key []byte) ([]byte, bool) {
	value, found, err := r.store.Get(key)
	r.fail(err)
	return value, found
}

func decode[M any, P message[M]](r *rows, key, value []byte) P {
	row := P(new(M))
	if err := proto.Unmarshal(value, row); err != nil {
		r.fail(fmt.Errorf("metadata row %x: %w", key, err))
	}
	return row
}

// get returns the row under key, or nil.
func get[M any, P message[M]](r *rows, key []byte) P {
	value, found := r.raw(key)
	if !found {
		return nil
	}
	return decode[M, P](r, key, value)
}

// getOrZero returns the row under key, or an empty one.
func getOrZero[M any, P message[M]](r *rows, key []byte) P {
	value, _ := r.raw(key)
	return decode[M, P](r, key, value)
}

// scan visits the rows whose keys have prefix, starting at the key from, until visit returns
// false.
func scan[M any, P message[M]](r *rows, prefix, from []byte, visit func(P) bool) {
	r.fail(r.store.Scan(from, kv.PrefixEnd(prefix), func(key, value []byte) bool {
		return visit(decode[M, P](r, key, value)) && r.err == nil
	}))
}

func (r *rows) cluster() *metapb.Cluster { return getOrZero[metapb.Cluster](r, clusterKey()) }

func (r *rows) properties() *metapb.Properties {
	return getOrZero[metapb.Properties](r, propertiesKey())
}

func (r *rows) topic(id ids.Topic) *metapb.Topic { return get[metapb.Topic](r, topicKey(id)) }

func (r *rows) topicNamed(name string) *metapb.Topic {
	id, found := r.raw(nameKey(name))
	if !found {
		return nil
	}
	return r.topic(metapb.TopicID(id))
}

func (r *rows) lease(id ids.Lease) *metapb.Lease { return get[metapb.Lease](r, leaseKey(id)) }

// leases returns every lease's row. There are at most maxLeases.
func (r *rows) leases() (all []*metapb.Lease) {
	scan(r, leasePrefix(), leasePrefix(), func(l *metapb.Lease) bool {
		all = append(all, l)
		return true
	})
	return all
}

// partitionSet tells whether partitions exist, reading each topic's row only once.
type partitionSet struct {
	rows   *rows
	topics map[ids.Topic]*metapb.Topic
	// recent is the topic that was asked about last, if it exists.
	recent   *metapb.Topic
	recentID ids.Topic
}

func (r *rows) partitionSet() *partitionSet {
	return &partitionSet{rows: r, topics: map[ids.Topic]*metapb.Topic{}}
}

func (s *partitionSet) has(p ids.Partition) bool {
	if s.recent == nil || s.recentID != p.Topic {
		topic, read := s.topics[p.Topic]
		if !read {
			topic = s.rows.topic(p.Topic)
			s.topics[p.Topic] = topic
		}
		s.recent, s.recentID = topic, p.Topic
	}
	return s.recent.HasPartition(p.Index)
}

// refusal returns why a client's batch cannot be added to the partition, or zero.
func (s *partitionSet) refusal(p ids.Partition) fault.Kind {
	switch {
	case !s.has(p):
		return fault.UnknownTopic
	case s.recent.IsShadow():
		return fault.PolicyViolation
	}
	return 0
}

// encode marshals deterministically, so that equal rows have equal bytes on every node even if
// they contain maps.
func encode(row proto.Message) ([]byte, error) {
	if result, ok := row.(*metapb.Result); ok {
		return result.Encode()
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(row)
}

func (ex *execution) put(key []byte, row proto.Message) {
	value, err := encode(row)
	ex.fail(err)
	ex.tx.Set(key, value)
}

func (ex *execution) putCluster(c *metapb.Cluster) {
	c.Layout = layoutVersion
	ex.put(clusterKey(), c)
}

// deleteRange deletes the keys in [from, to). The caller must know that they are few enough to
// fit in the command.
func (ex *execution) deleteRange(from, to []byte) {
	ex.fail(ex.tx.Scan(from, to, func(key, _ []byte) bool {
		ex.tx.Delete(bytes.Clone(key))
		return true
	}))
}

func (r *rows) segment(id ids.Segment) *metapb.Segment { return get[metapb.Segment](r, segmentKey(id)) }

func (r *rows) has(key []byte) bool {
	_, found := r.raw(key)
	return found
}
