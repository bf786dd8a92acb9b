//go:build real && linux

package process_test

import (
	"testing"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testbed"
)

func TestRealConformanceOnHosts(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		network := testbed.NewSSHNetwork(t)
		a, b := network.Host(t), network.Host(t)
		t.Run("Suite", func(t *testing.T) {
			providertest.Run(t, providertest.Config{
				Type: "process", New: process.New, Units: providertest.Sleepers(), Parallel: true,
				Hosts: []*model.Host{a.As(testbed.Guest, false), b.As(testbed.Admin, true)}, Volumes: providertest.Folders(testbed.VolumeOn(a, b)),
			})
		})
		testbed.Until(t, a.Clean)
		testbed.Until(t, b.Clean)
	})
}
