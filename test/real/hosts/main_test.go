//go:build real && linux

// Package hosts tests the real binary on machines that it reaches over SSH, under systemd, and behind HAProxy.
package hosts

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // they spend much of their time waiting
	ebbtest.Main(m)
}

// withExample returns a user whose folder is a copy of an example.
func withExample(t *testing.T, name string) *ebbtest.User {
	t.Helper()
	u := ebbtest.New(t)
	if err := os.CopyFS(u.Dir, os.DirFS(filepath.Join("../../../examples", name))); err != nil {
		t.Fatal(err)
	}
	return u
}

// newNetwork returns a network whose key the user's SSH configuration names.
func newNetwork(t *testing.T) *testbed.SSHNetwork {
	t.Helper()
	network := testbed.NewSSHNetwork(t)
	testbed.Write(t, testbed.SSHHome+"/config", "IdentityFile "+network.Key+"\n")
	return network
}

func instance(u *ebbtest.User, group, name string) api.Instance {
	u.T.Helper()
	g := u.Group(group)
	i := slices.IndexFunc(g.Instances, func(in api.Instance) bool { return in.Name == name })
	if i < 0 {
		u.T.Fatalf("%s has no %s: %+v", group, name, g)
	}
	return g.Instances[i]
}

// running returns the PIDs of the host's processes whose arguments end so.
func running(h *testbed.SSHHost, ending string) (pids []int) {
	for pid, args := range h.Processes() {
		if strings.HasSuffix(args, ending) {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func awaitClean(t *testing.T, hosts ...*testbed.SSHHost) {
	t.Helper()
	for _, h := range hosts {
		testbed.Until(t, h.Clean)
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s: got %#v, want %#v", what, got, wanted)
	}
}
