package engine

import (
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// self is where the controller runs.
type self struct {
	plan.Self
	// groups are those of its own instances and of their hosts.
	groups []*plan.Group
	// voters are the instances that other controllers' members of the store would end with.
	voters []string
	// stale says that records have come or gone since the rest was worked out.
	stale bool
}

// SetSelf says which instances this controller runs in or on, and whether another could take over
// now. The engine takes those, and the hosts beneath them, last, and never stops them. It asks for
// a handover through Batch.Yield, or, where a whole group goes, waits with model.WaitOutside.
func (e *Engine) SetSelf(instanceIDs []string, hasSuccessor bool) {
	if slices.Equal(instanceIDs, e.self.Own) && hasSuccessor == e.self.Successor {
		return
	}
	e.markSelf()
	e.self.Own, e.self.Successor = slices.Clone(instanceIDs), hasSuccessor
	e.locateSelf()
	e.markSelf()
}

// SetVoters names the instances that other controllers' members of the embedded store would end with.
// The removal of one takes that member out of the store first.
func (e *Engine) SetVoters(instanceIDs []string) { e.self.voters = instanceIDs }

// HoldsVoter reports whether SetVoters has named the instance.
func (e *Engine) HoldsVoter(id string) bool { return slices.Contains(e.self.voters, id) }

func (e *Engine) markSelf() {
	for _, g := range e.self.groups {
		e.agenda.mark(g.Group.Key)
	}
}

// locateSelf finds the groups and hosts of the controller's own instances.
func (e *Engine) locateSelf() {
	s := &e.self
	s.groups, s.Beneath, s.stale = nil, nil, false
	if len(s.Own) == 0 {
		return
	}
	for _, g := range e.Groups() {
		for _, id := range s.Own {
			for in, at := g.Find(id), g; in != nil; in, at = at.HostOf(in) {
				if s.groups = append(s.groups, at); in.ID != id {
					s.Beneath = append(s.Beneath, in.ID)
				}
			}
		}
	}
}

// selfFor returns what the planner of a group must know about the controller.
func (e *Engine) selfFor(g *plan.Group) plan.Self {
	if e.self.stale {
		e.locateSelf()
	}
	if !slices.Contains(e.self.groups, g) {
		return plan.Self{}
	}
	known := e.self.Self
	if g.Group.Size() > 0 {
		return known
	}
	for _, other := range e.Groups() {
		if other.Group.Life != model.Alive && other.Status.Outcome == "" && !slices.ContainsFunc(e.self.groups, restsOn(other)) {
			known.Busy = other.Group.Key
			break
		}
	}
	return known
}

// restsOn returns a test of whether a group is base, or depends on it at any depth.
func restsOn(base *plan.Group) func(*plan.Group) bool {
	var rests func(*plan.Group) bool
	rests = func(g *plan.Group) bool { return g == base || slices.ContainsFunc(g.Needs, rests) }
	return rests
}

// checkStop refuses to switch off a whole group that the controller runs on.
func (e *Engine) checkStop(g *plan.Group) error {
	if e.selfFor(g).Own == nil {
		return nil
	}
	return errorf(Unsafe, "the controller runs on %s, so nothing could start that again; stop the other groups by name", g.Group.Key)
}
