package valkey

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// A primary that returns is copied by its replicas. This file keeps it from doing so with less than they have.

// logSearched is how much of the end of a log is searched for a replica's last command.
const logSearched = 128 << 10

// servedWithout reports whether another node that is up has the data of n, if there is any.
func (s *survey) servedWithout(n *node) bool {
	if primary := s.primaryOf(n); primary != n {
		return primary != nil && primary.up
	}
	return len(s.witnesses()) > 0 && !s.stillOwns(n)
}

// stillOwns reports whether a silent node has slots that no other has taken over.
func (s *survey) stillOwns(n *node) bool {
	slots := n.slots.list()
	return n.owns() && !slices.ContainsFunc(s.witnesses(), func(w *node) bool { return w != n && w.owns() && w.slots.has(slots[0]) })
}

// handOverFirst returns the step toward a replica taking over from a primary that is down, or nil if
// none has more than the primary would.
func (f *flavor) handOverFirst(ctx context.Context, s *survey, n *node, st *start) *step {
	hold := func(r *node, reason string) *step {
		return &step{blocked: true, what: fmt.Sprintf(
			"it would return without its last writes, and %s may have them (%s). If that node is lost too: ebb remove %s --force", r.in.Name, reason, r.in.Path())}
	}
	if len(s.witnesses()) == 0 && f.Replicas > 0 && !st.Logs {
		if doubted := s.where(func(r *node) bool { return r != n && (r.doubt != nil || r.loading()) && r.joined() }); len(doubted) > 0 {
			return hold(doubted[0], s.fault(doubted[0]))
		}
	}
	if r := s.stoppedReplica(n, st.writtenAt()); r != nil && (s.stillOwns(n) || len(s.witnesses()) == 0) {
		return hold(r, "it was stopped, and has to be started first")
	}
	if !s.stillOwns(n) {
		return nil
	}
	followers := slices.DeleteFunc(s.followers(n), func(r *node) bool { return !r.joined() || r.in.Forced })
	empty := st.has != nil && !st.has.loadable(st.storage)
	ahead := slices.DeleteFunc(slices.Clone(followers), func(r *node) bool {
		keys, _ := r.info.keys()
		lostLink := r.info.number("master_link_down_since_seconds") // -1 if it has had none since its own start
		switch {
		case r.table == nil || r.loading():
			return true
		case empty:
			return keys == 0 && lostLink < 0
		case lostLink < 0:
			return keys == 0 || !st.isBehindFilesOf(ctx, r)
		}
		// One that was cut off before the primary last wrote its files is the one that is behind.
		return st.has != nil && st.has.now-lostLink+2 < max(st.has.logAt, st.has.snapshotAt)
	})
	if len(ahead) > 0 {
		return s.promoteStep(n, ahead)
	}
	for _, r := range followers {
		if r.loading() || (r.doubt != nil || r.trouble == noAnswer) && (empty || !st.Logs) {
			return hold(r, s.fault(r))
		}
	}
	return nil
}

// stoppedReplica returns a replica of n that is down, and saved its keys at a planned stop since a time.
func (s *survey) stoppedReplica(n *node, since int64) *node {
	for _, r := range s.nodes {
		held, _ := noteOf(r.in) // one that cannot be read holds that node's own start
		if held != nil && (!r.up || r.loading()) && r.joined() && !r.in.Forced && held.Follows == n.id && held.Keys > 0 && since <= held.At {
			return r
		}
	}
	return nil
}

// writtenAt is the time of the file that the node would load, or 0.
func (st *start) writtenAt() int64 {
	switch {
	case st.has == nil:
		return 0
	case st.Logs:
		return st.has.logAt
	}
	return st.has.snapshotAt
}

// isBehindFilesOf reports whether a replica has started from files with more than the node's.
func (st *start) isBehindFilesOf(ctx context.Context, r *node) bool {
	if st.has == nil || st.Logs {
		return false
	}
	if st.has.history != "" && st.has.history == r.info["master_replid"] {
		return r.info.number("master_repl_offset") > st.has.offset
	}
	theirs, err := st.folderOf(r).inspect(ctx)
	return err == nil && theirs.now-max(theirs.snapshotAt, theirs.logAt) <= st.has.now-st.has.snapshotAt
}

func (st *start) folderOf(r *node) folder { return folder{r.storage(defaultStorage()), st.c, r.in, ""} }

// missesWrites reports whether a replica has logged a command that the node's log lacks, as when that
// was turned off at run time, or cut short. A replica only ever lags, so a whole log has its last one.
func (st *start) missesWrites(ctx context.Context, s *survey, n *node) bool {
	followers := slices.DeleteFunc(s.followers(n), func(r *node) bool { return r.table == nil || r.loading() })
	if st.has == nil || len(followers) == 0 || !s.stillOwns(n) {
		return false
	}
	own, err := st.run(ctx, "tail", strconv.Itoa(logSearched))
	return err == nil && slices.ContainsFunc(followers, func(r *node) bool {
		theirs, err := st.folderOf(r).run(ctx, "tail", "256")
		last := theirs[strings.LastIndex(theirs, "\n*")+1:]
		if err != nil || r.info["aof_enabled"] != "1" || strings.Contains(own, last) {
			return false
		}
		if len(own) < logSearched {
			return true
		}
		// It may be further back than was searched, unless the replica's log was written later.
		has, err := st.folderOf(r).inspect(ctx)
		return err == nil && has.now-has.logAt+2 < st.has.now-st.has.logAt
	})
}

// promoteStep makes the most advanced of the replicas take over from a primary that is down. Where too
// few primaries are left to vote on it, it does so without a vote.
func (s *survey) promoteStep(primary *node, replicas []*node) *step {
	successor := slices.MaxFunc(replicas, func(x, y *node) int {
		return int(x.info.number("slave_repl_offset") - y.info.number("slave_repl_offset"))
	})
	how, others := "TAKEOVER", s.where(func(n *node) bool { return n != primary && n.owns() })
	if voters := s.where(func(n *node) bool { return n.owns() && n.up }); 2*len(voters) > len(others)+1 {
		how = "FORCE"
	}
	what := fmt.Sprintf("its replica %s has to take over first", successor.in.Name)
	return &step{what: what, do: func(ctx context.Context) error {
		if err := successor.outrank(ctx); err != nil {
			return err
		}
		// One that is a primary by now was elected by the cluster.
		if err := successor.conn.cluster(ctx, "FAILOVER", how); err != nil && !said(err, "to a replica") {
			return err
		}
		if !successor.await(ctx, failoverWithin, func(i info) bool { return i["role"] == "master" }) {
			return model.Pendingf("%s has not taken over from %s yet", successor.in.Name, primary.in.Name)
		}
		return nil
	}}
}
