//go:build real && linux

package flavors_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
)

// readBackThroughEach reads all keys with clients that each take the cluster's layout from another node.
func (c *custom) readBackThroughEach() {
	c.T.Helper()
	for _, in := range c.nodes() {
		valkeytest.ReadBack(c.T, valkeytest.Connect(c.T, valkey.ClientOption{InitAddress: []string{clientEndpoint(in)}}), "key", fewKeys)
	}
}

func TestClientsReachAllKeysAfterAnUpgradeFromRedis(t *testing.T) {
	t.Parallel()
	for replicas, name := range []string{"primaries alone", "with replicas"} {
		t.Run(name, func(t *testing.T) { upgradeFromRedis(t, replicas) })
	}
}

func upgradeFromRedis(t *testing.T, replicas int) {
	t.Parallel()
	c := newCustom(t, "redis", 2*(replicas+1), replicas)
	c.found("my.conf")
	redis, server := c.program, flavortest.Find(t, "valkey", "valkey-server")

	t.Log("a rollback from a Valkey that never started leaves Redis no shard ID for a host name")
	c.program, c.more = server, "deadline: 10s"
	c.describe("my.conf, --no-such-setting, x")
	c.Expect(4, "ebb rollback", "apply", "--yes")
	c.program = redis
	c.Run("rollback", "cache", "--yes")
	for _, in := range c.nodes() {
		if table := c.ask(in, "CLUSTER", "NODES"); strings.Contains(table, "shard-id") {
			t.Fatalf("%s has this table:\n%s", in.Name, table)
		}
	}

	c.program, c.more = server, ""
	c.update("my.conf")
	c.readBackThroughEach()
	rolled(c.User, "cache")
	c.readBackThroughEach()
}

func TestAnUpgradeThatEbbCannotSeeNamesTheRestartThatItNeeds(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 2, 0)
	c.found("my.conf")
	c.Write("server.sh", "#!/bin/sh\nexec "+flavortest.Find(t, "valkey", "valkey-server")+" \"$@\"\n")
	c.program = "./server.sh"
	c.describe("my.conf")
	c.Run("apply", "--yes", "--detach")
	c.Await("the end of the upgrade", func() bool { return strings.Contains(c.Group("cache").Reason, "out of CLUSTER SHARDS") })
	if why := c.Run("why", "cache"); !strings.Contains(why, "ebb restart valkey/cache") {
		t.Fatal(why)
	}
	c.Run("restart", "valkey/cache", "--yes")
	if g := c.Group("cache"); g.State != model.Settled {
		t.Fatalf("it is %s: %s", g.State, g.Reason)
	}
	c.readBackThroughEach()
}

func TestSlotsMoveFromRedisToANewShardOfValkey(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 4, 1)
	c.found("my.conf")
	c.program, c.size, c.strategy = flavortest.Find(t, "valkey", "valkey-server"), 6, "replace"
	c.update("my.conf")
	c.readBackThroughEach()
}

func TestNoRollbackIsOfferedOnceValkeyHasRun(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 2, 0)
	c.Write("before-stop.sh", "#!/bin/sh\n[ -e go-on ] || mkdir first\n")
	c.found("my.conf")
	c.more = "deadline: 20s\n    hooks: {beforeStop: [./before-stop.sh]}"
	c.program = flavortest.Find(t, "valkey", "valkey-server")
	c.describe("my.conf")
	halt := c.Try("apply", "--yes")
	for _, text := range []string{halt.Stderr, c.Run("why", "cache")} {
		if strings.Contains(text, "ebb rollback") || !strings.Contains(text, "no way back to Redis 7.0") {
			t.Errorf("with one of two upgraded, ebb says:\n%s", text)
		}
	}
	if c.Group("cache").CanRollBack {
		t.Error("the dashboard would offer a rollback")
	}
	c.Expect(3, "cannot read the data", "rollback", "cache", "--yes")
	c.Write("go-on", "")
	c.Run("resume", "cache", "--yes")
	c.readBackThroughEach()
}

func TestNoRollbackIsOfferedWhileTheUpgradedNodeIsDown(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 2, 0)
	c.found("my.conf")
	c.program, c.more = flavortest.Find(t, "valkey", "valkey-server"), "deadline: 20s"
	c.strategy = "restart, canary: 1"
	c.describe("my.conf")
	c.Expect(6, "canary", "apply", "--yes")
	c.describe("my.conf, --hz, soon")
	halt := c.Try("apply", "--yes", "--resume")
	if strings.Contains(halt.Stderr, "ebb rollback") || !strings.Contains(halt.Stderr, "no way back to Redis 7.0") {
		t.Errorf("with the upgraded node down, ebb says:\n%s", halt.Stderr)
	}
	c.Expect(3, "cannot read the data", "rollback", "cache", "--yes")
	c.strategy = "restart"
	c.describe("my.conf")
	c.Run("apply", "--yes", "--resume")
	c.readBackThroughEach()
}

func TestACommandAsksBeforeItUpgradesAMemberAheadOfTheWindow(t *testing.T) {
	t.Parallel()
	c := newCustom(t, "redis", 2, 0)
	redis, server := c.program, flavortest.Find(t, "valkey", "valkey-server")
	link := filepath.Join(t.TempDir(), "redis-server")
	install := func(program string) {
		if err := errors.Join(os.RemoveAll(link), os.Symlink(program, link)); err != nil {
			t.Fatal(err)
		}
	}
	install(redis)
	c.program, c.more = link, `window: {cron: "0 0 29 2 *", for: 1m}`
	c.found("my.conf")
	const mark = "no way back to Redis 7.0"

	t.Log("the program is replaced while another change waits")
	c.describe("my.conf, --hz, \"20\"")
	c.Run("apply", "--in-window", "--detach")
	install(server)
	c.Expect(3, mark, "resume", "cache", "--now")

	t.Log("the upgrade is agreed to, for the window")
	c.program = server
	c.describe("my.conf")
	c.Run("apply", "--in-window", "--detach", "--yes")
	c.Expect(3, mark, "restart", "cache-1")
	c.Run("resume", "cache", "--now")
	c.readBackThroughEach()
}
