//go:build real && linux

package torture

import (
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/flavor/flavortest"
)

// snapshotMove takes a snapshot or upgrades. In a cluster that is whole it may restore or recover instead.
func (r *rig) snapshotMove() {
	switch roll := r.choices.IntN(10); {
	case roll < 3 && (r.server == "redis" || r.server == "old etcd"):
		r.upgrade()
	case r.busy || roll < 4:
		r.plain("snapshot", "take", group, "--timeout", "5s")
	case roll < 7 || !r.isEtcd():
		r.withoutWrites(r.restore)
	default:
		r.withoutWrites(r.loseQuorum)
	}
}

// withoutWrites keeps the client away until the cluster is back, so that all it has written must be there.
func (r *rig) withoutWrites(begin func()) {
	r.writer.mu.Lock()
	defer r.writer.mu.Unlock()
	begin()
	for range r.choices.IntN(3) {
		time.Sleep(time.Duration(r.targets.IntN(2500)) * time.Millisecond)
		r.killController()
	}
	r.recover()
}

func (r *rig) restore() {
	if r.plain("snapshot", "take", group) != 0 {
		r.fail(noWayOut, "a cluster that is whole gives no snapshot")
	}
	if result, stored := r.change("snapshot", "restore", group); !stored {
		r.fail(noWayOut, "its snapshot is refused: %s", result.Stderr)
	}
}

// loseQuorum wipes all members but the leader, which has each acknowledged write.
func (r *rig) loseQuorum() {
	r.look()
	leader := slices.IndexFunc(r.db.Instances, func(in api.Instance) bool { return in.Leader })
	if leader < 0 {
		return
	}
	for _, in := range slices.Delete(slices.Clone(r.db.Instances), leader, leader+1) {
		r.wipe(in)
	}
	r.user.Await("why to name the command", func() bool { return slices.Contains(r.remedies(), "recover "+group) })
	r.user.Await("the recovery to be stored", func() bool {
		_, stored := r.change("recover", group)
		return stored
	})
}

// upgrade takes Redis to Valkey, and tries to take etcd three minor versions on.
func (r *rig) upgrade() {
	old, next := r.binary, ""
	if r.server == "redis" {
		next = flavortest.Find(r, "valkey", "valkey-server")
	}
	r.good.size, r.binary = r.db.Size, next
	r.note("the user writes another version")
	r.writeSpec(r.good)
	result, stored := r.change("apply")
	switch {
	case stored && r.isEtcd() && !r.busy:
		r.fail(outage, "etcd 3.4 may go to 3.7: %s", strings.TrimSpace(result.Stderr))
	case !stored || r.isEtcd():
		r.binary = old
		r.writeSpec(r.good)
	}
}
