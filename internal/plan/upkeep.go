package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/model"
)

// atRest reports whether a serving instance needs nothing done.
func (p *planner) atRest(m *member) bool {
	return m.Step == "" && !m.Proving && !m.DiedDraining && m.Synced == p.digest && p.health(m) == Healthy
}

// keepUp looks after an instance whose units should be running: it restarts crashed units, keeps
// files and links current, and ends the proving of an updated one.
func (p *planner) keepUp(m *member) {
	if !p.shouldRun(m) {
		return
	}
	if p.crashed(m) {
		p.revive(m)
	} else if m.Phase != model.Draining && m.Phase != model.Leaving {
		p.sync(m)
	}
	if m.Phase != model.Serving {
		return
	}
	if m.DiedDraining && p.health(m) == Healthy {
		p.edit(m).DiedDraining = false
	}
	if m.Proving {
		p.prove(m)
	}
	if p.health(m) != Healthy {
		// Look again soon after trouble begins, and at the usual pace once it has lasted.
		p.observeBy(p.facts.Ended.Add(max(p.now.Sub(latest(m.fact.Since, m.fact.revivedAt))/3, 2*steadyFor)))
	}
}

// shouldRun reports whether the instance has been started and is meant to stay so. From draining on
// nothing restarts its units, unless the drain is being undone, or its guests or its quorum need it.
func (p *planner) shouldRun(m *member) bool {
	switch m.Phase {
	case model.Serving:
		return true
	case model.Joining:
		return m.fate == ""
	case model.Restarting:
		return m.Mode == model.Undo || m.Step == model.OpRejoin || m.Step == model.OpVerify || m.Step == model.GateHealthy || m.Step == model.OpAfterStart
	case model.Draining:
		holdsGuests := m.Step == model.GateEvicted && !m.Forced && p.hasGuests()
		return m.Mode == model.Undo && (m.fate == "" || p.g.Halt != nil) || holdsGuests || (m.Mode == model.Down || m.Reached < model.Served) && p.voteNeeded(m)
	case model.Leaving:
		return m.Step == model.OpLeave && p.voteNeeded(m)
	default:
		return false
	}
}

// voteNeeded reports whether a leaver must run because, without it, nobody can vote it out.
func (p *planner) voteNeeded(m *member) bool {
	return p.spec.Traits.Quorum && m.Mode != model.Teardown && !m.Forced && m.Reached >= model.Joined && !p.view().Available
}

// crashed reports whether an observation since the last start calls for another.
func (p *planner) crashed(m *member) bool {
	spec, fact := p.g.SpecOf(m.Instance), m.fact
	if p.blind || !p.g.SiteOf(m.Instance).Traits.CanStart || p.hostRestarts(m) && fact.Dead {
		return false
	}
	since := m.Since
	for _, op := range []model.Op{model.OpStart, model.OpRevive} {
		if try := fact.tries.find(op, ""); try != nil {
			since = latest(since, try.Ended)
		}
	}
	down := fact.Presence == model.Off || fact.Presence == model.Vanished
	if !down && crashedUnit(fact.Units) == "" || !p.saw(since) {
		return false
	}
	if down && len(spec.Units) > 0 && !spec.Units[0].Revives() {
		// The others die with the main unit.
		return slices.ContainsFunc(fact.Units, func(u model.UnitState) bool { return u.State == model.Running })
	}
	return down || slices.ContainsFunc(spec.Units, func(u model.UnitSpec) bool {
		i := slices.IndexFunc(fact.Units, func(s model.UnitState) bool { return s.Name == u.Name })
		return u.Revives() && i >= 0 && fact.Units[i].State == model.Off
	})
}

// revive starts crashed units again: at once the first time, then with backoff.
func (p *planner) revive(m *member) {
	if m.fact.tries.busy() != nil || m.fate != "" && m.fate != model.ForUpdate && m.Phase == model.Serving && p.wholeGoing() {
		return
	}
	if m.fact.crashes > 0 {
		if due := m.fact.revivedAt.Add(backoff(m.fact.crashes + 1)); due.After(p.now) {
			p.wakeAt(due)
			return
		}
	}
	if !p.mayRevive(m) {
		return
	}
	if m.Phase == model.Serving && m.Step != model.GateHealthy && p.spec.HasHook(model.OpAfterStart) {
		p.stepTo(m, model.GateHealthy)
	}
	if m.Synced != "" {
		p.edit(m).Synced = ""
	}
	if p.call(m, model.Call{Op: model.OpRevive}) && m.fact.crashes < flapLimit {
		p.event(model.EventWarning, m.Name, "is down, and is started again: "+m.fact.Detail)
	}
}

// mayRevive asks the flavor, whose answer holds only briefly, whether a crashed member may return.
func (p *planner) mayRevive(m *member) bool {
	if m.Reached < model.Served || !m.fact.Dead || !p.spec.Takes(model.OpPrepareStart, m.Instance) {
		return true
	}
	try := m.fact.tries.since(model.OpPrepareStart, latest(m.Since, m.fact.Since, m.fact.revivedAt.Add(1)))
	if try.done() && p.now.Sub(try.Ended) <= recentFor {
		return true
	}
	p.attempt(m, try, model.Call{Op: model.OpPrepareStart})
	return false
}

// heldBack returns why the flavor keeps a crashed member from being started, if it does.
func heldBack(m *member) string {
	if try := m.fact.tries.since(model.OpPrepareStart, m.fact.Since); try != nil && m.fact.Dead && try.Result.Outcome != model.Done {
		return try.Result.Message
	}
	return ""
}

