package plan

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// silenceLimit is how long a draining instance may fail to answer before it counts as dead, where
// its provider still says that it runs.
const silenceLimit = 10 * time.Second

// awaitHealth holds a started instance until an observation after its start finds it healthy.
func (p *planner) awaitHealth(m *member) progress {
	since := m.StepAt
	if spec := p.g.SpecOf(m.Instance); spec.Health == nil && !spec.Flavored() && spec.Traits.RunsUnits {
		since = since.Add(steadyFor)
	}
	if p.saw(since) {
		if !m.fact.At.Before(since) && m.fact.Health == Healthy {
			return passed
		}
		if m.Phase == model.Serving {
			return held // it shows as unhealthy, which is all that there is to say
		}
		p.watch(m.StepAt)
	}
	if m.Phase == model.Serving && p.health(m) != Healthy {
		return held
	}
	p.unfinished = true
	w := p.stepWait(m, model.WaitHealth, "its health check to pass")
	w.Detail, w.Remedies = m.fact.Detail, p.readOutput(m)
	if m.Phase == model.Serving {
		w.Kind = model.WaitCall // it is healthy, and only a later look is missing
	}
	if m.fact.Presence == model.Missing && !m.Listed {
		w.For = "the provider to list it"
	}
	p.wait(w)
	return held
}

// diedDraining halts the group when a leaver dies with its drain begun: what the drain reports from
// then on may only mean that nobody is left to count.
func (p *planner) diedDraining(m *member) bool {
	if m.Forced || !p.applies(m, model.GateSurvived) || m.fact.At.Before(m.Since) {
		return false
	}
	if m.HasBegun(model.OpBeforeStop) && m.Step != model.OpDrain && m.Step != model.OpHandoff {
		return false // it was seen alive after its drain, and beforeStop may have silenced it
	}
	silent := !m.fact.silentSince.IsZero() && m.fact.At.Sub(m.fact.silentSince) >= silenceLimit
	if !m.fact.Dead && !silent {
		return false
	}
	if p.g.Life != model.Alive && p.g.Edited.After(latest(m.fact.silentSince, m.Since)) {
		// A person has answered the halt. A dying group undoes nothing, so the survivors must drain it.
		p.edit(m).Mode = model.Down
		p.stepTo(m, model.OpDrain)
		return false
	}
	w := p.stepWait(m, model.WaitHealth, "")
	w.For, w.Detail, w.Deadline = "died during its drain", m.fact.Detail, time.Time{}
	p.fail(w)
	return true
}

// awaitSurvival believes a finished drain only if the leaver was up throughout the call and after.
func (p *planner) awaitSurvival(m *member) progress {
	if !p.saw(m.StepAt) {
		return p.holdFor(m, model.WaitProvider, "a look at it after its drain", "")
	}
	if p.blind {
		return passed
	}
	if !m.fact.Up {
		p.watch(m.StepAt)
		return p.holdFor(m, model.WaitHealth, "proof that it outlived its drain", m.fact.Detail)
	}
	last := m.fact.tries.find(model.OpDrain, "")
	if last == nil || !m.fact.lastSilent.Before(last.Began) {
		p.stepTo(m, model.OpDrain)
		return jumped
	}
	return passed
}

