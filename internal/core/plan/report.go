package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

const (
	// maxWaits bounds the waits that a status lists.
	maxWaits = 50
	// undoTimeout is how long a halted change waits for its steps to be undone before it ends.
	undoTimeout = 15 * time.Second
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
	// OnlyWindow says that all is done but what waits for the window.
	OnlyWindow bool
	// timed says that a wait has a deadline, and deferred that one is for another group or for a set time.
	timed, deferred bool
}

// Idle reports whether the group has no work of its own that could be overdue.
func (s *Status) Idle() bool { return !s.timed && (s.Outcome != "" || s.deferred) }

// reporter is the fourth stage, and its result.
type reporter struct {
	adviser
	Status
	observeBy, wakeAt time.Time
	// observeOwn lists the instances that are due for an observation of their own, and viewDue says that the
	// cluster's view is. narrow says that one of either kind is wanted, now or later.
	observeOwn      []*member
	viewDue, narrow bool
	// failure is the first wait that halts the group.
	failure *model.Wait
	// resting says that nothing is left to do, and mover is a member that is then to move to a free host.
	resting bool
	mover   *member
	// maintenance says which host keeps an instance off.
	maintenance string
}

// report says how the group stands. busy says that work is left, and edited that the pass has changed an instance.
func report(s *snapshot, holds []*hold, busy, edited bool) *reporter {
	r := &reporter{adviser: adviser{snapshot: s}, observeBy: s.nextRepair}
	for _, h := range holds {
		r.add(h)
	}
	switch {
	case s.g.Paused != "":
		r.paused(slices.ContainsFunc(holds, func(h *hold) bool { return h.working }))
	case s.g.Halt != nil:
		r.halted()
	case busy:
		r.working(edited)
	case s.g.Life != model.Alive:
		r.over(model.Degraded) // only failing cleanups are left
	default:
		r.idle()
	}
	r.listWindow()
	if failure := s.g.Snapshots.Failure; failure != "" && s.spec.Snapshots != nil {
		r.Warnings = append(r.Warnings, "its last snapshot failed: "+failure)
	}
	if r.Warnings = append(r.Warnings, s.facts.View.Warnings...); r.Stuck != "" && s.facts.Err != "" {
		r.add(r.listingWait()) // whoever is about to resume it should know
	}
	if r.Reason == "" && len(r.Waits) > 0 && r.State != model.Settled {
		if r.Reason = r.Waits[0].Subject + " waits for " + r.Waits[0].For; r.Waits[0].Detail != "" {
			r.Reason += ": " + r.Waits[0].Detail
		}
	}
	return r
}

// add lists a wait, and notes a failure if its deadline has passed.
func (r *reporter) add(h *hold) {
	r.schedule(h)
	repeats := func(w model.Wait) bool { return w.Kind == h.Kind && w.For == h.For && w.Subject == string(r.g.Key) }
	if h.Kind == "" && !h.fatal || h.serving && !h.member.serving() || h.member == nil && h.Detail == "" && h.Deadline.IsZero() && slices.ContainsFunc(r.Waits, repeats) {
		return
	}
	// The budget is short where there is no place for a replacement, and the place is what to fix.
	deeper := r.failure != nil && r.failure.Kind == model.WaitBudget && h.Kind == model.WaitPlace
	switch {
	case h.Deadline.After(r.now):
		r.wakeAt = earliest(r.wakeAt, h.Deadline)
	case r.large && !h.fatal && !h.observeOwnBy.IsZero() && h.member.fact.At.Before(h.Deadline):
		h.Deadline = r.now.Add(time.Second) // the wait for its turn to be probed is not its fault
	case (h.fatal || !h.Deadline.IsZero()) && (r.failure == nil || deeper) && r.g.Halt == nil:
		r.failure = new(r.wait(h))
	}
	if r.timed, r.deferred = r.timed || !h.Deadline.IsZero(), r.deferred || h.On != "" || h.Kind == model.WaitTime || h.Kind == model.WaitWindow; len(r.Waits) < maxWaits {
		r.Waits = append(r.Waits, r.wait(h))
	} else {
		r.MoreWaits++
	}
}

