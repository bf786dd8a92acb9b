package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// machines is a stand-in for a cloud. Machine vms-N has the address 127.0.0.N. A file bin/ADDRESS.down
// cuts it off, and fail-destroy makes that call fail.
const machines = `#!/bin/sh
mkdir -p vms
case $1 in
create | start) echo running >"vms/$EBB_ID"; rm -f "bin/127.0.0.${EBB_INSTANCE#vms-}.down"; echo "{\"address\": \"127.0.0.${EBB_INSTANCE#vms-}\"}" ;;
stop) echo stopped >"vms/$EBB_ID"; touch "bin/127.0.0.${EBB_INSTANCE#vms-}.down"; echo "stop $EBB_INSTANCE" >>story ;;
list) for id in $(ls vms); do grep -qs stopped "vms/$id" && state=stopped || state=running; echo "{\"id\": \"$id\", \"state\": \"$state\"}"; done ;;
destroy)
	[ ! -e fail-destroy ] || { echo "the cloud is down" >&2; exit 1; }
	rm -f "vms/$EBB_ID"; echo "destroy $EBB_INSTANCE" >>story ;;
esac
`

const (
	madeMachines = `{type: exec, create: [./machines, create], list: [./machines, list], destroy: [./machines, destroy],
      stop: [./machines, stop], start: [./machines, start], listLag: 1s}`
	borrowedMachines = "{type: inventory, machines: [{address: 127.0.0.1, zone: a}, {address: 127.0.0.2, zone: b}]}"
)

// onHosts returns a user with a group app on two hosts, which a stand-in for ssh makes of this machine.
// Each has a home folder of its own.
func onHosts(t *testing.T, provider string, more ...string) *ebbtest.User {
	testbed.RequireHostTools(t)
	u := ebbtest.New(t)
	u.Write("bin/ssh", strings.Replace(testbed.FakeSSHScript, "exec sh", `export HOME="$HOME/$2"; mkdir -p "$HOME"; cd; exec sh`, 1))
	u.Write("machines", machines)
	u.Write("noting", strings.Replace(noting, "\n", "\ncd '"+u.Dir+"'\n", 1))
	u.Env = []string{"HOME=" + u.Root, "PATH=" + filepath.Join(u.Dir, "bin") + ":" + os.Getenv("PATH")}
	u.Write("ebb.yaml", `version: 1
stack: farm
include: [noting]
groups:
  vms:
    size: 2
    provider: `+provider+`
    ssh: {dir: on-hosts}
    update: {readyFor: 0s}
  app:
    size: 2
    hosts: vms
    provider: process
    units: {main: {command: [./noting]}}
    health: {command: [test, -e, "up-{{.Name}}"]}
    update: {readyFor: 0s}
    `+strings.Join(more, "\n    ")+"\n")
	return u
}

func hostsOf(u *ebbtest.User) (places []string) {
	for _, in := range u.Group("app").Instances {
		places = append(places, in.Name+" on "+in.Host)
	}
	return places
}

func TestGuestsMoveBeforeTheirHostGoes(t *testing.T) {
	t.Parallel()
	u := onHosts(t, madeMachines)
	u.Run("apply", "--yes")
	wantList(t, "the places", hostsOf(u), "app-1 on vms-1", "app-2 on vms-2")
	told(u)
	u.Run("replace", "vms-1", "--yes")
	wantList(t, "a replacement", told(u), "start app-3", "stop app-1", "stop vms-1", "destroy vms-1")
	wantList(t, "the places", hostsOf(u), "app-2 on vms-2", "app-3 on vms-3")

	u.Expect(3, "farm/app", "scale", "vms", "0", "--yes")
	u.Expect(3, "farm/app depends on it", "destroy", "farm/vms", "--yes")
	u.Run("destroy", "farm", "--yes")
	story := told(u)
	wantList(t, "the teardown", append(anyOrder(story[:2]), anyOrder(story[2:])...),
		"stop app-2", "stop app-3", "destroy vms-2", "destroy vms-3", "stop vms-2", "stop vms-3")
}

