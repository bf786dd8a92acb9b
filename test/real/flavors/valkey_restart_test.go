//go:build real && linux

package flavors_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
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

const fewKeys = 300

// custom is a cluster whose command is the test's own.
type custom struct {
	cache
	program, strategy string
	size, replicas    int
	// more holds further keys of the group.
	more string
}

// onBothWith runs a test on Valkey and on Redis, started with args and holding fewKeys. my.conf sets
// only maxmemory.
func onBothWith(t *testing.T, size, replicas int, args string, test func(t *testing.T, c *custom)) {
	t.Parallel()
	for _, server := range []string{"valkey", "redis"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			c := newCustom(t, server, size, replicas)
			c.found(args)
			test(t, c)
		})
	}
}

func newCustom(t *testing.T, server string, size, replicas int) *custom {
	c := &custom{cache: cache{ebbtest.New(t)}, program: flavortest.Find(t, server, server+"-server"), size: size, replicas: replicas}
	c.Write("my.conf", "maxmemory 100mb\nrepl-diskless-sync-delay 0\n")
	return c
}

func (c *custom) found(args string) {
	c.describe(args)
	c.Run("apply")
	valkeytest.Fill(c.T, c.client(), "key", fewKeys)
}

func (c *custom) describe(args string) {
	c.Write("ebb.yaml", fmt.Sprintf(`version: 1
stack: valkey
groups:
  cache:
    size: %d
    provider: process
    poll: 1s
    update: {readyFor: 0s, strategy: %s}
    removal: {settleFor: 0s}
    flavor: {type: valkey, replicas: %d}
    %s
    units: {valkey: {command: [%s, %s]}}
`, c.size, cmp.Or(c.strategy, "restart"), c.replicas, c.more, c.program, args))
}

func (c *custom) update(args string) {
	c.T.Helper()
	c.describe(args)
	c.Run("apply", "--yes")
}

func (c *custom) readBack() {
	c.T.Helper()
	valkeytest.ReadBack(c.T, c.client(), "key", fewKeys)
}

func (c cache) primaries() []api.Instance {
	return slices.DeleteFunc(c.nodes(), func(in api.Instance) bool { return !strings.Contains(c.ask(in, "INFO", "replication"), "role:master") })
}

func (c cache) dataDir(in api.Instance) string {
	c.T.Helper()
	node := valkeytest.Connect(c.T, valkey.ClientOption{InitAddress: []string{clientEndpoint(in)}, ForceSingleClient: true})
	defer node.Close()
	settings, err := node.Do(c.T.Context(), node.B().ConfigGet().Parameter("dir").Build()).AsStrMap()
	if err != nil {
		c.T.Fatal(err)
	}
	return settings["dir"]
}

func (c cache) signal(in api.Instance, signal syscall.Signal) {
	c.T.Helper()
	if err := syscall.Kill(in.Units[0].PID, signal); err != nil {
		c.T.Fatal(err)
	}
}

func (c cache) awaitWhy(text string) {
	c.T.Helper()
	c.Await(fmt.Sprintf("why to say %q", text), func() bool {
		return strings.Contains(strings.Join(strings.Fields(c.Try("why", "cache").Text()), " "), text)
	})
}

// awaitReturn waits until a node that was killed runs again, and the group has settled.
func (c cache) awaitReturn(in api.Instance) {
	c.T.Helper()
	c.Await("its return", func() bool {
		pid := pids(c.User, "cache")[in.Name]
		return pid != 0 && pid != in.Units[0].PID && c.Group("cache").State == "settled"
	})
}

func TestValkeyKeepsItsKeysThroughEachChangeOfPersistence(t *testing.T) {
	onBothWith(t, 2, 0, "my.conf", func(t *testing.T, c *custom) {
		// Keys written at each stage show a file of an earlier stage that has won.
		for i, args := range []string{"--maxmemory, 100mb", `--appendonly, "no", --save, ""`, "--maxmemory, 100mb"} {
			valkeytest.Fill(t, c.client(), fmt.Sprint("stage", i), fewKeys)
			c.update(args)
			c.readBack()
			valkeytest.ReadBack(t, c.client(), fmt.Sprint("stage", i), fewKeys)
		}
	})
}

