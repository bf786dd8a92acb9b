package e2e

import (
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
)

func TestControllersReplaceThemselvesWhileTheyRollEtcd(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec()+"  ctl: {size: 3, provider: process, flavor: ebb, removal: {settleFor: 0s}}\n")
	u.Run("apply")
	u.Await("the first controller to hand over and retire", func() bool {
		_, err := os.Stat(home.Dir(u.Home).Store())
		return u.ControllerPID() == 0 && err != nil
	})
	writer, old := writeTo(t, u.Group("kv")), u.Group("ctl")
	u.Expect(3, "nothing could start that again", "stop", "ctl")
	u.Run("replace", "demo", "--yes")

	wantList(t, "controllers", namesIn(u.Group("ctl")), "ctl-4", "ctl-5", "ctl-6")
	wantList(t, "etcd's members", etcdMembers(u, writer), "kv-4", "kv-5", "kv-6")
	for _, in := range old.Instances {
		var steps []string
		for _, event := range ebbtest.JSON[api.Events](u, "events", "demo/ctl/"+in.Name).Events {
			if slices.Contains([]string{"stopping", "settling", "destroying", "removed"}, event.Text) {
				if steps = append(steps, event.Text); event.Controller == "" || strings.HasPrefix(event.Controller, in.Name+"-") {
					t.Errorf("%s was %s by %q", in.Name, event.Text, event.Controller)
				}
			}
		}
		wantList(t, "the history of "+in.Name, steps, "stopping", "settling", "destroying", "removed")
	}
	readBack(t, writer)

	leader := leaderIn(t, u.Group("ctl"))
	u.Run("remove", leader.Name, "--yes")
	if left := ebbtest.JSON[api.Controllers](u, "controllers").Controllers; len(left) != 2 || strings.HasPrefix(left[0].Name, leader.Name) {
		t.Errorf("after removing the leader %s: %+v", leader.Name, left)
	}

	// The first attempt stops watching before the controllers' turn, and the second finishes.
	u.Run("destroy", "demo", "--destroy-data", "--yes", "--detach")
	u.Run("destroy", "demo", "--destroy-data", "--yes")
	u.Expect(0, `"stacks": []`, "status", "-o", "json")
	wantList(t, "processes left", u.Processes())
}

func TestNoControllerTakesOverWithoutTheSecrets(t *testing.T) {
	u := ebbtest.New(t)
	u.Env = append(u.Env, "API_KEY=hunter2hunter2")
	spec := func(env string) string {
		return "version: 1\nstack: demo\ngroups:\n" +
			"  app: {size: 1, provider: process, units: {main: {command: [sleep, '1000'], env: {KEY: {secretEnv: API_KEY}}}}}\n" +
			"  ctl: {size: 1, provider: process, flavor: ebb, update: {minAlive: 0, strategy: restart, readyFor: 0s}, units: {ebb: {env: {" + env + "}}}}\n"
	}
	u.Write("ebb.yaml", spec(""))
	u.Run("apply")
	u.Await("status to name the variable", func() bool { return strings.Contains(u.Run("status"), "has no variable API_KEY") })
	if u.ControllerPID() == 0 {
		t.Fatal("the first controller has retired")
	}
	u.Write("ebb.yaml", spec("API_KEY: {secretEnv: API_KEY}"))
	u.Run("apply", "--yes")
	u.Await("the first controller to retire", func() bool { return u.ControllerPID() == 0 })
	u.Run("scale", "app", "2")
}

