//go:build system

package helm

import (
	"path/filepath"
	"strings"
	"testing"

	"virga/internal/certs/certtest"
	"virga/test/internal/rig"
)

type secret struct{ Data map[string][]byte }

type autoscaler struct {
	Spec struct {
		ScaleTargetRef struct{ Name string }
		Metrics        []struct {
			Resource struct{ Name string }
			Pods     struct {
				Metric struct{ Name string }
				Target struct{ AverageValue string }
			}
		}
	}
}

func TestChart(t *testing.T) {
	server := startAPIServer(t)
	chart := filepath.Join(rig.Root(t), "deploy", "helm")
	rig.Run(t, server.helm("lint", "--strict", chart, "--set", "bucket=s3://records"))
	for value, named := range map[string]string{
		"bucket=":                     "bucket",
		"metadata.replicas=2":         "replicas",
		"gateway.replica=3":           "replica",
		"auth.mode=sasl":              "auth.superuserSecret",
		"auth.mode=mtls":              "tls.clientCASecret",
		"auth.superuserSecret=admins": "auth.mode",
		"auth.superuserNames={admin}": "auth.mode",
		"tls.clientCASecret=ca":       "tls.secret",
		"auth.mode=sasl,auth.superuserNames={admin},auth.oidc.audience=kafka": "auth.oidc.issuer",
	} {
		if out, err := rig.Try(server.helm("template", chart, "--set", "bucket=s3://b,"+value)); err == nil || !strings.Contains(out+err.Error(), named) {
			t.Errorf("--set %s gave %v, want an error that names %s", value, err, named)
		}
	}

	rig.Run(t, server.helm("install", "virga", chart, "--set", "bucket=s3://records"))
	first := string(fetch[secret](server, "api/v1", "secrets/virga-cluster").Data["secret"])
	bucket := rig.StartMinIO(t).BucketURL("records")
	upgrade := func(values string) {
		rig.Run(t, server.helm("upgrade", "virga", chart, "--set-literal", "bucket="+bucket, "--set-json", `properties={"log.retention.ms": 864000000}`, "--set", values))
	}
	upgrade("gateway.autoscaling.bufferPressurePercent=50,gateway.extraArgs={--flush-interval=50ms}")
	kept := string(fetch[secret](server, "api/v1", "secrets/virga-cluster").Data["secret"])
	if len(first) < 32 || kept != first {
		t.Fatalf("the cluster secret was %q, and is %q after an upgrade", first, kept)
	}
	scaler := fetch[autoscaler](server, "apis/autoscaling/v2", "horizontalpodautoscalers/virga-gateway").Spec
	if m := scaler.Metrics; len(m) != 2 || m[0].Resource.Name != "cpu" || m[1].Pods.Target.AverageValue != "500m" {
		t.Fatalf("the autoscaler reads %+v", m)
	}
	gateways := func() workload {
		return fetch[workload](server, "apis/apps/v1", "deployments/"+scaler.ScaleTargetRef.Name)
	}

	k := startMetadataPods(t, kept, fetch[workload](server, "apis/apps/v1", "statefulsets/virga-metadata"))
	gateway, metrics := k.startGatewayPod(gateways())
	if text, err := rig.Get(metrics); !strings.Contains(text, "\n"+scaler.Metrics[1].Pods.Metric.Name+" ") {
		t.Errorf("a gateway does not export what the autoscaler reads: %v", err)
	}
	virga := func(args ...string) (string, error) {
		return rig.Try(rig.Command(t, rig.Binary(t), append(args, "--brokers", k.service)...))
	}
	if _, err := virga("topic", "create", "on-disks", "-r", "3", "-c", "storage.mode=local", "-c", "min.insync.replicas=3"); err != nil {
		t.Fatal(err)
	}
	for _, topic := range []string{"in-the-bucket", "on-disks"} {
		produce := rig.Kcat(t, k.service, "-P", "-t", topic)
		produce.Stdin = strings.NewReader("hello\n")
		rig.Run(t, produce)
		if got := rig.Run(t, rig.Kcat(t, k.service, "-C", "-t", topic, "-e", "-q")); got != "hello\n" {
			t.Errorf("read %q from %s", got, topic)
		}
	}
	if got, err := virga("cluster", "config", "get", "log.retention.ms"); !strings.Contains(got, "864000000") {
		t.Errorf("the property from the values is %q: %v", got, err)
	}

	authority := certtest.NewAuthority(t)
	broker, operator := authority.Issue("broker"), authority.Issue("operator")
	k.secrets = map[string]string{
		"broker/tls.crt": broker.CertFile, "broker/tls.key": broker.KeyFile, "clients/ca.crt": authority.CertFile,
		"admins/superusers": server.write("superusers", "admin:sesame\n"),
	}
	for _, c := range []struct {
		values string
		login  []string
	}{
		{"auth.mode=sasl,auth.superuserSecret=admins,auth.mechanisms={SCRAM-SHA-256}", []string{"--sasl-user", "admin", "--sasl-password", "sesame"}},
		{
			"auth.mode=mtls,tls.clientCASecret=clients,auth.superuserNames={CN=operator}",
			[]string{"--tls-client-cert", operator.CertFile, "--tls-client-key", operator.KeyFile},
		},
	} {
		gateway.Stop()
		upgrade("tls.secret=broker," + c.values)
		gateway, _ = k.startGatewayPod(gateways())
		read := []string{"topic", "consume", "on-disks", "-n", "1", "--tls-ca", authority.CertFile}
		if got, err := virga(append(read, c.login...)...); got != "hello\n" {
			t.Errorf("with %s a superuser read %q: %v", c.values, got, err)
		}
		if got, err := virga(read...); err == nil {
			t.Errorf("with %s a stranger read %q", c.values, got)
		}
	}
}
