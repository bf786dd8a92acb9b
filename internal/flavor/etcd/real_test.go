//go:build real

package etcd_test

import (
	"testing"

	"example.com/ebb/internal/flavor/flavortest"
)

func TestConformanceOfAnInstalledEtcd(t *testing.T) {
	t.Parallel()
	flavortest.Run(t, program(t, true, flavortest.Find(t, "etcd", "etcd")))
}
