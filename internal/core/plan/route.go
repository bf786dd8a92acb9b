package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// drainPace is the shortest time between two drain calls that both find something left.
const drainPace = 100 * time.Millisecond

// router is the part of the second stage that judges the present step of an instance under way. The
// steps and their order are in the phase table of package model.
type router struct{ *snapshot }

// next returns what the instance's present step still needs.
func (r router) next(m *member, step model.Step) *hold {
	if h := r.interrupted(m); h != nil {
		return h
	}
	if m.newcomer() && m.removeReason != "" && m.alive() && m.Phase != model.Draining {
		if m.Step == model.OpCreate && m.try().Done() {
			return nil // what it made is recorded before it is removed
		}
		return &hold{}
	}
	if h := r.diedDraining(m); h != nil {
		return h
	}
	switch {
	case slices.Contains(step.Not, m.Mode), !r.hasWork(m, step.Op), m.Forced && step.Force == model.Omits:
		return nil
	case m.Forced && step.Force == model.Skips:
		return &hold{detour: skipStep}
	}
	switch m.Step {
	case model.GatePeers:
		return r.awaitPeers(m)
	case model.GateUp:
		return r.awaitAnswer(m)
	case model.GateTurn:
		return r.awaitTurn(m)
	case model.GateHealthy:
		return r.awaitHealth(m)
	case model.GateEvicted:
		return r.awaitGuests(m)
	case model.GateUnlinked:
		return r.awaitUnlink(m)
	case model.GateSurvived:
		return r.awaitSurvival(m)
	case model.GateCleared:
		return r.awaitPermit(m)
	case model.GateVotes:
		return r.awaitVotes(m)
	case model.GateListed:
		return r.awaitListing(m)
	case model.GateStopped:
		return r.awaitStop(m)
	case model.GateRevised:
		return &hold{detour: stayStopped}
	case model.GateSettled:
		return r.awaitSettling(m)
	case model.GateDestroyed:
		return r.awaitDestroy(m)
	case model.OpUnsupervise:
		return r.switchOff(m)
	case model.OpHandoff:
		return r.handoff(m)
	case model.OpDrain:
		return r.drain(m)
	case model.OpStage, model.OpRestore, model.OpMaintain, model.OpCanDestroy, model.OpCheckpoint, model.OpPrepareStart, model.OpVerify:
		return r.check(m)
	case model.OpCleanup:
		return nil // the pass runs them, side by side
	default:
		return r.perform(m)
	}
}

// interrupted holds an instance while it has a call that is not of its present step. No two overlap.
func (r router) interrupted(m *member) *hold {
	switch busy := m.busy(); {
	case m.called && m.serving():
		return &hold{working: true}
	case m.called:
		return r.atStep(m, model.WaitCall, "a call on it to end").work()
	case busy != nil && (busy.Began.Before(m.StepAt) || busy.Op == m.Step && !r.applies(m, m.Step)):
		h, wanted := r.callWait(m, busy.Op, busy), busy.Op == model.OpSync && (m.Phase == model.Joining || m.serving())
		if m.Forced || !wanted && !slices.Contains([]model.Op{model.OpCreate, model.OpStart, model.OpRevive, model.OpSupervise}, busy.Op) {
			h.cancel = busy
		}
		return h
	}
	return nil
}

// applies reports whether the instance's mode takes a step, and the step has anything to do.
func (r router) applies(m *member, op model.Op) bool { return m.Takes(op) && r.hasWork(m, op) }

