//go:build real && linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestRealFullDiskLosesNothing(t *testing.T) {
	testbed.Isolate(t, func(t *testing.T) {
		u := ebbtest.New(t)
		testbed.Run(t, "mkdir", u.Home)
		testbed.Run(t, "mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", u.Home)
		t.Cleanup(func() {
			u.KillAll()
			testbed.Run(t, "umount", "-l", u.Home)
		})
		u.Write("ebb.yaml", sleepers())
		u.Run("apply")
		u.Run("scale", "web", "4")
		before := pidsIn(u.Group("web"))

		filler := filepath.Join(u.Home, "filler")
		if err := os.WriteFile(filler, make([]byte, 80<<20), 0o600); err == nil {
			t.Fatal("the disk is not full")
		}
		u.Expect(1, "is full", "scale", "web", "5")
		if status := u.Run("status"); !strings.Contains(status, "is full") || !strings.Contains(status, "web-4") {
			t.Errorf("status on a full disk:\n%s", status)
		}
		if g := u.Group("web"); g.State != "degraded" || g.Counts.Healthy > 0 || g.Instances[0].Health != "unknown" {
			t.Errorf("ebb cannot observe, and says: %+v", g)
		}
		u.Expect(5, "is full", "wait", "web", "--timeout", "1s")
		u.KillController()
		u.Expect(1, "is full", "status")

		if err := os.Remove(filler); err != nil {
			t.Fatal(err)
		}
		wantList(t, "PIDs", pidsIn(u.Group("web")), before...)
		u.Run("scale", "web", "5")
	})
}
