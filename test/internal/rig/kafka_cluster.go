package rig

import (
	"path/filepath"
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
// controller, with Kafka's default settings.
func NewKafkaCluster(t testing.TB, nodes int) []*Kafka {
	t.Helper()
	controllers := make([]string, nodes)
	for i := range controllers {
		controllers[i] = FreeAddr(t)
	}
	cluster := make([]*Kafka, nodes)
	for i := range cluster {
		addr := FreeAddr(t)
		config := formatKafka(t, i, controllers, "PLAINTEXT://"+addr, nil)
		java := ProductionJava(t, "1G", "kafka.Kafka", config)
		cluster[i] = &Kafka{Addr: addr, Process: NewProcess(t, func() error { return listsBroker(addr) }, java[0], java[1:]...)}
	}
	return cluster
}