func (r router) hasWork(m *member, op model.Op) bool {
	traits := r.traitsOf(m)
	provided := !traits.Inert && m.Reached >= model.Made
	switch op {
	case model.OpReserve:
		return len(m.Ports) < len(r.g.SpecOf(m.Instance).Ports)
	case model.OpCreate:
		return !traits.Inert && (m.Phase == model.Creating || m.NewVolumes)
	case model.OpStage:
		return len(r.spec.Artifacts) > 0 && (m.Phase == model.Creating || m.Reason == model.ForUpdate)
	case model.OpRestore:
		return r.needsSeed(m)
	case model.OpStart:
		return !traits.Inert && (traits.RunsUnits || m.Phase == model.Restarting && traits.CanStart)
	case model.OpStop, model.GateStopped:
		absent := m.fact.Presence == model.Missing && !traits.Exact && (m.fact.Dead || !m.Listed)
		nothingLeft := m.Phase == model.Stopping && (absent || m.goesWithHost())
		return provided && traits.CanStop && m.Reason != model.ForMaintain && !nothingLeft && (op == model.OpStop || !traits.Exact)
	case model.OpDestroy, model.GateListed, model.GateDestroyed:
		return provided && !m.goesWithHost() && (op == model.OpDestroy || !traits.Exact)
	case model.OpMaintain:
		return m.HoldsMachine() && m.Maintenance != nil && r.g.Life == model.Alive
	case model.OpUnsupervise:
		return m.supervised() && !r.stopsAtOnce(m)
	case model.OpRemoveVoter:
		return slices.Contains(r.in.Voters, m.ID)
	case model.OpCanDestroy:
		return traits.MakesMachines() && !m.newcomer()
	case model.GatePeers:
		return r.needsPeers
	case model.GateUp:
		return r.spec.Traits.JoinsWhenUp
	case model.GateTurn:
		return r.spec.Traits.FoundedTogether || r.spec.Traits.JoinAtOnce > 0
	case model.OpLeave, model.OpHasLeft:
		return (m.Phase == model.Stopping) == m.leavesByStopping(r.g) && r.spec.Takes(op, m.Instance)
	case model.GateVotes:
		return r.spec.Traits.Quorum && m.mayVote(r.g)
	case model.GateHealthy:
		return !r.unobservable
	case model.GateEvicted, model.GateUnlinked:
		return len(r.in.Group.Dependants)+len(r.in.Group.Needs)+len(r.in.Group.Sharers)+len(r.in.Volumes.OnHost(m.ID)) > 0
	case model.GateSurvived:
		return m.HasBegun(model.OpDrain)
	case model.GateCleared:
		return m.Since.Before(r.now) // or it has been permitted in this very pass
	case model.GateRevised:
		return r.keptOff(m)
	case model.GateSettled:
		return m.Reached >= model.Enrolled && (r.hasView || r.spec.Removal.SettleFor > 0 || len(m.Volumes) > 0)
	case model.OpVerify:
		return m.Checkpoint != nil
	case model.OpClaim, model.OpCleanup:
		return true
	default:
	}
	idle := op == model.OpUndrain && !m.HasBegun(model.OpDrain) ||
		op == model.OpAfterStart && m.Mode == model.Undo && !m.HasBegun(model.OpBeforeStop) ||
		op == model.OpCheckpoint && (m.wasDown() || m.Checkpoint != nil)
	return !idle && r.spec.Takes(op, m.Instance)
}

// perform makes the call of the present step until it is done.
func (r router) perform(m *member) *hold {
	if try := m.try(); !try.Done() {
		return r.pursue(m, try, model.Call{Op: m.Step})
	}
	return nil
}

// pursue makes or repeats a call, and says that the instance waits for it.
func (r router) pursue(m *member, try *facts.Try, call model.Call) *hold {
	if m.goesByForce() && r.forceGivesUp(m, try) {
		return &hold{detour: skipStep}
	}
	h := r.callWait(m, call.Op, try)
	if m.busy() != nil {
		return h
	}
	if call.Timeout = r.timeout(m, call.Op); call.Op == model.OpDrain || call.Op == model.OpHandoff || call.Op == model.OpLeave {
		call.Leavers = r.goingOrAbout()
	}
	h.working = try == nil || try.Failures < forceAttempts
	return r.attempt(h, try, call)
}

func (r router) timeout(m *member, op model.Op) time.Duration {
	timeout := r.spec.Deadline.Std()
	if m.goesByForce() && op != model.OpDestroy {
		timeout = min(timeout, model.ForceTimeout)
	}
	if op == model.OpStop {
		timeout += r.spec.StopTimeout(m.Instance)
	}
	return timeout
}

// check performs a step whose refusal is final, and so halts the group at once.
func (r router) check(m *member) *hold {
	try := m.fact.Tries.Since(m.Step, model.Latest(m.StepAt, r.g.Edited))
	unwell := m.wasFree() || m.Mode == model.Together && (m.Reason != model.ForStop || r.health(m) != facts.Healthy)
	switch {
	case r.outdated(m) && (chooser(r)).mustRestartAgain(m) && !r.g.Suspended():
		return &hold{} // its revision is outdated by now, so it restarts again
	case try == nil || try.Running:
	case try.Result.Outcome == model.Refused && (m.removeReason == "" || m.Phase == model.Draining):
		if r.g.Halt == nil {
			return r.callWait(m, m.Step, try).halt(describeRefusal(m.Step))
		}
	case m.Step == model.OpCheckpoint && unwell && !try.Done() && (try.Failures > 0 || !m.fact.Up):
		return nil // it was failing already, and the restart may be what repairs it
	}
	return r.perform(m)
}

