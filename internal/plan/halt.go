package plan

import (
	"maps"

	"example.com/ebb/internal/model"
)

// fail notes the first reason to stop. Plan then drops the rest of the pass.
func (p *planner) fail(w model.Wait) {
	// The budget is short where there is no place for a replacement, and the place is what to mend.
	deeper := p.failure != nil && p.failure.Kind == model.WaitBudget && w.Kind == model.WaitPlace
	if (p.failure == nil || deeper) && p.g.Halt == nil {
		p.failure = &w
	}
}

// giveUp rolls a failed update back if the spec asks for that, and otherwise halts the group.
// Later passes undo what can be undone.
func (p *planner) giveUp(w model.Wait) {
	reason := w.Subject + " " + w.For
	if !w.Deadline.IsZero() {
		reason = w.Subject + " waited for " + w.For + ", and made no progress for " + p.spec.Deadline.String()
	}
	if w.Detail != "" {
		reason += ": " + w.Detail
	}
	if p.g.Halt != nil { // an illegal move: the halt stays as it is
		p.count()
		p.sumUpHalted()
		p.out.Status.Outcome, p.out.Status.Reason = model.ChangeHalted, reason
		return
	}
	g := p.editGroup()
	g.Step, g.RemoveMember = "", ""
	if len(w.Remedies) == 0 {
		w.Remedies = model.Remedies{p.resume("Go on without that")}
	}
	p.out.Status = Status{State: model.Halted, Reason: reason, Waits: []model.Wait{w}}
	if good := g.Good; good != nil && good.Revision != p.spec.Revision && p.spec.Update.OnFailure == "rollback" && g.Life == model.Alive && !p.in.Forecast {
		SetSpec(g, good)
		g.Rollout.RolledBack, g.Edited, g.Rollout.PastCanary, g.Rollout.Prepared = reason, p.now, true, true
		p.out.Status.State = model.Working
		p.out.Status.Waits[0] = p.restWait(model.WaitTime, "its rollback to begin", noneNeeded())
		p.event(model.EventWarning, "", "rolling back to revision "+good.Revision+": "+reason)
		return
	}
	g.Halt = &model.Halt{At: p.now, Reason: reason, Kind: w.Kind}
	if w.Kind == model.WaitData || w.Kind == model.WaitPlace {
		g.Halt.Remedies = w.Remedies
	}
	if w.Subject != string(g.Key) {
		g.Halt.Subject = w.Subject
	}
	if g.Life == model.Alive {
		g.Halt.Size = p.inService()
	}
	p.event(model.EventHalt, "", "halted: "+reason)
}

// inService returns the size that a halted shrink falls back to: the members that serve or will
// again, not counting the growth of an update.
func (p *planner) inService() int {
	n := 0
	for _, m := range p.members {
		if m.Reached == model.Served && m.Phase.Life() == model.Alive && m.Number > p.g.ClearUpTo {
			n++
		}
	}
	if p.g.Good != nil && p.rolling() {
		n = min(n, max(p.g.Good.Size, p.spec.Size))
	}
	return n
}

// SetSpec gives a group's record a new spec, and keeps the old one for the instances that have it.
func SetSpec(g *model.Group, spec *model.GroupSpec) {
	if spec.Equal(g.Good) {
		spec = g.Good // so that comparing the pointers is enough
	}
	if g.Spec != nil && g.Spec.Revision != spec.Revision {
		g.Older = maps.Clone(g.Older)
		if g.Older == nil {
			g.Older = map[string]*model.GroupSpec{}
		}
		g.Older[g.Spec.Revision] = g.Spec
		delete(g.Older, spec.Revision)
		g.Rollout.PastCanary = false
	}
	g.Spec = spec
}
