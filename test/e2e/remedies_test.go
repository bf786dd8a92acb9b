package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// firstRemedy returns the arguments of the first command that `why` suggests.
func firstRemedy(u *ebbtest.User, target string) []string {
	remedies := ebbtest.JSON[api.Why](u, "why", target).Groups[0].Remedies
	if i := slices.IndexFunc(remedies, func(r model.Remedy) bool { return len(r.Command) > 0 }); i >= 0 {
		return remedies[i].Command[1:]
	}
	return nil
}

func wipe(t *testing.T, in api.Instance) {
	t.Helper()
	signalUnit(t, in, syscall.SIGSTOP)
	if err := os.RemoveAll(filepath.Join(in.Volumes["data"], "member")); err != nil {
		t.Fatal(err)
	}
	signalUnit(t, in, syscall.SIGKILL)
}

func TestTheRemedyForTwoWipedEtcdMembersLeadsToFiveHealthy(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec())
	u.Run("apply", "--var", "size=5")
	g := u.Group("kv")
	writer := writeTo(t, g)
	wipe(t, g.Instances[3])
	wipe(t, g.Instances[4])
	want := []string{"replace", "demo/kv/kv-4", "demo/kv/kv-5"}
	u.Await("why to name both", func() bool { return slices.Equal(firstRemedy(u, "kv"), want) })

	t.Log("one of them alone cannot finish, and the halt takes the other")
	u.Expect(0, "would halt", "replace", "kv-4", "--yes", "--detach")
	u.Write("ebb.yaml", etcdSpec("deadline: 2s"))
	u.Expect(4, "ebb replace demo/kv/kv-5\n", "apply", "--var", "size=5", "--yes")
	u.Run(append(firstRemedy(u, "kv"), "--yes", "--detach")...)
	u.Write("ebb.yaml", etcdSpec())
	u.Run("apply", "--var", "size=5", "--yes", "--resume")
	if members := etcdMembers(u, writer); len(members) != 5 || slices.Contains(members, "kv-5") || u.Group("kv").Counts.Healthy != 5 {
		t.Errorf("the members are %v:\n%s", members, u.Run("status"))
	}
	readBack(t, writer)
}

// holder keeps one piece of data that only a running instance can hand over. Its drain hook, like
// those of real systems, counts nothing on an instance that is down. Without its probe, one that exits at each
// start could be seen to run, and count as back.
const holder = `#!/bin/sh
case $1 in
run) [ ! -e "dead-$EBB_INSTANCE" ] && rm -f "down-$EBB_INSTANCE" && exec sleep 1000 ;;
drain)
	[ -e "dead-$EBB_INSTANCE" ] || [ ! -e "$EBB_VOLUME_DATA/piece" ] && { echo 0; exit; }
	[ -e may-move ] && mv "$EBB_VOLUME_DATA/piece" moved
	touch draining; echo 1 ;;
health) [ ! -e "down-$EBB_INSTANCE" ] ;;
settled) [ -e moved ] || ! ls down-* >/dev/null 2>&1 ;;
leave) echo "$EBB_INSTANCE" >>left ;;
esac
`

func TestALeaverThatDiedWithTheOnlyCopyIsWaitedFor(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("holder.sh", holder)
	u.Write("ebb.yaml", `version: 1
stack: shop
groups:
  db:
    size: 3
    provider: process
    volumes: [data]
    units: {db: {command: [./holder.sh, run]}}
    health: {command: [./holder.sh, health]}
    hooks: {drain: [./holder.sh, drain], settled: [./holder.sh, settled], leave: [./holder.sh, leave]}
    removal: {settleFor: 0s}
`)
	u.Run("apply")
	leaver := u.Group("db").Instances[2]
	if err := os.WriteFile(filepath.Join(leaver.Volumes["data"], "piece"), []byte("the only copy"), 0o600); err != nil {
		t.Fatal(err)
	}
	wait := u.Start("scale", "db", "2", "--yes")
	awaitFile(u, "draining")
	u.Write("down-db-3", "")
	u.Write("dead-db-3", "")
	signalUnit(t, leaver, syscall.SIGKILL)
	if r := wait(); r.Code != 4 {
		t.Fatalf("%+v", r)
	}
	u.Run("resume", "db", "--detach")
	u.Await("ebb to wait for it", func() bool {
		return strings.Contains(u.Run("why", "db"), "may hold the only copy") || u.Read("left") != ""
	})
	if left := u.Read("left"); left != "" {
		t.Fatalf("%s has left with its data", left)
	}
	u.Write("may-move", "")
	removeFile(u, "dead-db-3")
	u.Run("wait", "db")
	if u.Read("moved") != "the only copy" || u.Read("left") != "db-3\n" {
		t.Errorf("the data is %q, and %q have left", u.Read("moved"), u.Read("left"))
	}
}

