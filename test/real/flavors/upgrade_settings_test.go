//go:build real && linux

package flavors_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// The earlier release accepted settings with which a member does not find its data. A rollback must lead back to it.

// soonOverdue goes into the revision that cannot work.
const soonOverdue = "deadline: 2s"

func earlierCache(t *testing.T, earlier, args string) *custom {
	c := newCustom(t, "valkey", 2, 0)
	c.Binary = earlier
	c.found(args)
	c.more = soonOverdue
	return c
}

func cacheReturnsToItsFiles(t *testing.T, earlier string) {
	t.Run("halted", func(t *testing.T) {
		const args = "my.conf, --cluster-node-timeout, 5000" // a primary counts as failed for twice that
		c := earlierCache(t, earlier, args)
		c.describe(args + ", --cluster-config-file, other.conf")
		c.Expect(4, "halted", "apply", "--yes")
		upgrade(c.User)
		c.Run("rollback", "cache", "--yes")
		c.readBack()
	})
	for _, stopped := range []struct{ name, before, after, refusal string }{
		{"node table", `my.conf`, `my.conf, --cluster-config-file, other.conf`, "other.conf"},
		{"snapshot", `my.conf, --appendonly, "no"`, `my.conf, --appendonly, "no", --dbfilename, other.rdb`, "ignore dump.rdb"},
		{"log", `my.conf, --appendonly, "yes", --save, ""`, `my.conf, --appendonly, "no", --save, ""`, "it has no snapshot"},
	} {
		t.Run("stopped with another "+stopped.name, func(t *testing.T) {
			c := earlierCache(t, earlier, stopped.before)
			c.Run("stop", "cache", "--yes")
			c.describe(stopped.after)
			c.Run("apply", "--yes")
			upgrade(c.User)
			c.Expect(4, stopped.refusal, "start", "cache", "--yes")
			c.Run("rollback", "cache", "--yes")
			c.readBack()
		})
	}
}

func etcdReturnsToItsFolder(t *testing.T, earlier string) {
	u := &etcdUser{User: ebbtest.New(t)}
	u.Binary = earlier
	u.describe("etcd", `env: {ETCD_DATA_DIR: "{{.Volumes.data}}/right"}`)
	u.Run("apply")
	u.ctl("put", "kept", "value")
	u.Run("stop", "kv", "--yes")
	u.describe("etcd", `env: {ETCD_DATA_DIR: "{{.Volumes.data}}/wrong"}`, soonOverdue)
	u.Run("apply", "--yes")
	upgrade(u.User)
	u.Expect(4, "halted", "start", "kv", "--yes")
	u.Await("a member to make a database in the wrong folder", func() bool {
		_, err := os.Stat(filepath.Join(u.Volumes()[0].Path, "wrong/member/snap/db"))
		return err == nil
	})
	if said := u.Expect(3, "several data folders", "recover", "kv", "--yes").Stderr; !strings.Contains(said, "/wrong/") || !strings.Contains(said, "/right/") {
		t.Errorf("the refusal does not name both folders:\n%s", said)
	}
	u.Run("rollback", "kv", "--yes")
	u.wantData()
}