func TestGuestsStopBeforeTheirHostAndStartAfterIt(t *testing.T) {
	t.Parallel()
	u := onHosts(t, madeMachines)
	u.Run("apply", "--yes")
	told(u)
	u.Run("restart", "vms-1", "--yes")
	u.Run("wait", "farm")
	wantList(t, "a restart", told(u), "stop app-1", "stop vms-1", "start app-1")

	u.Run("stop", "farm", "--yes")
	story := told(u)
	wantList(t, "a stop", append(anyOrder(story[:2]), anyOrder(story[2:])...), "stop app-1", "stop app-2", "stop vms-1", "stop vms-2")
	u.Run("start", "farm", "--yes")
	wantList(t, "a start", anyOrder(told(u)), "start app-1", "start app-2")
}

func TestAProgramThatIsNotIncludedGetsAHint(t *testing.T) {
	t.Parallel()
	u := onHosts(t, borrowedMachines)
	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "include: [noting]\n", "", 1))
	u.Run("apply", "--yes", "--detach")
	u.Await("the hint", func() bool { return strings.Contains(u.Run("why"), "list it under `include`") })
}

func TestDataGoesWithItsHostOnlyWhenToldTo(t *testing.T) {
	t.Parallel()
	u := onHosts(t, madeMachines, "volumes: [data]")
	u.Run("apply", "--yes")
	told(u)
	for _, args := range []string{"remove vms-1", "replace vms-1", "destroy farm"} {
		u.Expect(3, "--destroy-data", append(strings.Fields(args), "--yes")...)
	}
	wantList(t, "what has happened", told(u), "")
	u.Expect(0, "app-1", "remove", "vms-1", "--destroy-data", "--yes")
	wantList(t, "the removal", told(u), "start app-3", "stop app-1", "stop vms-1", "destroy vms-1")
	wantList(t, "how many volumes are left", []int{len(u.Volumes())}, 2)
}

func TestForceKeepsADeadHostsRecordUntilItIsGone(t *testing.T) {
	t.Parallel()
	u := onHosts(t, madeMachines)
	u.Run("apply", "--yes")
	u.Write("bin/127.0.0.2.down", "")
	u.Write("fail-destroy", "")
	removal := u.Start("destroy", "farm/vms/vms-2", "--force", "--yes")
	u.Await("the destroy to fail", func() bool { return strings.Contains(u.Run("why"), "the cloud is down") })
	u.Run("wait", "farm/app")
	wantList(t, "the places", hostsOf(u), "app-1 on vms-1", "app-3 on vms-1")
	wantList(t, "the hosts", namesIn(u.Group("vms")), "vms-1", "vms-2")

	removeFile(u, "fail-destroy")
	if r := removal(); r.Code != 0 || !strings.Contains(r.Text(), "app-2 removed by force") {
		t.Fatalf("exit %d\n%s", r.Code, r.Text())
	}
	wantList(t, "the hosts", namesIn(u.Group("vms")), "vms-1")
	wantList(t, "how many machines are left", []int{len(entries(u, "vms"))}, 1)
}

func TestALostMachineOfAnInventoryGoesByForceAndSaysWhatMayRemain(t *testing.T) {
	t.Parallel()
	u := onHosts(t, borrowedMachines, "volumes: [data]")
	u.Run("apply", "--yes")
	u.Write("bin/127.0.0.2.down", "")
	u.Run("remove", "vms-2", "--force", "--yes")
	u.Expect(0, "vms-2 (127.0.0.2) is given back without being cleaned", "events")

	lost := volumeIn(u, model.Retained)
	wantList(t, "where the volume is", []string{lost.Host}, "vms-2 (127.0.0.2)")
	u.Expect(0, "may remain at "+lost.Path, "volumes", "purge", lost.ID, "--force", "--yes")
	wantList(t, "how many volumes are left", []int{len(u.Volumes())}, 2)
	if _, err := os.Stat(lost.Path); err != nil {
		t.Fatal(err)
	}
}

func TestGivingAMachineBackEndsWhatForceLeftAndNotWhatWasReleased(t *testing.T) {
	t.Parallel()
	u := onHosts(t, borrowedMachines)
	u.Run("apply", "--yes")
	told(u)
	u.Write("bin/127.0.0.2.down", "")
	u.Expect(0, "may have leaked", "remove", "app-2", "--force", "--yes")
	u.Expect(0, "(leftover)", "volumes")
	u.Run("release", "farm/app", "--yes")
	wantList(t, "so far", told(u), "")
	removeFile(u, "bin/127.0.0.2.down")
	u.Run("destroy", "farm", "--yes")
	wantList(t, "the teardown", told(u), "stop app-2")
}
