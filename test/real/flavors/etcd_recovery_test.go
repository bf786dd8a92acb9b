//go:build real && linux

package flavors_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
)

// onBothEtcds runs a test on the built-in server and on etcd 3.4.
func onBothEtcds(t *testing.T, flavor string, test func(t *testing.T, u *etcdUser)) {
	t.Parallel()
	for _, name := range []string{"built-in", "3.4"} {
		t.Run(name, func(t *testing.T) {
			u := newEtcdUser(t)
			if u.describe(flavor, "env: {ETCD_SNAPSHOT_COUNT: '500'}", "snapshots: {to: snapshots}"); name == "built-in" {
				u.useBuiltIn()
			}
			u.Run("apply")
			test(t, u)
		})
	}
}

func (u *etcdUser) useBuiltIn() {
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "command: ["+flavortest.Find(u.T, "etcd", "etcd")+"], ", "", 1))
}

func (u *etcdUser) connect() *clientv3.Client { return u.connectTo("kv") }

func (u *etcdUser) connectTo(target string) *clientv3.Client {
	u.T.Helper()
	login, err := u.Connect(target)
	if err != nil {
		u.T.Fatal(err)
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: login.Endpoints, Username: login.User, Password: login.Password, TLS: login.TLS, Logger: zap.NewNop()})
	if err != nil {
		u.T.Fatal(err)
	}
	u.T.Cleanup(func() { client.Close() })
	return client
}

func (u *etcdUser) fill(prefix string, n int, options ...clientv3.OpOption) {
	u.T.Helper()
	client := u.connect()
	for i := range n {
		if _, err := client.Put(u.T.Context(), fmt.Sprint(prefix, i), fmt.Sprint(i), options...); err != nil {
			u.T.Fatal(err)
		}
	}
}

// wantKeys demands so many keys of fill from each member, and returns the revision.
func (u *etcdUser) wantKeys(prefix string, n int) (revision int64) {
	u.T.Helper()
	ctx, cancel := context.WithTimeout(u.T.Context(), time.Minute)
	defer cancel()
	for _, in := range u.Group("kv").Instances {
		got, err := u.connectTo(in.Name).Get(ctx, prefix, clientv3.WithPrefix())
		if err != nil || len(got.Kvs) != n {
			u.T.Fatalf("want %d keys with %s on %s: %v\n%.300s", n, prefix, in.Name, err, fmt.Sprint(got))
		}
		for _, kv := range got.Kvs {
			if string(kv.Key) != prefix+string(kv.Value) {
				u.T.Fatalf("on %s, %s holds %s", in.Name, kv.Key, kv.Value)
			}
		}
		revision = got.Header.Revision
	}
	return revision
}

func TestDeletedEtcdKeysComeBackAndTheRestoreCanBeTakenBack(t *testing.T) {
	onBothEtcds(t, "{type: etcd, auth: auto}", func(t *testing.T, u *etcdUser) {
		u.fill("early", 50)
		u.Run("snapshot", "take", "kv")
		if _, err := u.connect().Delete(t.Context(), "early", clientv3.WithPrefix()); err != nil {
			t.Fatal(err)
		}
		u.fill("late", 50)
		u.Run("rotate", "kv", "password", "--yes")
		last := u.wantKeys("late", 50)
		u.Run("snapshot", "restore", "kv", "--yes", "--detach")
		t.Log(u.KillAtEachStep("kv"), "kills")
		u.wantKeys("early", 50)
		u.wantKeys("late", 0)
		// A member refuses a token that another has just issued, until it has applied that login. The client
		// then repeats a request, but not a watch, so each watch logs in where it is served.
		for _, in := range u.Group("kv").Instances {
			if watched := <-u.connectTo(in.Name).Watch(t.Context(), "late", clientv3.WithRev(last)); watched.CompactRevision == 0 {
				t.Errorf("%s does not tell a watcher of the old cluster to read anew: %v", in.Name, watched.Err())
			}
		}

		old := slices.DeleteFunc(u.Volumes(), func(v api.Volume) bool { return v.State != model.Retained || v.Until != "" })
		if len(old) != 3 {
			t.Fatalf("kept until purged: %+v", old)
		}
		u.Run("scale", "kv", "1", "--yes")
		last = u.wantKeys("early", 50)
		u.Run("recover", "kv", "--from", old[0].ID, "--yes")
		if u.wantKeys("early", 0); u.wantKeys("late", 50) <= last {
			t.Error("the revision has gone back")
		}
	})
}