func TestValkeyThatKeepsNothingIsWarnedOfAndSurvivesAStop(t *testing.T) {
	onBothWith(t, 2, 0, `--appendonly, "no", --save, ""`, func(t *testing.T, c *custom) {
		c.Expect(0, "nothing is kept on disk", "status")
		c.Run("stop", "cache", "--yes")
		c.Run("start", "cache", "--yes")
		c.readBack()
		if left, _ := filepath.Glob(c.dataDir(c.nodes()[0]) + "/*"); slices.ContainsFunc(left, func(file string) bool { return !strings.Contains(file, "nodes.conf") }) {
			t.Errorf("a crash could load one of %q", left)
		}

		t.Log("appendonly is turned on while it is stopped")
		c.Run("stop", "cache", "--yes")
		c.describe("--maxmemory, 100mb")
		c.Expect(6, "waits for its start", "apply", "--yes")
		c.Run("start", "cache", "--yes")
		c.readBack()
		if state := c.ask(c.nodes()[0], "INFO", "persistence"); !strings.Contains(state, "aof_enabled:1") {
			t.Errorf("the update did not arrive:\n%s", state)
		}
	})
}

func TestValkeyRefusesAnUpdateWithWhichItWouldLoseKeys(t *testing.T) {
	onBothWith(t, 2, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		before := pids(c.User, "cache")
		c.Write("outer.conf", "include inner.conf\n")
		c.Write("inner.conf", "DBFILENAME \"other.rdb\"\n")
		for args, reason := range map[string]string{
			"--dir, " + c.Dir:                   "start empty",
			"--appenddirname, other":            "appenddirname",
			"--appendfilename, other.aof":       "appendfilename",
			"--cluster-config-file, other.conf": "cluster-config-file",
			"outer.conf":                        "dbfilename",
			"--maxmemory, 1mb":                  "evict",
			`--cluster-enabled, "no"`:           "cluster-enabled",
			"--requirepass, secret":             "flavor.auth",
			`--port, "7"`:                       "ports:",
		} {
			c.describe(args)
			c.Expect(3, reason, "apply", "--yes")
		}
		if program := c.program; strings.HasSuffix(program, "valkey-server") {
			c.program = flavortest.Find(t, "redis", "redis-server")
			c.describe("--maxmemory, 100mb")
			c.Expect(3, "cannot read the data", "apply", "--yes")
			c.program = program
		}
		if now := pids(c.User, "cache"); fmt.Sprint(now) != fmt.Sprint(before) {
			t.Fatalf("the processes were %v, and are %v", before, now)
		}

		t.Log("the remedy works")
		c.strategy = "replace"
		c.update("--appenddirname, other")
		c.readBack()
	})
}

func TestAValkeyNodeThatComesBackWithLessHaltsTheRollAndARollbackRestoresIt(t *testing.T) {
	onBothWith(t, 2, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		before := pids(c.User, "cache")
		c.Write("wipe.sh", "#!/bin/sh\nrm -r \"$EBB_VOLUME_DATA/appendonlydir\"\nexec "+c.program+" \"$@\"\n")
		c.program = "./wipe.sh"
		c.describe("--maxmemory, 100mb")
		c.Expect(4, "without all of its data", "apply", "--yes")
		if !slices.ContainsFunc(c.nodes(), func(in api.Instance) bool { return in.Units[0].PID == before[in.Name] }) {
			t.Fatal("the roll went on")
		}
		c.Run("rollback", "cache", "--yes")
		c.readBack()
	})
}

func TestAValkeyClientThatDeletesKeysHaltsNoRestart(t *testing.T) {
	onBothWith(t, 2, 0, "my.conf", func(t *testing.T, c *custom) {
		for _, args := range []string{"my.conf", "--maxmemory, 100mb"} {
			c.Write("delete.sh", "#!/bin/sh\nexec "+flavortest.Find(t, "valkey", "valkey-cli")+" -p \"$EBB_PORT_CLIENT\" EVAL "+
				`"for _, k in ipairs(redis.call('KEYS', '{queue}*')) do redis.call('DEL', k) end" 1 '{queue}'`+"\n")
			c.more = "hooks: {beforeStop: [./delete.sh]}"
			c.update(args)
			valkeytest.Fill(t, c.client(), "{queue}", 10*fewKeys)
			rolled(c.User, "cache")
			c.readBack()
			for _, in := range c.nodes() {
				if left := c.ask(in, "KEYS", "{queue}*"); left != "[]" {
					t.Fatalf("deleted keys are back: %.40s", left)
				}
			}
		}
	})
}

