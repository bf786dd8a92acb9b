//go:build real && linux

package inventory_test

import (
	"fmt"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/inventory"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealConformance(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		providertest.Run(t, providertest.Config{
			Type: "inventory", New: inventory.New, Parallel: true,
			Settings: fmt.Sprintf(`{"machines": [{"address": %q}, {"address": %q}]}`, network.Host(t).Address, network.Host(t).Address),
			Prepare:  func(_ *testing.T, g *model.GroupSpec) { g.SSH = &model.SSH{User: testbed.Guest, Key: network.Key} },
		})
	})
}