// schedule notes when a hold wants the next pass or observation.
func (r *reporter) schedule(h *hold) {
	whole, own, view := h.observeBy, h.observeOwnBy, h.viewBy
	if !r.large {
		whole, view = earliest(whole, view), time.Time{}
	}
	if !own.IsZero() && (r.spec.Flavored() || r.unobservable || !h.member.MayExist()) {
		whole, own = earliest(whole, own), time.Time{} // a flavor judges a member by all of its cluster
	}
	r.observeBy, r.wakeAt = earliest(r.observeBy, whole), earliest(r.wakeAt, h.wakeAt)
	if r.narrow = r.narrow || !own.IsZero() || !view.IsZero(); view.After(r.now) {
		r.wakeAt = earliest(r.wakeAt, view)
	} else if !view.IsZero() {
		r.viewDue = true
	}
	switch last := len(r.observeOwn) - 1; {
	case r.unobservable && whole.After(r.now):
		r.wakeAt = earliest(r.wakeAt, whole) // the time alone counts as its observation
	case own.After(r.now):
		r.wakeAt = earliest(r.wakeAt, own)
	case !own.IsZero() && (last < 0 || r.observeOwn[last] != h.member):
		r.observeOwn = append(r.observeOwn, h.member)
	}
}

func (r *reporter) end(state model.State, outcome model.ChangeState, reason string) {
	r.State, r.Outcome, r.Stuck, r.Reason = state, outcome, outcome, reason
}

// over ends the changes that wait for the group, which has done all that it can for them.
func (r *reporter) over(state model.State) {
	if r.State, r.Outcome = state, model.ChangeDone; r.g.Rollout.RolledBack != "" {
		r.Outcome, r.Reason = model.ChangeRolledBack, r.g.Rollout.RolledBack
	}
}

// paused judges a paused group. working says that a call is due or under way.
func (r *reporter) paused(working bool) {
	h := r.atRest(nil, model.WaitPerson, "a person to resume it", resume("Go on"))
	switch {
	case r.g.Halt != nil:
		r.end(model.Halted, model.ChangeHalted, r.g.Halt.Reason)
	case r.g.Paused == model.ByCanary:
		r.end(model.Paused, model.ChangePaused, "paused after its canary")
		h.advice = append(h.advice, (*adviser).giveUp)
	default:
		if r.end(model.Paused, model.ChangePaused, "paused on request"); working {
			r.Outcome = "" // a supervisor may still start something
		}
	}
	if r.g.FromBackup {
		h.Remedies = r.adopt(nil)
	}
	r.Waits = slices.Insert(r.Waits, 0, r.wait(h))
}

func (r *reporter) halted() {
	halt := r.g.Halt
	r.end(model.Halted, model.ChangeHalted, halt.Reason)
	undoing := r.anyMember(func(m *member) bool {
		return m.Mode == model.Undo || m.newcomer() && !m.Phase.Departed() && m.Phase != model.Removed && r.g.Life == model.Alive
	})
	if limit := halt.At.Add(undoTimeout); undoing && limit.After(r.now) {
		r.Outcome, r.wakeAt = "", earliest(r.wakeAt, limit)
	}
	h := r.atRest(nil, model.WaitPerson, "a person to answer its halt", (*adviser).answerHalt).because(halt.Reason)
	h.Since = halt.At
	r.Waits = slices.Insert(r.Waits, 0, r.wait(h))
	r.listProblems() // one may be the halt's cause, and only its flavor knows the remedy
}

