//go:build real && linux

package hosts

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

// diary is a program that notes in its volume when it starts and stops.
const diary = `#!/bin/sh
echo "start $1 $(id -un)" >>"$EBB_VOLUME_DATA/diary"
trap 'echo "stop $1" >>"$EBB_VOLUME_DATA/diary"; exit 0' TERM
echo "$1 is up"
sleep 1000 &
wait
`

const twoUnits = `version: 1
stack: pair
include: [diary]
vars: {release: "1"}
groups:
  machines:
    size: 1
    provider: {type: inventory, machines: [{address: 10.77.0.11}]}
    ssh: {user: admin, sudo: true}
  app:
    size: 1
    hosts: machines
    provider: systemd
    volumes: [data]
    units:
      main: {command: [./diary, main], user: guest, env: {RELEASE: "${var.release}"}}
      sidecar: {unitFile: sidecar@.service}
    update: {minAlive: 0, readyFor: 0s}
    poll: 200ms
`

// The user's own file would restart its unit, and must not while ebb has that switched off.
const sidecar = `[Service]
Restart=always
ExecStart=/bin/sleep 1001
ExecStopPost=/bin/sh -c 'echo stop sidecar >>"$$EBB_VOLUME_DATA/diary"'
`

func TestTwoUnitsUnderSystemd(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		h, u := newNetwork(t).SystemdHost(t), ebbtest.New(t)
		u.Write("diary", diary)
		u.Write("sidecar@.service", sidecar)
		u.Write("ebb.yaml", twoUnits)
		u.Run("apply", "--yes")
		in := instance(u, "app", "app-1")
		services := []string{"ebb-pair-app-1-main-" + in.ID + ".service", "sidecar@" + in.ID + ".service"}
		show := func(unit int, property string) string {
			return h.Run(t, "systemctl", "show", "--value", "-p", property, services[unit])
		}
		// both waits until systemd runs the processes that ebb reports, and returns their PIDs.
		both := func(not ...string) (pids []string) {
			u.Await("both units to run", func() bool {
				pids = []string{show(0, "MainPID"), show(1, "MainPID")}
				for i, unit := range instance(u, "app", "app-1").Units {
					if pids[i] == "0" || pids[i] != strconv.Itoa(unit.PID) || i < len(not) && pids[i] == not[i] {
						return false
					}
				}
				return true
			})
			return pids
		}
		written := func() string {
			text, _ := os.ReadFile(h.Path(in.Volumes["data"] + "/diary"))
			return string(text)
		}
		pids := both()
		u.Await("the main unit's output", func() bool { return strings.Contains(u.Run("logs", "app-1"), "main is up") })

		u.Run("stop", "pair", "--yes")
		want(t, "the diary", written(), "start main guest\nstop sidecar\nstop main\n")
		want(t, "the units", show(0, "MainPID")+show(1, "MainPID"), "00")
		want(t, "the sidecar's restart policy", show(1, "Restart"), "no")
		u.Run("start", "pair", "--yes")
		pids = both(pids...)

		h.Run(t, "kill", "-9", pids[1])
		revived := both("", pids[1])
		want(t, "the main unit after the sidecar's crash", revived[0], pids[0])
		h.Run(t, "kill", "-9", pids[0])
		pids = both(revived...)

		// With no controller, too, the sidecar ends with the main unit, and a boot starts both.
		u.Run("wait", "app")
		u.Run("shutdown")
		awaitOthers := func(not []string) {
			u.Await("systemd to start both", func() bool {
				pids = []string{show(0, "MainPID"), show(1, "MainPID")}
				return !slices.Contains(pids, "0") && pids[0] != not[0] && pids[1] != not[1]
			})
		}
		h.Run(t, "kill", "-9", pids[0])
		awaitOthers(pids)
		h.PowerOff()
		h.PowerOn(t)
		awaitOthers([]string{"", ""})
		want(t, "the controller's PID", u.ControllerPID(), 0)
		pids = both()

		u.Run("apply", "--yes", "--var", "release=2")
		pids = both(pids...)
		if environ, _ := os.ReadFile(h.Path("/proc/" + pids[0] + "/environ")); !strings.Contains(string(environ), "RELEASE=2\x00") {
			t.Errorf("after the update the main unit has %q", environ)
		}

		u.Run("destroy", "pair", "--yes")
		if kept := written(); !strings.HasPrefix(kept, "start main guest\n") || !strings.HasSuffix(kept, "stop sidecar\nstop main\n") {
			t.Errorf("the retained diary is %q", kept)
		}
		u.Run("volumes", "purge", u.Volumes()[0].ID, "--yes")
		awaitClean(t, h)
		want(t, "units left", h.Run(t, "systemctl", "list-units", "--all", "--no-legend", "ebb*", "sidecar*"), "")
	})
}

func TestAUsersOwnManager(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		testbed.UserManager(t)
		u := ebbtest.New(t)
		u.Write("diary", diary)
		u.Write("ebb.yaml", `version: 1
stack: own
groups:
  app:
    size: 2
    provider: {type: systemd, manager: user}
    volumes: [data]
    units: {main: {command: [./diary, main]}, helper: {command: [./diary, helper]}}
`)
		active := func() int {
			return strings.Count(testbed.Run(t, "systemctl", "--user", "list-units", "--all", "--no-legend", "ebb-own-*"), " running ")
		}
		u.Run("apply", "--yes")
		want(t, "active services", active(), 4)
		u.Run("scale", "app", "1", "--yes")
		want(t, "active services", active(), 2)
		u.Run("destroy", "own", "--destroy-data", "--yes")
		want(t, "active services", active(), 0)
		want(t, "stacks", len(ebbtest.JSON[api.Status](u, "status").Stacks), 0)
	})
}

// With sudo, ebb reaches the system's manager, which knows nothing of what the user's own runs.
func TestAnotherLoginStartsNoSecondCopy(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		h, u := newNetwork(t).SystemdHost(t), ebbtest.New(t)
		u.Write("ebb.yaml", `version: 1
stack: twice
vars: {sudo: "false"}
groups:
  machines:
    size: 1
    provider: {type: inventory, machines: [{address: 10.77.0.11}]}
    ssh:
      user: admin
      sudo: ${var.sudo}
  app: {size: 1, hosts: machines, provider: systemd, volumes: [data], units: {main: {command: [sleep, "1000"]}}, poll: 200ms}
`)
		u.Run("apply", "--yes")
		u.Run("apply", "--yes", "--var", "sudo=true", "--detach")
		u.Await("ebb to notice", func() bool { return strings.Contains(u.Run("why"), "this login reaches another") })
		want(t, "copies", len(running(h, "sleep 1000")), 1)
		u.Run("apply", "--yes")
		u.Run("destroy", "twice", "--destroy-data", "--yes")
		awaitClean(t, h)
	})
}