func TestARetainedVolumeFollowsThePresentSpec(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	apply := func(keep string, args ...string) ebbtest.Result {
		u.Write("ebb.yaml", sleepers("volumes: [data]", "removal: {keepData: "+keep+"}"))
		return u.Try(append([]string{"apply", "--keep-size"}, args...)...)
	}
	apply("1h")
	u.Run("scale", "web", "2", "--yes")
	retained := func() api.Volume { return u.Volumes()[2] }
	first, path := retained().Until, retained().Path
	if r := apply("2h"); r.Code != 0 || parseTime(t, retained().Until).Sub(parseTime(t, first)) != time.Hour {
		t.Fatalf("it was kept until %s, and is until %s: %+v", first, retained().Until, r)
	}
	if r := apply("forever"); r.Code != 0 || retained().Until != "" {
		t.Fatalf("it is kept until %s: %+v", retained().Until, r)
	}
	if r := apply("0s"); r.Code != 3 || !strings.Contains(r.Text(), "delete 1 retained volume of site/web sooner") {
		t.Fatalf("%+v", r)
	}
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	apply("0s", "--yes")
	u.Await("the volume to be deleted", func() bool { _, err := os.Stat(path); return os.IsNotExist(err) })
}

func TestARetainedVolumeFollowsALaterGroupOfTheSameName(t *testing.T) {
	t.Parallel()
	for end, again := range map[string]string{"release": "adopt", "destroy": "apply"} {
		t.Run(again, func(t *testing.T) {
			t.Parallel()
			u := ebbtest.New(t)
			keep := func(keep string) {
				u.Write("ebb.yaml", sleepers("volumes: [data]", "removal: {keepData: "+keep+"}"))
			}
			keep("1h")
			u.Run("apply")
			u.Run("scale", "web", "2", "--yes")
			first := u.Volumes()[2]
			u.Run(end, "web", "--yes")
			keep("forever")
			u.Run(again, "--var", "size=2", "--yes")
			u.Await("the volume to be kept for good", func() bool {
				return slices.ContainsFunc(u.Volumes(), func(v api.Volume) bool { return v.ID == first.ID && v.Until == "" })
			})
			keep("0s")
			u.Expect(3, "of site/web sooner", "apply", "--var", "size=2")
			if _, err := os.Stat(first.Path); err != nil {
				t.Fatal(err)
			}
			u.Run("apply", "--var", "size=2", "--yes")
			u.Await("the volume to be deleted", func() bool { _, err := os.Stat(first.Path); return os.IsNotExist(err) })
		})
	}
}

func parseTime(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestARollbackGivesAnInstanceItsOwnVolumeBack(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	spec := func(volume string) string {
		return sleepers("volumes: ["+volume+"]", "removal: {keepData: 0s}", "update: {canary: 1, readyFor: 0s}")
	}
	u.Write("ebb.yaml", spec("data"))
	u.Run("apply")
	u.Run("run", "web", "--", "sh", "-c", `echo "$EBB_INSTANCE" >"$EBB_VOLUME_DATA/key"`)
	u.Write("ebb.yaml", spec("store"))
	u.Expect(6, "canary", "apply", "--prune", "--yes")
	u.Run("rollback", "web", "--yes")
	for _, in := range u.Group("web").Instances {
		if key, err := os.ReadFile(filepath.Join(in.Volumes["data"], "key")); string(key) != in.Name+"\n" {
			t.Errorf("%s has %q: %v", in.Name, key, err)
		}
	}
}
