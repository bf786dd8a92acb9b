//go:build real && linux

package flavors_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

// shard returns the two nodes of a cluster of one shard, once the replica has all keys.
func (c *custom) shard() (primary, replica api.Instance) {
	primary = c.primaries()[0]
	c.Await("the replica to have the keys", func() bool {
		offsets := strings.Fields(strings.NewReplacer("[", " ", "]", " ").Replace(c.ask(primary, "ROLE")))
		return offsets[1] == offsets[len(offsets)-1]
	})
	nodes := c.nodes()
	return primary, nodes[slices.IndexFunc(nodes, func(in api.Instance) bool { return in.ID != primary.ID })]
}

func TestAValkeyPrimaryWhoseLogMissesWritesDoesNotReturnAsPrimary(t *testing.T) {
	for name, spoil := range map[string]func(c *custom, primary api.Instance, dir string){
		"TurnedOff": func(c *custom, primary api.Instance, _ string) {
			c.ask(primary, "CONFIG", "SET", "appendonly", "no")
			valkeytest.Fill(c.T, c.client(), "late", fewKeys)
			c.shard()
		},
		"CutShort": func(c *custom, primary api.Instance, dir string) {
			valkeytest.Fill(c.T, c.client(), "late", fewKeys)
			c.shard()
			c.signal(primary, syscall.SIGSTOP)
			logs, _ := filepath.Glob(dir + "/appendonlydir/*.incr.aof")
			if err := os.Truncate(logs[0], 0); err != nil {
				c.T.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothWith(t, 2, 1, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
				primary, _ := c.shard()
				spoil(c, primary, c.dataDir(primary))
				c.signal(primary, syscall.SIGKILL)
				c.awaitReturn(primary)
				c.readBack()
				valkeytest.ReadBack(t, c.client(), "late", fewKeys)
			})
		})
	}
}

func TestAValkeyPrimaryWithAWholeLogReturnsWithWhatItsReplicaLacks(t *testing.T) {
	onBothWith(t, 2, 1, "--maxmemory, 100mb", func(t *testing.T, c *custom) {
		primary, replica := c.shard()
		c.ask(replica, "CONFIG", "SET", "masterauth", "wrong")
		c.ask(primary, "CLIENT", "KILL", "TYPE", "replica")
		valkeytest.Fill(t, c.client(), "late", fewKeys)
		c.signal(primary, syscall.SIGKILL)
		c.Await("its return", func() bool {
			return !slices.Contains([]int{0, primary.Units[0].PID}, pids(c.User, "cache")[primary.Name])
		})
		c.ask(replica, "CONFIG", "SET", "masterauth", "")
		c.awaitReturn(primary)
		valkeytest.ReadBack(t, c.client(), "late", fewKeys)
	})
}

func TestACrashedValkeyPrimaryWaitsForItsStoppedReplica(t *testing.T) {
	for name, saves := range map[string]bool{"WithoutASnapshot": false, "WithAnOldSnapshot": true} {
		t.Run(name, func(t *testing.T) {
			onBothWith(t, 2, 1, "my.conf", func(t *testing.T, c *custom) {
				if primary, _ := c.shard(); saves {
					c.ask(primary, "SAVE")
				}
				valkeytest.Fill(t, c.client(), "late", fewKeys)
				primary, replica := c.shard()
				c.Run("stop", replica.Name, "--yes")
				c.signal(primary, syscall.SIGKILL)
				c.awaitWhy("has to be started first")
				c.Run("start", replica.Name, "--yes")
				c.awaitReturn(primary)
				c.readBack()
				valkeytest.ReadBack(t, c.client(), "late", fewKeys)
			})
		})
	}
}

func TestValkeyIsNotReplacedByNodesThatWouldEvict(t *testing.T) {
	const evicting = "--maxmemory-policy, allkeys-lru, --maxmemory, "
	onBothWith(t, 1, 0, evicting+"100mb", func(t *testing.T, c *custom) {
		c.fillLarge("large", 1000)
		keys := c.countKeys()
		c.strategy = "replace"
		c.describe(evicting + "8mb")
		c.Expect(3, "evict", "apply", "--yes")

		if now := c.countKeys(); now != keys {
			t.Fatalf("%d of %d keys are left", now, keys)
		}
	})
}

func TestAValkeyPrimaryDoesNotFailOverToAReplicaThatWouldEvict(t *testing.T) {
	onBothWith(t, 2, 1, "--maxmemory-policy, allkeys-lru, --maxmemory, 100mb", func(t *testing.T, c *custom) {
		c.more = "deadline: 3s"
		c.update("--maxmemory-policy, allkeys-lru, --maxmemory, 100mb")
		c.fillLarge("large", 1000)
		primary, replica := c.shard()
		keys := c.ask(primary, "DBSIZE")
		c.ask(replica, "CONFIG", "SET", "maxmemory", "8mb")
		c.Expect(4, "do not fit", "restart", primary.Name, "--yes")
		if now := c.ask(c.primaries()[0], "DBSIZE"); now != keys {
			t.Fatalf("%s of %s keys are left", now, keys)
		}
	})
}

func TestValkeyKeepsEachDatabaseThatHasKeys(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "valkey", 2, 0)
	c.found(`--cluster-databases, "4"`)
	c.Run("restart", "cache", "--yes") // no later restart rewrites a log, so what follows is replayed as commands
	for _, in := range c.nodes() {
		c.ask(in, "EVAL", "redis.call('SELECT', 2) redis.call('SET', KEYS[1], 'other') return 1", "1", c.tagOn(in))
	}
	c.describe("--maxmemory, 100mb")
	c.Expect(3, "keys in database 2", "apply", "--yes")

	t.Log("where a script hides the settings, the failed replay halts the roll")
	c.Write("start.sh", "#!/bin/sh\nexec "+c.program+" \"$@\"\n")
	c.program = "./start.sh"
	c.describe("--maxmemory, 100mb")
	c.Expect(4, "commands of its log failed", "apply", "--yes")
	c.Run("rollback", "cache", "--yes")
	c.readBack()
	for _, in := range c.nodes() {
		if spaces := c.ask(in, "INFO", "keyspace"); !strings.Contains(spaces, "db2:keys=1,") {
			t.Errorf("%s has %s", in.Name, spaces)
		}
	}
}

func TestStoppedValkeyIsAdoptedWithItsKeysUnderAnotherPersistence(t *testing.T) {
	onBothWith(t, 2, 0, "my.conf", func(t *testing.T, c *custom) {
		c.Run("stop", "cache", "--yes")
		c.Run("release", "valkey", "--yes")
		c.describe(`my.conf, --dbfilename, other.rdb`)
		c.Expect(3, "it would start empty", "adopt", "--yes")
		c.describe(`my.conf, --appendonly, "yes"`)
		c.Run("adopt", "--yes")
		c.Run("wait", "cache")
		c.readBack()
	})
}
