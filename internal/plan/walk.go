package plan

import (
	"example.com/ebb/internal/model"
)

// progress is the result of one step.
type progress int

const (
	// held: the step is unfinished, and has said what it waits for.
	held progress = iota
	// passed: on to the next step.
	passed
	// jumped: the step has put the instance somewhere else.
	jumped
)

// walkAll moves each instance on as far as the evidence allows.
func (p *planner) walkAll() {
	p.count()
	for _, m := range p.members {
		if m.Phase == model.Stopped || m.Phase == model.Serving && p.atRest(m) {
			continue
		}
		if p.full() {
			return
		}
		p.turnAround(m)
		if p.keepUp(m); p.frozen(m) {
			p.freeze(m)
		} else {
			p.walk(m)
		}
	}
}

func (p *planner) walk(m *member) {
	for m.Phase != model.Removed && m.Phase != model.Stopped && (m.Phase != model.Serving || m.Step != "") {
		route := m.Route()
		if m.Step == "" {
			p.stepTo(m, route.First(m.Mode))
		}
		switch p.take(m) {
		case held:
			return
		case jumped:
			continue
		case passed:
		}
		switch i := route.Index(m.Step) + 1; {
		case i == len(route.Steps):
			p.arrive(m, route.To)
		case m.Step == model.GateSurvived && !p.spec.Takes(model.OpBeforeStop, m.Instance):
			// No call comes between these two gates, so one observation serves both.
			p.edit(m).Step = model.GateCleared
		default:
			p.stepTo(m, route.Steps[i].Op)
		}
	}
}

// take tries the instance's present step.
func (p *planner) take(m *member) progress {
	if m.calling {
		p.unfinished = true
		if m.Phase != model.Serving {
			p.wait(p.stepWait(m, model.WaitCall, "a call on it to end"))
		}
		return held
	}
	busy := m.fact.tries.busy()
	if busy != nil && (busy.Began.Before(m.StepAt) || busy.Op == m.Step && !p.applies(m, m.Step)) {
		// The call belongs to a step that is over. Nothing may overlap with it.
		stays := busy.Op == model.OpSync && (m.Phase == model.Joining || m.Phase == model.Serving)
		if m.Forced || !stays && busy.Op != model.OpCreate && busy.Op != model.OpStart && busy.Op != model.OpRevive {
			p.cancel(busy)
		}
		p.wait(p.callWait(m, busy.Op, busy))
		return held
	}
	if m.Reached < model.Served && m.fate != "" && m.Phase != model.Draining && m.Phase.Life() == model.Alive {
		p.noteCreate(m)
		return held
	}
	if m.Phase == model.Draining && p.diedDraining(m) {
		return held
	}
	if p.endsSelf(m) {
		return p.handOver(m)
	}
	if !p.applies(m, m.Step) {
		return passed
	}
	if m.Forced && p.forceSkips(m) {
		return passed
	}
	switch m.Step {
	case model.GateHealthy:
		return p.awaitHealth(m)
	case model.GateEvicted:
		return p.awaitGuests(m)
	case model.GateUnlinked:
		return p.awaitUnlink(m)
	case model.GateSurvived:
		return p.awaitSurvival(m)
	case model.GateCleared:
		return p.awaitBudget(m)
	case model.GateListed:
		return p.awaitListing(m)
	case model.GateStopped:
		return p.awaitStop(m)
	case model.GateRevised:
		return p.retool(m)
	case model.GateSettled:
		return p.awaitSettling(m)
	case model.GateDestroyed:
		return p.awaitDestroy(m)
	case model.OpHandoff:
		return p.handoff(m)
	case model.OpDrain:
		return p.drain(m)
	case model.OpCleanup:
		return p.cleanUp(m)
	case model.OpCanDestroy, model.OpCheckpoint, model.OpPrepareStart, model.OpVerify:
		return p.check(m)
	default:
		return p.perform(m)
	}
}

