package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// keepers is a group whose units add their instance's name to a file in their volume, which they make
// if they must.
const keepers = `version: 1
stack: site
vars: {version: "1"}
groups:
  g:
    size: 3
    provider: process
    volumes: [data]
    units:
      keeper:
        command: [sh, -c, 'mkdir -p "$EBB_VOLUME_DATA" && echo $EBB_INSTANCE >>"$EBB_VOLUME_DATA/owners" && exec sleep 1000']
        env: {VERSION: "${var.version}"}
    update: {readyFor: 0s}
    removal: {settleFor: 0s}
    poll: 100ms
`

func withKeepers(t *testing.T) *ebbtest.User {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", keepers)
	u.Run("apply")
	return u
}

func volumeOf(u *ebbtest.User, owner string) api.Volume {
	u.T.Helper()
	volumes := u.Volumes()
	i := slices.IndexFunc(volumes, func(v api.Volume) bool { return strings.HasSuffix(v.Instance, owner) })
	if i < 0 {
		u.T.Fatalf("%s has no volume: %+v", owner, volumes)
	}
	return volumes[i]
}

func awaitOwners(u *ebbtest.User, folder string, want ...string) {
	u.T.Helper()
	u.Await(folder+" to hold "+strings.Join(want, ", "), func() bool {
		data, _ := os.ReadFile(filepath.Join(folder, "owners"))
		return slices.Equal(strings.Fields(string(data)), want)
	})
}

func TestAdoptMovesAVolumeToTheInstanceThatHasIt(t *testing.T) {
	u := withKeepers(t)
	v := volumeOf(u, "g-3")
	u.Run("backup", "state.gz")
	u.Run("scale", "g", "2", "--yes")
	u.Run("volumes", "restore", v.ID, "--yes")
	awaitOwners(u, v.Path, "g-3", "g-4")
	before := pidsIn(u.Group("g"))
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Run("resume", "site", "--yes")

	u.Await("the remedy", func() bool { return strings.Contains(u.Run("why"), "ebb adopt site/g") })
	removeFile(u, "ebb.yaml")
	u.Expect(0, "volume data of site/g/g-3 moves to g-4", "adopt", "site/g")
	wantList(t, "instances", namesIn(u.Group("g")), "g-1", "g-2", "g-4")
	wantList(t, "processes", pidsIn(u.Group("g")), before...)
	if now := volumeOf(u, "g-4"); now.ID != v.ID || now.State != model.Attached || len(u.Volumes()) != 3 {
		t.Fatalf("the volumes are %+v", u.Volumes())
	}
	u.Expect(0, "agree with what runs", "adopt", "site")
	u.Run("scale", "g", "4")
	wantList(t, "instances", namesIn(u.Group("g")), "g-1", "g-2", "g-4", "g-5")
	awaitOwners(u, v.Path, "g-3", "g-4")
}

func TestAVolumeInUseIsNeverDeleted(t *testing.T) {
	u := withKeepers(t)
	v := volumeOf(u, "g-3")
	u.Run("scale", "g", "2", "--yes")

	recovery := exec.Command("sleep", "1000")
	recovery.Dir = v.Path
	if err := recovery.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat("/proc/self/cwd"); err == nil {
		u.Expect(3, "is in use by process", "volumes", "purge", v.ID, "--yes")
	}
	_, _ = recovery.Process.Kill(), recovery.Wait()

	u.Run("backup", "state.gz")
	u.Run("volumes", "restore", v.ID, "--yes")
	awaitOwners(u, v.Path, "g-3", "g-4")
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Expect(3, "g-4", "volumes", "purge", v.ID, "--yes", "--force")
	u.Run("release", "site", "--yes")
	u.Expect(3, "is in use by the instance g-4", "volumes", "purge", v.ID, "--yes")
	u.Run("adopt")
	if now := volumeOf(u, "g-4"); now.ID != v.ID || now.State != model.Attached {
		t.Fatalf("the volumes are %+v", u.Volumes())
	}
	awaitOwners(u, v.Path, "g-3", "g-4")
}

func TestARestoreGivesNoNameTwice(t *testing.T) {
	u := withKeepers(t)
	u.Run("backup", "state.gz")
	u.Run("scale", "g", "4")
	u.Run("remove", "g-4", "--yes")
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Run("resume", "site")
	u.Run("scale", "g", "4")
	wantList(t, "instances", namesIn(u.Group("g")), "g-1", "g-2", "g-3", "g-5")
}

func TestAdoptDropsTheOrdersOfABackup(t *testing.T) {
	u := withKeepers(t)
	u.Run("pause", "g")
	u.Expect(6, "paused", "remove", "g-1", "--yes")
	u.Run("backup", "state.gz")
	u.Run("rollback", "g", "--yes")
	u.Run("scale", "g", "4")
	before := pidsIn(u.Group("g"))
	u.Run("restore", "state.gz", "--replace", "--yes")

	plan := u.Run("adopt")
	for _, line := range []string{"g-1 was to be removed, and stays", "g-4 gets a record", "from 2 to 4"} {
		if !strings.Contains(plan, line) {
			t.Errorf("the plan lacks %q:\n%s", line, plan)
		}
	}
	u.Run("resume", "site")
	wantList(t, "processes", pidsIn(u.Group("g")), before...)
}

