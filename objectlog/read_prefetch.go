package objectlog

import (
	"cmp"
	"context"
	"slices"

	"virga/cache"
	"virga/internal/ids"
	"virga/internal/metapb"
)

// Two blocks are loaded in one request if the gap between them is at most cheapGapBytes,
// or 1/gapDivisor of their group's length. Reading such a gap costs less than a request.
const (
	cheapGapBytes = 32 << 10
	gapDivisor    = 8
)

// blockGroup is neighbouring blocks that are loaded together. They all begin in the same
// aligned region of [cache.ChunkBytes] in a segment. That only approximates one of the cache's
// chunks, so a group may take two requests.
type blockGroup struct {
	// spanRead is that of the first block, and end is the position after the last block.
	spanRead
	end int64
	// firstRead is the index of the earliest plannedRead that needs the group.
	firstRead int
	// cacheBytes is about how much of the cache the group takes.
	cacheBytes int64
}

// groupBlocks groups the reads' blocks, and returns the groups in the order in which they
// are needed.
func groupBlocks(reads []plannedRead) (all []blockGroup) {
	order := sortByPlace(reads)
	for n, at := range order {
		s, i := reads[at.read], at.read
		sameRegion := n > 0 && order[n-1].segment == at.segment && order[n-1].position/cache.ChunkBytes == at.position/cache.ChunkBytes
		if !sameRegion || !all[len(all)-1].isNear(s) {
			all = append(all, blockGroup{spanRead: s.spanRead, firstRead: i})
			if !sameRegion && !s.Extent.GetMerged() {
				all[len(all)-1].cacheBytes = min(s.Extent.GetSegmentBytes(), cache.ChunkBytes)
			}
		}
		last := &all[len(all)-1]
		last.end, last.firstRead = max(last.end, s.end()), min(last.firstRead, i)
		if s.Extent.GetMerged() {
			last.cacheBytes = last.length()
		}
	}
	slices.SortFunc(all, func(a, b blockGroup) int { return cmp.Compare(a.firstRead, b.firstRead) })
	return all
}

// blockPlace is where a read's block lies. Sorting these is far quicker than following each read's pointers.
type blockPlace struct {
	// segment numbers the reads' segments.
	segment, read int
	position      int64
}

// sortByPlace returns the places of the reads that have a block, by segment and position.
func sortByPlace(reads []plannedRead) []blockPlace {
	places, numbers := make([]blockPlace, 0, len(reads)), map[ids.Segment]int{}
	for i, s := range reads {
		if !s.Extent.HasSegment() {
			continue
		}
		id := metapb.SegmentID(s.Extent.GetSegment())
		number, known := numbers[id]
		if !known {
			number = len(numbers)
			numbers[id] = number
		}
		places = append(places, blockPlace{segment: number, read: i, position: s.position()})
	}
	slices.SortFunc(places, func(a, b blockPlace) int {
		return cmp.Or(cmp.Compare(a.segment, b.segment), cmp.Compare(a.position, b.position))
	})
	return places
}

func (s blockGroup) length() int64 { return s.end - s.Span.GetBlock().GetPosition() }

// isNear reports whether the next block is close enough to join the group.
func (s blockGroup) isNear(next plannedRead) bool {
	return next.position()-s.end <= max(cheapGapBytes, s.length()/gapDivisor)
}

// prefetcher has the cache load a reply's block groups in parallel, a limited number of
// bytes ahead of the reading. Without that limit, a fetch that needs a little of each of
// many chunks would evict them before it read them.
type prefetcher struct {
	log *Log
	// queue holds the groups that the reading has not reached. The first started of them
	// are loading, and room is how many more bytes may be.
	queue   []blockGroup
	started int
	room    int64
}

// reaches reports whether a read is the first that needs some group.
func (p *prefetcher) reaches(read int) bool { return len(p.queue) > 0 && p.queue[0].firstRead <= read }

// advanceTo must be called before each read, with its index. It drops the groups that the
// reading has reached, and starts to load as many more as fit. It may wait for the cache's memory.
func (p *prefetcher) advanceTo(ctx context.Context, read int) {
	if !p.reaches(read) {
		return
	}
	for p.reaches(read) {
		if p.started > 0 {
			p.started, p.room = p.started-1, p.room+p.queue[0].cacheBytes
		} else if p.queue[0].firstRead == read {
			p.log.options.Cache.PrefetchWait(ctx, p.cacheRange(p.queue[0]))
		}
		p.queue = p.queue[1:]
	}
	for _, s := range p.queue[p.started:] {
		if s.cacheBytes > p.room || !p.log.options.Cache.Prefetch(p.cacheRange(s)) {
			return
		}
		p.started, p.room = p.started+1, p.room-s.cacheBytes
	}
}

func (p *prefetcher) cacheRange(s blockGroup) cache.Range {
	r := p.log.cacheRange(s.spanRead)
	r.Length = s.length()
	return r
}
