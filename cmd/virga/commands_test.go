package main

import (
	"testing"

	"virga/cmd/virga/clitest"
	"virga/internal/node/nodetest"
)

func TestCommands(t *testing.T) {
	node := nodetest.Start(t, nodetest.Set("group.initial.rebalance.delay.ms", "0"))
	clitest.Run(t, targetAt(t, node.Addr))
}

func TestOperatingOneNode(t *testing.T) {
	targetAt(t, nodetest.Start(t).Addr).Play(t, `
		$ cluster status
		CLUSTER *
		ADDRESS  ROLES                     ZONE  STATE  RAFT    LAG  KAFKA
		-        gateway,metadata,storage  -     up     leader  0    *
		$ cluster decommission a:9093
		! "a:9093"`)
}

func TestRedpandaNames(t *testing.T) {
	targetAt(t, nodetest.Start(t).Addr).Play(t, `
		$ cluster config set log_retention_ms 7200000
		~ log_retention_ms OK
		$ cluster config get log_retention_ms
		7200000
		$ cluster config get log.retention.ms
		7200000`)
}
