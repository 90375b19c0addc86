package replica

import (
	"context"
	"sync"

	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/internal/property"
	"virga/metadata"
)

// maxRoutes limits the routes that are remembered. At the limit they are read again from the catalog.
const maxRoutes = 1 << 17

// route says where a read replica's records are. It is zero for any other topic, and never changes.
type route struct {
	url   string
	topic ids.Topic
}

func routeOf(t *metapb.Topic) route {
	if !t.IsReadReplica() {
		return route{}
	}
	return route{t.GetOverrides()[property.ReadReplicaKey], metapb.TopicID(t.GetSourceTopic())}
}

// request is a lookup in a read replica.
type request struct {
	*metapb.ExtentLookup
	// position is its place among the caller's lookups, and source the partition in the other cluster.
	position int
	source   ids.Partition
}

// routes remembers topics' routes, since every Fetch of any topic asks.
type routes struct {
	mu      sync.RWMutex
	byTopic map[ids.Topic]route
}

func (r *routes) urlOf(topic ids.Topic) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byTopic[topic].url
}

// split returns the lookups in read replicas, by their source's URL.
func (r *routes) split(ctx context.Context, client *metadata.Client, lookups []*metapb.ExtentLookup) (map[string][]request, error) {
	r.mu.RLock()
	bySource, complete := splitBy(r.byTopic, lookups)
	r.mu.RUnlock()
	if complete {
		return bySource, nil
	}
	var topics []ids.Topic
	for _, l := range lookups {
		topic := l.GetId().Partition().Topic
		if len(topics) == 0 || topics[len(topics)-1] != topic {
			topics = append(topics, topic)
		}
	}
	catalog, err := client.CachedCatalog(ctx, metadata.Selection{IDs: topics})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byTopic == nil || len(r.byTopic) >= maxRoutes {
		r.byTopic = map[ids.Topic]route{}
	}
	for _, t := range catalog.GetTopics() {
		r.byTopic[t.TopicID()] = routeOf(t)
	}
	bySource, _ = splitBy(r.byTopic, lookups) // the leader says that the other topics do not exist
	return bySource, nil
}

func splitBy(known map[ids.Topic]route, lookups []*metapb.ExtentLookup) (bySource map[string][]request, complete bool) {
	complete = true
	var topic ids.Topic
	var to route
	for i, l := range lookups {
		p := l.GetId().Partition()
		if i == 0 || p.Topic != topic {
			var ok bool
			to, ok = known[p.Topic]
			topic, complete = p.Topic, complete && ok
		}
		if to.url == "" {
			continue
		}
		if bySource == nil {
			bySource = map[string][]request{}
		}
		bySource[to.url] = append(bySource[to.url], request{l, i, ids.Partition{Topic: to.topic, Index: p.Index}})
	}
	return bySource, complete
}
