package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// progress is a group's place in a partition. A number that is unknown is -1.
type progress struct {
	partition
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	// Lag counts from the start if nothing is committed.
	Lag    int64   `json:"lag"`
	Member *member `json:"member"`
}

// addProgress covers each partition that a group is assigned or has an offset for.
func (c *conn) addProgress(groups []*group) error {
	commits, err := c.commits(groups)
	if err != nil {
		return err
	}
	all := map[partition]bool{}
	for _, g := range groups {
		rows := map[partition]progress{}
		for p, offset := range commits[g.Name] {
			rows[p] = progress{partition: p, Committed: offset}
		}
		for _, m := range g.Members {
			for _, p := range m.assigned {
				row := cmp.Or(rows[p], progress{partition: p, Committed: -1})
				row.Member = m
				rows[p] = row
			}
		}
		g.MemberCount = len(g.Members)
		g.Partitions = slices.SortedFunc(maps.Values(rows), func(a, b progress) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
		})
		for _, row := range g.Partitions {
			all[row.partition], g.Topics = true, append(g.Topics, row.Topic)
		}
		g.Topics = slices.Compact(g.Topics)
	}

	partitions := slices.Collect(maps.Keys(all))
	starts, err := c.locate(partitions, atStart)
	if err != nil {
		return err
	}
	ends, err := c.locate(partitions, atEnd)
	if err != nil {
		return err
	}
	for _, g := range groups {
		for i := range g.Partitions {
			row := &g.Partitions[i]
			start, end := starts[row.partition], ends[row.partition]
			if err := cmp.Or(start.err, end.err); err != nil {
				if row.End, row.Lag = -1, -1; !hidden(err) {
					g.err = err
				}
				continue
			}
			if row.End, row.Lag = end.offset, end.offset-start.offset; row.Committed >= 0 {
				row.Lag = max(end.offset-row.Committed, 0)
			}
			g.Lag += row.Lag
		}
	}
	return nil
}

// commits returns the committed offsets by group.
func (c *conn) commits(groups []*group) (map[string]map[partition]int64, error) {
	request, byName := &kmsg.OffsetFetchRequest{}, map[string]*group{}
	for _, g := range groups {
		request.Groups, byName[g.Name] = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: g.Name}), g
	}
	response, err := ask[*kmsg.OffsetFetchResponse](c, request)
	if err != nil {
		return nil, err
	}
	commits := map[string]map[partition]int64{}
	for _, fetched := range response.Groups {
		g := byName[fetched.Group]
		g.err, commits[g.Name] = cmp.Or(g.err, c.refusal(fetched.ErrorCode, nil, "read the offsets of the group %q", g.Name)), map[partition]int64{}
		for _, topic := range fetched.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					commits[g.Name][partition{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return commits, nil
}
