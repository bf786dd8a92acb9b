package etcd

import (
	"cmp"
	"context"
	"path"

	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// NeedsGuard is false: the cluster itself refuses a member that it has removed, or that has lost its log.
func (*flavor) NeedsGuard() bool { return false }

// Guard holds a member whose write-ahead log is gone. A founder keeps the variables of its first start,
// with which it would found an empty cluster.
func (*flavor) Guard(_ context.Context, _ *model.Cluster, s *model.Launch) (string, error) {
	o := optionsOf(s)
	log := cmp.Or(o.flags["wal-dir"], path.Join(o.flags["data-dir"], "member", "wal"))
	if o.folders().Log.Volume == "" || !path.IsAbs(log) {
		return "", nil // only the unit knows where it is
	}
	return "log=" + shell.Quote(log) + `
for file in "$log"/*.wal; do [ ! -f "$file" ] || exit 0; done
echo "this member is held back: its write-ahead log in $log is missing" >&2
exit 1
`, nil
}
