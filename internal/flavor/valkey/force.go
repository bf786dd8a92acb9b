package valkey

import (
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
)

// successors returns the replicas that have the data of a primary, and could take over from it.
func (s *survey) successors(n *node) []*node {
	return slices.DeleteFunc(s.followers(n), func(r *node) bool {
		keys, _ := r.info.keys()
		return !r.up || r.in.Forced || keys == 0 && r.info.number("master_link_down_since_seconds") < 0
	})
}

// lostWith says what the cluster would lose if the node went as it is, or nothing.
func (s *survey) lostWith(n *node) string {
	if !s.stillOwns(n) || len(s.successors(n)) > 0 {
		return ""
	}
	slots := model.Count(n.slots.count(), "slot")
	if r := s.stoppedReplica(n, 0); r != nil && !n.up {
		return fmt.Sprintf("%s is down, and its replica %s is stopped: its %s are not served until that is started", n.in.Name, r.in.Name, slots)
	}
	if n.up {
		keys, _ := n.info.keys()
		return fmt.Sprintf("%s has the only copy of %s with %s, which the other nodes would take over empty. Without --force the keys are moved", n.in.Name, slots, model.Count(int(keys), "key"))
	}
	return fmt.Sprintf("%s is down and has the only copy of %s: start it again. With --force the other nodes take those slots over, and their keys are lost", n.in.Name, slots)
}

// forceOut removes a node that was not drained, and needs no quorum. A replica takes over from it if
// there is one, and otherwise the other primaries get its slots, empty. The node keeps its data.
func (f *flavor) forceOut(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	return f.workAlone(ctx, c, func(s *survey) (*step, error) {
		n := s.of(in)
		survivors := slices.DeleteFunc(s.witnesses(), func(w *node) bool { return w == n })
		if len(survivors) == 0 {
			return &step{what: "no other node answers", blocked: true}, nil
		}
		if successors := s.successors(n); s.stillOwns(n) && len(successors) > 0 {
			if n.up && successors[0].linked() && s.outage() == "" {
				return failoverStep(n, successors), nil
			}
			return s.promoteStep(n, successors), nil
		}
		if r := s.stoppedReplica(n, 0); r != nil && s.stillOwns(n) {
			return &step{what: "its replica " + r.in.Name + " is stopped, and has to be started to take over", blocked: true}, nil
		}
		if n.owns() && !s.stillOwns(n) {
			return waitFor("the nodes have not all heard who took over from " + in.Name), nil
		}
		if next := s.detachFrom(n.id); next != nil {
			return next, nil
		}
		if knowers := s.knowers(n.id); len(knowers) > 0 {
			return &step{what: "forget " + in.Name, do: func(ctx context.Context) error {
				// It must not hear that others have its slots, or it would delete their keys.
				for id := range n.table {
					if id != n.id && id != n.follows {
						if err := n.forget(ctx, id); err != nil {
							return err
						}
					}
				}
				if err := forgetStep(knowers, n.id, in.Name).do(ctx); err != nil {
					return err
				}
				return f.claimOrphans(ctx, c, survivors, n)
			}}, nil
		}
		if err := f.claimOrphans(ctx, c, survivors, n); err != nil {
			return nil, err
		}
		return s.introduce(survivors), nil
	})
}

// claimOrphans spreads the slots that no node but the leaver has over the primaries that stay.
func (f *flavor) claimOrphans(ctx context.Context, c *model.Cluster, survivors []*node, leaver *node) error {
	var owned slotSet
	for _, w := range survivors {
		for id, e := range w.table {
			if id != leaver.id {
				owned.addAll(e.slots)
			}
		}
	}
	orphans := owned.missing()
	if len(orphans) == 0 {
		return nil
	}
	takers := slices.DeleteFunc(slices.Clone(survivors), func(w *node) bool { return w.follows != "" || w.in.Forced })
	if slices.ContainsFunc(takers, (*node).owns) {
		takers = slices.DeleteFunc(takers, func(w *node) bool { return !w.owns() })
	}
	if len(takers) == 0 {
		return model.Pendingf("no primary is left to take the slots of %s", leaver.in.Name)
	}
	shares, rest := make([][]int, len(takers)), orphans
	for i, w := range takers { // a slot that was half moved goes where its other keys are
		empty, err := w.emptySlots(ctx, rest)
		if err != nil {
			return err
		}
		shares[i], rest = without(rest, empty), empty
	}
	for i, w := range takers {
		share := slices.Sorted(slices.Values(append(shares[i], rest[i*len(rest)/len(takers):(i+1)*len(rest)/len(takers)]...)))
		if len(share) == 0 {
			continue
		}
		// The higher epoch convinces a node that is down now, and still knows the leaver.
		if err := w.conn.batch(ctx, append([]string{"CLUSTER", "ADDSLOTSRANGE"}, ranges(share)...), []string{"CLUSTER", "BUMPEPOCH"}); err != nil {
			return err
		}
	}
	f.warn(c, "the other nodes have taken over the %s of %s, empty: their keys are lost to the cluster", model.Count(len(orphans), "slot"), leaver.in.Name)
	return nil
}
