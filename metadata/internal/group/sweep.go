package group

import (
	"maps"
	"slices"
	"time"

	"virga/internal/kv"
)

// A sweep is one pass over all offsets, a page at a time. It deletes those that
// have expired or whose topic or group is gone, and then the groups that are left
// with neither members nor offsets.
type sweep struct {
	// durable is the last step whose writes all pages show.
	durable step
	// next is the key at which to go on, or nil at the end.
	next []byte
	// inUse are the ledgers in which an offset was kept.
	inUse map[ledger]bool
}

func newSweep(durable step) *sweep {
	return &sweep{durable, []byte(offsetPrefix), make(map[ledger]bool)}
}

func (s *sweep) readPage(r kv.Reader) (page []storedOffset, err error) {
	// These come first, or a transaction could end between the two and be missed.
	if string(s.next) == offsetPrefix {
		staged, err := stagedLedgers(r)
		if err != nil {
			return nil, err
		}
		for _, l := range staged {
			s.inUse[l] = true
		}
	}
	var next []byte
	var failure error
	err = r.Scan(s.next, kv.PrefixEnd([]byte(offsetPrefix)), func(key, value []byte) bool {
		if len(page) == sweepPageRows {
			next = slices.Clone(key)
			return false
		}
		var o storedOffset
		o, failure = parseOffset(key, value)
		page = append(page, o)
		return failure == nil
	})
	if err != nil {
		return nil, err
	}
	s.next = next
	return page, failure
}

func (m *machine) sweepPage(w world, s *sweep, page []storedOffset) effects {
	return m.run(w, func() {
		usages := make(map[ledger]func(string) bool)
		for _, o := range page {
			g := m.ledgers[o.ledger]
			if topic, exists := m.topics.byID[o.partition.Topic]; exists && g != nil {
				if usages[o.ledger] == nil {
					usages[o.ledger] = m.usage(g)
				}
				if usages[o.ledger](topic.Name) || !m.expired(g, o) {
					s.inUse[o.ledger] = true
					continue
				}
			}
			// A commit may have been staged since the page was read.
			write := writeOffset(o.ledger, o.partition, nil)
			write.GetOffset().IfCommittedAtMs = &o.row.CommittedAtMs
			m.stage(write)
		}
		if s.next == nil {
			m.dropUnused(s)
		}
	})
}

// expired judges an offset of a topic that no member reads.
func (m *machine) expired(g *group, o storedOffset) bool {
	idleSince := time.UnixMilli(o.row.CommittedAtMs)
	if c := g.classic; c != nil && c.protocolType != "" {
		switch {
		case c.phase == preparing || c.phase == completing:
			return false
		case c.phase == empty && c.since.After(idleSince):
			idleSince = c.since
		}
	}
	if o.row.ExpiresAtMs != nil {
		return m.now.UnixMilli() >= *o.row.ExpiresAtMs
	}
	return m.now.Sub(idleSince) >= m.settings.OffsetsRetention
}

func (m *machine) dropUnused(s *sweep) {
	for _, l := range slices.Sorted(maps.Keys(m.ledgers)) {
		g := m.ledgers[l]
		if g.holds > 0 || g.held {
			g.held = false
		} else if !s.inUse[l] && len(g.members)+len(g.pending) == 0 && max(g.changedAt, g.committedAt) <= s.durable {
			m.note(g, "group expired", "")
			m.drop(g)
		}
	}
}
