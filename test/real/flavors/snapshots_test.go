//go:build real && linux

package flavors_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func snapshotsOf(u *ebbtest.User, args ...string) []*model.Snapshot {
	u.T.Helper()
	return ebbtest.JSON[api.Snapshots](u, append([]string{"snapshot", "list"}, args...)...).Snapshots
}

// add puts keys into the group's spec.
func (g guarded) add(keys string) {
	g.Write("ebb.yaml", strings.Replace(g.Read("ebb.yaml"), "poll: 1s", "poll: 1s, "+keys, 1))
}

// The new home generates another authority and another password, and the data must take those.
func TestAnEmptyHomeRestoresFromS3Alone(t *testing.T) {
	onEachServer(t, func(t *testing.T, g guarded) {
		key, err := age.GenerateX25519Identity()
		if err != nil {
			t.Fatal(err)
		}
		g.Env = []string{"AWS_ENDPOINT_URL=" + testbed.S3(t, "backups").URL, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key"}
		g.Write("key.txt", key.String()+"\n")
		g.describe("tls: auto, auth: auto", "")
		g.add("snapshots: {to: 's3://backups/prod', every: 1h, keep: 1, encryptTo: [" + key.Recipient().String() + "]}")
		g.found()
		g.Expect(0, "verified", "snapshot", "take", "db")
		g.KillAll()

		g.User = g.WithHome("empty")
		if found := snapshotsOf(g.User, "--from", "s3://backups/prod"); len(found) != 1 || !found[0].Encrypted || *found[0].Keys != 1 {
			t.Fatalf("the bucket has %+v", found)
		}
		g.Run("apply")
		g.awaitStatus("Its last snapshot is") // of the empty cluster, which must not take the place of the good one
		g.Expect(2, "--identity", "snapshot", "restore", "db", "--yes")
		g.Run("snapshot", "restore", "db", "--identity", "key.txt", "--yes")
		g.Run("wait", "db")
		for _, in := range g.Group("db").Instances {
			g.Expect(0, "a value", slices.Replace(g.client("get", "kept"), 1, 2, in.Name)...)
		}
		g.wantRefused("wrong")
	})
}

func TestADamagedSnapshotIsRefusedBeforeAnythingStops(t *testing.T) {
	onEachServer(t, func(t *testing.T, g guarded) {
		g.describe("auth: auto", "")
		g.add("snapshots: {to: snapshots}")
		before := g.found()
		g.Run("snapshot", "take", "db")
		taken := snapshotsOf(g.User)[0]
		g.Expect(0, "is verified: 1 key", "snapshot", "verify", taken.ID)
		file := filepath.Join("snapshots/demo/db", taken.ID, taken.Parts[0].Name)
		if err := os.WriteFile(filepath.Join(g.Dir, file), []byte(strings.Replace(g.Read(file), "a value", "a valve", 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		g.Expect(3, "is damaged", "snapshot", "restore", "db", "--yes")
		g.Expect(1, "is damaged", "snapshot", "verify", taken.ID)
		g.Expect(0, "NOT VERIFIED", "snapshot", "list")
		g.wantSame(before)

		// Where none can be stored, no step is taken that cannot be undone.
		g.Write("file", "")
		g.Write("ebb.yaml", strings.Replace(g.Read("ebb.yaml"), "to: snapshots", "to: file/snapshots", 1))
		g.Run("apply")
		g.Expect(1, "not a directory", "snapshot", "take", "db")
		g.Expect(0, "Warning: its last snapshot failed", "status")
		g.Expect(4, "cannot take the snapshot", "destroy", "db", "--destroy-data", "--yes")
		if g.Expect(0, "a value", g.client("get", "kept")...); !maps.Equal(before, pids(g.User, "db")) {
			t.Error("a member was stopped")
		}
	})
}

// everyType writes a value of each type and size class, and returns commands that read them back.
func (c cache) everyType(server string) (reads [][]string) {
	client, long := c.client(), strings.Repeat("long ", 40)
	send := func(key string, words ...string) {
		command := client.B().Arbitrary(strings.Fields(words[0])...).Keys(key).Args(words[1:]...).Build()
		if err := client.Do(c.T.Context(), command).Error(); err != nil {
			c.T.Fatalf("%s %s: %v", words[0], key, err)
		}
	}
	for _, n := range []int{2, 700} {
		key := func(kind string) string { return fmt.Sprintf("%s %d %s", kind, n, long[:n/5]) } // a long key is compressed
		for i := range n {
			number := fmt.Sprint(i)
			send(key("list"), "RPUSH", number, long)
			send(key("numbers"), "SADD", number)
			send(key("set"), "SADD", "m"+number)
			send(key("hash"), "HSET", number, "v"+number)
			send(key("ranked"), "ZADD", number+".5", "m"+number)
			send(key("stream"), "XADD", number+"-1", "field", number)
		}
		send(key("stream"), "XGROUP CREATE", "readers", "0")
		send(key("stream"), "XREADGROUP GROUP readers one COUNT 1 STREAMS", ">")
		reads = append(reads, []string{"LRANGE", key("list"), "0", "-1"}, []string{"SCARD", key("numbers")}, []string{"SCARD", key("set")}, []string{"HGET", key("hash"), "1"},
			[]string{"ZRANGE", key("ranked"), "0", "-1"}, []string{"XLEN", key("stream")}, []string{"XPENDING", key("stream"), "readers"})
		if server == "valkey" {
			send(key("hash"), "HEXPIREAT", "4102444800", "FIELDS", "1", "1")
			reads = append(reads, []string{"HEXPIRETIME", key("hash"), "FIELDS", "1", "1"})
		}
	}
	for _, key := range []string{"7", "-300", "70000", "{a}b", "{}b", "a{", "\x00\xff"} {
		send(key, "SET", key, "EXAT", "4102444800")
		reads = append(reads, []string{"GET", key}, []string{"EXPIRETIME", key})
	}
	for _, in := range c.primaries() {
		c.ask(in, "FUNCTION", "LOAD", "#!lua name=own\nredis.register_function('hello', function() return 'hello' end) -- "+long)
	}
	return append(reads, []string{"FCALL hello 1", "key"})
}

func (c cache) answers(reads [][]string) (all []string) {
	client := c.client()
	for _, words := range reads {
		answer, err := client.Do(c.T.Context(), client.B().Arbitrary(strings.Fields(words[0])...).Keys(words[1]).Args(words[2:]...).Build()).ToAny()
		if err != nil {
			c.T.Fatalf("%q: %v", words, err)
		}
		all = append(all, fmt.Sprint(words, answer))
	}
	return all
}

func (c cache) withSnapshots() {
	c.Write("ebb.yaml", strings.Replace(c.Read("ebb.yaml"), "    provider:", "    snapshots: {to: snapshots}\n    provider:", 1))
	c.Run("apply")
}

func TestDeletedKeysOfEveryTypeComeBackOnShardsWithReplicas(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, c cache, server string) {
		c.withSnapshots()
		reads := c.everyType(server)
		before := c.answers(reads)
		c.Run("snapshot", "take", "cache")
		for _, in := range c.primaries() {
			c.ask(in, "FLUSHALL")
		}
		c.Run("scale", "cache", "4", "--yes") // it goes into another number of shards
		c.Run("snapshot", "restore", "cache", "--yes", "--detach")
		t.Log(c.KillAtEachStep("cache"), "kills")
		if c.verify(2, 1); !slices.Equal(before, c.answers(reads)) {
			t.Errorf("it had\n%.3000q\nand has\n%.3000q", before, c.answers(reads))
		}
		var occasions []model.Occasion
		for _, m := range snapshotsOf(c.User) {
			occasions = append(occasions, m.Occasion)
		}
		if want := []model.Occasion{model.OnRequest, model.BeforeChange, model.BeforeRestore}; !slices.Equal(slices.Compact(occasions), want) {
			t.Errorf("the snapshots were taken for %v, want %v", occasions, want)
		}
	})
}

// destroy ends a member for good, with its data. The controller must not be running.
func destroy(t *testing.T, in api.Instance) {
	t.Helper()
	process, err := os.FindProcess(in.Units[0].PID)
	if err == nil {
		err = process.Kill()
	}
	if err == nil {
		err = os.RemoveAll(in.Volumes["data"])
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestALostShardGetsItsKeysBackAndTheOthersKeepTheirs(t *testing.T) {
	onBoth(t, 3, 1, func(t *testing.T, c cache, _ string) {
		c.withSnapshots()
		c.Expect(3, "has lost no shard", "recover", "cache", "--yes")
		c.Run("snapshot", "take", "cache")
		primaries := c.primaries()
		lost, later := primaries[0], c.tagOn(primaries[1])+"later"
		valkeytest.Fill(t, c.client(), later, 100)
		port := fmt.Sprint("master_port:", lost.Ports["client"])
		shard := slices.DeleteFunc(c.nodes(), func(in api.Instance) bool {
			return in.ID != lost.ID && !strings.Contains(c.ask(in, "INFO", "replication"), port)
		})
		c.Run("shutdown")
		for _, in := range shard {
			destroy(t, in)
		}
		c.awaitWhy("ebb recover")
		c.Run("recover", "cache", "--yes", "--detach")
		t.Log(c.KillAtEachStep("cache"), "kills")
		c.verify(3, 1)
		valkeytest.ReadBack(t, c.client(), later, 100)
	})
}

func TestAnUpgradeFromRedisToValkeyIsMarkedAndCannotBeTakenBack(t *testing.T) {
	t.Parallel()
	c := newCache(t, "redis", 1, 1)
	redis := c.Read("ebb.yaml")
	quick := strings.Replace(redis, "    provider:", "    update: {readyFor: 0s}\n    provider:", 1)
	c.Write("ebb.yaml", strings.Replace(quick, flavortest.Find(t, "redis", "redis-server"), flavortest.Find(t, "valkey", "valkey-server"), 1))
	c.Expect(3, "after this there is no way back to Redis 7.0", "apply")
	c.Run("apply", "--yes")
	if c.verify(1, 1); !strings.HasPrefix(c.nodes()[0].Version, "9.") {
		t.Errorf("it runs %q", c.nodes()[0].Version)
	}
	c.Write("ebb.yaml", redis)
	c.Expect(3, "cannot read the data of Valkey", "apply", "--yes")
}

func TestAPlanThatCannotAskTheNewProgramAgreesToItsUpgradeButNotToADowngrade(t *testing.T) {
	t.Parallel()
	s := withExample(t, "valkey").Serve("home")
	c, review := cache{s.User}.found("redis", 1, 1), s.Remote("review", "--role", "plan")
	redis := strings.Replace(c.Read("ebb.yaml"), "    provider:", "    update: {readyFor: 0s}\n    provider:", 1)
	c.Write("ebb.yaml", strings.Replace(redis, flavortest.Find(t, "redis", "redis-server"), flavortest.Find(t, "valkey", "valkey-server"), 1))
	review.Expect(0, "if its new revision has a newer version", "plan", "--out", "up.plan")
	c.Run("apply", "--plan", "up.plan")
	if c.verify(1, 1); !strings.HasPrefix(c.nodes()[0].Version, "9.") {
		t.Errorf("it runs %q", c.nodes()[0].Version)
	}
	c.Write("ebb.yaml", redis)
	review.Run("plan", "--out", "down.plan")
	c.Expect(3, "cannot read the data of Valkey", "apply", "--plan", "down.plan")
	c.verify(1, 1)
}