// unverified reports whether the instance has been started again, or is about to be, and is not known
// to have its data.
func (m *member) unverified() bool {
	return m.Checkpoint != nil && (m.Step == model.OpPrepareStart || m.Step == model.OpStart || m.Step == model.OpRejoin || m.Step == model.OpVerify)
}

// refused reports whether the last call of the instance's present step was refused.
func (m *member) refused() bool {
	try := m.fact.Tries.Find(m.Step, "")
	return try != nil && try.Result.Outcome == model.Refused
}

// cameBackEmpty reports whether the instance has come back from a restart without its data, or would.
func (m *member) cameBackEmpty() bool { return m.unverified() && m.refused() }

// handoff moves leadership away, until an observation after the call shows that it has moved.
func (r router) handoff(m *member) *hold {
	try := m.fact.Tries.Since(model.OpHandoff, m.StepAt)
	knowsLeader := r.spec.Flavored() || r.spec.HasHook(model.OpLeader)
	switch {
	case m.Reached < model.Joined, !knowsLeader && try.Done():
		return nil
	case knowsLeader && (try == nil || try.Done()):
		since := m.StepAt
		if try != nil {
			since = try.Ended
		}
		if !r.viewedSince(since) {
			return r.await(m, model.WaitCluster, leaderNamed).because(r.facts.View.Reason).observeView(since)
		}
		if r.facts.View.Members == nil {
			return r.await(m, model.WaitCluster, leaderNamed).because(r.facts.View.Reason).observe(r.pace(m.StepAt))
		}
		if !m.fact.Member.Leader {
			return nil
		}
	}
	if successor := r.successor(m); successor != nil {
		return r.pursue(m, try, model.Call{Op: model.OpHandoff, Successor: successor})
	}
	if try == nil || !r.anyMember(func(other *member) bool { return other != m && other.serving() }) {
		return nil
	}
	// A switchover makes the others look unhealthy for a while, and must not be left half-way.
	return r.await(m, model.WaitCluster, "a healthy member to take the lead").because(cmp.Or(try.Result.Message, r.sickness())).observe(r.pace(m.StepAt))
}

// drain calls until nothing is left.
func (r router) drain(m *member) *hold {
	try, last := m.fact.Tries.Since(model.OpDrain, m.StepAt), m.fact.Tries.Find(model.OpDrain, "")
	if try.Done() && try.Result.Remaining == 0 {
		return nil
	}
	if try == nil && last.Done() && last.Ended.Add(drainPace).After(r.now) {
		h := r.callWait(m, model.OpDrain, nil)
		h.wakeAt = last.Ended.Add(drainPace)
		return h.observeOwn(r.ownPace(m, m.Since))
	}
	return r.pursue(m, try, model.Call{Op: model.OpDrain}).observeOwn(r.ownPace(m, m.Since))
}

// callWait describes the wait for a call.
func (s *snapshot) callWait(m *member, op model.Op, try *facts.Try) *hold {
	h := s.atStep(m, model.WaitCall, describeCall(op)).attempts(try)
	switch {
	case op == model.OpDrain && m.Remaining != nil:
		h.For = fmt.Sprintf("its drain, with %d left", *m.Remaining)
		if last := m.fact.Tries.Find(op, ""); last != nil {
			h.Attempts, h.Detail = last.Failures, last.Result.Message // a drain takes many calls when all is well
		}
	case op == model.OpStop:
		h.extend(s.spec.StopTimeout(m.Instance))
	case try != nil && m.Phase == model.Joining && m.fact.Dead:
		h.Detail = m.fact.Detail
	}
	// The wait for a turn among the group's calls is not its own fault.
	if try != nil {
		h.extend(max(0, try.First.Sub(s.clockStart(m.StepAt))))
	} else if m.busy() == nil {
		h.extend(s.now.Sub(s.clockStart(m.StepAt)))
	}
	return h
}
