package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestProbesAndActionsThatHangEndWithAKilledController(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("health: {command: [./hang.sh, probe]}", "poll: 100ms"))
	u.Write("hang.sh", "#!/bin/sh\n[ -e hang ] || exit 0\nsleep 1000 &\ntouch \"hanging-$1-$EBB_INSTANCE\"\nwait\n")
	u.Run("apply")
	units := slices.Sorted(slices.Values(pidsIn(u.Group("web"))))
	u.Write("hang", "")
	u.Run("run", "web-1", "--detach", "--", "./hang.sh", "action")
	// A command that starts in the instant of the kill is not on the controller's list yet, so all must have begun.
	for _, command := range []string{"probe-web-1", "probe-web-2", "probe-web-3", "action-web-1"} {
		awaitFile(u, "hanging-"+command)
	}
	u.Run("actions")
	u.KillController()
	u.Await("only the units to be left", func() bool { return slices.Equal(slices.Sorted(slices.Values(u.Processes())), units) })
}

func TestCommandsMayPrintMoreThanTheControllerHolds(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("the controller's memory is read from /proc")
	}
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("health: {command: [./flood.sh]}", "hooks: {afterStart: [./flood.sh]}", "update: {readyFor: 0s}"))
	u.Write("flood.sh", "#!/bin/sh\nmkdir \"flooded-$EBB_ID-$1\" || exit 0\nhead -c 70000000 /dev/zero\nprintf '\\nthe end\\n'\n")
	u.Run("apply")
	if out := u.Run("run", "web", "--", "./flood.sh", "action"); strings.Count(out, "the end") != 3 || len(out) > 1<<20 {
		t.Errorf("the actions printed %d bytes, which end with %q", len(out), out[max(0, len(out)-80):])
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", u.ControllerPID()))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.Atoi(strings.Fields(peak)[0])
	if t.Logf("the controller took %d MiB", kib>>10); err != nil || kib > 150<<10 {
		t.Errorf("that is too much: %v", err)
	}
}

func TestLogsShowNoSecretToAnyReader(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("key.txt", "first-line-of-key\nsecond-line-of-key\n")
	u.Write("tell.sh", "#!/bin/sh\necho \"key: $KEY.\"\necho \"$KEY\" | tail -n 1\nprintf first-line\nexec sleep 1000\n")
	u.Write("ebb.yaml", "version: 1\nstack: s\ngroups:\n  web: {size: 1, provider: process, units: {web: {command: [./tell.sh], env: {KEY: {secretFile: key.txt}}}}}\n")
	const want = "key: [secret].\n[secret]\nfirst-line"
	u.Run("apply")
	u.Await("the masked log", func() bool { return strings.TrimSpace(u.Run("logs", "web-1")) == want })

	u.Run("shutdown") // the next controller has never given the secret to a unit
	s := u.Serve("home")
	reader := strings.TrimSpace(s.Run("token", "create", "reader", "--read-only"))
	if _, log := newCaller(t, s).ask(reader, "GET", "/v1/logs?target=web-1", ""); log != want {
		t.Errorf("a read-only token got %q", log)
	}
}

func TestDrainsDoNotProbeTheWholeGroup(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", sleepers("health: {command: [./probe.sh]}", "hooks: {drain: [./drain.sh]}", "poll: 10m"))
	u.Write("probe.sh", "#!/bin/sh\n[ ! -e draining ] || echo \"$EBB_INSTANCE\" >>probed\n")
	u.Write("drain.sh", "#!/bin/sh\ntouch draining\necho 1\n")
	u.Run("apply")
	u.Run("remove", "web-3", "--yes", "--detach")
	u.Await("the leaver to be watched", func() bool { return strings.Count(u.Read("probed"), "web-3") >= 10 })
	if others := strings.Count(u.Read("probed"), "web-1"); others > 3 {
		t.Errorf("web-1 was probed %d times meanwhile", others)
	}
}