// applies reports whether a step has anything to do for this instance.
func (p *planner) applies(m *member, op model.Op) bool {
	if _, takes := m.RouteStep(op); !takes {
		return false
	}
	traits := &p.g.SiteOf(m.Instance).Traits
	provided := !traits.Inert && m.Reached >= model.Made
	switch op {
	case model.OpReserve:
		return len(m.Ports) < len(p.g.SpecOf(m.Instance).Ports)
	case model.OpCreate:
		return !traits.Inert && (m.Phase == model.Creating || m.NewVolumes)
	case model.OpStart:
		return !traits.Inert && (traits.RunsUnits || m.Phase == model.Restarting)
	case model.OpStop:
		return provided && traits.CanStop && !p.beyondStopping(m)
	case model.GateStopped:
		return provided && traits.CanStop && !traits.Exact && !p.beyondStopping(m)
	case model.OpDestroy:
		return provided && !p.hostIsDead(m)
	case model.GateListed, model.GateDestroyed:
		return provided && !traits.Exact && !p.hostIsDead(m)
	case model.GateHealthy:
		return !p.blind
	case model.GateEvicted, model.GateUnlinked:
		return len(p.in.Group.Dependants)+len(p.in.Group.Needs)+len(p.in.Volumes.OnHost(m.ID)) > 0
	case model.GateSurvived:
		return m.HasBegun(model.OpDrain)
	case model.GateCleared:
		return m.Since.Before(p.now)
	case model.GateSettled:
		return m.Reached >= model.Enrolled && (p.watched || p.spec.Removal.SettleFor > 0 || len(m.Volumes) > 0)
	case model.GateRevised, model.OpCleanup:
		return true
	case model.OpUndrain:
		return m.HasBegun(model.OpDrain) && p.spec.Takes(op, m.Instance)
	case model.OpAfterStart:
		return (m.Mode != model.Undo || m.HasBegun(model.OpBeforeStop)) && p.spec.Takes(op, m.Instance)
	case model.OpCheckpoint:
		return !m.wasDown() && m.Checkpoint == nil && p.spec.Takes(op, m.Instance)
	case model.OpVerify:
		return m.Checkpoint != nil
	case model.OpCanDestroy:
		return traits.MakesMachines() && m.Reached == model.Served
	default:
		return p.spec.Takes(op, m.Instance)
	}
}

// beyondStopping reports whether a leaver has nothing that could be stopped.
func (p *planner) beyondStopping(m *member) bool {
	if m.Phase != model.Stopping {
		return false
	}
	absent := m.fact.Presence == model.Missing && !p.g.SiteOf(m.Instance).Traits.Exact
	return absent && (m.fact.Dead || !m.Listed) || p.hostIsDead(m)
}

func (p *planner) stepTo(m *member, step model.Op) {
	in := p.edit(m)
	in.Step, in.StepAt = step, p.now
}

// move takes an instance along one edge of the phase table. There is no other way to change phase.
func (p *planner) move(m *member, to model.Phase) {
	from := m.Phase
	if !from.CanBecome(to) {
		// Unlike other failures, this one drops the pass in a group that has halted already.
		p.failure = new(p.stepWait(m, model.WaitPerson, "a legal step: ebb tried to take it from "+string(from)+" to "+string(to)))
	}
	in := p.edit(m)
	in.Phase, in.Since = to, p.now
	p.stepTo(m, "")
	p.out.Moves = append(p.out.Moves, model.Move{Instance: in, From: from, To: to, Reason: in.Reason})
}

// arrive ends a phase whose steps have all passed.
func (p *planner) arrive(m *member, next model.Phase) {
	in := p.edit(m)
	if m.Phase == next {
		p.stepTo(m, "")
		return
	}
	p.move(m, next)
	switch next {
	case model.Joining:
		in.Reached = model.Joined
		if in.MadeAt.IsZero() {
			in.MadeAt = p.now
		}
	case model.Serving:
		in.Reached, in.Exit, in.Checkpoint = model.Served, model.Exit{}, nil
		in.Listed = in.Listed || !p.blind
	case model.Destroying:
		in.Proof = proofOf(p.spec, in)
	case model.Cleaning:
		p.releaseVolumes(m)
		p.queueCleanups(m)
		p.reportForce(m)
	}
}

// proofOf returns the evidence that a leaver has gathered by the time that it has settled.
func proofOf(spec *model.GroupSpec, in *model.Instance) model.Proof {
	switch {
	case in.Forced, len(in.Skipped) > 0:
		return ""
	case in.Mode == model.Teardown && in.Reason != model.ForDestroy && !in.Bootstrap:
		return "" // it was the last of a cluster that nobody ordered down
	case in.Mode == model.Teardown:
		return model.Ordered
	case in.Checkpoint != nil:
		return "" // it may have come back from a restart without its data, and been drained of nothing
	case !spec.VouchesForData() && in.Reached == model.Served:
		return model.Unmoved
	}
	return model.Confirmed
}

// ailing reports whether the instance cost nothing when it was chosen.
func (m *member) ailing() bool {
	return m.Mode == model.Failing || m.Mode == model.Down || m.Mode == model.Start || m.Mode == model.Again
}

// wasDown reports whether the instance did not run when its restart began.
func (m *member) wasDown() bool {
	return m.Mode == model.Down || m.Mode == model.Start || m.Mode == model.Together && m.fact.Dead
}