// working judges a group that has work left. A pass that another follows at once lacks some waits, and ends nothing.
func (r *reporter) working(edited bool) {
	again := r.wakeAt.Equal(r.now)
	if r.State = model.Working; len(r.Waits) == 0 {
		h := r.blocked(nil, model.WaitProvider, "its next step", noneNeeded)
		if again {
			h.extend(max(0, r.now.Sub(h.Deadline)+time.Second))
		}
		r.add(h)
		return
	}
	if again || edited {
		return
	}
	moving := r.anyMember((*member).moving)
	if i := slices.IndexFunc(r.Waits, func(w model.Wait) bool { return w.Kind == model.WaitConsent }); i >= 0 && !moving {
		r.end(model.Paused, model.ChangePaused, "paused, because it would have to remove "+r.Waits[i].Subject+", which was not in the plan")
		r.Waits, r.timed = r.Waits[i:i+1], false
		return
	}
	if r.timed {
		return
	}
	// Work that only waits for people, here or in other groups, is not under way.
	var stuck model.ChangeState
	mutual := false
	for _, w := range r.Waits {
		switch _, behind := r.in.Group.awaited(w.On); {
		case behind == model.ChangeHalted, behind != "" && stuck == "":
			stuck = behind
		case behind != "":
		case w.Kind == model.WaitMaintenance:
			stuck = cmp.Or(stuck, model.ChangePaused)
		case r.in.Group.onlyWaits(w.On, map[model.GroupKey]bool{r.g.Key: true}):
			mutual = true
		case w.On != "" || slices.Contains([]model.WaitKind{model.WaitCall, model.WaitCleanup, model.WaitTime, model.WaitOutside, model.WaitData}, w.Kind):
			return
		}
	}
	if stuck != "" {
		r.end(model.Degraded, stuck, "")
	} else if !moving && !mutual {
		r.over(model.Degraded)
	}
}

// onlyWaits reports whether all waits of a related group lead, through those of others, to a stuck group or to one in seen.
func (g *Group) onlyWaits(key model.GroupKey, seen map[model.GroupKey]bool) bool {
	other, stuck := g.awaited(key)
	if seen[key] || stuck != "" {
		return true
	}
	if other == nil || len(other.Status.Waits) == 0 {
		return false
	}
	seen[key] = true
	return !slices.ContainsFunc(other.Status.Waits, func(w model.Wait) bool { return !other.onlyWaits(w.On, seen) })
}

// awaited returns a group that this one can wait for, and how that is stuck, if it is.
func (g *Group) awaited(key model.GroupKey) (*Group, model.ChangeState) {
	all := slices.Concat(g.Needs, g.Dependants)
	for _, hosts := range append([]*Group{g}, g.Sharers...) {
		all = append(all, hosts.withGuests()...)
	}
	i := slices.IndexFunc(all, func(other *Group) bool { return other.Group.Key == key })
	if i < 0 {
		return nil, ""
	}
	status := &all[i].Status
	if status.State == model.StateStopped || i < len(g.Needs) && (status.State == model.Degraded || status.State == model.InMaintenance) {
		return all[i], cmp.Or(status.Stuck, model.ChangePaused)
	}
	return all[i], status.Stuck
}

// idle judges a group that has no step left to take.
func (r *reporter) idle() {
	view, serving, since := r.view(), r.anyMember((*member).serving), r.g.Edited
	if r.State = model.Working; r.hasView {
		since = model.Latest(since, r.tally.lastMove)
	}
	switch {
	case serving && !r.observedSince(since):
		r.add(r.atRest(nil, model.WaitProvider, newObservation, noneNeeded).observe(since))
		return
	case serving && r.tally.sick == nil && view.Available && !view.Settled && len(r.g.Changes) > 0 && !r.postponed && !r.anyMember((*member).stopped):
		r.add(r.watching(r.blocked(nil, model.WaitCluster, fullyReplicated, (*adviser).replication).because(view.Reason)))
		return
	}
	r.over(model.Working)
	if r.resting = true; r.g.Stopped {
		if r.State, r.Reason = model.StateStopped, "stopped on request"; r.lacks() > 0 || r.anyMember(r.changeDue) || r.g.Credentials.Rotation.What != "" {
			r.Outcome, r.Reason = model.ChangePaused, "stopped on request, and a change waits for its start"
		}
		r.add(r.atRest(nil, model.WaitPerson, "a person to start it", (*adviser).start))
		return
	}
	if r.listTrouble(serving); len(r.Waits) > 0 {
		if r.State = model.Degraded; !slices.ContainsFunc(r.Waits, func(w model.Wait) bool { return w.Kind != model.WaitMaintenance }) {
			r.State, r.Reason = model.InMaintenance, r.maintenance
		}
		return
	}
	switch mover, allowed := r.misplaced(); {
	case r.postponed:
		r.State = model.Waiting
	case allowed && r.closed && r.g.Agreed == nil:
		r.State = model.Settled
		r.add(r.awaitWindow("move "+mover.Name+" to a free host", offer(model.Ebb("Move it now", "replace", mover.Path()))))
	case allowed:
		r.Outcome, r.mover = "", mover
		r.add(r.atRest(nil, model.WaitTime, "a member to move to a free host", noneNeeded))
	case mover != nil:
		r.Warnings = []string{model.Ebb(mover.Name+" shares its host with another member while one is free. Move it", "replace", mover.Path()).String()}
		fallthrough
	default:
		r.State = model.Settled
	}
}

