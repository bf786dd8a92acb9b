package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestAFailedDrainHaltsAndLatches(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "deadline: 3s")
	u.Run("apply", "--var", "size=4")
	u.Write("fail-drain", "212 ranges have \x1b[2Jnowhere to go")
	r := u.Expect(4, `212 ranges have \x1b[2Jnowhere to go`, "scale", "db", "3", "--yes")
	for _, want := range []string{"shop/db halted", "db-4 is in service", "ebb resume shop/db", "ebb rollback shop/db"} {
		if !strings.Contains(r.Stderr, want) {
			t.Errorf("the halt does not say %q:\n%s", want, r.Stderr)
		}
	}
	wantList(t, "calls", firstCalls(u, "db-4"), "create", "join", "undrain")

	u.KillController()
	removeFile(u, "fail-drain")
	if g := u.Group("db"); g.State != "halted" || g.Size != 4 || g.Counts.Healthy != 4 {
		t.Fatalf("after a restart: %+v", g)
	}
	u.Expect(4, "ebb rollback shop/db", "scale", "db", "5")
	u.Expect(4, "halted", "wait", "db")
	u.Expect(0, "nowhere to go", "why", "db")
	u.Run("resume", "db")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running")
}

func TestRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "minSize: 2")
	u.Run("apply")
	calls, changes := u.Read("calls"), u.Run("changes", "-o", "json")
	u.Expect(3, "--yes", "scale", "db", "2")
	u.Expect(3, "--yes", "destroy", "shop")
	u.Expect(3, "below minSize 2", "scale", "db", "1", "--yes")
	u.Expect(3, "below minSize 2", "apply", "--var", "size=1", "--yes")
	u.Expect(3, "set update.minAlive to 2", "update", "db", "--var", "version=2", "--min-alive", "3", "--yes")
	u.Expect(3, "is attached", "volumes", "purge", u.Volumes()[0].ID, "--yes")
	u.Expect(2, `no group "d"`, "scale", "d", "4")
	u.Expect(2, "not a size", "scale", "db", "many")
	u.Expect(2, "--max-growth", "update", "db", "--max-growth", "lots")
	u.Expect(2, "an argument is empty", "destroy", "", "--yes")
	u.Expect(2, "name one target", "destroy", "--yes")
	u.Expect(2, "unknown command", "demolish", "shop")
	u.Write("fail-canLeave", "no room on the others")
	u.Expect(3, "no room on the others", "scale", "db", "2", "--yes")

	u.Write("ebb.yaml", cloudSpec("minSise: 2", "poll: soon"))
	r := u.Expect(2, "ebb.yaml:25:5", "apply", "--yes")
	if !strings.Contains(r.Stderr, "minSize") || !strings.Contains(r.Stderr, "ebb.yaml:26:") {
		t.Errorf("want a suggestion, and both faults:\n%s", r.Stderr)
	}
	u.Write("ebb.yaml", "version: 1\nstack: shop\ngroups: {other: {size: 1, provider: none}}\n")
	u.Expect(3, "--prune", "apply", "--yes")
	if u.Read("calls") != calls || u.Run("changes", "-o", "json") != changes {
		t.Fatalf("something changed:\n%s", u.Read("calls"))
	}
}

func TestHaltedShrinkTakesAFixOfItsSpec(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "deadline: 3s")
	u.Run("apply", "--var", "size=4")
	u.Run("pause", "db")
	u.Expect(6, "ebb resume shop/db", "scale", "db", "3", "--yes")
	u.Write("fail-canLeave", "no room on the others")
	u.Expect(4, "ebb apply --resume", "resume", "db")
	u.Expect(3, "no room on the others", "apply", "--resume", "--var", "size=2", "--yes")
	u.Expect(4, "no room on the others", "apply", "--resume", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running", "db-4 running")
}

func TestPausedTimedOutAndSupersededChanges(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply", "--var", "size=5")
	u.Run("pause", "db")
	u.Expect(3, "--yes", "scale", "db", "4")
	u.Expect(6, "ebb resume shop/db", "scale", "db", "4", "--yes")
	u.Expect(6, "paused", "wait", "db")
	wantList(t, "calls while paused", firstCalls(u, "db-5"), "create", "join")

	u.Write("hang-drain", "")
	u.Expect(5, "the work goes on", "resume", "db", "--timeout", "200ms")
	awaitFile(u, "hanging-drain")
	why := ebbtest.JSON[api.Why](u, "why", "db").Groups[0].Waits[0]
	if why.Subject != "db-5" || why.Deadline.IsZero() || why.Since.IsZero() || why.Remedy == "" {
		t.Fatalf("the wait is %+v", why)
	}
	shrink := u.Start("scale", "db", "3", "--yes")
	u.Await("the shrink to be stored", func() bool { return u.Group("db").Size == 3 })
	u.Run("scale", "db", "5", "--detach", "--yes")
	if r := shrink(); r.Code != 7 {
		t.Fatalf("the shrink that was overtaken: %+v", r)
	}
	u.Run("wait", "db")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running", "db-4 running", "db-5 running")
	wantList(t, "calls", firstCalls(u, "db-5"), "create", "join", "undrain")
}