// shrinkBehind starts a shrink, cuts the leader off while it drains, and lets another finish. When
// the old leader is back, it must neither commit nor call.
func shrinkBehind(t *testing.T, old, other ebbtest.Served, cutOff, reconnect func()) {
	t.Helper()
	old.Lead()
	old.Write("hang-drain", "")
	shrink := other.Start("scale", "db", "2", "--yes")
	awaitFile(old.User, "hanging-drain")
	cutOff()
	removeFile(old.User, "hang-drain")
	if r := shrink(); r.Code != 0 {
		t.Fatalf("the waiting command did not ride through: %+v", r)
	}
	calls := old.Read("calls")
	last := ebbtest.JSON[api.Events](other.User, "events").Last
	reconnect()
	old.Await("the old leader to follow", func() bool { own := old.Own(); return own.Present && !own.Leading })
	if g := old.Group("db"); g.State != model.Settled || g.Size != 2 || old.Read("calls") != calls {
		t.Fatalf("after its return: %+v\n%s", g, old.Read("calls"))
	}
	for _, event := range ebbtest.JSON[api.Events](other.User, "events").Events {
		if event.Seq > last || event.Controller == old.Name && event.Text == "leaving" {
			t.Errorf("the old leader wrote %+v", event)
		}
	}
	wantList(t, "the cloud", inCloud(old.User), "db-1 running", "db-2 running")
}

func TestAJoinedStoreSurvivesAFrozenLeaderAndIsRestoredAfterALostQuorum(t *testing.T) {
	u := onCloud(t)
	u.Run("apply")
	first, second, third := u.Trio()
	wantList(t, "the state after growing", namesIn(third.Group("db")), "db-1", "db-2", "db-3")
	shrinkBehind(t, first, second, func() { first.Signal(syscall.SIGSTOP) }, func() { first.Signal(syscall.SIGCONT) })

	third.Run("backup", "state.gz")
	second.Signal(syscall.SIGKILL)
	first.Await("the dead one to be absent", func() bool { return strings.Contains(first.Run("controllers"), "absent") })
	first.Expect(3, "remove those that are absent first", "controllers", "remove", third.Name, "--yes")
	third.Signal(syscall.SIGKILL)
	first.Await("the quorum to be missed", func() bool { return strings.Contains(first.Own().Trouble, "no quorum") })
	first.Run("restore", "state.gz", "--new-store", "--yes")
	if g := first.Group("db"); g.State != model.Paused || g.Counts.Healthy != 2 {
		t.Fatalf("after the restore: %+v", g)
	}
	first.Run("resume", "shop")
	first.Run("destroy", "shop", "--yes")
	wantList(t, "the cloud", inCloud(u))
}

func TestNoVoterIsRemovedOnTheStrengthOfADeadOnesLease(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			u := onCloud(t)
			u.Run("apply")
			first, second, third := u.Trio()
			first.Lead()
			second.Signal(signal)
			first.Expect(3, "remove those that are absent first", "controllers", "remove", third.Name, "--yes")
			first.Run("scale", "db", "4", "--yes")
			second.Signal(syscall.SIGKILL)
		})
	}
}

// cable is a TCP proxy that can fall silent, as a partitioned network does.
type cable struct {
	address string
	cut     sync.RWMutex
}

func newCable(t *testing.T, to string) *cable {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	c := &cable{address: l.Addr().String()}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", to); err == nil {
				go c.carry(near, far)
				go c.carry(far, near)
			}
		}
	}()
	return c
}

func (c *cable) carry(from, to net.Conn) {
	_, _ = io.Copy(gated{to, &c.cut}, from)
	_ = to.Close()
}

type gated struct {
	w    io.Writer
	gate *sync.RWMutex
}

func (g gated) Write(p []byte) (int, error) {
	g.gate.RLock()
	defer g.gate.RUnlock()
	return g.w.Write(p)
}

// withEtcd returns a user on the stand-in, and the endpoint of an etcd that another home manages.
func withEtcd(t *testing.T) (*ebbtest.User, string) {
	u := onCloud(t)
	u.Write("store.yaml", etcdSpec())
	u.Run("apply", "-f", "store.yaml", "--var", "size=1")
	return u, load.Endpoints(u.Group("kv"))[0]
}

