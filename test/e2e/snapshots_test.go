package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestHooksTakeVerifyAndRestoreSnapshots(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", `version: 1
stack: shop
groups:
  db:
    size: 1
    provider: process
    volumes: [data]
    units: {db: {command: [sleep, "600"]}}
    snapshots: {to: snapshots, keep: 2}
    hooks:
      snapshot: [sh, -c, 'cat "$EBB_VOLUME_DATA/rows"']
      verifySnapshot: [sh, -c, 'grep -q "^row " || { echo "it has no row" >&2; exit 1; }']
      restore: [sh, -c, 'cat > "$EBB_VOLUME_DATA/rows"']
`)
	u.Run("apply")
	rows := func() string { return filepath.Join(u.Group("db").Instances[0].Volumes["data"], "rows") }
	write := func(text string) {
		if err := os.WriteFile(rows(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	u.Expect(1, "No such file", "snapshot", "take", "db")
	large := "row 3\n" + strings.Repeat("\x00\xff\n", 1<<20)
	for _, text := range []string{"row 1\n", "row 2\n", large} {
		write(text)
		u.Run("snapshot", "take", "db")
	}
	write("garbage\n")
	for range 3 { // no number of bad ones pushes a good one out
		u.Expect(1, "it has no row", "snapshot", "take", "db")
	}
	list := ebbtest.JSON[api.Snapshots](u, "snapshot", "list").Snapshots
	if len(list) != 3 || list[0].Verified.IsZero() || list[1].Verified.IsZero() || !list[2].Verified.IsZero() {
		t.Fatalf("it keeps %+v", list)
	}
	u.Expect(1, "it has no row", "snapshot", "restore", "db", list[2].ID, "--yes")
	u.Expect(2, "has no snapshot", "snapshot", "restore", "db", "../..", "--yes")
	u.Expect(4, "cannot take the snapshot", "snapshot", "restore", "db", "--yes")
	u.Expect(0, "again with --force", "why", "db")
	old := rows()
	u.Run("snapshot", "restore", "db", "--force", "--yes")
	if readFile(t, rows()) != large || readFile(t, old) != "garbage\n" {
		t.Errorf("it has %.20q, and its old volume %.20q", readFile(t, rows()), readFile(t, old))
	}
}
