package valkey

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

const (
	// catchUpWithin is how soon a replica must have what its primary had, to count as caught up. A
	// failover pauses writes until it has everything.
	catchUpWithin = 300 * time.Millisecond
	// failoverWithin is the time after which the servers give a failover up.
	failoverWithin = 5 * time.Second
)

// Handoff makes a replica the primary of the shard. For a removal the drain does that, since the
// shard may be dissolved instead.
func (f *flavor) Handoff(ctx context.Context, c *model.Cluster, in, _ *model.InstanceInfo) error {
	if in.Phase == model.Draining {
		return nil
	}
	return f.Quiesce(ctx, c, in)
}

// Quiesce holds a primary back until a replica that has caught up has taken over. One without
// replicas stops as it is, and its slots wait for it.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.workAlone(ctx, c, func(s *survey) (*step, error) {
		n := s.of(in)
		if n.trouble == noAnswer && n.owns() && in.Reason != model.ForStop && len(s.failoverTargets(n)) > 0 {
			// It may only be busy. If it hangs, the cluster fails over by itself.
			return &step{what: in.Name + " does not answer, and is still the primary", blocked: true}, nil
		}
		if !n.up || s.outage() != "" {
			return nil, nil
		}
		if !n.owns() {
			return s.demotion(n), nil
		}
		successors := s.failoverTargets(n)
		if len(successors) == 0 {
			return nil, nil
		}
		if back := slices.DeleteFunc(slices.Clone(successors), func(r *node) bool { return r.in.Phase != model.Serving }); len(back) > 0 {
			successors = back
		} else {
			return &step{what: fmt.Sprintf("%s stays the primary until its replica %s has restarted", in.Name, successors[0].in.Name), blocked: true}, nil
		}
		if next := s.finishOpenSlots(); next != nil {
			return next, nil
		}
		if reason := s.discord(); reason != "" {
			return waitFor(reason), nil
		}
		slices.SortStableFunc(successors, func(x, y *node) int { return rank(kit.Going(c, x.in)) - rank(kit.Going(c, y.in)) })
		return failoverStep(n, successors), nil
	})
}

// failoverTargets returns the replicas that a primary must fail over to before it stops.
func (s *survey) failoverTargets(primary *node) []*node {
	return slices.DeleteFunc(s.followers(primary), func(r *node) bool {
		// A stop is an order, and does not wait for a replica that may never return.
		if primary.in.Reason == model.ForStop {
			return r.in.Phase != model.Serving || !r.linked()
		}
		return r.in.Phase != model.Serving && r.in.Phase != model.Restarting
	})
}

// leads reports whether a Handoff has anything to do for the node. The core repeats that call for as
// long as the node leads.
func (s *survey) leads(n *node) bool {
	return n.up && n.owns() && n.in.Phase != model.Draining && len(s.failoverTargets(n)) > 0 && s.outage() == ""
}

// demotion waits while any node would still send clients to n.
func (s *survey) demotion(n *node) *step {
	for _, w := range s.witnesses() {
		if e := w.table[n.id]; e != nil && e.slots != (slotSet{}) {
			return waitFor(fmt.Sprintf("%s has not heard that %s has no slots", w.in.Name, n.in.Name))
		}
	}
	return nil
}

func failoverStep(primary *node, successors []*node) *step {
	return &step{what: "fail over from " + primary.in.Name, do: func(ctx context.Context) error {
		for _, successor := range successors {
			if successor.linked() && !successor.wouldEvict(primary) && successor.caughtUp(ctx, primary) {
				return successor.takeOver(ctx, primary)
			}
		}
		if first := successors[0]; first.wouldEvict(primary) {
			return model.Refusef("the keys of %s do not fit: %s uses %s, and its maxmemory is %s. Raise that, or delete keys",
				primary.in.Name, first.in.Name, mebibytes(first.info.memory()), mebibytes(first.info.number("maxmemory")))
		}
		return model.Pendingf("%s stays the primary until its replica %s has caught up", primary.in.Name, successors[0].in.Name)
	}}
}

// wouldEvict reports whether a replica has more than its limit, and that is lower than its primary's.
// It ignores the limit only while it is a replica.
func (n *node) wouldEvict(primary *node) bool {
	own, theirs := n.info.number("maxmemory"), primary.info.number("maxmemory")
	return own > 0 && (theirs == 0 || own < theirs) && n.info.memory() > own
}

func (n *node) caughtUp(ctx context.Context, primary *node) bool {
	now, err := primary.replication(ctx)
	return err == nil && n.await(ctx, catchUpWithin, func(i info) bool {
		return i["master_replid"] == now["master_replid"] && i.number("slave_repl_offset") >= now.number("master_repl_offset")
	})
}

// takeOver uses the failover that loses nothing: the primary pauses writes until the replica has all.
func (n *node) takeOver(ctx context.Context, primary *node) error {
	if err := n.outrank(ctx); err != nil {
		return err
	}
	if err := n.conn.cluster(ctx, "FAILOVER"); err != nil {
		return err
	}
	if !primary.await(ctx, failoverWithin, func(i info) bool { return i["role"] != "master" }) {
		return model.Pendingf("%s has not taken over from %s yet", n.in.Name, primary.in.Name)
	}
	return primary.outrank(ctx)
}

func (n *node) replication(ctx context.Context) (info, error) {
	text, err := n.conn.ask(ctx, probeTimeout, []string{"INFO", "replication"})[0].ToString()
	return parseInfo(text), err
}

// await reports whether the node's replication comes to the state in time.
func (n *node) await(ctx context.Context, limit time.Duration, reached func(info) bool) bool {
	for began := time.Now(); ; {
		if i, err := n.replication(ctx); err == nil && reached(i) {
			return true
		}
		if time.Since(began) > limit || sleep.For(ctx, pace) != nil {
			return false
		}
	}
}

// detach turns a replica into an empty primary. Before Valkey 9 that takes a reset, after which
// the node must meet the others again.
func (n *node) detach(ctx context.Context) error {
	if n.info.movesAtomically() && n.conn.cluster(ctx, "REPLICATE", "NO", "ONE") == nil {
		return nil
	}
	return n.conn.cluster(ctx, "RESET", "SOFT")
}
