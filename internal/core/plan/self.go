package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/core/model"
)

// Self is what a controller knows about where it runs. The zero value runs outside all groups.
type Self struct {
	// Own holds the IDs of the instances that it runs in or on, and Beneath those of their hosts.
	Own, Beneath []string
	// Successor says that another controller could take over now.
	Successor bool
	// Busy names a dying group that should be gone before the controller itself goes.
	Busy model.GroupKey
	// Rehearsal says that this is a forecast, in which each handover succeeds at once.
	Rehearsal bool
}

// Holds reports whether the controller would end with the instance.
func (s *Self) Holds(id string) bool {
	return len(s.Own) > 0 && (slices.Contains(s.Own, id) || slices.Contains(s.Beneath, id))
}

func (s *snapshot) isSelf(m *member) bool { return s.in.Self.Holds(m.ID) }

func (g guard) isOwn(m *member) bool { return slices.Contains(g.in.Self.Own, m.ID) }

// own returns the member that the controller runs in or on, or nil.
func (g guard) own() *member {
	for _, m := range g.members {
		if g.isOwn(m) && m.Phase.Life() != model.Dead {
			return m
		}
	}
	return nil
}

// hasSuccessor holds the controller's own instance in service while nobody could finish the work.
func (g guard) hasSuccessor(t takedown) *hold {
	m, self := t.member, &g.in.Self
	switch {
	case len(self.Own) == 0 || t.how == model.Restart && g.g.Stopped:
		return nil
	case m.removeReason == model.ForDestroy && g.noneStays():
		return g.outlivesTeardown(m)
	case !g.isOwn(m) || self.Successor || self.Rehearsal && g.spec.Flavored() && g.hasSurvivor(m):
		return nil
	}
	h := g.blocked(m, model.WaitPlace, "another controller to hand over to, because this one runs on it", say(secondController), (*adviser).giveUp)
	if m.newcomer() { // it has no other step whose deadline could pass
		h.Deadline = g.atStep(m, h.Kind, "").Deadline
	}
	return h
}

// outlivesTeardown holds back those members of a teardown that the controller cannot do without: its
// own, and all of a cluster that it is part of, since that may hold its store.
func (g guard) outlivesTeardown(m *member) *hold {
	own, clustered := g.own(), g.spec.Flavored()
	switch {
	case g.in.Self.Rehearsal || own == nil || !clustered && !g.isOwn(m):
		return nil
	case !clustered && g.anyMember(func(other *member) bool { return !g.isOwn(other) && other.Phase.Life() != model.Dead }):
		return &hold{}
	case !clustered && g.in.Self.Successor:
		return nil
	}
	return g.awaitOutside(nil, own)
}

// awaitOutside is the wait of a teardown that includes the controller.
func (g guard) awaitOutside(subject, own *member) *hold {
	if busy := g.in.Self.Busy; busy != "" {
		h := g.atRest(subject, model.WaitGroup, string(busy)+" to go first, because the controller runs on "+own.Name, seeWhy(busy))
		h.On = busy
		return h
	}
	return g.atRest(subject, model.WaitOutside, "a controller outside it, because this one runs on "+own.Name,
		say("Run the command again on a machine that stays. It takes the records, and finishes from there."))
}

// notItself leaves to another controller each step that would end this one, and asks for that to lead.
func (g guard) notItself(t takedown) *hold {
	m, self := t.member, &g.in.Self
	ending := m.Step == model.GateCleared || m.Step == model.OpStop || m.Step == model.GateStopped || m.Phase.Life() == model.Dying
	if len(self.Own) == 0 || self.Rehearsal || !ending || m.Mode == model.Start {
		return nil
	}
	allGo := g.endsCluster() || m.Mode == model.Teardown && m.Reason == model.ForDestroy
	// A peer that stops without leaving takes a vote from the store.
	takesVote := allGo && m.Mode == model.Teardown && g.spec.Flavored()
	switch {
	case !g.isSelf(m) && (!takesVote || m.Phase.Departed() || g.own() == nil):
		return nil
	case takesVote, allGo && !self.Successor:
		return g.awaitOutside(m, cmp.Or(g.own(), m))
	}
	h := g.atStep(m, model.WaitPlace, "another controller to take over, because this one runs on it")
	if h.yield = self.Successor; !self.Successor {
		h.because("there is none").advise(say(secondController))
	}
	return h
}
