// Package e2e tests the real binary as a user would, with nothing but sh and what is built into ebb.
package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestMain(m *testing.M) { ebbtest.Main(m) }

// cloud is a stand-in for a provider and for the software on its instances. Its state is files: an
// instance is cloud/ID, holding its name and whether it runs. It logs each call that changes anything.
// A file fail-CALL makes a call fail, hang-CALL makes it hang, and crash makes it kill the controller
// the first time that it gets to each point.
const cloud = `#!/bin/sh
call=$1
point() {
	if [ -e crash ] && mkdir "crashed/$call-$EBB_INSTANCE-$1" 2>/dev/null; then
		# A sibling may have killed it first, and then the parent is another.
		[ "$(cat /proc/$PPID/comm || ps -o ucomm= -p $PPID | tr -d ' ')" = ebb ] && kill -9 $PPID
		exit 9
	fi
}
mkdir -p cloud disks members crashed
case $call in
list)
	for file in cloud/*; do
		read -r name state <"$file" && echo "{\"id\": \"${file#*/}\", \"state\": \"$state\"}"
	done 2>/dev/null
	exit 0 ;;
hasLeft) [ ! -e "members/$EBB_ID" ]; exit ;;
esac
[ -e "fail-$call" ] && { cat "fail-$call" >&2; exit 1; }
while [ -e "hang-$call" ]; do touch "hanging-$call"; sleep 0.05; done
[ "$call" = canLeave ] && exit 0
[ "$(cat crash 2>/dev/null)" = after ] || point before
set_state() { echo "$EBB_INSTANCE $1" >".state-$EBB_ID" && mv ".state-$EBB_ID" "cloud/$EBB_ID"; }
case $call in
create)
	[ -e "cloud/$EBB_ID" ] || { set_state running; echo "$EBB_INSTANCE" >>made; }
	[ -z "$EBB_VOLUME_DATA" ] || touch "disks/$EBB_VOLUME_DATA" ;;
join) touch "members/$EBB_ID" ;;
drain) echo 0 ;;
leave) rm -f "members/$EBB_ID" ;;
stop) [ ! -e "cloud/$EBB_ID" ] || set_state stopped ;;
start) set_state running ;;
destroy) rm -f "cloud/$EBB_ID" ;;
deleteVolume) rm -f "disks/$EBB_VOLUME_ID" ;;
esac
echo "$call $EBB_INSTANCE" >>calls
point after
`

// cloudSpec is a group db on the stand-in. Lines in more go into the group.
func cloudSpec(more ...string) string {
	return `version: 1
stack: shop
vars: {size: "3", version: "1"}
groups:
  db:
    size: ${var.size}
    provider:
      type: exec
      create: [./cloud.sh, create]
      list: [./cloud.sh, list]
      stop: [./cloud.sh, stop]
      start: [./cloud.sh, start]
      destroy: [./cloud.sh, destroy]
      deleteVolume: [./cloud.sh, deleteVolume]
      properties: {version: "${var.version}"}
      listLag: 1s
    volumes: [data]
    hooks:
      join: [./cloud.sh, join]
      canLeave: [./cloud.sh, canLeave]
      drain: [./cloud.sh, drain]
      undrain: [./cloud.sh, undrain]
      leave: [./cloud.sh, leave]
      hasLeft: [./cloud.sh, hasLeft]
    ` + strings.Join(more, "\n    ") + "\n"
}

// onCloud returns a user whose folder has the stand-in and its spec.
func onCloud(t *testing.T, more ...string) *ebbtest.User {
	u := ebbtest.New(t)
	u.Write("cloud.sh", cloud)
	u.Write("ebb.yaml", cloudSpec(more...))
	return u
}

// inCloud returns what the stand-in has, as "NAME STATE".
func inCloud(u *ebbtest.User) (instances []string) {
	for _, id := range entries(u, "cloud") {
		instances = append(instances, strings.TrimSpace(u.Read("cloud/"+id)))
	}
	slices.Sort(instances)
	return instances
}

func entries(u *ebbtest.User, dir string) (names []string) {
	found, _ := os.ReadDir(filepath.Join(u.Dir, dir))
	for _, entry := range found {
		names = append(names, entry.Name())
	}
	return names
}

func removeFile(u *ebbtest.User, name string) {
	u.T.Helper()
	if err := os.Remove(filepath.Join(u.Dir, name)); err != nil {
		u.T.Fatal(err)
	}
}

func awaitFile(u *ebbtest.User, name string) {
	u.T.Helper()
	u.Await("the file "+name, func() bool { return slices.Contains(entries(u, "."), name) })
}

func wantList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func namesIn(g api.Group) (names []string) {
	for _, in := range g.Instances {
		names = append(names, in.Name)
	}
	return names
}

func pidsIn(g api.Group) (pids []int) {
	for _, in := range g.Instances {
		for _, unit := range in.Units {
			pids = append(pids, unit.PID)
		}
	}
	return pids
}

func leaderIn(t *testing.T, g api.Group) api.Instance {
	t.Helper()
	i := slices.IndexFunc(g.Instances, func(in api.Instance) bool { return in.Leader })
	if i < 0 {
		t.Fatalf("%s has no leader: %+v", g.Name, g)
	}
	return g.Instances[i]
}

func signalUnit(t *testing.T, in api.Instance, signal syscall.Signal) {
	t.Helper()
	if len(in.Units) == 0 || in.Units[0].PID <= 0 {
		t.Fatalf("%s has no process: %+v", in.Name, in)
	}
	if err := syscall.Kill(in.Units[0].PID, signal); err != nil {
		t.Fatal(err)
	}
}

// sleepers is a group web of processes that do nothing. Lines in more go into the group.
func sleepers(more ...string) string {
	return `version: 1
stack: site
vars: {size: "3", version: "1"}
groups:
  web:
    size: ${var.size}
    provider: process
    units:
      web: {command: [sleep, "1000"], env: {VERSION: "${var.version}"}}
    ` + strings.Join(more, "\n    ") + "\n"
}
