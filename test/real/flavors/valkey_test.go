//go:build real && linux

package flavors_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
)

const keys = 20_000

// cache is the valkey example, with a size of the test's own.
type cache struct{ *ebbtest.User }

// onBoth runs a test on a filled cluster of Valkey, and on one of Redis.
func onBoth(t *testing.T, shards, replicas int, test func(t *testing.T, c cache, server string)) {
	t.Parallel()
	for _, server := range []string{"valkey", "redis"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			test(t, newCache(t, server, shards, replicas), server)
		})
	}
}

func newCache(t *testing.T, server string, shards, replicas int) cache {
	return cache{withExample(t, "valkey")}.found(server, shards, replicas)
}

func (c cache) found(server string, shards, replicas int) cache {
	program := flavortest.Find(c.T, server, server+"-server")
	c.Write("ebb.yaml", strings.NewReplacer(
		"size: 6", fmt.Sprint("size: ", shards*(replicas+1)), "replicas: 1", fmt.Sprint("replicas: ", replicas), "server: valkey-server", "server: "+program,
	).Replace(c.Read("ebb.yaml")))
	c.Run("apply")
	valkeytest.Fill(c.T, c.client(), "key", keys)
	return c
}

func (c cache) nodes() []api.Instance { return c.Group("cache").Instances }

func (c cache) client() valkey.Client {
	return valkeytest.Connect(c.T, valkey.ClientOption{InitAddress: []string{clientEndpoint(c.nodes()[0])}})
}

func (c cache) ask(in api.Instance, words ...string) string {
	c.T.Helper()
	node := valkeytest.Connect(c.T, valkey.ClientOption{InitAddress: []string{clientEndpoint(in)}, ForceSingleClient: true})
	defer node.Close()
	return valkeytest.Ask(c.T, node, words...)
}

// verify demands even shards with no open slot by the word of every node, and reads the keys back.
func (c cache) verify(shards, replicas int) {
	c.T.Helper()
	for _, in := range c.nodes() {
		if err := valkeytest.ShapeOf(c.ask(in, "CLUSTER", "NODES")).Even(shards, replicas); err != nil {
			c.T.Fatalf("by the word of %s, %v", in.Name, err)
		}
	}
	valkeytest.ReadBack(c.T, c.client(), "key", keys)
}

func TestValkeyGrowsShrinksAndRollsUnderLoad(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, c cache, _ string) {
		stop := valkeytest.Load(t, c.client(), "load")
		c.Run("scale", "cache", "10")
		c.verify(5, 1)
		c.Run("scale", "cache", "6", "--yes")
		c.verify(3, 1)
		rolled(c.User, "cache")
		written, failed := stop()
		t.Logf("%d writes were acknowledged, and %d tries failed", written, failed)
		if written == 0 {
			t.Fatal("there was no load")
		}
		c.verify(3, 1)
		valkeytest.ReadBack(t, c.client(), "load", written)
	})
}

func TestAValkeyPrimaryStaysUntilItsReplicaHasCaughtUp(t *testing.T) {
	onBoth(t, 1, 1, func(t *testing.T, c cache, _ string) {
		primary, replica := c.nodes()[0], c.nodes()[1]
		isPrimary := func(in api.Instance) bool { return strings.Contains(c.ask(in, "INFO", "replication"), "role:master") }
		// It answers and stays connected, and applies nothing.
		c.ask(replica, "CLIENT", "PAUSE", "600000", "WRITE")
		valkeytest.Fill(t, c.client(), "late", 100)

		c.Run("restart", primary.Name, "--yes", "--detach")
		c.Await("the wait for the replica", func() bool { return strings.Contains(c.Run("why", "cache"), replica.Name+" has caught up") })
		if !isPrimary(primary) || pids(c.User, "cache")[primary.Name] != primary.Units[0].PID {
			t.Fatal("the primary did not stay")
		}

		c.ask(replica, "CLIENT", "UNPAUSE")
		c.Run("wait", "cache")
		if !isPrimary(replica) || pids(c.User, "cache")[primary.Name] == primary.Units[0].PID {
			t.Fatal("the replica did not take over for the restart")
		}
		c.verify(1, 1)
		valkeytest.ReadBack(t, c.client(), "late", 100)
	})
}

func TestEbbIsKilledWhileAValkeySlotMoves(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, c cache, server string) {
		nodes := c.nodes()
		// Takers that accept no write keep the move from ending before the kill.
		for _, taker := range nodes[:2] {
			c.ask(taker, "CLIENT", "PAUSE", "600000", "WRITE")
		}
		c.Run("remove", nodes[2].Name, "--yes", "--detach")
		moving := func() bool {
			if server == "valkey" {
				return strings.Contains(c.ask(nodes[2], "CLUSTER", "GETSLOTMIGRATIONS"), "EXPORT")
			}
			return valkeytest.ShapeOf(c.ask(nodes[0], "CLUSTER", "NODES")).Open
		}
		c.Await("a slot to be moving", moving)
		if !c.KillController() || !moving() {
			t.Fatal("the kill missed the move")
		}
		for _, taker := range nodes[:2] {
			c.ask(taker, "CLIENT", "UNPAUSE")
		}
		c.Run("wait", "cache")
		c.verify(2, 0)
	})
}

func TestValkeyIsSwitchedOffAndOnAndHasADeadPrimaryReplaced(t *testing.T) {
	t.Parallel()
	c := newCache(t, "valkey", 3, 1)
	c.Run("stop", "cache", "--yes")
	c.Run("start", "cache", "--yes")
	c.verify(3, 1)

	nodes := c.nodes()
	dead := nodes[slices.IndexFunc(nodes, func(in api.Instance) bool { return in.Leader })]
	if err := syscall.Kill(dead.Units[0].PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	wait := c.Start("replace", dead.Name, "--yes")
	c.Await("its removal from the cluster", func() bool {
		return slices.ContainsFunc(c.nodes(), func(in api.Instance) bool { return in.ID == dead.ID && in.Phase != "serving" && in.Phase != "draining" })
	})
	_ = syscall.Kill(dead.Units[0].PID, syscall.SIGKILL) // ebb may have ended it already
	if r := wait(); r.Code != 0 {
		t.Fatal(r.Text())
	}
	c.verify(3, 1)
}

func TestAValkeyNodeThatIsKilledWhileItJoinsAndReplacedIsForgotten(t *testing.T) {
	onBoth(t, 3, 0, func(t *testing.T, c cache, _ string) {
		c.Run("scale", "cache", "4", "--detach")
		var joiner api.Instance
		c.Await("the new node to run", func() bool {
			nodes := c.nodes()
			joiner = nodes[len(nodes)-1]
			return len(nodes) == 4 && len(joiner.Units) > 0 && joiner.Units[0].PID != 0
		})
		if err := syscall.Kill(joiner.Units[0].PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		c.Run("replace", joiner.Name, "--yes")
		c.Run("wait", "cache")
		c.verify(4, 0)
		for _, in := range c.nodes() {
			if nodes := strings.TrimSpace(c.ask(in, "CLUSTER", "NODES")); strings.Count(nodes, "\n") != 3 {
				t.Errorf("%s lists:\n%s", in.Name, nodes)
			}
		}
	})
}