// awaitBudget looks once more before the step that cannot be undone. Others may have died, or
// leadership may have come back, since the instance was chosen.
func (p *planner) awaitBudget(m *member) progress {
	if try := m.fact.tries.since(model.OpHandoff, m.StepAt); try != nil && try.Running {
		return p.pursue(m, try, model.Call{Op: model.OpHandoff})
	}
	if !p.saw(m.StepAt) {
		return p.holdFor(m, model.WaitProvider, "a fresh look at the group", "")
	}
	if m.Phase == model.Draining && m.Mode == model.Down && m.fact.Up && p.spec.DrainsByHook() {
		p.edit(m).Mode = model.Failing // it is back, with whatever its drain did not see
		p.stepTo(m, model.OpDrain)
		return jumped
	}
	how := model.Replace
	if m.Phase == model.Restarting {
		how = model.Restart
	}
	free := m.GivenUp || m.ailing() && (p.health(m) != Healthy || m.Phase == model.Restarting && (m.Mode == model.Down || m.Mode == model.Again && m.Checkpoint != nil))
	p.count()
	if w := p.mayTakeOut(m, how, free); w != nil {
		if w.Kind == model.WaitBudget && (how == model.Restart || m.ailing() && p.tally.coming == 0) {
			// Several that were chosen while they cost nothing would each wait for the others.
			p.edit(m).Mode = model.Undo
			p.stepTo(m, "")
			return jumped
		}
		p.watch(m.StepAt)
		step := p.stepWait(m, w.Kind, w.For)
		step.Detail, step.Remedies = w.Detail, w.Remedies
		if p.tally.coming > 0 && !step.Deadline.IsZero() {
			step.Deadline = p.clockStart(p.facts.Moved).Add(p.spec.Deadline.Std() + p.spec.Update.ReadyFor.Std())
		}
		p.wait(step)
		return held
	}
	if !p.recent() {
		return p.holdFor(m, model.WaitProvider, "a fresh look at the group", "")
	}
	if m.fact.Member.Leader && p.applies(m, model.OpHandoff) && p.successor(m) != nil {
		if try := m.fact.tries.since(model.OpHandoff, m.StepAt); !try.done() || p.saw(try.Ended) {
			return p.pursue(m, try, model.Call{Op: model.OpHandoff, Successor: p.successor(m)})
		}
		return p.holdFor(m, model.WaitCluster, "a look at who leads", "")
	}
	return passed
}

// awaitListing gives the provider a chance to show an instance that no listing has shown yet. Its
// absence later proves that it is gone only if it was once present.
func (p *planner) awaitListing(m *member) progress {
	if p.noteListed(m) || p.saw(m.StepAt) {
		return passed
	}
	return p.holdFor(m, model.WaitProvider, "the provider's listing", "")
}

func (p *planner) noteListed(m *member) bool {
	if !m.Listed && present(m.fact) {
		p.edit(m).Listed = true
	}
	return m.Listed
}

func present(fact *Fact) bool {
	return fact.Presence == model.Running || fact.Presence == model.Starting || fact.Presence == model.Off
}

// awaitStop holds until a listing shows that the stop has happened.
func (p *planner) awaitStop(m *member) progress {
	if !p.saw(m.StepAt) {
		return p.holdFor(m, model.WaitProvider, "the provider to confirm its stop", "")
	}
	if m.fact.Dead {
		return passed
	}
	return p.insist(m, model.OpStop, "the provider to confirm its stop")
}

// awaitDestroy holds until the instance's absence proves something.
func (p *planner) awaitDestroy(m *member) progress {
	if !p.saw(m.StepAt) {
		return p.holdFor(m, model.WaitProvider, "the provider to confirm that it is gone", "")
	}
	p.noteListed(m)
	if m.fact.Presence != model.Missing && m.fact.Presence != model.Vanished {
		return p.insist(m, model.OpDestroy, "the provider to confirm that it is gone")
	}
	doubt := m.Doubt
	if !m.Listed {
		doubt = latest(doubt, m.MadeAt)
	}
	sure := doubt.Add(p.g.SiteOf(m.Instance).ListLag.Std())
	if doubt.IsZero() || p.saw(sure) {
		return passed
	}
	if m.Forced && !p.outlastsForce(m) {
		p.skip(m)
		return passed
	}
	p.watch(m.StepAt)
	w := p.stepWait(m, model.WaitTime, "listLag to pass, in case its creation shows late")
	w.Remedies = append(model.Remedies{noneNeeded()}, p.force(m, "To stop waiting")...)
	if !w.Deadline.IsZero() {
		w.Deadline = latest(w.Deadline, sure.Add(p.spec.Deadline.Std()))
	}
	p.wait(w)
	return held
}