func TestAdoptTakesTheSpecThatRunsInPlaceOfTheBackups(t *testing.T) {
	u := withKeepers(t)
	u.Run("backup", "state.gz")
	u.Run("apply", "--var", "version=2", "--yes")
	before := pidsIn(u.Group("g"))
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Run("adopt", "--var", "version=2")
	u.Run("resume", "site")
	u.Run("plan", "--check", "--var", "version=2")
	wantList(t, "processes", pidsIn(u.Group("g")), before...)
}

func TestAdoptRefusesWhereItCannotSee(t *testing.T) {
	t.Parallel()
	u := onCloud(t)
	u.Run("apply")
	u.Write("cloud.sh", "#!/bin/sh\necho the cloud is down >&2\nexit 1\n")
	u.Expect(3, "the cloud is down", "adopt", "db")
	u.Expect(2, "not both", "adopt", "db", "-f", "ebb.yaml")
	u.Expect(2, "", "adopt", "db-1")
	wantList(t, "instances", namesIn(u.Group("db")), "db-1", "db-2", "db-3")
}

func TestAMovedHomeStartsNothingOnAnEmptyVolume(t *testing.T) {
	u := withKeepers(t)
	v, candidate := volumeOf(u, "g-1"), u.Group("g").Instances[0]
	awaitOwners(u, v.Path, "g-1")
	u.Run("shutdown")
	moved := u.WithHome("moved")
	t.Cleanup(moved.KillAll)
	if err := os.Rename(u.Home, moved.Home); err != nil {
		t.Fatal(err)
	}
	signalUnit(t, candidate, syscall.SIGKILL)
	moved.Await("the reason", func() bool {
		return strings.Contains(strings.Join(strings.Fields(moved.Run("why")), " "), "symbolic link to "+moved.Home)
	})
	if _, err := os.Stat(u.Home); err == nil {
		t.Fatal("something was started on the old path")
	}
	if err := os.Symlink(moved.Home, u.Home); err != nil {
		t.Fatal(err)
	}
	awaitOwners(moved, v.Path, "g-1", "g-1")
}

func TestAnInstanceWhoseVolumeIsGoneStaysDownUntilItIsReplaced(t *testing.T) {
	u := withKeepers(t)
	v := volumeOf(u, "g-1")
	awaitOwners(u, v.Path, "g-1")
	if err := os.RemoveAll(v.Path); err != nil {
		t.Fatal(err)
	}
	signalUnit(t, u.Group("g").Instances[0], syscall.SIGKILL)
	u.Await("the reason", func() bool { return strings.Contains(u.Run("why"), "volume data of g-1 is missing") })
	u.Run("replace", "site/g/g-1", "--yes")
	if _, err := os.Stat(v.Path); err == nil {
		t.Fatal("g-1 was started on an empty volume")
	}
	wantList(t, "instances", namesIn(u.Group("g")), "g-2", "g-3", "g-4")
}

func TestAGuestWhoseVolumeIsGoneStaysDownUntilItIsBack(t *testing.T) {
	t.Parallel()
	u := onHosts(t, borrowedMachines, "volumes: [data]", "poll: 100ms")
	u.Run("apply", "--yes")
	v := volumeOf(u, "app-1")
	if err := os.Rename(v.Path, v.Path+".away"); err != nil {
		t.Fatal(err)
	}
	signalUnit(t, u.Group("app").Instances[0], syscall.SIGKILL)
	u.Await("the reason", func() bool { return strings.Contains(u.Run("why"), "volume data of app-1 is missing") })
	if pid := u.Group("app").Instances[0].Units[0].PID; pid != 0 {
		t.Fatalf("app-1 runs as process %d", pid)
	}
	if err := os.Rename(v.Path+".away", v.Path); err != nil {
		t.Fatal(err)
	}
	u.Await("its return", func() bool { return u.Group("app").Counts.Healthy == 2 })
}

func TestAdoptClearsAHaltAndRemovesNothing(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", keepers+"    deadline: 2s\n    hooks: {drain: [sh, -c, 'exit 1']}\n")
	u.Run("apply")
	u.Run("backup", "state.gz")
	u.Run("scale", "g", "4")
	before := pidsIn(u.Group("g"))
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Run("resume", "site")
	u.Expect(4, "halted", "scale", "g", "2", "--yes")
	u.Expect(0, "clears the halt", "adopt", "g")
	u.Run("wait", "g")
	wantList(t, "processes", pidsIn(u.Group("g")), before...)
}

func TestAdoptFindsGuestsOnHostsThatWereMadeSinceABackup(t *testing.T) {
	t.Parallel()
	u := onHosts(t, strings.Replace(madeMachines, "listLag: 1s", "listLag: 1ms", 1), "poll: 100ms")
	u.Write("machines", strings.NewReplacer(
		"create | start) ", `create | start) echo "127.0.0.${EBB_INSTANCE#vms-}" >"address-$EBB_ID"; `,
		`\"state\":`, `\"address\": \"$(cat "address-$id")\", \"state\":`,
	).Replace(machines))
	u.Run("apply", "--yes")
	u.Run("backup", "state.gz")
	u.Run("replace", "vms-1", "--yes")
	before := pidsIn(u.Group("app"))
	u.Run("restore", "state.gz", "--replace", "--yes")
	u.Await("vms-1 to count as gone", func() bool { return !strings.Contains(u.Try("adopt", "app", "--dry-run").Text(), "too early") })
	u.Expect(0, "app-3 gets a record", "adopt", "app")
	u.Run("resume", "farm")
	wantList(t, "the places", hostsOf(u), "app-2 on vms-2", "app-3 on vms-4") // the listing has no names
	wantList(t, "processes", pidsIn(u.Group("app")), before...)
}
