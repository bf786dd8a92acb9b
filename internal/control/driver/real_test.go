//go:build real

package driver_test

import (
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealOwnMachineIsKnownUnderAnAddressThatItDoesNotHave(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		network, home := testbed.NewSSHNetwork(t), t.TempDir()
		runner := command.NewRunner(home)
		defer runner.Close()
		d := driver.New(adapter.Catalog{}, adapter.Env{Home: home, Runner: runner}, driver.Place{})
		// The other host shares the machine ID and the boot ID, as a container does.
		own := &model.Instance{ID: "0000000000000000000a", Group: "s/vms", Machine: model.Machine{Address: "192.0.2.1", SSHAddress: network.Here(t)}}
		other := &model.Instance{ID: "0000000000000000000b", Group: "s/vms", Machine: network.Host(t).Machine}
		group := &model.Group{Key: "s/vms", Spec: &model.GroupSpec{SSH: &model.SSH{Key: network.Key}}}
		scene := &model.Scene{Roster: model.Roster{Group: group, Instances: []*model.Instance{own, other}}}
		for _, in := range scene.Instances {
			if got, err := d.IsOwnMachine(t.Context(), scene, in); err != nil || got != (in == own) {
				t.Errorf("%s: %v, %v", in.Address, got, err)
			}
		}
	})
}
