//go:build real && linux

package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
	"example.com/ebb/internal/testkit/testbed"
)

// site is a user with an inventory of hosts under systemd.
type site struct {
	*ebbtest.User
	t     *testing.T
	hosts []*testbed.SSHHost
}

// newSite starts hosts, of which size are in use. groups is the rest of the spec, with SERVER for Valkey.
func newSite(t *testing.T, hosts, size int, groups string) site {
	f, network := site{User: ebbtest.New(t), t: t}, newNetwork(t)
	var machines []string
	for range hosts {
		h := network.SystemdHost(t)
		f.hosts, machines = append(f.hosts, h), append(machines, "{address: "+h.Address+"}")
	}
	if strings.Contains(groups, "SERVER") {
		groups = strings.ReplaceAll(groups, "SERVER", flavortest.Find(t, "valkey", "valkey-server"))
	}
	f.Write("ebb.yaml", fmt.Sprintf("version: 1\nstack: fleet\ngroups:\n  machines:\n    size: %d\n    provider: {type: inventory, machines: [%s]}\n    ssh: {user: admin, sudo: true}\n%s",
		size, strings.Join(machines, ", "), groups))
	return f
}

func (f site) hostOf(in api.Instance) *testbed.SSHHost {
	return f.hosts[slices.IndexFunc(f.hosts, func(h *testbed.SSHHost) bool { return h.Address == in.Address })]
}

// show asks systemd about the main unit of an instance.
func (f site) show(in api.Instance, property string) string {
	f.t.Helper()
	return f.hostOf(in).Run(f.t, "systemctl", "show", "--value", "-p", property, serviceOf(in))
}

// kill kills the main unit of an instance, and returns the PID that it had.
func (f site) kill(in api.Instance) string {
	f.t.Helper()
	pid := f.show(in, "MainPID")
	f.hostOf(in).Run(f.t, "kill", "-9", pid)
	return pid
}

// awaitRun waits until an instance runs as another process than the one given.
func (f site) awaitRun(in api.Instance, not string) {
	f.t.Helper()
	testbed.Until(f.t, func() error {
		if pid := f.show(in, "MainPID"); pid == "0" || pid == not {
			return fmt.Errorf("%s has not come back: %s", in.Name, f.journal(in))
		}
		return nil
	})
}

// awaitHeld waits until the guard of an instance has held it back with these words.
func (f site) awaitHeld(in api.Instance, words string) {
	f.t.Helper()
	testbed.Until(f.t, func() error {
		if said := f.journal(in); !strings.Contains(said, words) {
			return fmt.Errorf("the guard of %s has not said %q: %s", in.Name, words, said)
		}
		return nil
	})
}

func (f site) journal(in api.Instance) string {
	return f.hostOf(in).Run(f.t, "journalctl", "-q", "-o", "cat", "-n", "200", "--unit", serviceOf(in))
}

func (f site) cutPower() {
	for _, h := range f.hosts {
		h.PowerOff()
	}
	for _, h := range f.hosts {
		h.PowerOn(f.t)
	}
}

func endpoint(in api.Instance) string {
	return net.JoinHostPort(in.Address, strconv.Itoa(in.Ports["client"]))
}

// ask sends one command to a Valkey node. The answer of one that does not answer is empty.
func ask(in api.Instance, words ...string) string {
	node, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{endpoint(in)}, ForceSingleClient: true, DisableCache: true, Dialer: net.Dialer{Timeout: time.Second}})
	if err != nil {
		return ""
	}
	defer node.Close()
	answer, _ := node.Do(context.Background(), node.B().Arbitrary(words[0]).Args(words[1:]...).Build()).ToString()
	return strings.TrimPrefix(answer, "txt:")
}

func isPrimary(in api.Instance) bool {
	return strings.Contains(ask(in, "INFO", "replication"), "role:master")
}

// awaitCache returns a client once each of the nodes is in a working cluster, as a primary or in step with one.
func awaitCache(t *testing.T, nodes []api.Instance) valkey.Client {
	t.Helper()
	testbed.Until(t, func() error {
		for _, in := range nodes {
			if !strings.Contains(ask(in, "CLUSTER", "INFO"), "cluster_state:ok") || !isPrimary(in) && !strings.Contains(ask(in, "INFO", "replication"), "master_link_status:up") {
				return errors.New(in.Name + " is not in a working cluster: " + ask(in, "CLUSTER", "NODES"))
			}
		}
		return nil
	})
	return valkeytest.Connect(t, valkey.ClientOption{InitAddress: []string{endpoint(nodes[0])}})
}

