//go:build system

package helm

import (
	"fmt"
	"os"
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
			Spec struct {
				Containers []struct {
					Args         []string
					VolumeMounts []struct{ Name, MountPath string }
				}
				Volumes []volume
			}
		}
	}
}

type volume struct {
	Name      string
	Projected struct {
		Sources []struct {
			Secret struct {
				Name  string
				Items []struct{ Key, Path string }
			}
		}
	}
}

// kubelet runs pods as processes with the chart's own arguments, changing only
// addresses and the places of volumes.
type kubelet struct {
	t             *testing.T
	clusterSecret string
	// service is the address of the gateways' Service.
	service string
	// dns holds pairs of an address in the cluster and the same on loopback.
	dns []string
	// secrets has a file for each SECRET/KEY.
	secrets  map[string]string
	metadata []*rig.Process
}

func startMetadataPods(t *testing.T, clusterSecret string, w workload) *kubelet {
	k := &kubelet{t: t, clusterSecret: clusterSecret, service: rig.FreeAddr(t)}
	k.dns = []string{"virga.default.svc:9092", k.service, "0.0.0.0:9092", k.service}
	var peers []string
	for i := range w.Spec.Replicas {
		peers = append(peers, rig.FreeAddr(t))
		k.dns = append(k.dns, fmt.Sprintf("virga-metadata-%d.virga-metadata.default.svc:9093", i), peers[i])
	}
	for i, peer := range peers {
		pod, _ := k.launch(w, fmt.Sprintf("virga-metadata-%d", i), peer)
		k.metadata = append(k.metadata, pod)
	}
	for _, pod := range k.metadata {
		pod.WaitReady()
	}
	return k
}

func (k *kubelet) startGatewayPod(w workload) (pod *rig.Process, metricsURL string) {
	pod, web := k.launch(w, "virga-gateway", rig.FreeAddr(k.t))
	pod.WaitReady()
	return pod, web + "/metrics"
}

func (k *kubelet) launch(w workload, name, clusterAddr string) (pod *rig.Process, web string) {
	spec, httpAddr := w.Spec.Template.Spec, rig.FreeAddr(k.t)
	own := []string{"$(POD_NAME)", name, "0.0.0.0:9093", clusterAddr, "0.0.0.0:9644", httpAddr}
	for _, mount := range spec.Containers[0].VolumeMounts {
		own = append(own, mount.MountPath, k.mount(spec.Volumes, mount.Name))
	}
	var args []string
	for _, arg := range spec.Containers[0].Args {
		arg = strings.NewReplacer(k.dns...).Replace(strings.NewReplacer(own...).Replace(arg))
		for _, foreign := range []string{".svc", "0.0.0.0", "=/var/lib/", "=/etc/"} {
			if strings.Contains(arg, foreign) {
				k.t.Fatalf("%s has an address or a path that this test cannot map to one of its own", arg)
			}
		}
		args = append(args, arg)
	}
	web = "http://" + httpAddr
	pod = rig.NewProcess(k.t, rig.Answers(web+"/readyz"), rig.Binary(k.t), args...)
	pod.Env = []string{"VIRGA_CLUSTER_SECRET=" + k.clusterSecret}
	pod.Launch()
	return pod, web
}

// mount returns a directory with what the volume holds, which for a claim is nothing.
func (k *kubelet) mount(volumes []volume, name string) string {
	dir := k.t.TempDir()
	for _, v := range volumes {
		if v.Name != name {
			continue
		}
		for _, source := range v.Projected.Sources {
			for _, item := range source.Secret.Items {
				if err := os.Symlink(k.secrets[source.Secret.Name+"/"+item.Key], filepath.Join(dir, item.Path)); err != nil {
					k.t.Fatalf("mount %s of the Secret %s: %v", item.Key, source.Secret.Name, err)
				}
			}
		}
	}
	return dir
}