// sync brings the instance's files and link hooks up to date with its peers.
func (p *planner) sync(m *member) {
	if m.Synced == p.digest || m.fact.Dead || m.fact.Presence == model.Unreachable {
		return
	}
	if p.digest == "" {
		in := p.edit(m)
		in.Synced, in.Told = "", nil
		return
	}
	try := m.fact.tries.find(model.OpSync, "")
	if try.done() && m.Synced == syncing(try) {
		in := p.edit(m)
		if in.Synced, in.Told = try.digest, try.peers; try.digest == p.digest {
			return
		}
	}
	if try.done() {
		try = nil
	}
	if m.fact.tries.busy() == nil {
		// Until the call has succeeded, the files may hold anything.
		if p.attempt(m, try, model.Call{Op: model.OpSync}); m.calling {
			in := p.edit(m)
			if in.Synced = syncing(&Try{Began: p.now}); p.spec.HasLinkHooks() {
				in.Told = model.Telling(in.Told, p.in.Group.Scene().LinkPeers())
			}
		}
	}
	w := p.restWait(model.WaitCall, describeCall(model.OpSync), model.Advice("Check its reload command and link hooks."))
	w.Subject = m.Name
	if try != nil {
		w.Attempts, w.Detail = try.Count, try.Result.Message
	}
	p.unfinished = p.unfinished || try == nil || try.Failures < forceAttempts
	p.wait(w)
}

// syncing is the value of Synced while a call is under way. It ties the result to its intent.
func syncing(try *Try) string { return fmt.Sprint("since ", try.Began.UnixNano()) }

// prove counts an updated instance as ready once it has been healthy for readyFor without a break.
func (p *planner) prove(m *member) {
	readyFor := p.spec.Update.ReadyFor
	w := p.stepWait(m, model.WaitTime, "its "+readyFor.String()+" of good health to pass")
	w.Since, w.Remedies = m.Since, model.Remedies{model.Advice("None is needed. To wait less, lower update.readyFor.")}
	if p.health(m) != Healthy {
		w.Kind, w.For, w.Detail = model.WaitHealth, "its health check to pass again", m.fact.Detail
		w.Remedies = p.readOutput(m)
	} else if p.saw(latest(m.Since, m.fact.Since).Add(readyFor.Std())) {
		p.edit(m).Proving = false
		return
	}
	if w.Deadline = p.clockStart(m.Since).Add(p.spec.Deadline.Std() + readyFor.Std()); p.g.Halt != nil || m.fate != "" || m.itch != "" {
		w.Deadline = time.Time{}
	}
	p.watch(m.Since)
	p.unfinished = true
	p.wait(w)
}

// prepared runs beforeChange once, ahead of the first step that a person's change takes on an
// instance in service.
func (p *planner) prepared() bool {
	if !p.spec.HasHook(model.OpBeforeChange) || p.g.Rollout.Prepared || p.g.Forced {
		return true
	}
	touches := func(m *member) bool {
		return m.Phase == model.Serving && !p.forced(m) && (m.fate != "" && m.fate != model.ForRepair || m.itch != "" && m.itch != model.ForStop)
	}
	if !slices.ContainsFunc(p.members, touches) {
		return true
	}
	if p.g.Life != model.Alive && p.awaitDependants() != nil {
		return true // retire says what it waits for
	}
	if !p.groupStep(model.OpBeforeChange, "the beforeChange hook", p.g.StepAt).done() {
		return false
	}
	g := p.editGroup()
	g.Rollout.Prepared, g.Step = true, ""
	return true
}

// groupStep records and makes a call for the whole group, and returns the attempt at it.
func (p *planner) groupStep(op model.Op, what string, progressed time.Time) *Try {
	if p.g.Step != op {
		g := p.editGroup()
		g.Step, g.StepAt = op, p.now
	}
	try := p.facts.tries.since(op, p.g.StepAt)
	if op == model.OpBeforeChange && try.done() {
		return try
	}
	if p.facts.tries.busy() == nil {
		p.attempt(nil, try, model.Call{Op: op, Leavers: p.leavers()})
	}
	w := p.restWait(model.WaitCall, what, append(model.Remedies{fixCause()}, p.giveUpChange()...)...)
	w.Since, w.Deadline = p.g.StepAt, p.clockStart(latest(p.g.StepAt, progressed)).Add(p.spec.Deadline.Std())
	if try != nil {
		if w.Attempts = try.Count; !strings.Contains(what, try.Result.Message) {
			w.Detail = try.Result.Message
		}
	}
	p.unfinished = true
	p.wait(w)
	return try
}

// tending reports whether the flavor is at a chore, beside which nothing else may begin.
func (p *planner) tending() bool {
	try := p.facts.tries.busy()
	if try == nil || try.Op != model.OpTend {
		return false
	}
	if p.wholeGoing() || slices.ContainsFunc(p.members, func(m *member) bool { return m.fate != "" && p.forced(m) }) {
		p.cancel(try)
	}
	p.groupStep(model.OpTend, "the cluster to "+p.facts.View.Chore, p.facts.choreSince)
	return true
}

// tend has the flavor do its chore while no instance is changing phase.
func (p *planner) tend() {
	t, chore := p.tally, p.view().Chore
	if chore == "" || t.coming+t.leaving+t.restarting > 0 || p.g.Stopped || p.g.Size() == 0 || !p.view().Available {
		if p.g.Step == model.OpTend {
			p.editGroup().Step = ""
		}
		return
	}
	p.unfinished = true
	since := t.lastMove
	if try := p.facts.tries.find(model.OpTend, ""); try != nil {
		since = latest(since, try.Ended)
	}
	if p.saw(since) {
		p.groupStep(model.OpTend, "the cluster to "+chore, p.facts.choreSince)
	}
}
