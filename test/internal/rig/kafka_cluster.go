package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ProductionJava returns the arguments with which Kafka's own scripts run one of its
// classes. Those of the tests' JVMs give up speed for a quick start.
func ProductionJava(t testing.TB, heap, class string, args ...string) Program {
	dir := ToolDir(t, "kafka")
	return append(Program{
		filepath.Join(dir, "bin", "java"), "-server", "-Xms" + heap, "-Xmx" + heap,
		"-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(dir, "libs", "*"), class,
	}, args...)
}

// NewKafkaCluster formats, and does not start, nodes that are both broker and
// controller, with Kafka's default settings but for the properties given.
func NewKafkaCluster(t testing.TB, nodes int, properties ...string) []*Kafka {
	t.Helper()
	controllers, voters := make([]string, nodes), make([]string, nodes)
	for i := range nodes {
		controllers[i] = FreeAddr(t)
		voters[i] = fmt.Sprintf("%d@%s", i+1, controllers[i])
	}
	cluster := make([]*Kafka, nodes)
	for i := range cluster {
		addr, dir := FreeAddr(t), t.TempDir()
		config := filepath.Join(dir, "server.properties")
		lines := slices.Concat([]string{
			"process.roles=broker,controller",
			fmt.Sprint("node.id=", i+1),
			"controller.quorum.voters=" + strings.Join(voters, ","),
			"controller.listener.names=CONTROLLER",
			"listeners=PLAINTEXT://" + addr + ",CONTROLLER://" + controllers[i],
			"log.dirs=" + filepath.Join(dir, "data"),
		}, properties)
		if err := os.WriteFile(config, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		Run(t, KafkaTool(t, "kafka.tools.StorageTool", "format", "-t", "dmlyZ2EtdGVzdC1rYWZrYQ", "-c", config))
		java := ProductionJava(t, "1G", "kafka.Kafka", config)
		cluster[i] = &Kafka{Addr: addr, Process: NewProcess(t, func() error { return listsBroker(addr) }, java[0], java[1:]...)}
	}
	return cluster
}
