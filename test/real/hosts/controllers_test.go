//go:build real && linux

package hosts

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func controllersOn(h *testbed.SSHHost) (pids []int) {
	for pid, args := range h.Processes() {
		if strings.Contains(args, ".bin serve") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestControllersUnderSystemdSurviveTheLossOfAll(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network, u := newNetwork(t), ebbtest.New(t)
		hosts := []*testbed.SSHHost{network.SystemdHost(t), network.SystemdHost(t), network.SystemdHost(t)}
		u.Write("ebb.yaml", `version: 1
stack: control
groups:
  machines:
    size: 3
    provider: {type: inventory, machines: [{address: 10.77.0.11}, {address: 10.77.0.12}, {address: 10.77.0.13}]}
    ssh: {key: `+network.Key+`}
  ctl: {size: 3, hosts: machines, provider: systemd, flavor: ebb}
`)
		u.Run("apply", "--yes")
		u.Await("the first controller to hand over", func() bool { return u.ControllerPID() == 0 })

		var killed [][]int
		for _, h := range hosts {
			killed = append(killed, controllersOn(h))
			h.Run(t, "kill", "-9", strconv.Itoa(controllersOn(h)[0]))
		}
		for i, h := range hosts {
			u.Await("systemd to start a controller", func() bool { now := controllersOn(h); return len(now) == 1 && !slices.Equal(now, killed[i]) })
		}
		u.Await("the group to settle", func() bool { return u.Try("status").Code == 0 && u.Group("ctl").State == "settled" })

		first, state := hosts[0], ""
		for _, in := range u.Group("ctl").Instances {
			if in.Address == first.Address {
				state = in.Volumes["state"]
			}
		}
		first.Run(t, "sh", "-c", `kill -STOP "$1" && mv "$2" "$2.away" && kill -9 "$1"`, "sh", strconv.Itoa(controllersOn(first)[0]), state)
		u.Await("systemd to find the volume missing", func() bool {
			return len(controllersOn(first)) == 0 && strings.Contains(first.Run(t, "systemctl", "show", "-p", "ExecStartPre", "ebb-control-*"), "status=1")
		})
		first.Run(t, "sh", "-c", `test ! -e "$1" && mv "$1.away" "$1"`, "sh", state)
		u.Await("the controller to return", func() bool {
			return len(controllersOn(first)) == 1 && u.Try("status").Code == 0 && u.Group("ctl").State == "settled"
		})

		// The last controller is ended from outside, by one that has never logged in to these hosts.
		u.Run("destroy", "control", "--destroy-data", "--yes")
		for _, h := range hosts {
			// The folder that a machine's controllers share outlives them, and is all that does.
			h.Run(t, "sh", "-c", "cd /var/lib && rm -rf ebb/systemd/controllers && { [ ! -e ebb ] || rmdir -p ebb/systemd; }")
		}
		awaitClean(t, hosts...)
	})
}
