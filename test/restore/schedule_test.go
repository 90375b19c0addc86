package restore

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"virga/cmd/virga/node/nodetest"
	"virga/internal/ids"
	"virga/internal/property"
	"virga/internal/testkit/batchtest"
	"virga/internal/testkit/buckettest"
)

// archivedAfter returns how long the archive takes to get a link after change has begun. It
// gives up after limit.
func archivedAfter(b *buckettest.Memory, limit time.Duration, change func()) time.Duration {
	time.Sleep(2 * time.Second) // for the links that are due
	before, start := len(b.Objects(links)), time.Now()
	change()
	for len(b.Objects(links)) == before && time.Since(start) < limit {
		time.Sleep(100 * time.Millisecond)
	}
	return time.Since(start).Truncate(time.Second)
}

func TestOnlyWhatARestoreCanDoWithoutWaitsForALink(t *testing.T) {
	sequence := func(c *nodetest.Conn, n int32) { c.Produce("t", 0, batchtest.Of("v").From(7, 0, ids.Sequence(n))) }
	for name, c := range map[string]struct {
		option nodetest.Option
		change func(*nodetest.Conn)
		want   time.Duration
	}{
		"a commit":                    {change: func(c *nodetest.Conn) { sequence(c, 1) }, want: 15 * time.Second},
		"the same offset":             {change: func(c *nodetest.Conn) { commits(c, 1) }, want: 10 * time.Minute},
		"another offset":              {change: func(c *nodetest.Conn) { commits(c, 2) }},
		"a duplicate":                 {change: func(c *nodetest.Conn) { sequence(c, 0) }},
		"a refused batch":             {change: func(c *nodetest.Conn) { c.Produce("t", 0, batchtest.Of("v").From(7, 1, 1<<30+9)) }},
		"an expired producer":         {option: nodetest.Set("producer.id.expiration.ms", "1000"), change: func(c *nodetest.Conn) { sequence(c, 0) }},
		"a commit from disks":         {option: nodetest.InMode(property.Tiered), change: func(c *nodetest.Conn) { sequence(c, 1) }},
		"a commit, if links are free": {option: nodetest.FlushEvery(0), change: func(c *nodetest.Conn) { sequence(c, 1) }, want: time.Second},
		"many commits": {want: time.Second, change: func(c *nodetest.Conn) {
			for n := range int32(16) {
				sequence(c, 1+n)
			}
		}},
		"too many to replay": {change: func(c *nodetest.Conn) {
			for n := range int32(128) {
				sequence(c, 1+n)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				options := []nodetest.Option{nodetest.InMode(property.Cloud), nodetest.Set("merge.after.ms", "-1"), nodetest.FlushEvery(time.Millisecond)}
				if c.option != nil {
					options = append(options, c.option)
				}
				n := s.start("a", options...)
				conn := n.Dial()
				conn.Topic("t")
				sequence(conn, 0)
				commits(conn, 1)
				took := archivedAfter(s.bucket, time.Hour, func() {
					c.change(conn)
					time.Sleep(time.Second / 2)
					if age := n.Metric("virga_archive_age_seconds"); age != 0 {
						s.Errorf("the archive's age is %v s", age)
					}
				})
				if took != c.want {
					s.Errorf("it was archived after %v, want %v", took, c.want)
				}
			})
		})
	}
}

