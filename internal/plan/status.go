package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/model"
)

const (
	// maxWaits bounds the waits that a status lists.
	maxWaits = 50
	// undoPatience is how long a halted change waits for its steps to be undone before it ends.
	undoPatience = 15 * time.Second
)

// Status is how a group stands after a pass.
type Status struct {
	State  model.State
	Reason string
	Waits  []model.Wait
	// Warnings are risks that do not keep it from settling.
	Warnings []string
	// MoreWaits counts those left out.
	MoreWaits int
	// Outcome, if set, ends the changes that wait for the group.
	Outcome model.ChangeState
	// Stuck says that nothing moves until a person answers here or in a group that this one waits
	// for. It is ChangeHalted or ChangePaused, or empty.
	Stuck model.ChangeState
	// timed says that a wait has a deadline, and deferred that one is for another group.
	timed, deferred bool
}

// Idle reports whether the group has no work of its own that could be overdue.
func (s *Status) Idle() bool { return !s.timed && (s.Outcome != "" || s.deferred) }

// sumUp says how the group stands, and records that it has settled or that it is gone.
func (p *planner) sumUp() {
	p.count()
	s := &p.out.Status
	switch busy := p.unfinished || slices.ContainsFunc(p.members, moving); {
	case p.g.Paused != "":
		p.sumUpPaused()
	case p.g.Halt != nil:
		p.sumUpHalted()
	case busy && (!p.g.Stopped || !p.onlyPeople()):
		p.sumUpWork()
	case p.g.Life != model.Alive:
		p.sumUpDying()
	case p.held > 0 && !p.g.Stopped && p.in.Forecast:
		p.editGroup().Rollout.PastCanary = true
		p.sumUpWork()
	case p.held > 0 && !p.g.Stopped:
		p.editGroup().Paused = model.ByCanary
		p.event(model.EventGroup, "", "paused after its canary")
		p.sumUpPaused()
	default:
		p.sumUpAtRest()
	}
	s.Warnings = append(s.Warnings, p.view().Warnings...)
	if s.Stuck != "" && p.facts.Err != "" {
		p.wait(p.listingWait()) // whoever is about to resume it should know
	}
	if !p.gone {
		p.forgetRevisions()
		p.observe()
	}
	if s.Reason == "" && len(s.Waits) > 0 && s.State != model.Settled {
		s.Reason = describe(s.Waits[0])
	}
}

func describe(w model.Wait) string {
	if w.Detail != "" {
		return w.Subject + " waits for " + w.For + ": " + w.Detail
	}
	return w.Subject + " waits for " + w.For
}

// onlyPeople reports whether all that the group waits for is a person.
func (p *planner) onlyPeople() bool {
	waits := p.out.Status.Waits
	return len(waits) > 0 && p.edits == 0 && !slices.ContainsFunc(waits, func(w model.Wait) bool { return w.Kind != model.WaitPerson })
}

func (p *planner) sumUpPaused() {
	s := &p.out.Status
	s.State, s.Outcome, s.Stuck, s.Reason = model.Paused, model.ChangePaused, model.ChangePaused, "paused on request"
	remedies := model.Remedies{p.resume("Go on")}
	if p.g.Paused == model.ByCanary {
		s.Reason = "paused after its canary"
		remedies = append(remedies, p.giveUpChange()...)
	}
	if p.g.FromBackup && len(p.facts.Strays) > 0 && p.g.Life == model.Alive {
		remedies = slices.Insert(remedies, 0, p.strayRemedies()[0])
	}
	if p.g.Halt != nil {
		s.State, s.Outcome, s.Stuck, s.Reason = model.Halted, model.ChangeHalted, model.ChangeHalted, p.g.Halt.Reason
	}
	s.Waits = slices.Insert(s.Waits, 0, p.restWait(model.WaitPerson, "a person to resume it", remedies...))
}

