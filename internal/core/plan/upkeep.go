package plan

import (
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// keepRunning looks after an instance whose units should be running: it restarts crashed units, keeps
// files and links current, and ends the proving of an updated one.
func (p *pass) keepRunning(m *member) {
	r := router{p.snapshot}
	if !r.shouldRun(m) {
		if r.needsCertificate(m) {
			p.sync(m)
		}
		return
	}
	crashed, since := r.crashed(m), m.lastStart()
	if crashed && !p.seenSince(m, since) {
		crashed = !p.hold((&hold{member: m}).observeOwn(since))
	}
	if crashed {
		p.hold(r.revive(m))
	} else if m.alive() && m.Phase != model.Draining || r.needsCertificate(m) {
		p.sync(m)
	}
	if !m.serving() {
		return
	}
	if m.Proving && !p.hold(r.awaitReady(m)) {
		p.edit(m).Proving, p.moved = false, p.now
	}
	if p.supervise(m); p.health(m) != facts.Healthy {
		// Observe again soon after trouble begins, and less often the longer it lasts or the more it repeats.
		pause := max(p.now.Sub(model.Latest(m.fact.Since, m.fact.RevivedAt))/3, 2*steadyFor, facts.Backoff(m.fact.Crashes+1)/5)
		p.hold(&hold{member: m, observeOwnBy: model.Latest(p.facts.Ended, m.fact.Ended).Add(pause)})
	} else if m.DiedDraining && !p.hold(r.awaitStable(m)) {
		p.edit(m).DiedDraining = false
	}
}

// awaitStable holds until an instance is back for good. One that crashes at each start can look healthy for a moment.
func (r router) awaitStable(m *member) *hold {
	due := model.Latest(m.fact.Since, m.fact.RevivedAt).Add(facts.StableAfter)
	if r.seenSince(m, due) {
		return nil
	}
	return r.atRest(m, model.WaitTime, facts.StableAfter.String()+" of good health, since it died in mid-drain", noneNeeded).observeOwn(due).work()
}

// shouldRun reports whether the instance has been started and is meant to stay so. From draining on
// nothing restarts its units, unless the drain is being undone, or its guests, quorum or data need it.
func (r router) shouldRun(m *member) bool {
	if m.maintained && m.host.Step != model.GateEvicted {
		return false // the maintenance has gone ahead, and relies on its being off
	}
	// Without its vote, nobody may be able to vote it out.
	voteNeeded := r.spec.Traits.Quorum && m.Mode != model.Teardown && !m.Forced && m.mayVote(r.g) && !r.view().Available
	switch m.Phase {
	case model.Serving:
		return true
	case model.Joining:
		return m.removeReason == "" && m.Mode != model.Adopt
	case model.Restarting:
		return m.Mode == model.Undo || m.Reason == model.ForMaintain && m.Step == model.GateEvicted || m.past(model.OpStart)
	case model.Draining:
		holdsGuests := m.Step == model.GateEvicted && !m.Forced && r.in.Group.hasGuests()
		holdsData := m.Step == model.GateCleared && !m.Forced && guard(r).mayHoldOnlyCopy(m)
		return m.Mode == model.Undo && (m.removeReason == "" || r.g.Halt != nil) || holdsGuests || holdsData || (m.Mode == model.Down || m.newcomer()) && voteNeeded
	case model.Leaving, model.Stopping:
		return (m.Step == model.OpLeave || m.Step == model.GateVotes) && voteNeeded
	default:
		return false
	}
}

// needsCertificate reports whether an instance on its way out still talks to its cluster, with a
// certificate that ebb renews.
func (r router) needsCertificate(m *member) bool {
	if !r.spec.Traits.Access.Issues() || m.fact.Failing || m.Forced || m.newcomer() || m.Mode == model.Teardown {
		return false
	}
	return m.Phase == model.Draining || m.Phase == model.Leaving || m.Phase == model.Restarting && !m.wasDown() && m.before(model.OpStop)
}

func (m *member) lastStart() time.Time {
	since := m.Since
	for _, op := range []model.Op{model.OpStart, model.OpRevive} {
		if try := m.fact.Tries.Find(op, ""); try != nil {
			since = model.Latest(since, try.Ended)
		}
	}
	return since
}

// crashed reports whether the last observation shows a unit that must be started again.
func (r router) crashed(m *member) bool {
	units, fact := r.g.SpecOf(m.Instance).Units, m.fact
	down := fact.Presence == model.Off || fact.Presence == model.Vanished
	switch {
	case r.unobservable || !r.traitsOf(m).CanStart:
		return false
	case down && len(units) > 0 && !units[0].Revives(): // the others end with the main unit
		return slices.ContainsFunc(fact.Units, func(u model.UnitState) bool { return u.State == model.Running })
	}
	return down || slices.ContainsFunc(units, func(u model.UnitSpec) bool {
		return u.Revives() && slices.ContainsFunc(fact.Units, func(s model.UnitState) bool { return s.Name == u.Name && s.State == model.Off })
	})
}

// revive starts crashed units again: at once the first time, then with backoff, which an answer from a
// person ends. A flavor may hold a member back, and its yes holds only briefly, and for one start.
func (r router) revive(m *member) *hold {
	h, due := &hold{member: m}, m.fact.RevivedAt.Add(facts.Backoff(m.fact.Crashes+1))
	guarded := !m.newcomer() && m.fact.Dead && r.spec.Takes(model.OpPrepareStart, m.Instance)
	switch try := m.fact.Tries.Since(model.OpPrepareStart, model.Latest(m.lastStart(), m.fact.Since)); {
	case m.busy() != nil || m.removeReason == model.ForDestroy && m.serving() && r.endsNow(m):
	case m.fact.Crashes > 0 && due.After(r.now) && !m.fact.RevivedAt.Before(r.g.Edited):
		h.wakeAt = due
	case guarded && (!try.Done() || r.now.Sub(try.Ended) > facts.RecentFor):
		r.attempt(h, try, model.Call{Op: model.OpPrepareStart})
	default:
		h.call = &model.Call{Op: model.OpRevive}
	}
	return h
}

// noteCrash records what is due once the instance runs again.
func (p *pass) noteCrash(m *member, what string) {
	if m.serving() && m.Step != model.GateHealthy && p.spec.HasHook(model.OpAfterStart) {
		p.stepTo(m, model.GateHealthy)
	}
	if m.Synced != "" {
		p.edit(m).Synced = ""
	}
	if m.Supervised != "" && m.Supervised != anyRun {
		p.edit(m).Supervised = anyRun
	}
	if m.fact.Crashes < facts.FlapLimit {
		p.event(model.EventWarning, m.Name, what)
	}
}

// sync brings the instance's files and link hooks up to date with its peers.
func (p *pass) sync(m *member) {
	if m.fact.Dead || m.fact.Presence == model.Unreachable {
		return
	}
	try := m.fact.Tries.Find(model.OpSync, "")
	switch {
	case m.Synced == p.digest:
	case p.digest == "":
		p.edit(m).Synced, p.edit(m).Told = "", nil
	case try.Done() && m.Synced == syncing(try.Began):
		p.edit(m).Synced, p.edit(m).Told = try.Digest, try.Peers
	}
	if again := p.syncAgainAt(m); m.Synced != p.digest || !again.IsZero() && !again.After(p.now) {
		p.hold(p.beside(m, model.OpSync, say("Check its reload command and link hooks.")))
	} else if !again.IsZero() {
		h := p.atRest(m, model.WaitTime, "listLag to pass, in case a start that failed brings its old files back", noneNeeded).work()
		h.wakeAt = again
		p.hold(h)
	}
}

// syncAgainAt returns when a start that has failed, and that carried other files, can no longer take effect. It is
// zero if there was none, or if a sync has begun since then.
func (s *snapshot) syncAgainAt(m *member) time.Time {
	if late := m.fact.LateStart; late != nil && s.digest != "" && late.Digest != s.digest {
		return late.Until
	}
	return time.Time{}
}

// beside makes a call that is no step of the instance's route, and so has no deadline.
func (s *snapshot) beside(m *member, op model.Op, remedy advice) *hold {
	try := m.fact.Tries.Find(op, "")
	if try.Done() {
		try = nil
	}
	h := s.atRest(m, model.WaitCall, describeCall(op), remedy).attempts(try)
	if h.working = try == nil || try.Failures < forceAttempts; m.busy() == nil && !m.called {
		s.attempt(h, try, model.Call{Op: op})
	}
	return h
}

// syncing is the value of Synced while a call is under way. It ties the result to its intent.
func syncing(began time.Time) string { return fmt.Sprint("since ", began.UnixNano()) }

// awaitReady holds an updated instance until it has been healthy for readyFor without a break. Good health
// that begins before the deadline may last beyond it.
func (r router) awaitReady(m *member) *hold {
	readyFor := r.spec.Update.ReadyFor
	h := r.atStep(m, model.WaitTime, "its "+readyFor.String()+" of good health to pass").advise(say("None is needed. To wait less, lower update.readyFor."))
	since := model.Latest(m.Since, m.fact.Since)
	switch due := since.Add(readyFor.Std()); {
	case r.health(m) != facts.Healthy:
		h.Kind, h.For, since = model.WaitHealth, "its health check to pass again", m.Since
		h.because(m.fact.Detail).advise((*adviser).readOutput)
	case r.seenSince(m, due):
		return nil
	default:
		h.observeOwn(due)
	}
	if h.Since = m.Since; r.g.Halt == nil && m.unchanged() {
		h.Deadline = r.deadline(since).Add(readyFor.Std())
	}
	if !r.unobservable {
		h.observeOwn(r.ownPace(m, m.Since))
	}
	return h.work()
}
