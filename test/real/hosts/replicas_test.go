//go:build real && linux

package hosts

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/testbed"
)

// onePair is one shard with a replica. It is followed by the server's arguments and "]}}}".
const onePair = "  cache: {size: 2, hosts: machines, provider: systemd, flavor: {type: valkey, replicas: 1}, units: {valkey: {command: [SERVER"

func (f site) pair() (primary, replica api.Instance) {
	nodes := f.Group("cache").Instances
	if !isPrimary(nodes[0]) {
		slices.Reverse(nodes)
	}
	return nodes[0], nodes[1]
}

// The primary has the empty snapshot of its first sync, and only its guard keeps it from loading that.
func TestTheGuardPrefersAReplicaThatStartsFromNewerFiles(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 2, 2, onePair+`, --appendonly, "no", --save, ""]}}}`+"\n")
		f.Run("apply")
		nodes := f.Group("cache").Instances
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 100)
		old, heir := f.pair()
		f.Run("maintain", old.Host)
		f.Run("shutdown")
		f.hostOf(heir).PowerOff()
		f.hostOf(heir).PowerOn(t)
		f.awaitHeld(heir, "may have more, and does not answer")
		f.hostOf(old).Run(t, "systemctl", "start", serviceOf(old))
		f.awaitHeld(heir, "has to take over first")
		valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 100)

		// The maintenance is over only when its guest would come back by itself.
		f.Run("maintain", old.Host, "--done")
		f.Run("shutdown")
		want(t, "the service of "+old.Name, f.show(old, "UnitFileState"), "enabled")
	})
}

func TestAPrimaryThatLostItsLogDoesNotStartFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 2, 2, onePair+"]}}}\n")
		f.Run("apply")
		nodes := f.Group("cache").Instances
		primary, replica := f.pair()
		want(t, "the answer to SAVE", ask(primary, "SAVE"), "OK")
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 100)
		f.Run("stop", replica.Name, "--yes")
		f.hostOf(primary).Run(t, "rm", "-r", primary.Volumes["data"]+"/appendonlydir")
		f.kill(primary)
		f.Await("ebb to hold it back", func() bool { return strings.Contains(f.Run("why"), "has to be started first") })
		f.Run("start", replica.Name)
		f.Run("wait")
		valkeytest.ReadBack(t, awaitCache(t, nodes), "key", 100)
	})
}

func TestForceGivesNoSlotAwayThatAStoppedReplicaHas(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		f := newSite(t, 4, 3, "  cache: {size: 6, hosts: machines, provider: systemd, flavor: {type: valkey, replicas: 1}, units: {valkey: {command: [SERVER]}}, removal: {settleFor: 0s}}\n")
		f.Run("apply")
		nodes := f.Group("cache").Instances
		valkeytest.Fill(t, awaitCache(t, nodes), "key", 500)
		primary := nodes[slices.IndexFunc(nodes, isPrimary)]
		replica := nodes[slices.IndexFunc(nodes, func(in api.Instance) bool {
			return strings.Contains(ask(in, "INFO", "replication"), "master_port:"+strconv.Itoa(primary.Ports["client"]))
		})]
		id := ask(primary, "CLUSTER", "MYID")
		f.Run("stop", replica.Name, "--yes")
		f.hostOf(primary).PowerOff()
		f.Await("ebb to offer the swap", func() bool { return strings.Contains(f.Run("why", "machines"), "--force") })
		f.Expect(0, "its replica "+replica.Name+" is stopped", "replace", primary.Host, "--force", "--yes", "--detach")
		f.Await("ebb to give the host up", func() bool { return strings.Contains(f.Run("hosts"), "it was given up by force") })
		f.Expect(0, "start its replica "+replica.Name, "why", "cache")
		f.Run("start", replica.Name, "--detach")
		f.Await("the replica to take over", func() bool { return isPrimary(replica) })
		f.Run("remove", "cache", "--member", id, "--yes")
		f.Run("wait")
		valkeytest.ReadBack(t, awaitCache(t, f.Group("cache").Instances), "key", 500)
	})
}
