//go:build real && linux

package flavors_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/testkit/ebbtest"
)

func loseState(u *ebbtest.User) {
	u.KillController()
	if err := os.RemoveAll(home.Dir(u.Home).Store()); err != nil {
		u.T.Fatal(err)
	}
}

// readopt lets go of a group in some way, and demands that apply is refused and adopt changes nothing.
func readopt(u *ebbtest.User, group string, letGo func(*ebbtest.User)) {
	u.T.Helper()
	before, volumes := pids(u, group), u.Volumes()
	letGo(u)
	u.Expect(3, "ebb adopt", "apply", "--yes")
	u.Run("adopt")
	u.Run("plan", "--check")
	if now := pids(u, group); !maps.Equal(now, before) || len(u.Group(group).Strays) > 0 {
		u.T.Fatalf("the processes were %v, and are %v beside %v", before, now, u.Group(group).Strays)
	}
	if now := u.Volumes(); !reflect.DeepEqual(now, volumes) {
		u.T.Fatalf("the volumes were %+v, and are %+v", volumes, now)
	}
}

// kv is a client of an etcd cluster.
type kv struct {
	t *testing.T
	*clientv3.Client
}

func connectEtcd(t *testing.T, config clientv3.Config) kv {
	config.Logger = zap.NewNop()
	client, err := clientv3.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return kv{t, client}
}

func (c kv) fill() {
	ctx, cancel := context.WithTimeout(c.t.Context(), ebbtest.Timeout)
	defer cancel()
	for i := range 100 {
		if _, err := c.Put(ctx, fmt.Sprint("key", i), fmt.Sprint("key", i)); err != nil {
			c.t.Fatal(err)
		}
	}
}

// verify reads the keys back, and counts the members.
func (c kv) verify(size int) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), ebbtest.Timeout)
	defer cancel()
	got, err := c.Get(ctx, "key", clientv3.WithPrefix())
	if err != nil || len(got.Kvs) != 100 {
		c.t.Fatalf("the keys are %v, %v", got, err)
	}
	for _, pair := range got.Kvs {
		if string(pair.Key) != string(pair.Value) {
			c.t.Fatalf("%s is %s", pair.Key, pair.Value)
		}
	}
	if list, err := c.MemberList(ctx); err != nil || len(list.Members) != size {
		c.t.Fatalf("the members are %v, %v", list, err)
	}
}

// filledEtcd runs the etcd example, with keys in it.
func filledEtcd(t *testing.T) (*ebbtest.User, func() kv) {
	u := withExample(t, "etcd")
	u.Run("apply")
	connect := func() kv {
		return connectEtcd(t, clientv3.Config{Endpoints: []string{clientEndpoint(u.Group("kv").Instances[0])}})
	}
	connect().fill()
	return u, connect
}

func TestEtcdWithoutItsRecordsIsAdoptedAndNeverFoundedAnew(t *testing.T) {
	t.Parallel()
	u, connect := filledEtcd(t)
	readopt(u, "kv", loseState)
	readopt(u, "kv", func(u *ebbtest.User) { u.Run("release", "etcd", "--yes") })

	t.Log("as after a reboot, with the state lost too")
	u.KillAll()
	loseState(u)
	u.Expect(3, "ebb adopt", "apply", "--yes")
	u.Expect(0, "started first", "adopt")
	connect().verify(3)

	u.Run("replace", "kv-1", "--yes")
	connect().verify(3)
}

func TestValkeyWithoutItsRecordsIsAdoptedAndNeverFoundedAnew(t *testing.T) {
	t.Parallel()
	c := newCache(t, "valkey", 2, 1)
	readopt(c.User, "cache", loseState)
	c.Run("scale", "cache", "2", "--yes")
	c.verify(1, 1)
}
