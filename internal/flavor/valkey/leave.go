package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// CanLeave refuses if the leavers' keys have nowhere to go, or would not fit there.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()
	n := s.of(in)
	if n.doubt != nil && n.owns() && !in.Forced && len(s.followers(n)) == 0 {
		return model.Pendingf("%v", n.doubt)
	}
	if lost := s.lostWith(n); lost != "" && (in.Forced || !n.up) {
		return model.Refusef("%s", lost)
	}
	if reason := s.outage(); reason != "" {
		return model.Pendingf("%s", reason)
	}
	g := f.drainingGoal(c, s, func(n *node) bool { return n.in.ID == in.ID || kit.Going(c, n.in) })
	if reason := s.trapped(g, n); reason != "" {
		return model.Refusef("%s", reason)
	}
	if s.idle(n) || in.Forced {
		return nil
	}
	_, err = s.fit(ctx, s.arrange(g).moves(), true)
	return err
}

// trapped says why the node's keys cannot be saved, or nothing.
func (s *survey) trapped(g goal, n *node) string {
	switch {
	case g.shards == 0:
		return "no working node would be left to hold the keys"
	case !n.up:
		return s.lostWith(n)
	}
	return ""
}

// idle reports whether the node has no part in any shard with slots, by the word of every node.
// Its keys say nothing: an emptied primary may have become a replica and filled up again.
func (s *survey) idle(n *node) bool {
	primary := s.primaryOf(n)
	open := slices.ContainsFunc(s.openSlots(), func(m move) bool { return m.from == n || m.to == n })
	return !n.owns() && !open && s.demotion(n) == nil && (primary == nil || !primary.owns()) && (s.busy() == "" || n.id == "")
}

// Drain rearranges the cluster without the leaver, and counts the slots and replicas still to move.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	if c.ID == "" {
		return 0, nil
	}
	var remaining int
	var last *step
	err := f.workAlone(ctx, c, func(s *survey) (*step, error) {
		n := s.of(in)
		if s.outage() == "" && s.idle(n) {
			return nil, nil
		}
		g := f.drainingGoal(c, s, func(other *node) bool { return other == n || other.in.Phase == model.Draining })
		if reason := s.trapped(g, n); reason != "" {
			return nil, errors.New(reason)
		}
		if last = s.next(g); last == nil && n.owns() {
			return nil, fmt.Errorf("no node can take the slots of %s", in.Name)
		}
		remaining = s.remaining(g, n)
		return last, nil
	})
	var pending *model.PendingError
	if errors.As(err, &pending) && last != nil && !last.blocked && last.what == pending.Reason {
		return int64(remaining), nil
	}
	return 0, err
}

func (s *survey) remaining(g goal, leaver *node) int {
	a := s.arrange(g)
	count := countSlots(a.moves())
	if slices.Contains(a.primaries, leaver) {
		count += leaver.slots.count()
	}
	for _, n := range a.replicas {
		count += rank(n.follows != a.primaryOf[n].id || !n.linked())
	}
	return max(1, count)
}

// Undrain closes the slots that the drain left open. Tend gives the node a part again.
func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, _ *model.InstanceInfo) error {
	return f.workAlone(ctx, c, func(s *survey) (*step, error) {
		next := s.finishOpenSlots()
		// An end that is only busy will answer again. One that is down may need this node's return first.
		if next != nil && next.blocked && !slices.ContainsFunc(s.nodes, func(n *node) bool { return n.trouble == noAnswer }) {
			return nil, nil
		}
		return next, nil
	})
}

// Leave resets the node and has the others forget it. They ban it for a minute only, after which
// one that still knew them would come back.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	if in.Forced {
		return f.forceOut(ctx, c, in)
	}
	forgot := false
	return f.workAlone(ctx, c, func(s *survey) (*step, error) {
		n := s.of(in)
		if next := cmp.Or(s.mayForget(n), s.detachFrom(n.id)); next != nil {
			return next, nil
		}
		knowers := s.knowers(n.id)
		if len(n.table) > 1 && slices.ContainsFunc(s.witnesses(), func(w *node) bool { return n.table[w.id] != nil }) {
			return &step{what: "reset " + in.Name, do: func(ctx context.Context) error { return n.conn.cluster(ctx, "RESET", "SOFT") }}, nil
		}
		if len(knowers) > 0 {
			forgot = true
			return forgetStep(knowers, n.id, in.Name), nil
		}
		if reason := s.mayReappear(n); reason != "" {
			return waitFor(reason), nil
		}
		if forgot && s.listsUnasked() {
			// A node that started during this call may have heard of the leaver. The next call is told of it.
			return nil, model.Pendingf("checking that no new node has heard of %s", in.Name)
		}
		return s.introduce(slices.DeleteFunc(s.witnesses(), func(w *node) bool { return w == n })), nil
	})
}

// detachFrom returns a step while a member follows the node with this ID: none forgets its own primary.
func (s *survey) detachFrom(id string) *step {
	for _, n := range s.nodes {
		if n.table != nil && id != "" && n.follows == id {
			return &step{what: "detach " + n.in.Name, do: n.detach}
		}
	}
	return nil
}

func forgetStep(knowers []*node, id, name string) *step {
	return &step{what: "forget " + name, do: func(ctx context.Context) error {
		return errors.Join(layout.Each(knowers, func(w *node) error { return w.forget(ctx, id) })...)
	}}
}

func (n *node) forget(ctx context.Context, id string) error {
	if err := n.conn.cluster(ctx, "FORGET", id); !said(err, "Unknown node") {
		return err
	}
	return nil
}

// mayForget holds a leave back unless the members can vouch that the node has no slots, and no copy
// that its shard may need. A reset empties a replica.
func (s *survey) mayForget(n *node) *step {
	if reason := s.outage(); reason != "" {
		return &step{what: reason, blocked: true}
	}
	if n.owns() {
		return &step{what: fmt.Sprintf("%s still has %s", n.in.Name, model.Count(n.slots.count(), "slot")), blocked: true}
	}
	if primary := s.primaryOf(n); primary != nil && primary.owns() && !primary.up {
		return &step{what: fmt.Sprintf("%s has a copy of the keys of %s, which is down", n.in.Name, primary.in.Name), blocked: true}
	}
	if reason := s.busy(); reason != "" {
		return waitFor(reason)
	}
	return s.demotion(n)
}

// knowers returns the other nodes that list the one with this ID.
func (s *survey) knowers(id string) []*node {
	return s.where(func(w *node) bool { return w.id != id && w.table[id] != nil })
}

// HasLeft is done when no node that answers lists the leaver.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()
	n := s.of(in)
	if next := s.mayForget(n); next != nil {
		return model.Pendingf("%s", next.what)
	}
	if knowers := s.knowers(n.id); len(knowers) > 0 {
		return model.Pendingf("%s still lists %s", knowers[0].in.Name, in.Name)
	}
	return nil
}