func TestALeaderThatIsCutOffFromAnExternalStoreStandsDown(t *testing.T) {
	u, endpoint := withEtcd(t)
	line := newCable(t, strings.TrimPrefix(endpoint, "http://"))
	first, second := u.Serve("first", "--etcd", line.address), u.Serve("second", "--etcd", endpoint)
	second.Run("apply")
	shrinkBehind(t, first, second, line.cut.Lock, line.cut.Unlock)

	// These commits are far over what etcd takes in one transaction by default.
	u.Write("many.yaml", "version: 1\nstack: many\ngroups: {g: {size: 1500, provider: none}}\n")
	first.Run("apply", "-f", "many.yaml")
	first.Lead()
	if g := first.Group("many/g"); len(g.Instances) != 1500 {
		t.Fatalf("the next leader has %d instances", len(g.Instances))
	}
}

func TestTheGroupThatHoldsTheStoreGoesLastFromOutside(t *testing.T) {
	u, endpoint := withEtcd(t)
	u.Run("backup", "state.gz")
	u.Run("shutdown")
	inside := u.Serve("inside", "--etcd", endpoint)
	inside.Run("restore", "state.gz")
	inside.Run("resume", "demo")
	inside.Run("apply")
	inside.Run("replace", "kv", "--yes") // the store moves while the controller uses it

	outside := u.WithHome("outside")
	outside.Env = []string{"EBB_SERVER=" + inside.Address, "EBB_TOKEN=" + strings.TrimSpace(inside.Run("token", "create", "laptop"))}
	r := outside.Expect(0, "Moving their records", "destroy", "--all", "--yes")
	if strings.Index(r.Stdout, "shop/db destroyed") > strings.Index(r.Stdout, "demo/kv/kv-2 draining") {
		t.Errorf("the store's group did not go last:\n%s", r.Stdout)
	}
	wantList(t, "the cloud", inCloud(u))
	wantList(t, "processes left", slices.DeleteFunc(outside.Processes(), func(pid int) bool { return pid == inside.PID }))
}

func TestALoneControllerNeverEndsItsOwnInstance(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "deadline: 3s")
	u.Run("apply")
	u.Run("shutdown")
	lone := u.Serve("home", "--self", "shop/db/db-3")
	lone.Expect(3, "another controller", "remove", "db-3", "--yes")
	lone.Run("scale", "db", "2", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-3 running")
	lone.Expect(1, "finish from another machine or home", "destroy", "shop", "--force", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-3 running")

	outside := u.WithHome("outside")
	outside.Env = []string{"EBB_SERVER=" + lone.Address, "EBB_TOKEN=" + strings.TrimSpace(lone.Run("token", "create", "laptop"))}
	outside.Expect(1, "run the destroy again", "status")
	busy := outside.WithHome("busy")
	u.Write("other.yaml", "version: 1\nstack: other\ngroups: {g: {size: 1, provider: none}}\n")
	busy.Run("apply", "-f", "other.yaml", "--server", "")
	busy.Expect(3, "an empty EBB_HOME", "destroy", "shop", "--yes")
	outside.Run("destroy", "shop", "--yes")
	wantList(t, "the cloud", inCloud(u))
	late := outside.WithHome("late")
	late.Expect(3, "has taken the records", "destroy", "shop", "--yes")
}

func TestRemovingTheMachinesOfControllersKeepsTheirQuorum(t *testing.T) {
	u := onCloud(t)
	u.Run("apply")
	first, second, third := u.Trio("db-1", "db-2", "db-3")
	first.Lead()
	first.Run("scale", "db", "1", "--yes")
	u.Await("the other two to have stopped", func() bool { return second.ControllerPID() == 0 && third.ControllerPID() == 0 })
	if left := ebbtest.JSON[api.Controllers](first.User, "controllers").Controllers; len(left) != 1 {
		t.Fatalf("the store's members: %+v", left)
	}
	first.Run("scale", "db", "2")
}
