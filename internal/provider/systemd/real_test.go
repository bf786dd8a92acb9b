//go:build real && linux

package systemd_test

import (
	"testing"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/provider/systemd"
	"example.com/ebb/internal/testbed"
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
			})
		})
		testbed.Until(t, a.Clean)
		testbed.Until(t, b.Clean)
	})
}
