package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// wait records a wait, and fails the group if its deadline has passed.
func (p *planner) wait(w model.Wait) {
	switch {
	case w.Deadline.IsZero():
	case w.Deadline.After(p.now):
		p.wakeAt(w.Deadline)
	default:
		p.fail(w)
	}
	s := &p.out.Status
	s.timed, s.deferred = s.timed || !w.Deadline.IsZero(), s.deferred || w.On != ""
	if len(s.Waits) < maxWaits {
		s.Waits = append(s.Waits, w)
	} else {
		s.MoreWaits++
	}
}

// clockStart returns when the clock of a step began. A takeover or an answer restarts it.
func (p *planner) clockStart(t time.Time) time.Time { return latest(t, p.in.Started, p.g.Edited) }

// stepWait is the wait of a step under way. Only a group that has halted already gives it no
// deadline, and an afterStart hook that follows a crash, which is no part of a change.
func (p *planner) stepWait(m *member, kind model.WaitKind, what string) model.Wait {
	w := model.Wait{Kind: kind, Subject: m.Name, For: what, Since: m.StepAt}
	if p.g.Halt == nil && m.Phase != model.Serving {
		w.Deadline = p.clockStart(m.StepAt).Add(p.spec.Deadline.Std())
	}
	if m.Step == model.OpDrain {
		w.Since = m.Since
	}
	if m.Phase.Life() == model.Dying || p.g.Life != model.Alive || m.Mode == model.Undo {
		w.Remedies = append(model.Remedies{fixCause()}, p.force(m, "Skip the step")...)
	} else {
		w.Remedies = append(model.Remedies{fixCause()}, p.giveUpChange()...)
	}
	return w
}

// restWait is a wait of the group that has no deadline.
func (p *planner) restWait(kind model.WaitKind, what string, remedies ...model.Remedy) model.Wait {
	return model.Wait{Kind: kind, Subject: string(p.g.Key), For: what, Since: latest(p.g.Edited, p.facts.Moved), Remedies: remedies}
}

// blocked is the wait of work that cannot begin. While other steps are under way, theirs is the
// deadline. A repair that cannot begin has none: the group rests as degraded.
func (p *planner) blocked(m *member, kind model.WaitKind, what, detail string, remedies ...model.Remedy) *model.Wait {
	w := p.restWait(kind, what, remedies...)
	w.Detail = detail
	if m != nil {
		w.Subject = m.Name
	}
	if needs := p.awaitNeeds(); needs != nil && p.wanting > 0 {
		w.On = needs.On // its replacements cannot come yet, which is no fault of this group
	} else if p.asked(m) && !slices.ContainsFunc(p.members, moving) {
		if p.in.Group.Status.Idle() {
			w.Since = p.now // the work is new, as when a host asks its guests to go
		}
		w.Deadline = p.clockStart(w.Since).Add(p.spec.Deadline.Std())
	}
	return &w
}

// asked reports whether work on an instance, or the group's growth, is more than a repair.
func (p *planner) asked(m *member) bool {
	if m != nil {
		// A repair that cannot begin also holds up whatever is next in line.
		return m.fate != model.ForRepair || slices.ContainsFunc(p.members, func(m *member) bool { return m.fate != "" && m.fate != model.ForRepair })
	}
	return len(p.g.Changes) > 0 || p.g.Good != p.spec
}

// moving reports whether the instance has a step under way that has a deadline of its own.
func moving(m *member) bool {
	switch m.Phase {
	case model.Serving:
		return m.Proving && m.fate == "" && m.itch == ""
	case model.Stopped, model.Cleaning, model.Removed:
		return false
	default:
		return true
	}
}
