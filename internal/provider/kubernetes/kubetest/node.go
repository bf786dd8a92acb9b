package kubetest

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"example.com/ebb/internal/testkit/testbed"
)

func (c *Cluster) startNode(t *testing.T, kubeconfig string, programs []string) {
	t.Helper()
	// The kubelet would tune the machine's kernel, so it gets plain files for the settings that it wants.
	for _, dir := range []string{"/proc/sys/vm", "/proc/sys/kernel"} {
		testbed.Run(t, "mount", "--bind", "-o", "ro", dir, dir)
	}
	for _, setting := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		if value, err := os.ReadFile("/proc/sys/" + setting); err == nil {
			testbed.Run(t, "mount", "--bind", testbed.Write(t, c.dir+"/sysctl/"+setting, string(value)), "/proc/sys/"+setting)
		}
	}
	for _, dir := range []string{"/var/lib", "/var/log"} {
		testbed.Run(t, "mount", "-t", "tmpfs", "tmpfs", dir)
	}
	t.Setenv("PATH", filepath.Dir(testbed.Tool(t, "containerd"))+":"+os.Getenv("PATH"))
	socket := c.dir + "/containerd.sock"
	testbed.Write(t, c.dir+"/cni/pods.conflist", `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
		{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	testbed.Daemon(t, testbed.Tool(t, "containerd"), "--config", testbed.Write(t, c.dir+"/containerd.toml", fmt.Sprintf(`version = 2
grpc.address = %q
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = %q, conf_dir = %q}
`, socket, testbed.Busybox, filepath.Dir(testbed.Tool(t, "ptp")), c.dir+"/cni")))
	image := c.image(t, programs)
	testbed.Until(t, func() error {
		if out, err := exec.Command(testbed.Tool(t, "ctr"), "-a", socket, "-n", "k8s.io", "images", "import", image).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
	config := testbed.Write(t, c.dir+"/kubelet.yaml", `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://`+socket+`
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
volumePluginDir: `+c.dir+`/flex
nodeStatusUpdateFrequency: 1s
clusterDNS: [`+Address+`]
clusterDomain: cluster.local
resolvConf: ""
oomScoreAdj: 0
`)
	testbed.Daemon(t, testbed.Tool(t, "kubelet"), "--config="+config, kubeconfig, "--hostname-override=node", "--node-ip="+Address)
}

// image returns an archive of the one image, whose default command also serves as a Pod's sandbox.
func (c *Cluster) image(t *testing.T, programs []string) string {
	t.Helper()
	dir := c.dir + "/image"
	testbed.Run(t, "install", "-D", testbed.BusyboxRoot(t), dir+"/layer.tar")
	for _, program := range programs {
		testbed.Run(t, "tar", "-rf", dir+"/layer.tar", "-C", filepath.Dir(program), "--transform=s,^,./bin/,", filepath.Base(program))
	}
	layer, err := os.ReadFile(dir + "/layer.tar")
	if err != nil {
		t.Fatal(err)
	}
	testbed.Write(t, dir+"/config.json", fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Cmd": ["sleep", "100000"], "Env": ["PATH=/bin"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer)))
	testbed.Write(t, dir+"/manifest.json", `[{"Config": "config.json", "RepoTags": ["`+testbed.Busybox+`"], "Layers": ["layer.tar"]}]`)
	testbed.Run(t, "tar", "-C", dir, "-cf", dir+".tar", "manifest.json", "config.json", "layer.tar")
	return dir + ".tar"
}

// serveDNS stands in for CoreDNS: it answers for a headless Service from the cluster's own Endpoints.
func (c *Cluster) serveDNS(t *testing.T) {
	t.Helper()
	conn, err := net.ListenPacket("udp", Address+":53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		buffer := make([]byte, 1500)
		for {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(buffer[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			m.Response, m.Authoritative, m.Additionals = true, true, nil
			switch ip, q := c.lookUp(m.Questions[0].Name.String()), m.Questions[0]; {
			case !ip.Is4():
				m.RCode = dnsmessage.RCodeNameError
			case q.Type == dnsmessage.TypeA:
				m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: ip.As4()}}}
			}
			if answer, err := m.Pack(); err == nil {
				_, _ = conn.WriteTo(answer, from) // The client asks again.
			}
		}
	}()
}

func (c *Cluster) lookUp(name string) netip.Addr {
	var endpoints struct {
		Subsets []struct{ Addresses []struct{ IP netip.Addr } }
	}
	service, ok := strings.CutSuffix(name, ".default.svc.cluster.local.")
	if !ok || c.Get(Default+"/endpoints/"+service, &endpoints) != nil || len(endpoints.Subsets) == 0 || len(endpoints.Subsets[0].Addresses) == 0 {
		return netip.Addr{}
	}
	return endpoints.Subsets[0].Addresses[0].IP
}

// Kill ends the first container of a Pod, as a crash would.
func (c *Cluster) Kill(t *testing.T, pod string) {
	t.Helper()
	var found struct {
		Status struct {
			ContainerStatuses []struct{ ContainerID string }
		}
	}
	if err := c.Get(Default+"/pods/"+pod, &found); err != nil {
		t.Fatal(err)
	}
	id := strings.TrimPrefix(found.Status.ContainerStatuses[0].ContainerID, "containerd://")
	testbed.Run(t, testbed.Tool(t, "ctr"), "-a", c.dir+"/containerd.sock", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", id)
}
