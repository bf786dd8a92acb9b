package e2e

import (
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestAChangeWaitsForItsWindowThroughACrash(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("update: {strategy: restart, readyFor: 0s}"))
	u.Run("apply")
	u.Expect(2, "has no `window`", "restart", "web", "--in-window")
	before := pidsIn(u.Group("web"))

	u.Write("ebb.yaml", sleepers("update: {strategy: restart, readyFor: 0s}", "window: "+ebbtest.ClosedWindow()))
	u.Expect(0, "wait for its window, which opens", "apply", "--var", "version=2", "--var", "size=4", "--in-window", "--detach")
	u.KillController()
	u.Await("the new controller to see the group", func() bool { return u.Group("web").State == model.Waiting })
	u.Expect(5, "site/web waits for its window", "wait", "--timeout", "1s")
	u.Expect(0, "Go on now: ebb resume site/web --now", "status")
	u.Expect(8, "wait for its window", "plan", "--var", "version=2", "--var", "size=4", "--check")
	g := u.Group("web")
	if wantList(t, "processes", pidsIn(g), before...); g.State != model.Waiting || g.Window.Open || time.Until(g.Window.Opens) < time.Hour {
		t.Fatalf("%+v", g)
	}

	// A crashed unit comes back meanwhile, and so does one that is restarted by name. Nothing else moves.
	signalUnit(t, g.Instances[0], syscall.SIGKILL)
	u.Run("restart", "web-2")
	u.Await("both to be back", func() bool {
		g = u.Group("web")
		pids := pidsIn(g)
		return g.State == model.Waiting && len(pids) == 3 && pids[0] != before[0] && pids[1] != before[1]
	})
	if pidsIn(g)[2] != before[2] || g.Counts.Outdated != 2 {
		t.Fatalf("%+v", g)
	}
	u.Expect(3, "stop waiting for the window of site/web", "scale", "web", "5")
	u.Run("resume", "web", "--now")
	if g = u.Group("web"); g.State != model.Settled || g.Counts.Healthy != 4 || g.Counts.Outdated > 0 {
		t.Fatalf("%+v", g)
	}
	changes := ebbtest.JSON[api.Changes](u, "changes").Changes
	if changes[1].State != model.ChangeDone {
		t.Errorf("the change that waited is %s", changes[1].State)
	}
}