// insist repeats a call that the provider has accepted and not carried out.
func (p *planner) insist(m *member, op model.Op, what string) progress {
	p.watch(m.StepAt)
	detail := m.fact.Detail
	if present(m.fact) {
		detail = "the provider accepted the " + string(op) + ", and still lists it as " + string(m.fact.Presence)
		try, due := m.fact.tries.since(op, m.StepAt), m.StepAt.Add(time.Second)
		if try != nil {
			due = try.Ended.Add(min(time.Second<<min(try.Count, 4), maxBackoff))
			detail = cmp.Or(try.Result.Message, detail)
		}
		if due.After(p.now) {
			p.wakeAt(due)
		} else if m.fact.tries.busy() == nil {
			p.call(m, model.Call{Op: op, Timeout: p.timeout(m, op)})
		}
	}
	return p.holdFor(m, model.WaitProvider, what, detail)
}

// awaitSettling holds a stopped leaver until the group has done without it for settleFor.
func (p *planner) awaitSettling(m *member) progress {
	inTheWay := p.occupies(m)
	for hosts := p.in.Group.Hosts(); hosts != nil; hosts = hosts.Hosts() {
		inTheWay = inTheWay || hosts.Group.Size() == 0
	}
	if inTheWay && p.watched && p.g.Size() > 0 && !slices.ContainsFunc(p.members, func(other *member) bool { return other.Phase.Life() == model.Alive }) {
		// Nobody is left to settle, and nobody can come before it has gone. Its data is kept.
		p.skip(m)
		return passed
	}
	settleFor := p.spec.Removal.SettleFor.Std()
	whole := p.blind || !p.facts.wholeSince.IsZero()
	if p.saw(m.StepAt) {
		if whole && p.saw(latest(m.StepAt, p.facts.wholeSince).Add(settleFor)) {
			if p.spec.SharesData() && !slices.ContainsFunc(p.members, hasServed) {
				p.skip(m) // a group without members is healthy, and has none of its data
			}
			return passed
		}
		p.watch(m.StepAt)
	}
	w := p.stepWait(m, model.WaitTime, "the group to stay healthy for "+p.spec.Removal.SettleFor.String())
	if whole {
		w.Remedies = model.Remedies{model.Advice("None is needed. To wait less, lower removal.settleFor.")}
	} else if !p.facts.Began.IsZero() {
		w.Kind, w.For = model.WaitCluster, "the group to be healthy and fully replicated"
		w.Detail = cmp.Or(p.sickness(), p.view().Reason, p.facts.Err)
		if p.tally.sick != nil {
			w.Remedies = p.budgetRemedies()
		}
	}
	if p.g.Stopped {
		w.Kind, w.Remedies, w.Deadline = model.WaitPerson, model.Remedies{p.start()}, time.Time{}
	} else if !w.Deadline.IsZero() {
		// While other instances move, the group is not expected to be whole. They have deadlines.
		w.Deadline = p.clockStart(latest(m.StepAt, p.facts.Moved)).Add(p.spec.Deadline.Std() + settleFor + time.Second)
	}
	p.wait(w)
	return held
}

// holdFor says what a gate waits for. Force waits only so long.
func (p *planner) holdFor(m *member, kind model.WaitKind, what, detail string) progress {
	if m.Forced && (m.Step != model.GateDestroyed || !p.outlastsForce(m)) {
		limit := p.clockStart(m.StepAt).Add(forcePatience)
		if !limit.After(p.now) {
			p.skip(m)
			return passed
		}
		p.wakeAt(limit)
	}
	w := p.stepWait(m, kind, what)
	if w.Detail = detail; m.fact.Presence == model.Missing && !w.Deadline.IsZero() {
		w.Deadline = w.Deadline.Add(p.spec.ListLag.Std()) // its absence takes that long to prove anything
	}
	p.wait(w)
	return held
}

// freeze stops the calls of an instance that a halt holds, and says so.
func (p *planner) freeze(m *member) {
	if try := m.fact.tries.busy(); try != nil && try.Op != model.OpCreate && try.Op != model.OpRevive && try.Op != model.OpSync {
		p.cancel(try)
	}
	if slices.Contains([]model.Phase{model.Serving, model.Creating, model.Joining, model.Restarting}, m.Phase) {
		return
	}
	w := p.restWait(model.WaitPerson, "an answer to the halt, held at "+string(m.Phase), p.resume("Try again"))
	w.Subject, w.Since = m.Name, p.g.Halt.At
	p.wait(w)
}
