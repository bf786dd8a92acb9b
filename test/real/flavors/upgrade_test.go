//go:build real && linux

package flavors_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/flavor/valkey/valkeytest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// earlierRelease is the commit of a release whose homes every later one must carry on.
const earlierRelease = "c442873"

// withEarlierRelease runs the go command in a copy of that release's source, and returns the folder.
func withEarlierRelease(t *testing.T, args ...string) string {
	dir := t.TempDir()
	source := filepath.Join(dir, "source.tar")
	if out, err := exec.Command("git", "-C", "../../..", "archive", "-o", source, earlierRelease).CombinedOutput(); err != nil {
		t.Skipf("this copy of the source lacks release %s in its history: %s", earlierRelease, out)
	}
	testbed.Run(t, "tar", "-xf", source, "-C", dir)
	testbed.Run(t, append([]string{"env", "CGO_ENABLED=0", "go", "-C", dir}, args...)...)
	return dir
}

// upgrade ends the earlier release's controller. The next command is of the binary under test.
func upgrade(u *ebbtest.User) {
	u.Run("shutdown")
	u.Binary = ""
}

const upgradedStack = `version: 1
stack: shop
groups:
  kv:
    size: 3
    provider: process
    flavor: etcd
    hooks:
      drain: [sh, -c, 'touch draining; if [ -e hold ]; then echo 1; else echo 0; fi']
  cache:
    size: 2
    provider: process
    flavor: {type: valkey, replicas: 1}
    units:
      valkey: {command: [SERVER]}
  db:
    size: 4
    provider: process
    volumes: [data]
    units:
      db: {command: [sh, -c, 'echo $EBB_INSTANCE >>"$EBB_VOLUME_DATA/starts" && exec sleep 1000']}
    hooks:
      drain: [sh, -c, '[ ! -e broken ] && echo 0']
    removal: {settleFor: 0s}
    deadline: 3s
`

func TestAHomeOfAnEarlierReleaseCarriesOnWithNoRestart(t *testing.T) {
	withEarlierRelease(t, "list", "-buildvcs=false", "-deps", "./cmd/ebb") // its modules cannot be downloaded in isolation
	isolated(t, func(t *testing.T) {
		earlier := filepath.Join(withEarlierRelease(t, "build", "-buildvcs=false", "-o", "ebb", "./cmd/ebb"), "ebb")
		t.Run("processes", func(t *testing.T) { carriesOn(t, earlier) })
		t.Run("death in a drain", func(t *testing.T) { keepsALeaverThatDiedInItsDrain(t, earlier) })
		t.Run("death after a plan", func(t *testing.T) { keepsAMemberThatDiedAfterThePlan(t, earlier) })
		t.Run("other names of files", func(t *testing.T) { cacheReturnsToItsFiles(t, earlier) })
		t.Run("another folder", func(t *testing.T) { etcdReturnsToItsFolder(t, earlier) })
		t.Run("services", func(t *testing.T) { becomesPersistent(t, earlier) })
	})
}

// becomesPersistent has services of the earlier release outlast a power cut.
func becomesPersistent(t *testing.T, earlier string) {
	network, u := testbed.NewSSHNetwork(t), ebbtest.New(t)
	h := network.SystemdHost(t)
	u.Write("ebb.yaml", `version: 1
stack: old
groups:
  machines: {size: 1, provider: {type: inventory, machines: [{address: `+h.Address+`}]}, ssh: {user: admin, sudo: true, key: `+network.Key+`}}
  kv: {size: 1, hosts: machines, provider: systemd, flavor: etcd}
`)
	u.Binary = earlier
	u.Run("apply")
	config := clientv3.Config{Endpoints: []string{clientEndpoint(u.Group("kv").Instances[0])}}
	connectEtcd(t, config).fill()
	before := pids(u, "kv")

	upgrade(u)
	u.Run("wait")
	if now := pids(u, "kv"); !maps.Equal(now, before) {
		t.Fatalf("the processes were %v, and are %v", before, now)
	}
	u.Run("shutdown")
	h.PowerOff()
	h.PowerOn(t)
	connectEtcd(t, config).verify(1)
	u.Run("destroy", "old", "--destroy-data", "--yes")
	testbed.Until(t, h.Clean)
}

func carriesOn(t *testing.T, earlier string) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", strings.Replace(upgradedStack, "SERVER", flavortest.Find(t, "valkey", "valkey-server"), 1))
	u.Binary = earlier
	u.Run("apply")
	c := cache{u}
	connect := func() kv {
		return connectEtcd(t, clientv3.Config{Endpoints: []string{clientEndpoint(u.Group("kv").Instances[1])}})
	}
	connect().fill()
	valkeytest.Fill(t, c.client(), "key", keys)
	u.Run("scale", "db", "3", "--yes")
	u.Write("broken", "")
	u.Expect(4, "halted", "scale", "db", "2", "--yes")
	u.Write("hold", "")
	u.Run("replace", "kv-1", "--yes", "--detach")
	u.Await("kv-1 to drain, and db-3 to be back in service", func() bool {
		_, err := os.Stat(filepath.Join(u.Dir, "draining"))
		return err == nil && u.Group("db").Instances[2].Phase == model.Serving
	})
	all := func() map[string]int {
		found := pids(u, "kv")
		maps.Copy(found, pids(u, "cache"))
		maps.Copy(found, pids(u, "db"))
		return found
	}
	before, volumes := all(), u.Volumes()

	upgrade(u)
	u.Run("wait", "cache")
	for i, now := range u.Volumes() {
		if was := volumes[i]; !reflect.DeepEqual([]any{now.ID, now.State, now.Until}, []any{was.ID, was.State, was.Until}) {
			t.Fatalf("the volume %+v is now %+v", was, now)
		}
	}
	u.Expect(4, "halted", "wait", "db")
	for _, name := range []string{"hold", "broken"} {
		if err := os.Remove(filepath.Join(u.Dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	u.Run("wait", "kv")
	u.Run("resume", "db")
	delete(before, "kv-1")
	delete(before, "db-3")
	now := all()
	if _, made := before["kv-4"]; !made {
		delete(now, "kv-4")
	}
	if !maps.Equal(now, before) {
		t.Fatalf("the processes were %v, and are %v", before, now)
	}
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "size: 4", "size: 2", 1))
	u.Run("plan", "--check")
	for _, v := range volumes {
		starts, _ := os.ReadFile(filepath.Join(v.Path, "starts"))
		if name := filepath.Base(v.Instance); strings.HasPrefix(name, "db-") && string(starts) != name+"\n" {
			t.Errorf("the volume of %s holds %q", name, starts)
		}
	}
	connect().verify(3)
	c.verify(1, 1)

	rolled(u, "kv")
	rolled(u, "cache")
	connect().verify(3)
	c.verify(1, 1)
}
