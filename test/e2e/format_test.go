package e2e

import (
	"strings"
	"testing"

	"example.com/ebb/internal/testkit/ebbtest"
)

// TestStateOfFormatOneOpensWhole restores a backup that holds each kind of record.
func TestStateOfFormatOneOpensWhole(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("state.gz", readFile(t, "testdata/format-1.gz"))
	u.Write("ebb.yaml", readFile(t, "testdata/format-1.yaml"))
	u.Expect(0, "3 groups, 6 instances, 3 volumes", "restore", "state.gz")

	db := u.Group("db")
	if a := db.Instances[0]; a.Name != "a" || a.Host != "vms-1" || a.Phase != "serving" || u.Group("vms").Instances[0].Ports["ssh"] == 0 {
		t.Errorf("db is %+v", db)
	}
	if kept := u.Volumes()[2]; kept.Instance != "shop/db/c" || kept.State != "retained" {
		t.Errorf("the retained volume is %+v", kept)
	}
	u.Expect(0, "the drain hook exited with 1", "why", "web")
	u.Expect(0, "hello", "actions", "db")
	u.Expect(0, "remove shop/db/c", "changes")
	u.Expect(0, "shop/db/c removed", "events")
	u.Expect(3, "protected", "destroy", "shop", "--yes")
	for name, revision := range map[string]string{"db": "cc25f930", "vms": "db5aafb4", "web": "00b32715"} {
		if g := u.Group(name); g.Revision != revision || g.Counts.Outdated > 0 || !strings.Contains(u.Run("validate", "-o", "json"), revision) {
			t.Errorf("%s should have the revision %s, stored and read afresh: %+v", name, revision, g)
		}
	}
}
