package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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
	case p.held > 0 && !p.g.Stopped:
		p.editGroup().Paused = model.ByCanary
		p.event(model.EventGroup, "", "paused after its canary")
		p.sumUpPaused()
	default:
		p.sumUpAtRest()
	}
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
	remedy := "ebb resume " + string(p.g.Key)
	if p.g.Paused == model.ByCanary {
		s.Reason = "paused after its canary"
		remedy = "Go on: ebb resume " + string(p.g.Key) + "    Go back: ebb rollback " + string(p.g.Key)
	}
	if p.g.Halt != nil {
		s.State, s.Outcome, s.Stuck, s.Reason = model.Halted, model.ChangeHalted, model.ChangeHalted, p.g.Halt.Reason
	}
	s.Waits = slices.Insert(s.Waits, 0, p.restWait(model.WaitPerson, "a person to resume it", remedy))
}

func (p *planner) sumUpHalted() {
	s, halt := &p.out.Status, p.g.Halt
	s.State, s.Stuck, s.Reason = model.Halted, model.ChangeHalted, halt.Reason
	undoing := slices.ContainsFunc(p.members, func(m *member) bool {
		withdrawing := m.Reached < model.Served && !m.Phase.Departed() && m.Phase != model.Removed && !p.frozen(m)
		return m.Undo || withdrawing
	})
	if limit := halt.At.Add(undoPatience); undoing && limit.After(p.now) {
		p.wakeAt(limit)
	} else {
		s.Outcome = model.ChangeHalted
	}
	w := p.restWait(model.WaitPerson, "a person to answer its halt", HaltRemedy(p.g))
	w.Since, w.Detail = halt.At, halt.Reason
	s.Waits = slices.Insert(s.Waits, 0, w)
}

func (p *planner) sumUpWork() {
	s := &p.out.Status
	s.State = model.Working
	if len(s.Waits) == 0 {
		p.wait(*p.blocked(nil, model.WaitProvider, "its next step", "", "None is needed."))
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
		p.wait(*p.blocked(nil, model.WaitData, "its volumes to be deleted", "", "None is needed."))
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
		if first == nil && (!p.g.Forced || p.in.Volumes.Try(v.ID).Failures == 0) {
			first = v
		}
	}
	if first != nil {
		p.wait(*p.blocked(nil, model.WaitData, "volume "+first.Name+" of "+first.Owner+" to be deleted",
			p.in.Volumes.Try(first.ID).Result.Message, "Mend the cause, or stop waiting: ebb destroy "+string(p.g.Key)+" --destroy-data --force"))
	}
	return first != nil
}

// sumUpAtRest judges a group that has nothing left to do.
func (p *planner) sumUpAtRest() {
	s, view := &p.out.Status, p.view()
	serving := slices.ContainsFunc(p.members, func(m *member) bool { return m.Phase == model.Serving })
	if serving && (p.watched && !p.saw(p.tally.lastMove) || !p.saw(time.Time{})) {
		s.State = model.Working
		p.wait(p.restWait(model.WaitProvider, "a look at its instances", "None is needed."))
		return
	}
	if serving && p.tally.sick == nil && view.Available && !view.Settled && len(p.g.Changes) > 0 {
		s.State = model.Working
		p.watch(p.facts.Moved)
		p.wait(*p.blocked(nil, model.WaitCluster, "the cluster to be fully replicated", view.Reason, "Check the cluster's replication."))
		return
	}
	s.Outcome = model.ChangeDone
	if p.g.RolledBack != "" {
		s.Outcome, s.Reason = model.ChangeRolledBack, p.g.RolledBack
	}
	if p.g.ReplaceUpTo > 0 && !p.g.Stopped || p.g.Prepared || p.g.RolledBack != "" || p.g.Step != "" {
		g := p.editGroup()
		g.Prepared, g.RolledBack, g.Step = false, "", ""
		if !g.Stopped {
			g.ReplaceUpTo = 0
		}
	}
	if p.g.Stopped {
		s.State, s.Reason = model.StateStopped, "stopped on request"
		p.wait(p.restWait(model.WaitPerson, "a person to start it", "ebb start "+string(p.g.Key)))
		return
	}
	if p.reportTrouble(serving) {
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
		p.wait(*p.blocked(nil, model.WaitPlace, "a member to move to a free host", "", "None is needed."))
	}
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
		w := p.restWait(model.WaitCluster, "the cluster to regain its quorum", "Bring back the members that are down. Nothing is deleted or founded anew meanwhile.")
		w.Detail, s.Reason = view.Reason, "quorum is lost: "+view.Reason
		p.wait(w)
	case !view.Settled && p.tally.sick == nil:
		w := p.restWait(model.WaitCluster, "the cluster to be fully replicated", "Check the cluster's replication.")
		w.Detail = view.Reason
		p.wait(w)
	}
	for _, m := range p.members {
		switch {
		case m.Phase == model.Stopped:
			w := p.restWait(model.WaitPerson, "a person to start it", "ebb start "+m.Path())
			if host := p.hostOf(m); m.Asked != model.ForStop && host != nil {
				w = p.restWait(model.WaitGroup, "its host "+host.Name+" to be back", "ebb why "+string(host.Group))
			}
			w.Subject, w.Since = m.Name, m.Since
			p.wait(w)
		case m.Phase == model.Serving && p.health(m) != Healthy:
			p.wait(p.sickWait(m))
			s.Reason = cmp.Or(s.Reason, m.Name+" is not healthy: "+m.fact.Detail)
		}
	}
	return len(s.Waits) > 0
}

func (p *planner) listingWait() model.Wait {
	w := p.restWait(model.WaitProvider, "the provider's listing", "Check the provider. Nothing is replaced meanwhile.")
	w.Detail = p.facts.Err
	return w
}

func (p *planner) sickWait(m *member) model.Wait {
	w := p.restWait(model.WaitHealth, "its health to return", "Swap it for a new one: ebb replace "+m.Path())
	w.Subject, w.Detail, w.Since = m.Name, m.fact.Detail, latest(m.fact.Since, m.Since)
	switch {
	case !p.view().Available:
		w.Remedy = "Read its output: ebb logs " + m.Path()
	case !p.repairable(m):
	case p.braked:
		w.Remedy = "Repair has stopped, because more are lost than repair.brake allows. To go on: ebb replace " + m.Path()
	default:
		w.Remedy = "None is needed: it is replaced once it has been unhealthy for " + p.spec.Repair.After.String() + "."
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