func TestCtrlCStopsWatchingAndNotTheWork(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Write("hang-join", "")
	apply := u.Command(t.Context(), "apply")
	if err := apply.Start(); err != nil {
		t.Fatal(err)
	}
	awaitFile(u, "hanging-join")
	if err := apply.Process.Signal(syscall.SIGINT); err != nil || apply.Wait() == nil {
		t.Fatalf("it was not interrupted: %v", err)
	}
	removeFile(u, "hang-join")
	u.Run("wait", "shop")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running")
}

func TestForceNamesWhatItSkipsAndKeepsTheData(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "removal: {keepData: 0s}")
	u.Run("apply")
	u.Write("hang-drain", "")
	u.Run("remove", "db-2", "--yes", "--detach")
	awaitFile(u, "hanging-drain")
	u.Expect(0, "skipped", "remove", "db-2", "--force", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-3 running")

	// A proven leaver's volume expires. The forced one's waits for an order.
	removeFile(u, "hang-drain")
	u.Run("scale", "db", "1", "--yes")
	u.Await("the expired volume to go", func() bool { return len(entries(u, "disks")) == 2 && len(u.Volumes()) == 2 })
	kept := u.Volumes()[1]
	if kept.Instance != "shop/db/db-2" || kept.State != "retained" || kept.Until != "" {
		t.Fatalf("the forced leaver's volume is %+v", kept)
	}
	u.Run("volumes", "purge", kept.ID, "--yes")
	wantList(t, "disks", entries(u, "disks"), u.Volumes()[0].ID)
}

func TestARemovalWorksAfterTheSpecsFolderIsGone(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("gone/hooks/drain", "#!/bin/sh\necho $EBB_INSTANCE $EBB_REASON >>'"+u.Dir+"/drained'\necho 0\n")
	u.Write("gone/ebb.yaml", "version: 1\nstack: s\ninclude: [hooks]\ngroups:\n  g: {size: 2, provider: none, hooks: {drain: [hooks/drain]}}\n")
	u.Run("apply", "-f", "gone/ebb.yaml")
	for _, name := range []string{"gone/hooks/drain", "gone/hooks", "gone/ebb.yaml", "gone"} {
		removeFile(u, name)
	}
	u.KillController()
	u.Run("scale", "g", "1", "--yes")
	wantList(t, "drains", strings.Fields(u.Read("drained")), "g-2", "shrink")
}

func TestRollingUpdates(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("update: {readyFor: 0s, canary: 1}"))
	u.Run("apply")
	u.Run("plan", "--check")
	r := u.Expect(8, "VERSION: 1 -> 2", "plan", "--check", "--var", "version=2")
	if !strings.Contains(r.Stdout, "at least 3 alive, at most 4 existing") {
		t.Errorf("the plan lacks its bounds:\n%s", r.Stdout)
	}
	u.Expect(6, "canary", "apply", "--var", "version=2", "--yes")
	if g := u.Group("web"); g.Counts.Outdated != 2 || g.Counts.Healthy != 3 {
		t.Fatalf("after the canary: %+v", g)
	}
	u.Run("resume", "web")
	wantList(t, "instances", namesIn(u.Group("web")), "web-4", "web-5", "web-6")

	before := pidsIn(u.Group("web"))
	u.Write("ebb.yaml", strings.Replace(sleepers("deadline: 2s", "update: {onFailure: rollback}"), `[sleep, "1000"]`, `[sh, -c, "echo bad config; exit 1"]`, 1))
	u.Expect(4, "bad config", "apply", "--yes")
	wantList(t, "PIDs after the rollback", pidsIn(u.Group("web")), before...)

	u.Run("stop", "web")
	wantList(t, "processes while stopped", u.Processes())
	u.Run("start", "web")
	signalUnit(t, u.Group("web").Instances[0], syscall.SIGKILL)
	killed := pidsIn(u.Group("web"))
	u.Await("the crashed unit to be back", func() bool {
		g := u.Group("web")
		return g.State == "settled" && len(u.Processes()) == 3 && slices.Equal(pidsIn(g)[1:], killed[1:])
	})
	wantList(t, "instances", namesIn(u.Group("web")), "web-4", "web-5", "web-6")
}

func TestReleaseLeavesAllRunning(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply")
	u.Run("release", "shop", "--yes")
	u.Expect(0, `"stacks": []`, "status", "-o", "json")
	u.Expect(3, "ebb adopt", "apply")
	u.Expect(2, "there is no", "destroy", "shop", "--yes")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running")
}
