//go:build system

package helm

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

// workload is what matters here of a Deployment or a StatefulSet.
type workload struct {
	Spec struct {
		Replicas int
		Template struct {
			Spec struct{ Containers []struct{ Args []string } }
		}
	}
}

type secret struct{ Data map[string][]byte }

func TestChart(t *testing.T) {
	server := startAPIServer(t)
	chart := filepath.Join(rig.Root(t), "deploy", "helm")
	rig.Run(t, server.helm("lint", "--strict", chart, "--set", "bucket=s3://records"))
	for value, named := range map[string]string{
		"bucket=":                           "bucket",
		"bucket=s3://b,metadata.replicas=2": "replicas",
		"bucket=s3://b,gateway.replica=3":   "replica",
	} {
		if out, err := rig.Try(server.helm("template", chart, "--set", value)); err == nil || !strings.Contains(out+err.Error(), named) {
			t.Errorf("--set %s gave %v, want an error that names %s", value, err, named)
		}
	}

	rig.Run(t, server.helm("install", "virga", chart, "--set", "bucket=s3://records"))
	first := string(fetch[secret](server, "api/v1", "secrets/virga-cluster").Data["secret"])
	rig.Run(t, server.helm("upgrade", "virga", chart, "--set-literal", "bucket="+rig.StartMinIO(t).BucketURL("records"),
		"--set-json", `properties={"log.retention.ms": 864000000}`))
	kept := string(fetch[secret](server, "api/v1", "secrets/virga-cluster").Data["secret"])
	if len(first) < 32 || kept != first {
		t.Fatalf("the cluster secret was %q, and is %q after an upgrade", first, kept)
	}
	type autoscaler struct {
		Spec struct{ ScaleTargetRef struct{ Name string } }
	}
	gateways := fetch[autoscaler](server, "apis/autoscaling/v2", "horizontalpodautoscalers/virga-gateway").Spec.ScaleTargetRef.Name

	brokers := runPods(t, kept,
		fetch[workload](server, "apis/apps/v1", "statefulsets/virga-metadata"),
		fetch[workload](server, "apis/apps/v1", "deployments/"+gateways))
	produce := rig.Kcat(t, brokers, "-P", "-t", "greetings")
	produce.Stdin = strings.NewReader("hello\n")
	rig.Run(t, produce)
	if got := rig.Run(t, rig.Kcat(t, brokers, "-C", "-t", "greetings", "-e", "-q")); got != "hello\n" {
		t.Errorf("read %q", got)
	}
	if got := rig.Run(t, rig.Command(t, rig.Binary(t), "cluster", "config", "get", "log.retention.ms", "--brokers", brokers)); !strings.Contains(got, "864000000") {
		t.Errorf("the property from the values is %q", got)
	}
}

// runPods starts the metadata pods and one gateway with the chart's own
// arguments, changing only addresses and the disk. It returns the Service's address.
func runPods(t *testing.T, clusterSecret string, metadata, gateway workload) string {
	service := rig.FreeAddr(t)
	dns := []string{"virga.default.svc:9092", service, "0.0.0.0:9092", service}
	var peers []string
	for i := range metadata.Spec.Replicas {
		peers = append(peers, rig.FreeAddr(t))
		dns = append(dns, fmt.Sprintf("virga-metadata-%d.virga-metadata.default.svc:9093", i), peers[i])
	}

	var pods []*rig.Process
	launch := func(w workload, name, clusterAddr string) {
		httpAddr := rig.FreeAddr(t)
		own := strings.NewReplacer("$(POD_NAME)", name, "0.0.0.0:9093", clusterAddr, "0.0.0.0:9644", httpAddr, "/var/lib/virga", t.TempDir())
		var args []string
		for _, arg := range w.Spec.Template.Spec.Containers[0].Args {
			arg = strings.NewReplacer(dns...).Replace(own.Replace(arg))
			if strings.Contains(arg, ".svc") || strings.Contains(arg, "0.0.0.0") {
				t.Fatalf("%s has an address that this test cannot map to loopback", arg)
			}
			args = append(args, arg)
		}
		pod := rig.NewProcess(t, rig.Answers("http://"+httpAddr+"/readyz"), rig.Binary(t), args...)
		pod.Env = []string{"VIRGA_CLUSTER_SECRET=" + clusterSecret}
		pod.Launch()
		pods = append(pods, pod)
	}
	for i, peer := range peers {
		launch(metadata, fmt.Sprintf("virga-metadata-%d", i), peer)
	}
	launch(gateway, "virga-gateway", rig.FreeAddr(t))
	for _, pod := range pods {
		pod.WaitReady()
	}
	return service
}
