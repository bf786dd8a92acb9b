package plan

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

// giveUp rolls a failed update back if the spec asks for that, and otherwise halts the group.
// Later passes undo what can be undone.
func (p *pass) giveUp(w model.Wait) Output {
	reason := w.Subject + " " + w.For
	if !w.Deadline.IsZero() {
		var step model.Op
		if i := slices.IndexFunc(p.members, func(m *member) bool { return m.Name == w.Subject }); i >= 0 {
			step = p.members[i].Step
		}
		span := "for " + p.spec.DeadlineOf(step).String()
		if w.Deadline.Equal(p.windowDeadline(w.Since)) {
			span = "in its window"
		}
		reason = w.Subject + " waited for " + w.For + ", and made no progress " + span
	}
	if w.Detail != "" {
		reason += ": " + w.Detail
	}
	g := p.editGroup()
	g.Step, g.RemoveMember = "", ""
	if len(w.Remedies) == 0 {
		w.Remedies = model.Remedies{model.Ebb("Go on without that", "resume", string(g.Key))}
	}
	p.out.Status = Status{State: model.Halted, Reason: reason, Waits: []model.Wait{w}}
	if good := g.Good; p.in.RollsBack {
		g.SetSpec(good)
		g.Rollout.RolledBack, g.Rollout.PastCanary, g.Rollout.Prepared, g.Rollout.InWindow, g.Edited = reason, true, true, nil, p.now
		if g.Agreed != nil { // those that were to go now stay, and what the change has made may go
			g.Agreed = new(*g.Agreed)
			g.Agreed.Remove = nil
		}
		p.out.Status.State = model.Working
		p.out.Status.Waits[0] = (&adviser{snapshot: p.snapshot}).wait(p.atRest(nil, model.WaitTime, "its rollback to begin", noneNeeded))
		p.event(model.EventWarning, "", "rolling back to revision "+good.Revision+": "+reason)
		return p.finish()
	}
	g.Halt = &model.Halt{At: p.now, Reason: reason, Kind: w.Kind, On: w.On}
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
	return p.finish()
}

// inService returns the size that a halted shrink falls back to: the members that serve or will
// again, not counting the growth of an update.
func (p *pass) inService() int {
	n := 0
	for _, m := range p.members {
		if m.inCluster() && m.Number > p.g.ClearUpTo {
			n++
		}
	}
	if p.g.Good != nil && p.rolling() {
		n = min(n, max(p.g.Good.Size, p.spec.Size))
	}
	return n
}
