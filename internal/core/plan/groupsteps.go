package plan

import (
	"strings"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// The steps here concern a group as a whole. Those that return a bool report whether they are under
// way, in which case no instance may begin anything.

// groupStep records and makes a call for the whole group.
func (p *pass) groupStep(op model.Op, what string, progressed time.Time) {
	if p.g.Step != op {
		p.editGroup().Step, p.editGroup().StepAt = op, p.now
	}
	try := p.facts.Tries.Since(op, p.g.StepAt)
	h := p.atRest(nil, model.WaitCall, what, fixCause, (*adviser).giveUp).attempts(try).work()
	if h.Since, h.Deadline = p.g.StepAt, p.deadline(model.Latest(p.g.StepAt, progressed)); strings.Contains(what, h.Detail) {
		h.Detail = ""
	}
	if p.facts.Tries.Busy() == nil {
		p.attempt(h, try, model.Call{Op: op, Leavers: p.goingOrAbout()})
	}
	p.hold(h)
}

// groupTry returns the attempt at the group's present step, if that is op and it began at or after t.
func (s *snapshot) groupTry(op model.Op, t time.Time) *facts.Try {
	if s.g.Step != op {
		return nil
	}
	return s.facts.Tries.Since(op, model.Latest(s.g.StepAt, t))
}

// prepareChange runs beforeChange once, ahead of the first step that a person's change takes on an
// instance in service.
func (p *pass) prepareChange() bool {
	touches := func(m *member) bool {
		return m.serving() && !p.forced(m) && (m.removeReason != "" && m.removeReason != model.ForRepair || m.restartReason != "" && m.restartReason != model.ForStop)
	}
	switch {
	case !p.spec.HasHook(model.OpBeforeChange) || p.g.Rollout.Prepared || !p.anyMember(touches):
	case p.g.Life != model.Alive && p.awaitDependants() != nil:
	case p.groupTry(model.OpBeforeChange, time.Time{}).Done():
		p.editGroup().Rollout.Prepared, p.editGroup().Step = true, ""
	default:
		p.groupStep(model.OpBeforeChange, "the beforeChange hook", time.Time{})
		return true
	}
	return false
}

// beginChore has the flavor do its chore while no instance is changing phase. A halted group does
// only one that undoes something.
func (p *pass) beginChore() bool {
	t, view := &p.tally, p.view()
	due := p.g.Halt == nil && t.coming+t.leaving+t.restarting == 0 || p.g.Halt != nil && view.ChoreKind == model.ChoreUndoes
	if view.Chore == "" || !due || p.choreWaits(model.ChoreUpkeep) || p.choreWaits(model.ChoreSettings) || p.g.Stopped || p.g.Size() == 0 || !view.Available {
		if p.g.Step == model.OpTend {
			p.editGroup().Step = ""
		}
		return false
	}
	since := t.lastMove
	if try := p.facts.Tries.Find(model.OpTend, ""); try != nil {
		since = model.Latest(since, try.Ended)
	}
	if p.observedSince(since) {
		p.groupStep(model.OpTend, "the cluster to "+view.Chore, p.facts.ChoreSince)
	} else {
		p.hold((&hold{working: true}).observe(since))
	}
	return true
}

// finishChore waits for the flavor's chore, and cancels it for a teardown or for force.
func (p *pass) finishChore() bool {
	try := p.facts.Tries.Busy()
	if try == nil || try.Op != model.OpTend {
		return false
	}
	if p.endsCluster() || p.anyMember(func(m *member) bool { return m.removeReason != "" && p.forced(m) }) {
		p.cancel(try)
	}
	p.groupStep(model.OpTend, "the cluster to "+p.facts.View.Chore, p.facts.ChoreSince)
	return true
}

// removeStray carries out a person's order to remove a member.
func (p *pass) removeStray() bool {
	switch id, try := p.g.RemoveMember, p.groupTry(model.OpRemoveStray, p.g.Edited); {
	case id == "" || p.endsCluster():
		return false
	case !p.anyMember((*member).inCluster):
		p.editGroup().RemoveMember = "" // the cluster has gone
		return false
	case try.Done() && p.observedSince(try.Ended):
		p.editGroup().RemoveMember, p.editGroup().Step = "", ""
		p.event(model.EventGroup, "", "member "+id+" is removed from the cluster")
		return false
	case try.Done():
		p.hold(p.awaitObservation(nil).observe(try.Ended).work())
	case try != nil && !try.Running && try.Result.Outcome == model.Refused:
		p.hold(p.atRest(nil, model.WaitCluster, "", resume("Go on without that")).because(try.Result.Message).halt("cannot remove member " + id))
	case p.g.Step != model.OpRemoveStray && p.hold(guard{p.snapshot}.permit(takedown{at: removingStray})):
		p.working = true
	default:
		p.groupStep(model.OpRemoveStray, "the cluster to remove member "+id, time.Time{})
	}
	return true
}
