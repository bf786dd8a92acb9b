package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

// A unit notes each start and stop in one file, and is ready while a file named for its version exists.
const noted = `#!/bin/sh
trap 'echo "down $EBB_INSTANCE" >>"$1/log"; rm -f "$EBB_VOLUME_DATA/ready-$VERSION"; exit' TERM
echo "up $EBB_INSTANCE" >>"$1/log"
touch "$EBB_VOLUME_DATA/ready-$VERSION"
while :; do sleep 0.05; done
`

func notedSpec(u *ebbtest.User, version, probed string) string {
	return fmt.Sprintf(`version: 1
stack: shop
groups:
  db:
    size: 5
    provider: process
    volumes: [data]
    units: {db: {command: [./noted.sh, %q], env: {VERSION: %q}}}
    health: {command: [test, -e, "{{.Volumes.data}}/ready-%s"]}
    update: {readyFor: 0s}
`, u.Dir, version, probed)
}

// fewestUp replays the units' own log from the moment at which all were up.
func fewestUp(log string, size int) int {
	up, fewest := 0, -1
	for line := range strings.Lines(log) {
		if up++; strings.HasPrefix(line, "down") {
			up -= 2
		}
		if up == size && fewest < 0 || up < fewest {
			fewest = up
		}
	}
	return fewest
}

func TestAProbeThatMovesWithTheRevisionStopsOneAtATime(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("noted.sh", noted)
	u.Write("ebb.yaml", notedSpec(u, "1", "1"))
	u.Run("apply")
	u.Write("ebb.yaml", notedSpec(u, "2", "2"))
	u.Expect(0, "at least 4 alive", "apply")
	if log := u.Read("log"); fewestUp(log, 5) != 4 || strings.Count(log, "down") != 5 {
		t.Errorf("the units say:\n%s", log)
	}

	t.Log("a wrong probe is said to fail, and its correction reaches the instances that run")
	before := pidsIn(u.Group("db"))
	u.Write("ebb.yaml", notedSpec(u, "2", "wrong"))
	u.Expect(0, "degraded", "apply")
	u.Write("ebb.yaml", notedSpec(u, "2", "2"))
	u.Run("apply")
	u.Run("wait", "db")
	wantList(t, "PIDs", pidsIn(u.Group("db")), before...)
}

func TestABadEtcdRevisionStaysOnOneMemberWhenAnotherFreezes(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", etcdSpec("poll: 500ms", "update: {readyFor: 0s}"))
	u.Run("apply")
	before := u.Group("kv")
	writer := writeTo(t, before)
	u.Write("ebb.yaml", etcdSpec("poll: 500ms", "update: {readyFor: 0s}", "units: {etcd: {env: {ETCD_HEARTBEAT_INTERVAL: soon}}}"))
	u.Run("apply", "--detach")
	var sound []api.Instance
	u.Await("one member to get the revision", func() bool {
		sound = slices.DeleteFunc(u.Group("kv").Instances, func(in api.Instance) bool { return in.Revision != before.Revision })
		return len(sound) < 3
	})
	signalUnit(t, sound[0], syscall.SIGSTOP)
	u.Await("ebb to see that none is healthy", func() bool {
		g := u.Group("kv")
		return g.Counts.Healthy == 0 && slices.ContainsFunc(g.Instances, func(in api.Instance) bool { return in.ID == sound[0].ID && in.Health == "unhealthy" })
	})
	u.Run("plan") // it has ebb look and plan once more
	signalUnit(t, sound[0], syscall.SIGCONT)
	u.Await("the two to be healthy", func() bool { return u.Group("kv").Counts.Healthy == 2 })
	u.Run("rollback", "kv")
	for _, in := range sound {
		if !slices.Contains(pidsIn(u.Group("kv")), in.Units[0].PID) {
			t.Errorf("%s was restarted", in.Name)
		}
	}
	readBack(t, writer)
}

func TestEtcdThatIsDownForItsClientsIsRestartedAllAtOnce(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", strings.Replace(etcdSpec("poll: 500ms"), "settleFor: 0s", "settleFor: 0s, stopTimeout: 1s", 1))
	u.Run("apply")
	before := u.Group("kv")
	writer := writeTo(t, before)
	u.Expect(3, "is not down for its clients", "restart", "kv", "--all-at-once", "--yes")
	signalUnit(t, before.Instances[0], syscall.SIGSTOP)
	signalUnit(t, before.Instances[1], syscall.SIGSTOP)
	u.Await("status to name the remedy", func() bool { return strings.Contains(u.Run("status"), "ebb restart demo/kv --all-at-once\n") })
	u.Expect(3, "stop all 3 instances", "restart", "demo/kv", "--all-at-once")
	u.Run("restart", "demo/kv", "--all-at-once", "--yes")
	if now := pidsIn(u.Group("kv")); slices.ContainsFunc(pidsIn(before), func(pid int) bool { return slices.Contains(now, pid) }) {
		t.Errorf("the processes were %v, and are %v", pidsIn(before), now)
	}
	readBack(t, writer)
}
