//go:build real && linux

// Package flavors_test drives each flavor's real program through the real binary, and judges by that
// program.
package flavors_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/flavortest"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestMain(m *testing.M) {
	flavortest.Overlap()
	ebbtest.Main(m)
}

// isolated is testbed.Isolate beside other tests. The isolated copy is the child of process 1, and
// runs alone.
func isolated(t *testing.T, body func(t *testing.T)) {
	if os.Getppid() != 1 {
		t.Parallel()
	}
	testbed.Isolate(t, body)
}

// withExample returns a user who has copied one of the examples.
func withExample(t *testing.T, name string) *ebbtest.User {
	u := ebbtest.New(t)
	if err := os.CopyFS(u.Dir, os.DirFS(filepath.Join("../../../examples", name))); err != nil {
		t.Fatal(err)
	}
	return u
}

func clientEndpoint(in api.Instance) string {
	return net.JoinHostPort(in.Address, strconv.Itoa(in.Ports["client"]))
}

// pids maps the names of a group's instances to their main processes.
func pids(u *ebbtest.User, group string) map[string]int {
	found := map[string]int{}
	for _, in := range u.Group(group).Instances {
		found[in.Name] = in.Units[0].PID
	}
	return found
}

// rolled runs a rolling restart, and fails the test if it leaves a process in place.
func rolled(u *ebbtest.User, group string) {
	u.T.Helper()
	before := pids(u, group)
	u.Run("restart", group, "--yes")
	for name, pid := range pids(u, group) {
		if before[name] == pid {
			u.T.Fatalf("%s was not restarted", name)
		}
	}
}