func (p *planner) sumUpHalted() {
	s, halt := &p.out.Status, p.g.Halt
	s.State, s.Stuck, s.Reason = model.Halted, model.ChangeHalted, halt.Reason
	undoing := slices.ContainsFunc(p.members, func(m *member) bool {
		withdrawing := m.Reached < model.Served && !m.Phase.Departed() && m.Phase != model.Removed && !p.frozen(m)
		return m.Mode == model.Undo || withdrawing
	})
	if limit := halt.At.Add(undoPatience); undoing && limit.After(p.now) {
		p.wakeAt(limit)
	} else {
		s.Outcome = model.ChangeHalted
	}
	w := p.restWait(model.WaitPerson, "a person to answer its halt", p.haltRemedies()...)
	w.Since, w.Detail = halt.At, halt.Reason
	s.Waits = slices.Insert(s.Waits, 0, w)
}

func (p *planner) sumUpWork() {
	s := &p.out.Status
	s.State = model.Working
	if len(s.Waits) == 0 {
		p.wait(*p.blocked(nil, model.WaitProvider, "its next step", "", noneNeeded()))
		return
	}
	unagreed := slices.IndexFunc(s.Waits, func(w model.Wait) bool { return w.Kind == model.WaitConsent })
	if unagreed >= 0 && p.edits == 0 && !slices.ContainsFunc(p.members, moving) {
		w := s.Waits[unagreed]
		s.State, s.Outcome, s.Stuck, s.Waits = model.Paused, model.ChangePaused, model.ChangePaused, []model.Wait{w}
		s.Reason, s.timed = "paused, because it would have to remove "+w.Subject+", which was not in the plan", false
		return
	}
	if s.timed || p.edits > 0 {
		return
	}
	// Work that only waits for people, here or in other groups, is not under way.
	var stuck model.ChangeState
	for _, w := range s.Waits {
		switch behind := p.stuckBehind(w.On); {
		case behind == model.ChangeHalted, behind != "" && stuck == "":
			stuck = behind
		case behind != "":
		case w.On != "" || w.Kind == model.WaitCall || w.Kind == model.WaitCleanup || w.Kind == model.WaitTime || w.Kind == model.WaitOutside:
			return
		}
	}
	switch {
	case stuck != "":
		s.State, s.Stuck, s.Outcome = model.Degraded, stuck, stuck
	case !slices.ContainsFunc(p.members, moving):
		s.State, s.Outcome = model.Degraded, model.ChangeDone
	}
}

// stuckBehind says how a related group is stuck, if it is.
func (p *planner) stuckBehind(key model.GroupKey) model.ChangeState {
	for i, other := range slices.Concat(p.in.Group.Needs, p.in.Group.Dependants) {
		needed := i < len(p.in.Group.Needs)
		switch state := other.Status.State; {
		case other.Group.Key != key:
		case other.Status.Stuck != "":
			return other.Status.Stuck
		case state == model.StateStopped, needed && state == model.Degraded:
			return model.ChangePaused
		}
	}
	return ""
}

func (p *planner) sumUpDying() {
	s := &p.out.Status
	s.State = model.Working
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.Phase != model.Removed }) {
		s.State, s.Outcome = model.Degraded, model.ChangeDone // only failing cleanups are left
		return
	}
	if w := p.awaitDependants(); w != nil {
		p.wait(*w)
		p.sumUpWork()
		return
	}
	if p.g.DestroyData && p.awaitDeletion() {
		return
	}
	p.bury("destroyed")
}

