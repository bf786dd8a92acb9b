//go:build real && linux

package process_test

import (
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealConformanceOnHosts(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		a, b := network.Host(t), network.Host(t)
		t.Run("Suite", func(t *testing.T) {
			providertest.Run(t, providertest.Config{
				Type: "process", New: process.New, Units: providertest.Sleepers(), Parallel: true,
				Hosts: []*model.Host{a.As(testbed.Guest, false), b.As(testbed.Admin, true)}, Volumes: providertest.Folders(testbed.VolumeOn(a, b)),
				Kill: testbed.KillOn(a, b),
			})
		})
		testbed.Until(t, a.Clean)
		testbed.Until(t, b.Clean)
	})
}

// Each shell in turn takes the place of /bin/sh, in the test's own mounts. BusyBox brings its own tools too.
func TestRealEveryShellRunsUnits(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		for _, name := range []string{"dash", "bash", "busybox"} {
			t.Run(name, func(t *testing.T) {
				shell, mount, umount := testbed.Tool(t, name), testbed.Tool(t, "mount"), testbed.Tool(t, "umount")
				testbed.Run(t, mount, "--bind", shell, "/bin/sh")
				t.Cleanup(func() { testbed.Run(t, umount, "--lazy", "/bin/sh") })
				if name == "busybox" {
					tools := t.TempDir()
					testbed.Run(t, shell, "--install", "-s", tools)
					testbed.Run(t, "ln", "-sf", testbed.Tool(t, "flock"), tools) // Debian builds it without
					t.Setenv("PATH", tools)
				}
				hosts := testbed.FakeSSH(t, 1).Hosts
				providertest.Run(t, providertest.Config{
					Type: "process", New: process.New, Units: providertest.Sleepers(), Parallel: true,
					Hosts: hosts, Volumes: providertest.Folders(providertest.AtPath),
				})
				t.Run("Here", func(t *testing.T) { unruly(t, nil) })
				t.Run("OnAHost", func(t *testing.T) { unruly(t, hosts) })
			})
		}
	})
}
