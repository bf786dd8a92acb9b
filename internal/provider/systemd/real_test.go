//go:build real && linux

package systemd_test

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/provider/systemd"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealConformance(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		testbed.UserManager(t)
		providertest.Run(t, providertest.Config{
			Type: "systemd", New: systemd.New, Settings: `{"manager": "user"}`, Units: providertest.Sleepers(),
			Volumes: providertest.Folders(providertest.AtPath), Parallel: true,
		})
	})
}

// One host has the units in the system's manager, and the other in a user's.
func TestRealConformanceOnHosts(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		a, b := network.SystemdHost(t), network.SystemdHost(t)
		t.Run("Suite", func(t *testing.T) {
			providertest.Run(t, providertest.Config{
				Type: "systemd", New: systemd.New, Units: providertest.Sleepers(), Parallel: true,
				Hosts: []*model.Host{a.As(testbed.Admin, true), b.As(testbed.Admin, false)}, Volumes: providertest.Folders(testbed.VolumeOn(a, b)),
				Kill: testbed.KillOn(a, b),
			})
		})
		testbed.Until(t, a.Clean)
		testbed.Until(t, b.Clean)
	})
}

// sleeper returns the PID of the host's one sleep, or 0.
func sleeper(h *testbed.SSHHost) int {
	for pid, args := range h.Processes() {
		if args == "sleep 600" {
			return pid
		}
	}
	return 0
}

// Nothing but systemd is there to start controllers that have lost their quorum.
func TestRealControllersComeBackByThemselves(t *testing.T) {
	t.Parallel()
	testbed.Isolate(t, func(t *testing.T) {
		h := testbed.NewSSHNetwork(t).SystemdHost(t)
		for sudo, boot := range map[bool]string{
			true:  "systemctl stop 'ebb-*' && rm -rf /run/ebb-env /run/systemd/system/* && systemctl daemon-reload && systemctl start multi-user.target",
			false: "systemctl stop user@1000 && rm -rf /run/user/1000/* && systemctl start user@1000",
		} {
			r := providertest.NewRig(t, providertest.Config{
				Type: "systemd", New: systemd.New, Hosts: []*model.Host{h.As(testbed.Admin, sudo)},
				Units:   []model.Unit{{Name: "controller", Command: []string{"sleep", "600"}, Env: []string{"EBB_VOLUME_STATE=/tmp"}, Secrets: []string{"TOKEN=s3cret"}}},
				Prepare: func(_ *testing.T, g *model.GroupSpec) { g.Traits.Controllers = true },
			})
			s, pid := r.Record(), 0
			comesBack := func() {
				testbed.Until(t, func() error {
					now := sleeper(h)
					if environ, _ := os.ReadFile(h.Path("/proc/" + strconv.Itoa(now) + "/environ")); now == pid || !strings.Contains(string(environ), "TOKEN=s3cret") {
						return errors.New("no new process has the unit's variables")
					}
					pid = now
					return nil
				})
			}
			r.Up(s)
			comesBack()
			h.Run(t, "kill", "-9", strconv.Itoa(pid))
			comesBack()
			h.Run(t, "sh", "-c", boot)
			comesBack()
			r.Await(s, model.Running)

			r.Must(r.Provider.Stop, s)
			h.Run(t, "sh", "-c", boot)
			r.Await(s, model.Off)
			r.Down(s)
			testbed.Until(t, h.Clean)
		}
	})
}