const etcdAndValkey = `  kv:
    size: 3
    hosts: machines
    provider: systemd
    flavor: etcd
    hooks: {afterStart: [sh, -c, 'echo $EBB_INSTANCE >>started']}
  cache:
    size: 6
    hosts: machines
    provider: systemd
    flavor: {type: valkey, replicas: 1}
    units: {valkey: {command: [SERVER]}}
`

const idlers = `  idle: {size: 2, hosts: machines, provider: systemd, units: {main: {command: [sleep, "1000"]}}}
`

func TestClustersOutliveTheController(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 3, 3, etcdAndValkey+idlers)
		f.Run("apply")
		f.Run("stop", "idle-2", "--yes")
		members, nodes, idle := f.Group("kv").Instances, f.Group("cache").Instances, f.Group("idle").Instances
		writer := writeTo(f.User, load.Endpoints(f.Group("kv")))
		valkeytest.Fill(t, awaitCache(t, nodes), "before", 2000)
		f.Run("shutdown")

		primary := nodes[slices.IndexFunc(nodes, isPrimary)]
		for _, in := range []api.Instance{members[0], primary, idle[0]} {
			f.awaitRun(in, f.kill(in))
		}
		stop := valkeytest.Load(t, awaitCache(t, nodes), "load")
		valkeytest.Fill(t, awaitCache(t, nodes), "between", 2000)
		f.cutPower()
		written, _ := stop()
		cache := awaitCache(t, nodes)
		for prefix, n := range map[string]int{"before": 2000, "between": 2000, "load": written} {
			valkeytest.ReadBack(t, cache, prefix, n)
		}
		acknowledged := writer.Tally().Acknowledged
		testbed.Until(t, func() error {
			if tally := writer.Tally(); tally.Acknowledged <= acknowledged+1 {
				return fmt.Errorf("etcd takes no write: %s", tally)
			}
			return nil
		})
		if _, err := writer.Finish(); err != nil {
			t.Fatal(err)
		}
		f.awaitRun(idle[0], "")
		want(t, "the stopped member", f.show(idle[1], "ActiveState"), "inactive")
		want(t, "the controller's PID", f.ControllerPID(), 0)

		processes := func() (all string) {
			for _, in := range slices.Concat(members, nodes, idle) {
				all += " " + f.show(in, "MainPID")
			}
			return all
		}
		before := processes()
		f.Run("wait", "kv")
		f.Run("wait", "cache")
		f.Expect(0, "nothing to change", "plan", "--check")
		want(t, "the processes", processes(), before)
		want(t, "the runs of afterStart", len(strings.Fields(f.Read("started"))), 6)

		f.Run("pause", "kv")
		want(t, "the policy of a paused member", f.show(members[0], "Restart")+" "+f.show(members[0], "UnitFileState"), "no static")
		f.Run("resume", "kv")
		want(t, "the policy after the resume", f.show(members[0], "Restart"), "always")

		f.Run("destroy", "fleet", "--destroy-data", "--yes")
		awaitClean(t, f.hosts...)
	})
}

const forgetfulCache = `  cache:
    size: 2
    hosts: machines
    provider: systemd
    flavor: {type: valkey, replicas: 1}
    units: {valkey: {command: [SERVER, --appendonly, "no", --save, ""]}}
    removal: {settleFor: 0s}
  kv: {size: 1, hosts: machines, provider: systemd, flavor: etcd}
`

func TestGuardsHoldBackWhatWouldDoHarm(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 2, 2, forgetfulCache)
		f.Run("apply")
		nodes, founder := f.Group("cache").Instances, f.Group("kv").Instances[0]
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 300)
		f.Run("shutdown")

		// With one shard nobody can vote on a failover.
		for range 2 {
			primary := nodes[slices.IndexFunc(nodes, isPrimary)]
			testbed.Until(t, func() error {
				if here, there := ask(nodes[0], "INFO", "keyspace"), ask(nodes[1], "INFO", "keyspace"); here != there {
					return fmt.Errorf("the nodes differ: %s and %s", here, there)
				}
				return nil
			})
			f.awaitRun(primary, f.kill(primary))
			f.awaitHeld(primary, "has to take over first")
			valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 300)
		}

		f.hostOf(founder).Run(t, "rm", "-r", founder.Volumes["data"]+"/member")
		f.kill(founder)
		f.awaitHeld(founder, "its write-ahead log")
		want(t, "the founder without its data", f.show(founder, "MainPID"), "0")
	})
}

func serviceOf(in api.Instance) string {
	return "ebb-fleet-" + in.Name + "-" + in.Units[0].Name + "-" + in.ID + ".service"
}
