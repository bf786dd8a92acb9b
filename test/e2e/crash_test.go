package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// through runs a changing command while the stand-in kills the controller at each point. The command
// starts the next controller itself.
func through(u *ebbtest.User, args ...string) {
	u.T.Helper()
	u.Write("crash", "")
	before := len(entries(u, "crashed"))
	u.Run(append(args, "--yes")...)
	if len(entries(u, "crashed")) < before+4 {
		u.T.Fatalf("the controller was killed only at %v", entries(u, "crashed"))
	}
}

// firstCalls returns the calls that concerned an instance, without repeats.
func firstCalls(u *ebbtest.User, name string) (calls []string) {
	for line := range strings.Lines(u.Read("calls")) {
		if call, found := strings.CutSuffix(line, " "+name+"\n"); found {
			calls = append(calls, call)
		}
	}
	return slices.Compact(calls)
}

func TestKilledAfterEachCreate(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Write("crash", "after")
	u.Run("apply", "--var", "size=5")
	if kills := len(entries(u, "crashed")); kills < 5 {
		t.Fatalf("the controller was killed %d times", kills)
	}
	wantList(t, "made", slices.Sorted(strings.FieldsSeq(u.Read("made"))), "db-1", "db-2", "db-3", "db-4", "db-5")
	var recorded []string
	for _, in := range u.Group("db").Instances {
		recorded = append(recorded, in.ID)
	}
	wantList(t, "IDs in the cloud", entries(u, "cloud"), slices.Sorted(slices.Values(recorded))...)
}

func TestKilledAtEachStepOfARemoval(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply", "--var", "size=4")
	through(u, "scale", "db", "3")
	wantList(t, "the cloud", inCloud(u), "db-1 running", "db-2 running", "db-3 running")
	wantList(t, "calls on the leaver", firstCalls(u, "db-4"), "create", "join", "drain", "leave", "stop", "destroy")
	wantList(t, "calls on another", firstCalls(u, "db-3"), "create", "join")
	if disks := entries(u, "disks"); len(disks) != 4 || u.Volumes()[3].State != "retained" {
		t.Fatalf("disks %v, volumes %+v", disks, u.Volumes())
	}
}

func TestKilledAtEachStepOfAnUpdate(t *testing.T) {
	t.Parallel()
	u := onCloud(t, "update: {strategy: replace, readyFor: 0s}")
	u.Run("apply", "--var", "size=2")
	through(u, "apply", "--var", "size=2", "--var", "version=2")
	wantList(t, "the cloud", inCloud(u), "db-3 running", "db-4 running")
	wantList(t, "made", slices.Sorted(strings.FieldsSeq(u.Read("made"))), "db-1", "db-2", "db-3", "db-4")
	for _, old := range []string{"db-1", "db-2"} {
		wantList(t, "calls on "+old, firstCalls(u, old), "create", "join", "drain", "leave", "stop", "destroy")
	}
}

func TestKilledAtEachStepOfADestroy(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply", "--var", "size=2")
	through(u, "destroy", "shop", "--destroy-data")
	wantList(t, "the cloud", slices.Concat(inCloud(u), entries(u, "disks"), entries(u, "members")))
	u.Expect(0, `"stacks": []`, "status", "-o", "json")
	u.Expect(0, "shop is gone", "wait", "shop")
	u.Expect(0, "shop is gone already", "destroy", "shop", "--yes")
	u.Expect(2, "there is no", "destroy", "shob", "--yes")
}

func TestProcessesAreStartedOnceThoughTheControllerDies(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", strings.Replace(sleepers(), `[sleep, "1000"]`, "[./serve.sh]", 1))
	u.Write("serve.sh", "#!/bin/sh\nread -r _ _ _ parent _ </proc/$$/stat\necho $EBB_INSTANCE >>started\n"+
		"[ \"$(readlink /proc/$parent/exe)\" != \"$(readlink -f '"+ebbtest.Binary()+"')\" ] || kill -9 $parent\nexec sleep 1000\n")
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		t.Skip("a unit finds its parent through /proc")
	}
	for _, size := range []string{"1", "2", "3", "4", "5"} {
		u.Run("status")
		before := u.ControllerPID()
		u.Run("apply", "--var", "size="+size)
		u.Await("the unit to kill the controller", func() bool { return u.ControllerPID() != before })
	}
	u.Run("wait", "web")
	wantList(t, "starts", strings.Fields(u.Read("started")), "web-1", "web-2", "web-3", "web-4", "web-5")
	u.Await("only the units to be left", func() bool {
		return slices.Equal(slices.Sorted(slices.Values(u.Processes())), slices.Sorted(slices.Values(pidsIn(u.Group("web")))))
	})
}

func TestANewBinaryRestartsNothing(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers()+"  kv: {size: 1, provider: process, flavor: etcd}\n")
	u.Run("apply")
	before := slices.Concat(pidsIn(u.Group("web")), pidsIn(u.Group("kv")))
	u.KillController()

	// The same build under another name stands in for a later one.
	binary, err := os.ReadFile(ebbtest.Binary())
	if err != nil {
		t.Fatal(err)
	}
	u.Write("new/ebb", string(binary))
	if err := os.Chmod(filepath.Join(u.Dir, "new/ebb"), 0o755); err != nil {
		t.Fatal(err)
	}
	start := u.Command(t.Context(), "plan", "--check")
	start.Path = filepath.Join(u.Dir, "new/ebb")
	if out, err := start.CombinedOutput(); err != nil || !strings.Contains(string(out), "nothing to change") {
		t.Fatalf("%v: %s", err, out)
	}
	u.Run("apply")
	wantList(t, "PIDs", slices.Concat(pidsIn(u.Group("web")), pidsIn(u.Group("kv"))), before...)
}