// The slots that a node took in one move have two owners by the time that it replays its log.
func TestValkeyRestartsAfterItsSlotsHaveMovedInAndOut(t *testing.T) {
	t.Parallel()
	for name, crashes := range map[string]bool{"AtOnce": false, "AfterACrash": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCustom(t, "valkey", 2, 0)
			c.found("--maxmemory, 100mb")
			c.Run("remove", "cache-1", "--yes")
			c.Run("scale", "cache", "3")
			if oldest := c.nodes()[0]; crashes {
				c.signal(oldest, syscall.SIGKILL)
				c.awaitReturn(oldest)
			}
			c.Run("restart", "cache-2", "--yes")
			c.readBack()
		})
	}
}

func TestTheReplicaOfACrashedValkeyPrimaryTakesOverBeforeItReturns(t *testing.T) {
	for name, size := range map[string]int{"ByVote": 6, "WithoutAQuorum": 2} {
		t.Run(name, func(t *testing.T) {
			onBothWith(t, size, 1, "my.conf", func(t *testing.T, c *custom) {
				primary, _ := c.shard()
				c.signal(primary, syscall.SIGKILL)
				c.awaitReturn(primary)
				c.readBack()
			})
		})
	}
}

func TestAValkeyNodeThatWasDownWhenAppendonlyCameLoadsItsSnapshot(t *testing.T) {
	onBothWith(t, 2, 0, "my.conf", func(t *testing.T, c *custom) {
		node := c.nodes()[0]
		c.ask(node, "SAVE")
		c.Write("my.conf", "appendonly yes\n")
		c.signal(node, syscall.SIGKILL)
		c.awaitReturn(node)
		c.readBack()

		t.Log("the other way round, it is held back")
		valkeytest.Fill(t, c.client(), "late", fewKeys)
		node = c.nodes()[0]
		c.Write("my.conf", "appendonly no\n")
		c.signal(node, syscall.SIGKILL)
		c.awaitWhy("which it would ignore")
		c.Write("my.conf", "appendonly yes\n")
		c.awaitReturn(node)
		valkeytest.ReadBack(t, c.client(), "late", fewKeys)
	})
}

func TestForceGivesTheSlotsOfALostValkeyNodeToTheOthers(t *testing.T) {
	onBothWith(t, 2, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		survivor, lost := c.nodes()[0], c.nodes()[1]
		had := c.ask(survivor, "DBSIZE")
		if err := os.RemoveAll(c.dataDir(lost)); err != nil {
			t.Fatal(err)
		}
		c.signal(lost, syscall.SIGKILL)
		c.awaitWhy("ebb remove valkey/cache/" + lost.Name + " --force")
		c.Expect(0, "8192 slots", "remove", "valkey/cache/"+lost.Name, "--force", "--yes")
		if err := valkeytest.ShapeOf(c.ask(survivor, "CLUSTER", "NODES")).Even(1, 0); err != nil || c.ask(survivor, "DBSIZE") != had {
			t.Fatalf("it had %s keys and has %s: %v", had, c.ask(survivor, "DBSIZE"), err)
		}
		c.Run("wait", "cache")
		valkeytest.Fill(t, c.client(), "new", fewKeys)
	})
}

func TestAValkeyNodeThatIsForcedOutWhileItRunsKeepsItsFiles(t *testing.T) {
	onBothWith(t, 2, 0, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		survivor, leaver := c.nodes()[0], c.nodes()[1]
		dir := c.dataDir(leaver)
		c.Expect(0, "8192 slots", "remove", leaver.Name, "--force", "--yes")
		if err := valkeytest.ShapeOf(c.ask(survivor, "CLUSTER", "NODES")).Even(1, 0); err != nil {
			t.Fatal(err)
		}
		logs, _ := filepath.Glob(dir + "/appendonlydir/*.incr.aof")
		if len(logs) != 1 {
			t.Fatalf("its logs are %q", logs)
		}
		if log, err := os.ReadFile(logs[0]); !strings.Contains(string(log), "key") || strings.Contains(string(log), "DEL") || strings.Contains(string(log), "UNLINK") {
			t.Errorf("its log ends in %q, %v", log[max(0, len(log)-100):], err)
		}
	})
}