// listTrouble lists what is wrong in a group that ebb can do nothing about now.
func (r *reporter) listTrouble(serving bool) {
	if serving && r.facts.Err != "" {
		r.Reason = "its instances cannot be listed: " + r.facts.Err
		r.add(r.listingWait())
		return
	}
	if serving {
		r.listClusterTrouble(r.view())
	}
	if restored := r.toRestore(); len(restored) > 0 && r.lacks() <= 0 { // another instance has taken the place that was made for it
		grow := offer(r.onGroup("Make one", "scale", strconv.Itoa(r.spec.Size+1))...)
		r.add(r.atRest(nil, model.WaitPerson, "a new instance to take the volumes of "+restored[0].Owner, grow, (*adviser).giveUp))
	}
	for _, m := range r.members {
		h := r.maintenanceWait(m)
		switch {
		case h != nil:
		case m.Phase == model.Stopped && m.Asked != model.ForStop && m.host != nil:
			h = r.atRest(m, model.WaitGroup, "its host "+m.host.Name+" to be back", seeWhy(m.host.Group))
		case m.Phase == model.Stopped:
			h = r.atRest(m, model.WaitPerson, "a person to start it", offer(model.Ebb("Start it", "start", m.Path())))
		case m.serving() && r.health(m) != facts.Healthy:
			h = r.atRest(m, model.WaitHealth, "its health to return", (*adviser).unhealthy).because(m.fact.Detail)
			if try := m.fact.Tries.Since(model.OpPrepareStart, m.fact.Since); try != nil && m.fact.Dead && try.Result.Outcome != model.Done && try.Result.Message != "" {
				h.Detail += "; it is not started again yet: " + try.Result.Message
			}
			r.Reason = cmp.Or(r.Reason, m.Name+" is not healthy: "+h.Detail)
		default:
			continue
		}
		if h.Since = m.Since; m.serving() {
			h.Since = model.Latest(m.fact.Since, m.Since)
		}
		r.add(h)
	}
}

// listClusterTrouble lists what keeps a new client from using the cluster, and the members without a record.
func (r *reporter) listClusterTrouble(view *model.ClusterView) {
	switch {
	case !view.Available:
		r.Reason = view.Reason
		r.add(r.atRest(nil, model.WaitCluster, "the cluster to be available", (*adviser).outage).because(view.Reason))
	case !view.Settled && (r.tally.sick == nil && !r.anyMember((*member).offForMaintenance) || len(view.Remedies) > 0):
		r.add(r.atRest(nil, model.WaitCluster, fullyReplicated, (*adviser).replication).because(view.Reason))
	}
	r.listProblems()
	if len(view.Strays) > 0 {
		r.listFault("its records to agree with the cluster's membership", describeStrays(view.Strays, maxNamed), r.strays(nil))
	}
}

func (r *reporter) listProblems() {
	for _, problem := range r.view().Problems {
		r.listFault("the cluster to serve new clients", problem.Reason, problem.Remedies)
	}
}

func (r *reporter) listFault(what, reason string, remedies model.Remedies) {
	h := r.atRest(nil, model.WaitCluster, what, offer(remedies...)).because(reason)
	if r.Reason = cmp.Or(r.Reason, reason); len(remedies) == 0 {
		h.advise(fixCause)
	}
	r.add(h)
}

func (r *reporter) listingWait() *hold {
	return r.atRest(nil, model.WaitProvider, "the provider's listing", say("Check the provider. Nothing is replaced meanwhile.")).because(r.facts.Err)
}
