package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/model"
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

func (p *planner) isSelf(m *member) bool { return p.in.Self.Holds(m.ID) }

func (p *planner) isOwn(m *member) bool { return slices.Contains(p.in.Self.Own, m.ID) }

// own returns the member that the controller runs in or on, or nil.
func (p *planner) own() *member {
	for _, m := range p.members {
		if p.isOwn(m) && m.Phase.Life() != model.Dead {
			return m
		}
	}
	return nil
}

// selfLast moves the controller's own instances to the end.
func (p *planner) selfLast(ms []*member) {
	if len(p.in.Self.Own) > 0 {
		slices.SortStableFunc(ms, func(a, b *member) int { return rankOf(p.isSelf(a)) - rankOf(p.isSelf(b)) })
	}
}

func rankOf(later bool) int {
	if later {
		return 1
	}
	return 0
}

// mayTakeSelf holds the controller's own instance in service while nobody could finish the work.
func (p *planner) mayTakeSelf(m *member) *model.Wait {
	self := &p.in.Self
	if !p.isOwn(m) || self.Successor || self.Rehearsal && p.spec.Flavored() && p.hasSurvivor(m) {
		return nil
	}
	const what = "another controller to hand over to, because this one runs on it"
	w := p.blocked(m, model.WaitPlace, what, "", append(model.Remedies{model.Advice("Start a second controller.")}, p.giveUpChange()...)...)
	if m.Reached < model.Served { // a doomed newcomer has no other step whose deadline could pass
		w.Deadline = p.stepWait(m, w.Kind, what).Deadline
	}
	return w
}

// mayEndWhole holds back those members of a group that goes whole which the controller cannot do
// without: its own, and all of a cluster that it is part of, since that may hold its store.
func (p *planner) mayEndWhole(m *member) (*model.Wait, bool) {
	self := &p.in.Self
	if len(self.Own) == 0 || self.Rehearsal {
		return nil, true
	}
	own, clustered := p.own(), p.spec.Flavored()
	switch {
	case own == nil || !clustered && !p.isOwn(m):
		return nil, true
	case !clustered && slices.ContainsFunc(p.members, func(other *member) bool { return !p.isOwn(other) && other.Phase.Life() != model.Dead }):
		return nil, false
	case !clustered && self.Successor:
		return nil, true
	}
	w := p.awaitOutside(own)
	if slices.ContainsFunc(p.out.Status.Waits, func(other model.Wait) bool { return other.For == w.For }) {
		return nil, false
	}
	return &w, false
}

// awaitOutside is the wait of a group that goes whole and holds the controller.
func (p *planner) awaitOutside(own *member) model.Wait {
	if busy := p.in.Self.Busy; busy != "" {
		w := p.restWait(model.WaitGroup, string(busy)+" to go first, because the controller runs on "+own.Name, seeWhy(busy))
		w.On = busy
		return w
	}
	return p.restWait(model.WaitOutside, "a controller outside it, because this one runs on "+own.Name,
		model.Advice("Run the command again on a machine that stays. It takes the records, and finishes from there."))
}

// endsSelf reports whether the instance's step is one that its own controller must leave to another.
func (p *planner) endsSelf(m *member) bool {
	if len(p.in.Self.Own) == 0 || p.in.Self.Rehearsal {
		return false
	}
	// A peer that stops without leaving takes a vote from the store.
	if peer := m.Mode == model.Teardown && m.Reason == model.ForDestroy && p.spec.Flavored() && !m.Phase.Departed() && p.own() != nil; !peer && !p.isSelf(m) {
		return false
	}
	return m.Step == model.GateCleared || m.Step == model.OpStop || m.Step == model.GateStopped || m.Phase.Life() == model.Dying
}

// handOver holds the controller's own instance, and asks for another controller to lead.
func (p *planner) handOver(m *member) progress {
	self := &p.in.Self
	if m.Mode == model.Teardown && m.Reason == model.ForDestroy && (p.spec.Flavored() || !self.Successor) {
		w := p.awaitOutside(cmp.Or(p.own(), m))
		w.Subject = m.Name
		p.wait(w)
		return held
	}
	w := p.stepWait(m, model.WaitPlace, "another controller to take over, because this one runs on it")
	if p.out.Yield = p.out.Yield || self.Successor; !self.Successor {
		w.Detail, w.Remedies = "there is none", model.Remedies{model.Advice("Start a second controller.")}
	}
	p.wait(w)
	return held
}