// awaitDeletion deletes the group's retained volumes too, and reports whether any is left.
func (p *planner) awaitDeletion() bool {
	if p.edits > 0 {
		p.wait(*p.blocked(nil, model.WaitData, "its volumes to be deleted", "", noneNeeded()))
		return true
	}
	var first *model.Volume
	for _, v := range p.in.Volumes.OfGroup(p.g.Key) {
		if v.GroupID != p.g.ID {
			continue
		}
		if v.State == model.Retained && len(p.out.Writes.Volumes.Put) < maxEdits {
			doomed := p.editVolume(v.ID)
			doomed.State, doomed.Since = model.Deleting, p.now
		}
		if first == nil && (!p.g.Forced || p.in.Volumes.Try(v.ID).Failures == 0 && InUse(v, p.in.Group) == "") {
			first = v
		}
	}
	if first != nil {
		p.wait(*p.blocked(nil, model.WaitData, "volume "+first.Name+" of "+first.Owner+" to be deleted",
			cmp.Or(InUse(first, p.in.Group), p.in.Volumes.Try(first.ID).Result.Message),
			fixCause(), model.Ebb("Stop waiting", "destroy", string(p.g.Key), "--destroy-data", "--force")))
	}
	return first != nil
}

// sumUpAtRest judges a group that has nothing left to do.
func (p *planner) sumUpAtRest() {
	s, view := &p.out.Status, p.view()
	serving := slices.ContainsFunc(p.members, func(m *member) bool { return m.Phase == model.Serving })
	if serving && (p.watched && !p.saw(p.tally.lastMove) || !p.saw(p.g.Edited)) {
		s.State = model.Working
		p.wait(p.restWait(model.WaitProvider, "a look at its instances", noneNeeded()))
		return
	}
	if serving && p.tally.sick == nil && view.Available && !view.Settled && len(p.g.Changes) > 0 {
		s.State = model.Working
		p.watch(p.facts.Moved)
		p.wait(*p.blocked(nil, model.WaitCluster, "the cluster to be fully replicated", view.Reason, p.replicationRemedies()...))
		return
	}
	s.Outcome = model.ChangeDone
	if p.g.Rollout.RolledBack != "" {
		s.Outcome, s.Reason = model.ChangeRolledBack, p.g.Rollout.RolledBack
	}
	if p.g.Step != "" {
		p.editGroup().Step = ""
	}
	if p.g.Rollout != (model.Rollout{}) && !slices.ContainsFunc(p.members, p.changeDue) {
		p.editGroup().Rollout = model.Rollout{}
	}
	if p.g.Stopped {
		p.sumUpStopped()
		return
	}
	if p.reportTrouble(serving) {
		p.endAgreement()
		s.State = model.Degraded
		return
	}
	s.State = model.Settled
	if p.g.Good != p.spec {
		p.editGroup().Good = p.spec
		p.event(model.EventGroup, "", fmt.Sprintf("settled with %s at revision %s", model.Count(p.spec.Size, "instance"), p.spec.Revision))
	}
	if p.spread() {
		s.State, s.Outcome = model.Working, ""
		p.wait(*p.blocked(nil, model.WaitPlace, "a member to move to a free host", "", noneNeeded()))
	} else {
		p.endAgreement()
	}
}

// sumUpStopped judges a group that is off. A change that it has yet to carry out is not done.
func (p *planner) sumUpStopped() {
	s := &p.out.Status
	s.State, s.Reason = model.StateStopped, "stopped on request"
	if p.wanting > 0 || slices.ContainsFunc(p.members, p.changeDue) {
		s.Outcome, s.Reason = model.ChangePaused, "stopped on request, and a change waits for its start"
	} else {
		p.endAgreement()
	}
	p.wait(p.restWait(model.WaitPerson, "a person to start it", p.start()))
}

