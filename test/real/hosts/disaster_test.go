//go:build real && linux

package hosts

import (
	"strings"
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/testbed"
)

// The two machines come back with a quorum of the old cluster between them, which their supervisors start.
func TestEtcdIsRecoveredFromOneHostAndTheOthersComeBack(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		s, etcdctl := newSecuredEtcd(t), flavortest.Find(t, "etcd", "etcdctl")
		s.Write("ebb.yaml", s.Read("ebb.yaml")+"    snapshots: {to: snapshots}\n")
		s.Run("apply")
		s.Run("connect", "kv", "--", etcdctl, "put", "x", "a value")
		s.Expect(0, "a value", "connect", "kv-3", "--", etcdctl, "get", "x")
		s.hosts[0].PowerOff()
		s.hosts[1].PowerOff()
		s.Await("why to name the command", func() bool { return strings.Contains(s.Run("why", "kv"), "ebb recover") })
		s.Expect(0, "kv-3 is the best survivor", "recover", "kv", "--yes", "--detach")
		s.Await("the data, and no place for more members", func() bool { return strings.Contains(s.Run("why", "kv"), "waits for a place") })
		s.Expect(0, "a value", "connect", "kv", "--", etcdctl, "get", "x")
		s.Run("connect", "kv", "--", etcdctl, "put", "y", "a later value")

		s.hosts[0].PowerOn(t)
		s.hosts[1].PowerOn(t)
		s.Run("wait", "machines")
		s.Run("wait", "kv")
		for _, in := range s.Group("kv").Instances {
			s.Expect(0, "a later value", "connect", in.Name, "--", etcdctl, "get", "y")
		}
		want(t, "healthy members", s.Group("kv").Counts.Healthy, 3)
		for _, h := range s.hosts {
			want(t, "servers on "+h.Address, len(running(h, " etcd")), 1)
		}
	})
}

func TestValkeyOnHostsIsRestored(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		s, cli := newSecuredValkey(t), flavortest.Find(t, "valkey", "valkey-cli")
		s.Write("ebb.yaml", s.Read("ebb.yaml")+"    snapshots: {to: snapshots}\n")
		s.Run("apply")
		keys := []string{"a", "b", "c"} // one for each shard
		for _, key := range keys {
			s.Run("connect", "cache", "--", cli, "set", key, "a value")
		}
		s.Run("snapshot", "take", "cache")
		s.Run("connect", "cache", "--", cli, "del", "a")
		s.Run("snapshot", "restore", "cache", "--yes")
		for _, key := range keys {
			s.Expect(0, "a value", "connect", "cache", "--", cli, "get", key)
		}
	})
}
