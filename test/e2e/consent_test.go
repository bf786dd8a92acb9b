package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestARemovalThatIsBlockedNowStillAsks(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec())
	u.Run("apply")
	g := u.Group("kv")
	writer := writeTo(t, g)
	signalUnit(t, g.Instances[0], syscall.SIGSTOP)
	signalUnit(t, g.Instances[1], syscall.SIGSTOP)
	u.Await("status to say so", func() bool { return u.Group("kv").State == "degraded" })
	u.Expect(3, "once it can go on, remove from the cluster and destroy kv-3", "remove", "kv-3", "--detach")
	signalUnit(t, g.Instances[0], syscall.SIGCONT)
	signalUnit(t, g.Instances[1], syscall.SIGCONT)
	u.Run("wait", "kv")
	wantList(t, "members", etcdMembers(u, writer), "kv-1", "kv-2", "kv-3")
	readBack(t, writer)
}

// dialog does what the dashboard's buttons do: it gets a plan, and returns a function that confirms it.
func dialog(t *testing.T, u *ebbtest.User, req api.Request) (confirm func() *api.Plan) {
	client := api.Local(home.Dir(u.Home).Dial)
	t.Cleanup(client.Close)
	plan, err := api.Send[api.Plan](t.Context(), client, http.MethodPost, "/v1/plan", req)
	if err != nil {
		t.Fatal(err)
	}
	if req.Confirm = plan.Consent; req.Confirm == "" {
		req.Confirm = plan.Basis
	}
	return func() *api.Plan {
		_, err := api.Send[api.Accepted](t.Context(), client, http.MethodPost, "/v1/changes", req)
		var refusal *api.Error
		if err != nil && (!errors.As(err, &refusal) || refusal.Code != api.Unconfirmed) {
			t.Fatal(err)
		} else if err != nil {
			return refusal.Plan
		}
		return nil
	}
}

func TestAStalePlanIsAskedAgain(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("update: {readyFor: 0s, canary: 1}"))
	u.Run("apply", "--var", "size=6")
	u.Run("pause", "web")
	resume := dialog(t, u, api.Request{Kind: "resume", Target: "site/web"})
	u.Expect(6, "paused", "scale", "web", "2", "--yes")
	if again := resume(); again == nil || len(again.Steps) != 4 || len(u.Processes()) != 6 {
		t.Fatalf("the new plan is %+v, and %d processes run", again, len(u.Processes()))
	}
	u.Run("resume", "web") // it was agreed to, so it asks nothing
	if len(u.Processes()) != 2 {
		t.Fatalf("%d processes run", len(u.Processes()))
	}

	u.Expect(6, "canary", "apply", "--var", "size=2", "--var", "version=2", "--yes")
	rollback := dialog(t, u, api.Request{Kind: "rollback", Target: "site/web"})
	u.Run("resume", "web")
	if again := rollback(); again == nil || again.Changes {
		t.Errorf("the new plan of the rollback is %+v", again)
	}
	if dialog(t, u, api.Request{Kind: "restart", Target: "site/web"})() != nil {
		t.Error("a plan that is not stale is asked again")
	}
}

func TestRollingAStackBackKeepsAPause(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "deadline: 2s")
	u.Write("ebb.yaml", u.Read("ebb.yaml")+"  idle: {size: 1, provider: none}\n")
	u.Run("apply")
	u.Run("pause", "idle")
	u.Write("fail-drain", "no room")
	u.Expect(4, "no room", "scale", "db", "2", "--yes")
	u.Expect(0, "shop/idle is paused, and is left as it is", "rollback", "shop")
	if db, idle := u.Group("db"), u.Group("idle"); db.State != "settled" || idle.State != "paused" {
		t.Errorf("db is %s, and idle is %s", db.State, idle.State)
	}
	u.Expect(0, "this lifts the pause of shop/idle", "rollback", "idle")
}

func TestASpecInAnotherFolderWithTheSameStackNameAsks(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("update: {strategy: restart, readyFor: 0s}"))
	u.Write("other/ebb.yaml", u.Read("ebb.yaml"))
	u.Run("apply")
	before := u.Processes()
	u.Expect(3, "was applied from ANOTHER FOLDER, "+u.Dir+".", "apply", "-f", "other/ebb.yaml", "--var", "version=2")
	wantList(t, "processes", u.Processes(), before...)

	t.Log("a folder that has moved is not a second project")
	u.Run("apply", "-f", "other/ebb.yaml")
	if err := os.Rename(filepath.Join(u.Dir, "other"), filepath.Join(u.Dir, "moved")); err != nil {
		t.Fatal(err)
	}
	u.Expect(0, "ANOTHER FOLDER", "apply", "-f", "moved/ebb.yaml", "--var", "version=2")
}

func TestThePlanSaysThatAClusterEndsAndThatAnEmptyOneIsFounded(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec())
	if out := u.Run("apply", "--var", "size=1"); strings.Contains(out, "Warning") {
		t.Errorf("the first cluster is warned of:\n%s", out)
	}
	u.Expect(3, "Warning: this ENDS the cluster of demo/kv", "remove", "kv-1")
	u.Run("remove", "kv-1", "--yes")
	u.Expect(0, "Warning: demo/kv gets a new, EMPTY cluster", "scale", "kv", "1")

	t.Log("so does a plan whose steps wait for a start")
	u.Run("stop", "kv", "--yes")
	u.Run("scale", "kv", "0", "--yes")
	out := u.Expect(6, "Warning: demo/kv gets a new, EMPTY cluster", "rollback", "kv", "--yes").Text()
	if !strings.Contains(out, "at most 1 existing") || strings.Contains(out, "quorum is lost") {
		t.Errorf("the plan miscounts, or takes a stop for an outage:\n%s", out)
	}
}

func TestAChangeToAStoppedGroupSaysThatItWaits(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("volumes: {data: {size: 1Gi}}"))
	u.Run("apply")
	u.Write("ebb.yaml", sleepers("volumes: {data: {size: 2Gi}}"))
	u.Expect(0, "has no effect with provider process", "apply")
	u.Run("stop", "web")
	u.Expect(3, "once it can go on, destroy web-3", "scale", "web", "2")
	for _, command := range [][]string{{"scale", "web", "4"}, {"remove", "web-1"}, {"replace", "web-2"}} {
		if out := u.Expect(6, "ebb start site/web\n", append(command, "--yes")...).Text(); strings.Contains(out, "Done") {
			t.Errorf("%s says that it is done:\n%s", command[0], out)
		}
	}
	u.Run("stop", "web")
	u.Run("start", "site/web", "--yes")
	wantList(t, "instances", namesIn(u.Group("web")), "web-3", "web-4", "web-5")
}

func TestARefusalSaysWhyAndWhatWouldWork(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers(`health: {command: [test, "!", -e, "sick-{{.Name}}"]}`, "volumes: [data]", "update: {readyFor: 0s}"))
	u.Run("apply")
	u.Write("sick-web-1", "")
	r := u.Expect(3, "web-2 would wait for the budget", "restart", "web-2")
	if strings.Contains(r.Text(), "no progress") || strings.Contains(r.Text(), "rollback") || !strings.HasSuffix(r.Stderr, ": ebb replace site/web/web-1\n") {
		t.Fatalf("the refusal is:\n%s", r.Text())
	}
	u.Run("replace", "site/web/web-1", "--yes")
	u.Run("restart", "web-2")
}