// reportTrouble lists what is wrong in a group that ebb can do nothing about now.
func (p *planner) reportTrouble(serving bool) bool {
	s, view := &p.out.Status, p.view()
	switch {
	case !serving:
	case p.facts.Err != "":
		s.Reason = "its instances cannot be listed: " + p.facts.Err
		p.wait(p.listingWait())
		return true
	case !view.Available:
		w := p.restWait(model.WaitCluster, "the cluster to be available", p.outageRemedies()...)
		w.Detail, s.Reason = view.Reason, view.Reason
		p.wait(w)
	case !view.Settled && (p.tally.sick == nil || len(view.Remedies) > 0):
		w := p.restWait(model.WaitCluster, "the cluster to be fully replicated", p.replicationRemedies()...)
		w.Detail = view.Reason
		p.wait(w)
	}
	if serving {
		p.reportCluster(view)
	}
	for _, m := range p.members {
		switch {
		case m.Phase == model.Stopped:
			w := p.restWait(model.WaitPerson, "a person to start it", model.Ebb("Start it", "start", m.Path()))
			if host := p.hostOf(m); m.Asked != model.ForStop && host != nil {
				w = p.restWait(model.WaitGroup, "its host "+host.Name+" to be back", seeWhy(host.Group))
			}
			w.Subject, w.Since = m.Name, m.Since
			p.wait(w)
		case m.Phase == model.Serving && p.health(m) != Healthy:
			w := p.sickWait(m)
			p.wait(w)
			s.Reason = cmp.Or(s.Reason, m.Name+" is not healthy: "+w.Detail)
		}
	}
	return len(s.Waits) > 0
}

// reportCluster lists what keeps a new client from using the cluster, and the members without a record.
func (p *planner) reportCluster(view model.ClusterView) {
	report := func(what, reason string, remedies model.Remedies) {
		if len(remedies) == 0 {
			remedies = model.Remedies{fixCause()}
		}
		w := p.restWait(model.WaitCluster, what, remedies...)
		w.Detail, p.out.Status.Reason = reason, cmp.Or(p.out.Status.Reason, reason)
		p.wait(w)
	}
	for _, problem := range view.Problems {
		report("the cluster to serve new clients", problem.Reason, problem.Remedies)
	}
	if len(view.Strays) > 0 {
		var reasons []string
		for _, stray := range view.Strays[:min(len(view.Strays), maxNamed)] {
			reasons = append(reasons, describeStray(stray))
		}
		report("its records to agree with the cluster's membership", strings.Join(reasons, "; "), p.strayRemedies())
	}
}

func (p *planner) listingWait() model.Wait {
	w := p.restWait(model.WaitProvider, "the provider's listing", model.Advice("Check the provider. Nothing is replaced meanwhile."))
	w.Detail = p.facts.Err
	return w
}

func (p *planner) sickWait(m *member) model.Wait {
	w := p.restWait(model.WaitHealth, "its health to return", slices.Concat(p.repairRemedies(), p.readOutput(m))...)
	w.Subject, w.Detail, w.Since = m.Name, m.fact.Detail, latest(m.fact.Since, m.Since)
	if why := heldBack(m); why != "" {
		w.Detail += "; it is not started again yet: " + why
	}
	switch {
	case !p.view().Available || !m.fact.Failing:
		w.Remedies = p.readOutput(m)
	case m.DiedDraining:
		w.Remedies = append(w.Remedies, p.force(m, "Give its data up")...)
	case !p.repairable(m):
	case p.braked:
		w.Remedies = slices.Insert(w.Remedies, 0, model.Advice("Repair has stopped, because more are lost than repair.brake allows."))
	default:
		w.Remedies = model.Remedies{model.Advice("None is needed: it is replaced once it has been unhealthy for " + p.spec.Repair.After.String() + ".")}
	}
	return w
}

// forgetRevisions drops the specs that no instance has any more.
func (p *planner) forgetRevisions() {
	for revision := range p.g.Older {
		if revision == p.spec.Revision || !slices.ContainsFunc(p.members, func(m *member) bool { return m.Revision == revision && m.Phase != model.Removed }) {
			g := p.editGroup()
			g.Older = maps.Clone(g.Older)
			delete(g.Older, revision)
		}
	}
}

// changeDue reports whether a stopped instance has a change yet to take.
func (p *planner) changeDue(m *member) bool {
	return m.Phase == model.Stopped && (m.fate != "" || m.Revision != p.spec.Revision || m.RestartRound < p.g.RestartRound || m.Asked == model.ForRestart)
}
