//go:build real && linux

package flavors_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

func (c cache) awaitState(state string) {
	c.T.Helper()
	c.Await("the group to be "+state, func() bool { return string(c.Group("cache").State) == state })
}

func TestValkeyThatRefusesWritesIsDegradedWithTheCause(t *testing.T) {
	onBothWith(t, 1, 0, "my.conf", func(t *testing.T, c *custom) {
		node := c.nodes()[0]
		blocker := filepath.Join(c.dataDir(node), "dump.rdb")
		if err := os.Mkdir(blocker, 0o700); err != nil {
			t.Fatal(err)
		}
		c.ask(node, "BGSAVE")
		c.awaitWhy("MISCONF")
		c.awaitState("degraded")
		if err := os.Remove(blocker); err != nil {
			t.Fatal(err)
		}
		c.ask(node, "SAVE")
		c.awaitState("settled")

		c.ask(node, "CONFIG", "SET", "maxmemory", "20mb")
		client, value := c.client(), strings.Repeat("x", 10_000)
		for i := 0; client.Do(t.Context(), client.B().Set().Key(fmt.Sprint("large", i)).Value(value).Build()).Error() == nil; i++ {
		}
		c.awaitWhy("ebb scale valkey/cache 2")
		c.awaitState("degraded")
		c.Run("scale", "valkey/cache", "2")
		valkeytest.Fill(t, c.client(), "new", fewKeys)
	})
}

func TestARefusedLoginAndSlowAnswersAreNotCalledALostQuorum(t *testing.T) {
	onBothWith(t, 1, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		node := c.nodes()[0]
		says := func(cause string) {
			t.Helper()
			c.awaitWhy(cause)
			if why := c.Try("why", "cache").Text(); strings.Contains(why, "quorum") || strings.Contains(why, "members that are down") {
				t.Error(why)
			}
		}
		c.signal(node, syscall.SIGSTOP)
		says("slow to answer")
		c.signal(node, syscall.SIGCONT)
		c.awaitState("settled")
		c.ask(node, "CONFIG", "SET", "requirepass", "another")
		says("cannot log in")
	})
}

func TestAValkeyNodeThatWasAddedByHandIsNamedAndRemoved(t *testing.T) {
	onBothWith(t, 2, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		// Another home's node, emptied, stands for one that a person has started.
		other := &custom{cache: cache{c.WithHome("other")}, program: c.program, size: 1}
		other.describe("--maxmemory, 100mb")
		other.Run("apply")
		stray := other.nodes()[0]
		other.KillController()
		c.ask(stray, "CLUSTER", "RESET", "HARD")
		id := c.ask(stray, "CLUSTER", "MYID")
		c.ask(c.nodes()[0], "CLUSTER", "MEET", stray.Address, fmt.Sprint(stray.Ports["client"]), fmt.Sprint(stray.Ports["bus"]))
		c.awaitWhy("--member " + id)
		c.awaitState("degraded")

		c.Run("remove", "valkey/cache", "--member", id, "--yes")
		for _, in := range c.nodes() {
			if table := c.ask(in, "CLUSTER", "NODES"); strings.Contains(table, id) {
				t.Errorf("%s lists it:\n%s", in.Name, table)
			}
		}
		c.awaitState("settled")
		c.readBack()
	})
}

func TestAnExpiredValkeyCertificateIsNamedAndItsRemedyWorks(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "valkey", 1, 0)
	flavortest.Secure(t, c.Dir)
	c.describe("my.conf")
	c.Write("ebb.yaml", strings.Replace(c.Read("ebb.yaml"), "replicas: 0", "tls: {ca: ca.pem, cert: node.pem, key: node-key.pem, clientCert: root.pem, clientKey: root-key.pem}", 1))
	c.Run("apply")
	cli := func(words ...string) string {
		args := []string{"--tls", "--cacert", "ca.pem", "--cert", "root.pem", "--key", "root-key.pem", "-p", fmt.Sprint(c.nodes()[0].Ports["client"])}
		cmd := exec.CommandContext(t.Context(), flavortest.Find(t, "valkey", "valkey-cli"), append(args, words...)...)
		cmd.Dir = c.Dir
		out, _ := cmd.CombinedOutput() // the output tells
		return strings.TrimSpace(string(out))
	}
	cli("SET", "key", "value")
	flavortest.Reissue(t, c.Dir, time.Now().Add(-time.Minute))
	cli("CONFIG", "SET", "tls-cert-file", filepath.Join(c.Dir, "node.pem"))
	c.awaitWhy("certificate expired at")
	c.awaitWhy("ebb restart valkey/cache --all-at-once")
	c.awaitState("degraded")

	flavortest.Reissue(t, c.Dir, time.Now().Add(time.Hour))
	c.Run("restart", "valkey/cache", "--all-at-once", "--yes")
	if value := cli("GET", "key"); value != "value" {
		t.Errorf("the key is %q", value)
	}
}

func TestAHungPrimaryThatCannotBeReplacedIsRestartedInstead(t *testing.T) {
	onBothWith(t, 3, 0, "--appendonly, 'yes'", func(t *testing.T, c *custom) {
		c.Write("ebb.yaml", strings.Replace(c.Read("ebb.yaml"), "removal: {", "removal: {stopTimeout: 1s, ", 1))
		c.Run("apply")
		node := c.nodes()[0]
		c.signal(node, syscall.SIGSTOP)
		c.awaitWhy("ebb restart valkey/cache/" + node.Name)
		c.Run("replace", node.Name, "--yes", "--detach")
		c.awaitWhy("has the only copy")
		c.Expect(0, "this gives up the replacement", "restart", node.Name, "--yes")
		c.readBack()
		if nodes := c.nodes(); len(nodes) < 3 || nodes[0].ID != node.ID || c.Group("cache").Size != 3 {
			t.Errorf("the nodes are %+v", nodes)
		}
	})
}
