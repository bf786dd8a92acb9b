package e2e

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/load"
)

var (
	killCount = flag.Int("kills", 8, "how often TestEtcdUnderRandomKills uses kill -9")
	killSeed  = flag.Uint64("kill-seed", 1, "the seed of its choices")
)

// etcdSpec is a group kv of real etcd members. Lines in more go into the group.
func etcdSpec(more ...string) string {
	return `version: 1
stack: demo
vars: {size: "3"}
groups:
  kv:
    size: ${var.size}
    provider: process
    flavor: etcd
    removal: {settleFor: 0s}
    ` + strings.Join(more, "\n    ") + "\n"
}

func writeTo(t *testing.T, g api.Group) *load.Writer {
	t.Helper()
	writer, err := load.Start(load.Endpoints(g), 10*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(writer.Close)
	return writer
}

func readBack(t *testing.T, writer *load.Writer) load.Tally {
	t.Helper()
	tally, err := writer.Finish()
	if t.Log(tally); err != nil {
		t.Fatal(err)
	}
	return tally
}

// etcdMembers returns the members' names by etcd's own word. One that has never started has none.
func etcdMembers(u *ebbtest.User, writer *load.Writer) (names []string) {
	u.Await("etcd to list its members", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		list, err := writer.Client.MemberList(ctx)
		for i := 0; err == nil && i < len(list.Members); i++ {
			names = append(names, list.Members[i].Name)
		}
		return err == nil
	})
	slices.Sort(names)
	return names
}

func TestEtcdShrinksWithADeadMemberFirstAndReplacesOneOnRequest(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec("units: {etcd: {restart: never}}"))
	u.Run("apply", "--var", "size=5")
	writer := writeTo(t, u.Group("kv"))
	signalUnit(t, u.Group("kv").Instances[1], syscall.SIGKILL)
	u.Await("status to name the remedy", func() bool { return strings.Contains(u.Run("status"), "ebb replace demo/kv/kv-2") })
	out := u.Run("scale", "kv", "3", "--yes")
	if first, _, _ := strings.Cut(out, " draining"); !strings.HasSuffix(first, "kv-2") {
		t.Errorf("the dead member did not go first:\n%s", out)
	}
	g := u.Group("kv")
	wantList(t, "members", etcdMembers(u, writer), namesIn(g)...)

	leader := leaderIn(t, g)
	u.Run("replace", leader.Name, "--yes")
	if members := etcdMembers(u, writer); len(members) != 3 || slices.Contains(members, leader.Name) {
		t.Errorf("after replacing the leader %s: %v", leader.Name, members)
	}
	readBack(t, writer)
}

func TestEtcdRepairsADeadMemberWhenAskedTo(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec("units: {etcd: {restart: never}}", "repair: {after: 2s}"))
	u.Run("apply")
	writer := writeTo(t, u.Group("kv"))
	signalUnit(t, u.Group("kv").Instances[2], syscall.SIGKILL)
	u.Await("the repair", func() bool {
		g := u.Group("kv")
		return g.State == "settled" && slices.Equal(namesIn(g), []string{"kv-1", "kv-2", "kv-4"})
	})
	wantList(t, "members", etcdMembers(u, writer), "kv-1", "kv-2", "kv-4")
	readBack(t, writer)
}

func TestEtcdWithdrawsANewcomerThatCannotStart(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("etcd.sh", "#!/bin/sh\n[ $EBB_INSTANCE = kv-1 ] || { echo no licence; exit 1; }\nexec '"+ebbtest.Binary()+"' etcd \"$@\"\n")
	u.Write("ebb.yaml", etcdSpec("units: {etcd: {command: [./etcd.sh]}}"))
	u.Run("apply", "--var", "size=1")
	writer := writeTo(t, u.Group("kv"))
	u.Write("ebb.yaml", etcdSpec("units: {etcd: {command: [./etcd.sh]}}", "deadline: 3s"))
	u.Expect(4, "no licence", "apply")
	wantList(t, "members", etcdMembers(u, writer), "kv-1")
	if tally := readBack(t, writer); tally.Failed > 0 {
		t.Fatal("writes failed")
	}
}

func TestEtcdWithoutQuorumIsLeftAlone(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec("poll: 500ms"))
	u.Run("apply")
	g := u.Group("kv")
	writer := writeTo(t, g)
	signalUnit(t, g.Instances[0], syscall.SIGSTOP)
	signalUnit(t, g.Instances[1], syscall.SIGSTOP)
	u.Await("status to say so", func() bool { return strings.Contains(u.Run("status"), "quorum is lost") })
	signalUnit(t, g.Instances[0], syscall.SIGCONT)
	signalUnit(t, g.Instances[1], syscall.SIGCONT)
	u.Run("wait", "kv")
	wantList(t, "PIDs", pidsIn(u.Group("kv")), pidsIn(g)...)
	readBack(t, writer)
}

// TestEtcdUnderRandomKills grows, shrinks and replaces while the controller and members die. A
// member that dies while it drains halts the group, as it should, and a person resumes it.
func TestEtcdUnderRandomKills(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec("poll: 1s"))
	u.Run("apply")
	writer, random := writeTo(t, u.Group("kv")), rand.New(rand.NewPCG(*killSeed, 0))
	changes := [][]string{{"scale", "kv", "5"}, {"scale", "kv", "3"}, {"replace", "kv"}}
	controllers, members, halts := 0, 0, 0
	for round := 0; controllers+members < *killCount; round++ {
		u.Run(append(changes[round%len(changes)], "--yes", "--detach")...)
		for g, n := u.Group("kv"), 0; g.State == "working" && n < 4; g, n = u.Group("kv"), n+1 {
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond) // to strike at a random moment
			candidate := g.Instances[random.IntN(len(g.Instances))]
			if random.IntN(2) == 0 && u.KillController() {
				controllers++
			} else if len(candidate.Units) > 0 && slices.Contains(u.Processes(), candidate.Units[0].PID) && syscall.Kill(candidate.Units[0].PID, syscall.SIGKILL) == nil {
				members++
			}
		}
		for r := u.Try("wait", "kv"); r.Code != 0; r = u.Try("wait", "kv") {
			if halts++; r.Code != 4 || !strings.Contains(r.Stderr, "died") {
				t.Fatalf("round %d: %+v\n%s", round, r, u.Run("why"))
			}
			u.Run("resume", "kv", "--detach")
		}
		g := u.Group("kv")
		wantList(t, "members", etcdMembers(u, writer), slices.Sorted(slices.Values(namesIn(g)))...)
		if running := u.Processes(); len(running) != g.Size {
			t.Fatalf("round %d: size %d, and processes %v", round, g.Size, running)
		}
	}
	t.Logf("killed %d controllers and %d members; %d halts", controllers, members, halts)
	readBack(t, writer)
	u.Run("destroy", "demo", "--destroy-data", "--yes")
	wantList(t, "processes left", u.Processes())
}

func TestEtcdDataOutsideItsVolumesIsWarnedOf(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec(`units: {etcd: {env: {ETCD_WAL_DIR: "wal-{{.Name}}", ETCD_DATA_DIR: "{{.Volumes.data}}/d"}}}`))
	u.Run("apply", "--var", "size=1")
	if status := u.Run("status"); !strings.Contains(status, "wal-dir is outside its volumes") || strings.Contains(status, "data-dir") {
		t.Error(status)
	}
}
