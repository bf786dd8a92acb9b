package plan

import (
	"cmp"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// silenceLimit is how long a draining instance may fail to answer before it counts as dead, where
// its provider still says that it runs.
const silenceLimit = 10 * time.Second

// await is the wait of a gate. Force waits only so long.
func (r router) await(m *member, kind model.WaitKind, what string) *hold {
	h := r.atStep(m, kind, what)
	if m.fact.Presence == model.Missing {
		h.extend(r.spec.ListLag.Std()) // its absence takes that long to prove anything
	}
	if m.goesByForce() && (m.Step != model.GateDestroyed || !r.outlastsForce(m)) {
		if h.wakeAt = r.clockStart(m.StepAt).Add(model.ForceTimeout); !h.wakeAt.After(r.now) {
			h.detour = skipStep
		}
	}
	return h
}

// awaitHealth holds a started instance until an observation after its start finds it healthy.
func (r router) awaitHealth(m *member) *hold {
	since := m.StepAt
	if spec := r.g.SpecOf(m.Instance); spec.Health == nil && !spec.Flavored() && spec.Traits.RunsUnits {
		since = since.Add(steadyFor)
	}
	h := r.atStep(m, model.WaitHealth, "its health check to pass").because(m.fact.Detail).advise((*adviser).readOutput).work()
	if m.fact.Presence == model.Missing && !m.Listed {
		h.For = "the provider to list it"
	}
	switch observed := r.seenSince(m, since); {
	case observed && !m.fact.At.Before(since) && m.fact.Health == facts.Healthy:
		return nil
	case observed && m.serving():
		return &hold{} // it shows as unhealthy, which is all that there is to say
	case observed:
		return h.observeOwn(r.ownPace(m, m.StepAt))
	case m.serving() && r.health(m) != facts.Healthy:
		h = &hold{member: m}
	case m.serving():
		h.Kind = model.WaitCall // it is healthy, and only a later observation is missing
	}
	return h.observeOwn(since)
}

// diedDraining halts the group when a leaver dies with its drain begun: what the drain reports from
// then on may only mean that nobody is left to count.
func (r router) diedDraining(m *member) *hold {
	silent := !m.fact.SilentSince.IsZero() && m.fact.At.Sub(m.fact.SilentSince) >= silenceLimit
	switch {
	case !m.fact.Dead && !silent, m.Forced || !r.applies(m, model.GateSurvived) || m.fact.At.Before(m.Since):
		return nil
	case m.HasBegun(model.OpBeforeStop) && m.Step != model.OpDrain && m.Step != model.OpHandoff:
		return nil // it was seen alive after its drain, and beforeStop may have silenced it
	case r.g.Life != model.Alive && r.g.Edited.After(model.Latest(m.fact.SilentSince, m.Since)):
		// A person has answered the halt. A dying group undoes nothing, so the survivors must drain it.
		return &hold{detour: drainAsDown}
	}
	return r.atStep(m, model.WaitHealth, "").because(m.fact.Detail).halt("died during its drain")
}

// awaitSurvival believes a finished drain only if the leaver was up throughout the call and after.
func (r router) awaitSurvival(m *member) *hold {
	switch last, unseen := m.fact.Tries.Find(model.OpDrain, ""), r.awaitEvidence(m, "an observation of it after its drain"); {
	case unseen != nil:
		return unseen
	case r.unobservable:
	case !m.fact.Up:
		return r.await(m, model.WaitHealth, "proof that it was still up after its drain").because(m.fact.Detail).observe(r.pace(m.StepAt))
	case last == nil || !m.fact.LastSilent.Before(last.Began):
		return &hold{detour: drainAgain}
	}
	return nil
}

// awaitPermit asks the guard once more before the step that cannot be undone, and hands leadership
// over again if it has come back.
func (r router) awaitPermit(m *member) *hold {
	handoff := m.fact.Tries.Since(model.OpHandoff, m.StepAt)
	switch unseen := r.awaitEvidence(m, newObservation); {
	case handoff != nil && handoff.Running:
		return r.pursue(m, handoff, model.Call{Op: model.OpHandoff})
	case unseen != nil:
		return unseen
	case m.Phase == model.Draining && m.Mode == model.Down && m.fact.Up && r.spec.DrainsByHook():
		return &hold{detour: drainAsUp} // it is back, with whatever its drain did not see
	}
	t := takedown{member: m, at: committing, how: model.Replace, free: m.GivenUp || m.wasFree() && r.health(m) != facts.Healthy}
	if m.Phase == model.Restarting {
		// One that has yet to show that it has its data is as good as down.
		t.how, t.free = model.Restart, t.free || m.Mode == model.Down || m.Mode == model.Again && m.Checkpoint != nil
	}
	switch refusal := guard(r).permit(t); {
	case refusal == nil:
	case refusal.Kind == model.WaitBudget && (t.how == model.Restart || m.wasFree() && r.tally.coming == 0):
		return &hold{detour: undo} // several that were chosen while they cost nothing would each wait for the others
	default:
		return r.refusedAtStep(m, refusal)
	}
	switch {
	case !m.fact.Member.Leader || !r.applies(m, model.OpHandoff) || r.successor(m) == nil:
		return nil
	case handoff.Done() && !r.viewedSince(handoff.Ended):
		return r.await(m, model.WaitCluster, leaderNamed).observeView(handoff.Ended)
	}
	return r.pursue(m, handoff, model.Call{Op: model.OpHandoff, Successor: r.successor(m)})
}

// awaitVotes asks the guard before the stop of a member that keeps its vote until after that.
func (r router) awaitVotes(m *member) *hold {
	if unseen := r.awaitEvidence(m, newObservation); unseen != nil {
		return unseen
	}
	refusal := guard(r).permit(takedown{member: m, at: stoppingVoter})
	if refusal == nil {
		return nil
	}
	h := r.refusedAtStep(m, refusal)
	if refusal.Kind == model.WaitBudget && m.newcomer() && m.busy() == nil && r.spec.Takes(model.OpHasLeft, m.Instance) {
		r.attempt(h, m.fact.Tries.Since(model.OpHasLeft, m.StepAt), model.Call{Op: model.OpHasLeft}) // its join may have come to nothing
	}
	return h
}

// refusedAtStep makes a refusal of the guard the wait of the present step.
func (r router) refusedAtStep(m *member, refusal *hold) *hold {
	if refusal.onlyStale {
		return r.await(m, model.WaitProvider, newObservation).observeAs(refusal)
	}
	h := r.atStep(m, refusal.Kind, refusal.For).because(refusal.Detail).advise(refusal.advice...)
	if r.tally.coming > 0 && !h.Deadline.IsZero() {
		h.Deadline = r.afterOthers(r.moved).Add(r.spec.Update.ReadyFor.Std())
	}
	return h.observe(r.pace(m.StepAt))
}

// awaitListing gives the provider a chance to show an instance that no listing has shown yet. Its
// absence later proves that it is gone only if it was once present.
func (r router) awaitListing(m *member) *hold {
	if m.Listed || r.seenSince(m, m.StepAt) {
		return nil
	}
	return r.await(m, model.WaitProvider, "the provider's listing").observeOwn(m.StepAt)
}

// awaitStop holds until one listing shows it off, and its supervisor too. A dead host does not, since it may come back.
func (r router) awaitStop(m *member) *hold {
	if r.seenSince(m, m.StepAt) && m.fact.Dead && m.fact.Presence != model.Unreachable && !m.fact.Supervisor.ListedOn {
		return nil
	}
	return r.confirm(m, model.OpStop, "the provider to confirm its stop")
}

// awaitDestroy holds until the instance's absence proves something.
func (r router) awaitDestroy(m *member) *hold {
	if !r.seenSince(m, m.StepAt) || m.fact.Presence != model.Missing && m.fact.Presence != model.Vanished {
		return r.confirm(m, model.OpDestroy, "the provider to confirm that it is gone")
	}
	doubt := m.Doubt
	if !m.Listed {
		doubt = model.Latest(doubt, m.MadeAt)
	}
	sure := doubt.Add(r.g.SiteOf(m.Instance).ListLag.Std())
	switch {
	case doubt.IsZero() || r.seenSince(m, sure):
		return nil
	case m.Forced && !r.outlastsForce(m):
		return &hold{detour: skipStep}
	}
	h := r.atStep(m, model.WaitTime, "listLag to pass, in case its creation shows late").advise(noneNeeded, force("To stop waiting"))
	return h.extend(max(0, sure.Sub(r.clockStart(m.StepAt)))).observeOwn(sure).observeOwn(r.ownPace(m, m.StepAt))
}

// confirm waits for a listing, and repeats a call that the provider has accepted and not carried out.
func (r router) confirm(m *member, op model.Op, what string) *hold {
	h := r.await(m, model.WaitProvider, what)
	if !r.seenSince(m, m.StepAt) {
		return h.observeOwn(m.StepAt)
	}
	if h.because(m.fact.Detail).observeOwn(r.ownPace(m, m.StepAt)); !m.fact.Present() {
		return h
	}
	h.Detail = "the provider accepted the " + string(op) + ", and still lists it as " + string(m.fact.Presence)
	due := m.StepAt.Add(time.Second)
	if try := m.fact.Tries.Since(op, m.StepAt); try != nil {
		due, h.Detail = try.Ended.Add(min(time.Second<<min(try.Count, 4), facts.MaxBackoff)), cmp.Or(try.Result.Message, h.Detail)
	}
	if due.After(r.now) {
		h.wakeAt = earliest(h.wakeAt, due)
	} else if m.busy() == nil {
		h.call = &model.Call{Op: op, Timeout: r.timeout(m, op)}
	}
	return h
}

// awaitSettling holds a stopped leaver until the group has done without it for settleFor.
func (r router) awaitSettling(m *member) *hold {
	if r.hasView && r.g.Size() > 0 && !r.anyMember((*member).alive) && (r.occupies(m) || r.evicted(m) && len(r.in.Group.OpenHosts()) == 0) {
		return &hold{detour: skipStep} // nobody is left to settle, and nobody can come before it has gone
	}
	settleFor := r.spec.Removal.SettleFor
	whole, due := r.unobservable || !r.facts.WholeSince.IsZero(), model.Latest(m.StepAt, r.facts.WholeSince).Add(settleFor.Std())
	if whole && r.observedSince(due) {
		if r.spec.SharesData() && !r.anyMember((*member).inCluster) {
			return &hold{detour: skipStep} // a group without members is healthy, and has none of its data
		}
		return nil
	}
	h := r.atStep(m, model.WaitTime, "the group to stay healthy for "+settleFor.String())
	switch {
	case whole:
		h.observe(due).advise(say("None is needed. To wait less, lower removal.settleFor."))
	case !r.facts.Began.IsZero():
		h.Kind, h.For, h.Detail = model.WaitCluster, "the group to be healthy and fully replicated", cmp.Or(r.sickness(), r.view().Reason, r.facts.Err)
		if r.tally.sick != nil {
			h.advise((*adviser).budget)
		}
	}
	if r.g.Stopped {
		h.Kind, h.Deadline, h.advice = model.WaitPerson, time.Time{}, []advice{(*adviser).start}
	} else if !h.Deadline.IsZero() {
		// While other instances move, the group is not expected to be whole. They have deadlines.
		h.Deadline = r.afterOthers(model.Latest(m.StepAt, r.moved)).Add(settleFor.Std() + time.Second)
	}
	switch {
	case r.unobservable:
		return h
	case !r.observedSince(m.StepAt):
		return h.observe(m.StepAt)
	}
	return h.observe(r.pace(m.StepAt))
}
