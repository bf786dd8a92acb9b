//go:build real && linux

package flavors_test

import (
	"maps"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// restoreOlderState replaces an instance, and goes back to the records from before that. It follows
// `why` out of there, once after a resume and once while the group is still paused.
func restoreOlderState(u *ebbtest.User, path, replaced string, verify func()) {
	u.T.Helper()
	u.Run("backup", "state.gz")
	u.Run("replace", replaced, "--yes")
	before := pids(u, path)
	for _, resumed := range []bool{true, false} {
		u.Run("restore", "state.gz", "--replace", "--yes")
		if resumed {
			u.Try("resume", path, "--yes", "--detach")
			u.Await("the remedy", func() bool { return strings.Contains(u.Run("why", path), "ebb adopt "+path) })
		}
		u.Expect(0, replaced+" is gone", "adopt", path)
		u.Run("resume", path)
		u.Run("wait", path)
		u.Run("plan", "--check")
		if now := pids(u, path); !maps.Equal(now, before) {
			u.T.Fatalf("the processes were %v, and are %v", before, now)
		}
		verify()
	}
	for _, v := range u.Volumes() {
		if _, err := os.Stat(v.Path); err != nil || strings.HasSuffix(v.Instance, replaced) != (v.State == model.Retained) {
			u.T.Fatalf("the volume of %s is %s: %v", v.Instance, v.State, err)
		}
	}
}

func TestAdoptReconcilesEtcdAfterARestore(t *testing.T) {
	t.Parallel()
	u, connect := filledEtcd(t)
	restoreOlderState(u, "etcd/kv", "kv-2", func() { connect().verify(3) })
	u.Run("replace", "kv-4", "--yes")
	connect().verify(3)
}

func TestAdoptReconcilesValkeyAfterARestore(t *testing.T) {
	t.Parallel()
	c := newCache(t, "valkey", 3, 0)
	restoreOlderState(c.User, "valkey/cache", "cache-2", func() { c.verify(3, 0) })
	c.Run("remove", "cache-4", "--yes")
	c.verify(2, 0)
}

func TestAdoptKeepsAnEtcdMemberThatWasDrainingAtTheBackup(t *testing.T) {
	t.Parallel()
	u := withExample(t, "etcd")
	u.Write("ebb.yaml", u.Read("ebb.yaml")+"    hooks: {drain: [sh, -c, 'echo yes >draining; [ -s go ] && echo 0 || echo 1']}\n    removal: {settleFor: 1h}\n")
	u.Run("apply")
	client := connectEtcd(t, clientv3.Config{Endpoints: []string{clientEndpoint(u.Group("kv").Instances[0])}})
	client.fill()
	before := pids(u, "kv")
	u.Run("remove", "kv-2", "--yes", "--detach")
	u.Await("the drain", func() bool { return u.Read("draining") != "" })
	u.Run("backup", "state.gz")
	u.Run("rollback", "kv", "--yes")
	u.Write("go", "yes")
	u.Run("remove", "kv-3", "--yes", "--detach")
	u.Await("kv-3 to have left", func() bool { return u.Group("kv").Instances[2].Phase == model.Settling })
	u.Run("restore", "state.gz", "--replace", "--yes")

	u.Expect(3, "kv-2 was to be removed, and stays", "adopt", "kv")
	u.Expect(0, "kv-3 does not run and is not a member", "adopt", "kv", "--yes")
	u.Run("resume", "kv", "--yes")
	if delete(before, "kv-3"); !maps.Equal(pids(u, "kv"), before) {
		t.Fatalf("the processes were %v, and are %v", before, pids(u, "kv"))
	}
	client.verify(2)
	left := u.Volumes()[2]
	if _, err := os.Stat(left.Path); err != nil || left.State != model.Retained || left.Until != "" {
		t.Fatalf("the volume of kv-3 is %+v: %v", left, err)
	}
}
