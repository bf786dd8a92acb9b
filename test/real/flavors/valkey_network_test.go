//go:build real && linux

package flavors_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	valkeyflavor "example.com/ebb/internal/flavor/valkey"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// importServer makes an image of BusyBox, the server and its libraries, each at its path on this machine.
func importServer(t *testing.T, e *testbed.Engine, program, image string) {
	root, archive := t.TempDir(), filepath.Join(t.TempDir(), "image.tar")
	testbed.Run(t, "tar", "-C", root, "-xf", testbed.BusyboxRoot(t))
	for _, word := range append(strings.Fields(testbed.Run(t, "ldd", program)), program) {
		if filepath.IsAbs(word) {
			testbed.Run(t, "install", "-D", word, filepath.Join(root, word))
		}
	}
	testbed.Run(t, "tar", "-C", root, "-cf", archive, ".")
	e.Run(t, "import", archive, image)
}

func TestValkeyOnANamedDockerNetwork(t *testing.T) {
	isolated(t, func(t *testing.T) {
		e := testbed.Docker(t)
		for i, server := range []string{"valkey", "redis"} {
			t.Run(server, func(t *testing.T) {
				program := flavortest.Find(t, server, server+"-server")
				importServer(t, e, program, "ebb.test/"+server+":1")
				e.Run(t, "network", "create", "--subnet", fmt.Sprintf("10.99.%d.0/24", i), server)
				u := ebbtest.New(t)
				u.Write("ebb.yaml", fmt.Sprintf(`version: 1
stack: %[1]s
groups:
  cache:
    size: 3
    provider: {type: docker, host: %[2]q, network: %[1]s}
    flavor: valkey
    ports: {client: 6379, bus: 16379}
    removal: {settleFor: 1s}
    units:
      server: {image: "ebb.test/%[1]s:1", command: [%[3]q]}
`, server, e.Host, program))
				ips := func() []string {
					ids := strings.Fields(e.Run(t, "ps", "-q", "--filter", "network="+server, "--filter", "label=ebb.id"))
					format := "{{.NetworkSettings.Networks." + server + ".IPAddress}}"
					return strings.Fields(e.Run(t, append([]string{"inspect", "--format", format}, ids...)...))
				}
				connect := func(ip string, single bool) valkey.Client {
					return valkeytest.Connect(t, valkey.ClientOption{InitAddress: []string{ip + ":6379"}, ForceSingleClient: single})
				}
				verify := func(shards int) {
					t.Helper()
					for _, ip := range ips() {
						if err := valkeytest.ShapeOf(valkeytest.Ask(t, connect(ip, true), "CLUSTER", "NODES")).Even(shards, 0); err != nil {
							t.Fatalf("by the word of %s, %v", ip, err)
						}
					}
					valkeytest.ReadBack(t, connect(ips()[0], false), "key", 1000)
				}
				u.Run("apply")
				valkeytest.Fill(t, connect(ips()[0], false), "key", 1000)
				verify(3)

				t.Log("every node comes back at another address")
				old := ips()
				u.Run("stop", "cache", "--yes")
				for _, ip := range old {
					e.Run(t, "run", "--detach", "--init", "--network", server, "--ip", ip, testbed.Busybox, "sleep", "1000")
				}
				u.Run("start", "cache", "--yes")
				verify(3)

				u.Run("scale", "cache", "2", "--yes")
				verify(2)
			})
		}
	})
}

// The rig stands in for Kubernetes with the controller outside: the names resolve nowhere, and
// connections arrive on loopback.
func TestValkeyBehindPortForwards(t *testing.T) {
	isolated(t, func(t *testing.T) {
		const podIP = "10.99.0.7"
		testbed.Run(t, testbed.Tool(t, "ip"), "address", "add", podIP+"/32", "dev", "lo")
		testbed.Run(t, "hostname", podIP)
		for _, server := range []string{"valkey", "redis"} {
			t.Run(server, func(t *testing.T) {
				unit := model.UnitSpec{Name: server, Image: server, Command: []string{flavortest.Find(t, server, server+"-server")}}
				r := flavortest.New(t, &valkeyflavor.Settings{}, &model.GroupSpec{Units: []model.UnitSpec{unit}})
				r.DialHost = "127.0.0.1"
				r.Place = func(in *model.Instance) {
					// The ports that the rig reserves cannot be bound on all addresses.
					in.Address, in.Ports = in.Name+".test.svc", map[string]int{"client": 7000 + in.Number, "bus": 8000 + in.Number}
				}
				r.Grow(3)
				for _, in := range r.Members {
					address := net.JoinHostPort(podIP, strconv.Itoa(in.Ports["client"]))
					nodes := valkeytest.Ask(t, valkeytest.Connect(t, valkey.ClientOption{InitAddress: []string{address}, ForceSingleClient: true}), "CLUSTER", "NODES")
					if err := valkeytest.ShapeOf(nodes).Even(3, 0); err != nil || strings.Count(nodes, podIP+":") != 3 {
						t.Fatalf("%s lists (%v):\n%s", in.Name, err, nodes)
					}
				}
			})
		}
	})
}