func TestHousekeepingWaitsLongerForALinkOnlyWithinABilledBucket(t *testing.T) {
	for name, c := range map[string]struct {
		mode         property.Mode
		free, expiry bool
		want         time.Duration
	}{
		"a merge":                     {mode: property.Cloud, want: 15 * time.Second},
		"a merge, if links are free":  {mode: property.Cloud, free: true, want: 6 * time.Second},
		"a merge from disks":          {mode: property.Tiered, want: 6 * time.Second},
		"expiry":                      {mode: property.Cloud, expiry: true, want: 15 * time.Second},
		"expiry, if links are free":   {mode: property.Cloud, expiry: true, free: true, want: 6 * time.Second},
		"expiry of records on a disk": {mode: property.Local, expiry: true, want: 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				mergeAfter, retention, interval := "60000", "-1", time.Millisecond
				if c.expiry {
					mergeAfter, retention = "-1", "60000"
				}
				if c.free {
					interval = 0
				}
				conn := s.start("a", nodetest.InMode(c.mode), nodetest.FlushEvery(interval),
					nodetest.Set("merge.after.ms", mergeAfter), nodetest.Set("log.retention.ms", retention)).Dial()
				conn.Topic("t")
				for range 3 {
					batch := batchtest.Of("v")
					batch.Records[0].Timestamp = time.Now().UnixMilli()
					conn.Produce("t", 0, batch)
				}
				time.Sleep(30 * time.Second) // for the commits' link
				whenChanges := func(count func() int) time.Time {
					before, start := count(), time.Now()
					for count() == before {
						if time.Since(start) > time.Hour {
							s.Fatal("nothing has changed in an hour")
						}
						time.Sleep(100 * time.Millisecond)
					}
					return time.Now()
				}
				done := whenChanges(func() int {
					if c.expiry {
						return int(conn.ListOffset("t", 0, -2).Offset)
					}
					return len(s.bucket.Objects("segments/"))
				})
				archived := whenChanges(func() int { return len(s.bucket.Objects(links)) })
				if took := archived.Sub(done).Round(time.Second); took != c.want {
					s.Errorf("it was archived after %v, want %v", took, c.want)
				}
			})
		})
	}
}

func TestCommitsOfTwoGatewaysWaitOnlyIfTheirPartitionsDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := nodetest.StartCluster(t, 2, nodetest.InMode(property.Cloud), nodetest.FlushEvery(time.Millisecond))
		a, b := c.Gateways[0].Dial(), c.Gateways[1].Dial()
		a.Topic("t")
		b.Topic("u")
		for _, second := range []string{"t", "u"} {
			took := archivedAfter(c.Bucket, 3*time.Second, func() {
				a.Produce("t", 0, batchtest.Of("a"))
				b.Produce(second, 0, batchtest.Of("b"))
			})
			if waited := took == 3*time.Second; waited != (second == "u") {
				t.Errorf("writes to t and %s were archived after %v", second, took)
			}
		}
	})
}

// The failed upload is in the bucket after all, so a replay would put its record first.
func TestOffsetsAfterAFailedUploadOutliveAServerlessNode(t *testing.T) {
	onSite(t, func(s *site) {
		var refusing atomic.Bool
		n := s.start("a", restore, nodetest.InMode(property.Cloud), failingUploads(&refusing))
		c := n.Dial()
		c.Topic("t")
		refusing.Store(true)
		if c.Produce("t", 0, batchtest.Of("failed")).ErrorCode == 0 {
			s.Fatal("the write did not fail")
		}
		refusing.Store(false)
		s.write(n.Dial(), "t", "acknowledged")
		s.holds(s.replace(n), "t", "acknowledged")
	})
}

func TestCommitsThatWaitedComeBackAtTheirOffsets(t *testing.T) {
	onSite(t, func(s *site) {
		n := s.start("a", nodetest.InMode(property.Cloud), nodetest.FlushEvery(time.Millisecond))
		c, values := n.Dial(), numbered(0, 12)
		c.Topic("t")
		time.Sleep(2 * time.Second)
		before := s.bucket.Objects(links)
		for i, value := range values {
			if reply := c.Produce("t", 0, batchtest.Of(value).From(7, 0, ids.Sequence(i))); reply.ErrorCode != 0 {
				s.Fatalf("write %d gave error %d", i, reply.ErrorCode)
			}
			time.Sleep(time.Second)
		}
		if !slices.Equal(s.bucket.Objects(links), before) {
			s.Fatal("the commits were archived")
		}
		n = s.replace(n)
		s.holds(n, "t", values...)
		if end := n.Dial().ListOffset("t", 0, -1).Offset; end != int64(len(values)) || !strings.Contains(s.log.String(), "replayed_records=12") {
			s.Errorf("the partition ends at %d, or not all was replayed", end)
		}
	})
}