// The survivor is killed right after its last write, so its database lags behind its log, and the log
// does not say that this write was committed. Started without a quorum, it answers no client.
func TestOneSurvivorOfThreeBringsBackAllThatItHad(t *testing.T) {
	onBothEtcds(t, "{type: etcd, auth: auto, tls: auto}", func(t *testing.T, u *etcdUser) {
		u.Expect(3, "has its quorum", "recover", "kv", "--yes")
		lease, err := u.connect().Grant(t.Context(), 3600)
		if err != nil {
			t.Fatal(err)
		}
		u.fill("leased", 5, clientv3.WithLease(lease.ID))
		members := u.Group("kv").Instances
		slices.SortStableFunc(members, func(a, b api.Instance) int { return strings.Compare(fmt.Sprint(a.Leader), fmt.Sprint(b.Leader)) })
		survivor, behind, leader := members[0], members[1], members[2]
		client := u.connectTo(leader.Name)
		u.Run("shutdown")
		destroy(t, behind) // so the survivor has each write that is acknowledged from here on
		for i := 0; i < 1200 && err == nil; i++ {
			_, err = client.Put(t.Context(), fmt.Sprint("key", i), fmt.Sprint(i))
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := syscall.Kill(survivor.Units[0].PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		destroy(t, leader)

		u.Await("why to name the command", func() bool { return strings.Contains(u.Run("why", "kv"), "ebb recover demo/kv") })
		u.Expect(3, survivor.Name+" is the best survivor", "recover", "kv")
		u.Run("recover", "kv", "--yes", "--detach")
		t.Log(u.KillAtEachStep("kv"), "kills")
		u.wantKeys("key", 1200)
		if g := u.Group("kv"); g.Counts.Healthy != 3 {
			t.Errorf("%+v", g)
		}
		if _, err := u.connect().Revoke(t.Context(), lease.ID); err != nil {
			t.Fatal(err)
		}
		u.wantKeys("leased", 0)
	})
}

func TestEtcdSkipsNoVersionAndGoesBackToNone(t *testing.T) {
	onBothEtcds(t, "etcd", func(t *testing.T, u *etcdUser) {
		u.ctl("put", "kept", "value")
		before, runs := pids(u.User, "kv"), u.Group("kv").Instances[0].Version
		if u.describe("etcd", "env: {NOTE: new}"); strings.HasPrefix(runs, "3.4.") {
			u.useBuiltIn()
			u.Expect(3, "Upgrade to 3.5.32 or a later 3.5, then to 3.6.11 or a later 3.6, then to 3.7", "apply", "--yes")
		} else {
			u.Expect(3, "the cluster is at etcd 3.7", "apply", "--yes")
		}
		u.wantUntouched(before)
	})
}

// A package manager changes the program, and the spec stays as it is.
func TestAnEtcdThatWasSwappedBeneathItsSpecIsNotStarted(t *testing.T) {
	u := newEtcdUser(t)
	old := flavortest.Find(t, "etcd", "etcd")
	u.Write("bin/etcd", "#!/bin/sh\nexec "+old+` "$@"`+"\n")
	u.describe("etcd", "env: {NOTE: x}")
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), old, u.Dir+"/bin/etcd", 1))
	u.Run("apply")
	u.ctl("put", "kept", "value")
	before := pids(u.User, "kv")
	u.Write("bin/etcd", "#!/bin/sh\nexec "+u.Command(t.Context()).Path+` etcd "$@"`+"\n")
	u.Expect(4, "in one step", "restart", "kv", "--yes")
	u.wantUntouched(before)
	if err := syscall.Kill(before["kv-2"], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	u.Await("the member to be held back", func() bool { return pids(u.User, "kv")["kv-2"] == 0 })
	u.Run("rollback", "kv")
	u.Await("why to say so", func() bool {
		return strings.Contains(u.Run("why", "kv"), "it is not started again yet: etcd cannot go")
	})
	u.wantData()
}

func TestEtcdWithHistoryGetsOverAFullDatabaseByItself(t *testing.T) {
	u := newEtcdUser(t)
	u.describe("{type: etcd, history: 2s}", `env: {ETCD_QUOTA_BACKEND_BYTES: "8000000"}`)
	u.Run("apply")
	u.ctl("put", "kept", "value")
	client, value := u.connect(), strings.Repeat("x", 100_000)
	for i := range 66 {
		if _, err := client.Put(t.Context(), fmt.Sprint("large", i), value); err != nil {
			t.Fatal(err)
		}
	}
	u.Await("a warning", func() bool { return strings.Contains(u.Run("status"), "% of its quota") })
	u.Await("etcd to run out of space", func() bool {
		_, err := client.Put(t.Context(), fmt.Sprint("large", time.Now()), value+value+value)
		return err != nil && strings.Contains(err.Error(), "database space exceeded")
	})
	u.degraded("NOSPACE")
	u.ctl("del", "large", "--prefix")
	u.Await("the group to settle", func() bool { return u.Group("kv").State == model.Settled })
	u.wantData()
}
