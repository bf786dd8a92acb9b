package valkey

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
)

// fault says why the node does not do its share, or nothing.
func (s *survey) fault(n *node) string {
	switch {
	case n.doubt != nil:
		return n.doubt.Error()
	case !n.up:
		return n.trouble
	case n.loading():
		return "it is loading its data"
	case !n.joined():
		return "it is not a member of the cluster"
	case n.follows != "" && !n.linked() && s.dependent(n):
		return "its primary does not serve"
	case n.follows != "" && !n.linked():
		return "it is not in sync with its primary"
	case n.info["cluster_state"] != "ok" && s.uncovered() == "":
		// With slots uncovered every node says this, and the fault is another's.
		return "it says that the cluster is down"
	}
	return ""
}

// dependent reports whether a node that is up has another to blame for any fault.
func (s *survey) dependent(n *node) bool {
	if !n.up || n.loading() || !n.joined() {
		return false
	}
	if n.follows != "" && !n.linked() {
		primary := s.primaryOf(n)
		return primary == nil || !primary.up || primary.loading()
	}
	// One that the others cannot reach is cut off by itself.
	return n.info["cluster_state"] != "ok" && !slices.ContainsFunc(s.witnesses(), func(w *node) bool {
		return w.info["cluster_state"] == "ok" && w.table[n.id] != nil && w.table[n.id].failed
	})
}

// keep ranks a node for removal: first one that holds nothing, then one of a half-emptied shard.
func (s *survey) keep(n *node) int {
	switch primary := s.primaryOf(n); {
	case primary == nil || !primary.owns():
		return 0
	case s.dwindling(primary):
		return 1
	}
	return 2
}

// shardOf names a node's shard by its first slot, which a failover does not change. One without has none.
func (s *survey) shardOf(n *node) string {
	if primary := s.primaryOf(n); primary != nil && primary.owns() {
		return fmt.Sprint("slot ", primary.slots.list()[0])
	}
	return ""
}

// dwindling reports whether the primary has clearly less than its share of the slots.
func (s *survey) dwindling(primary *node) bool {
	return primary.slots.count()*len(s.owners()) < slotCount*9/10
}

// outage says why the cluster cannot change, or nothing. It takes most primaries to agree on anything.
func (s *survey) outage() string {
	owners := s.owners()
	down := slices.DeleteFunc(slices.Clone(owners), func(n *node) bool { return n.up })
	certain := slices.DeleteFunc(slices.Clone(down), func(n *node) bool { return n.doubt != nil })
	doubted := s.where(func(n *node) bool { return n.doubt != nil })
	switch {
	case len(doubted) > 0 && (len(owners) == 0 || 2*len(down) >= len(owners) && 2*len(certain) < len(owners)):
		return doubted[0].doubt.Error()
	case len(s.witnesses()) == 0 && len(s.nodes) > 0 && !s.nodes[0].up:
		return fmt.Sprintf("no node answers (%s: %s)", s.nodes[0].in.Name, s.nodes[0].trouble)
	case len(owners) == 0:
		return "no node that answers knows of any slots"
	case 2*len(down) >= len(owners):
		return fmt.Sprintf("quorum is lost: %d of %d primaries are down (%s: %s)", len(certain), len(owners), certain[0].in.Name, certain[0].trouble)
	}
	return ""
}

// uncovered says which slots no working member serves, or nothing.
func (s *survey) uncovered() string {
	var served slotSet
	for _, n := range s.owners() {
		if n.doubt != nil {
			return n.doubt.Error()
		}
		if !n.up {
			return fmt.Sprintf("%s is down and has %s", n.in.Name, model.Count(n.slots.count(), "slot"))
		}
		served.addAll(n.slots)
	}
	if missing := slotCount - served.count(); missing > 0 {
		return "no member of the group serves " + model.Count(missing, "slot")
	}
	return ""
}

// discord says what the nodes do not agree on yet, or nothing.
func (s *survey) discord() string {
	witnesses := s.witnesses()
	for _, w := range witnesses {
		for _, n := range witnesses {
			switch e := w.table[n.id]; {
			case e == nil:
				return fmt.Sprintf("%s has not met %s", w.in.Name, n.in.Name)
			case e.follows != n.follows:
				return fmt.Sprintf("%s has not heard of the role of %s", w.in.Name, n.in.Name)
			case e.slots != n.slots:
				return fmt.Sprintf("%s has not heard which slots %s has", w.in.Name, n.in.Name)
			case e.failed:
				return fmt.Sprintf("%s cannot reach %s", w.in.Name, n.in.Name)
			}
		}
	}
	return ""
}

// busy says which node is in the middle of something that must end before the next step, or nothing.
func (s *survey) busy() string {
	for _, n := range s.nodes {
		switch {
		case n.loading():
			return n.in.Name + " is loading its data"
		case slices.ContainsFunc(n.exports, migration.running):
			return n.in.Name + " is moving slots"
		}
	}
	return ""
}

// unsettled says why the data is not all in place with its copies, or nothing. A shard that is short
// of nodes is as replicated as it can be; one whose replica is down or behind is not.
func (s *survey) unsettled(replicas int) string {
	for _, reason := range []string{s.uncovered(), s.busy()} {
		if reason != "" {
			return reason
		}
	}
	if open := s.openSlots(); len(open) > 0 {
		return fmt.Sprintf("slot %d is half moved", open[0].slots[0])
	}
	for _, primary := range s.owners() {
		followers := s.followers(primary)
		behind := slices.DeleteFunc(slices.Clone(followers), (*node).linked)
		if len(behind) > 0 && len(followers)-len(behind) < replicas {
			return fmt.Sprintf("the replica %s of %s: %s", behind[0].in.Name, primary.in.Name, s.fault(behind[0]))
		}
	}
	return s.discord()
}
