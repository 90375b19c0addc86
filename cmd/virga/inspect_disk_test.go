package main

import (
	"path/filepath"
	"strings"
	"testing"

	"virga/internal/batchtest"
	"virga/internal/diskfs"
	"virga/internal/node"
	"virga/internal/node/nodetest"
	"virga/internal/property"
	"virga/objectlog/storage"
)

func TestInspectReadsTheDiskOfARunningNode(t *testing.T) {
	dir := t.TempDir()
	disk, err := diskfs.MakeDirectory(filepath.Join(dir, storage.DirName))
	if err != nil {
		t.Fatal(err)
	}
	n := nodetest.Start(t, func(c *node.Config) { c.StorageDir = disk }, nodetest.InMode(property.Local), nodetest.Set("merge.after.ms", "3600000"))
	c := n.Dial()
	c.Topic("t")
	c.Produce("t", 0, batchtest.Of("a", "b"))
	targetAt(t, n.Addr).Play(t, strings.ReplaceAll(`
		$ inspect --disk $DIR
		SEGMENT      BYTES
		g0-e0-l1-s1  *
		$ inspect --disk $DIR g0-e0-l1-s1
		SEGMENT g0-e0-l1-s1
		KIND    fresh
		CLUSTER *
		LANE    2
		NUMBER  1
		BYTES   *
		BLOCK  TOPIC  PARTITION  POSITION  STORED  RAW  BATCHES  RECORDS  FIRST  LAST  STATE
		0      t      0          64        *       *    1        2        -      -     OK
		$ inspect --disk $DIR g0-e0-l1-s2
		! has no copy
		$ inspect --disk $DIR/storage
		! is not the data directory of a storage node
		$ inspect
		! name a segment`, "$DIR", dir))
}
