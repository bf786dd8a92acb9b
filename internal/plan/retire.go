package plan

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// retire starts the removal walk for as many doomed instances as the budget allows, in order.
func (p *planner) retire() {
	doomed := p.doomed()
	if len(doomed) == 0 {
		return
	}
	p.unfinished = true
	if p.g.Life != model.Alive && !p.g.Forced {
		if w := p.awaitDependants(); w != nil {
			p.wait(*w)
			return
		}
	}
	p.sortVictims(doomed)
	p.namedFirst(doomed)
	p.selfLast(doomed)
	held := false
	for _, m := range doomed {
		if p.full() {
			return
		}
		// Those that cost nothing may pass one that is held. Others may not, or the order would bend.
		if held && !p.unasked(m) {
			continue
		}
		switch w, ok := p.mayRetire(m); {
		case ok:
			p.beginWalk(m)
		case !p.unasked(m):
			held = true
			fallthrough
		default:
			if w != nil {
				p.wait(*w)
			}
		}
	}
}

// retireRegardless starts the only removals that a halt does not hold: of newcomers that never
// served, and by force.
func (p *planner) retireRegardless() {
	p.count()
	for _, m := range p.doomed() {
		if p.full() {
			return
		}
		if p.unasked(m) && !p.frozen(m) {
			if w, ok := p.mayRetire(m); ok {
				p.beginWalk(m)
			} else if w != nil {
				p.wait(*w)
			}
		}
	}
}

func (p *planner) doomed() []*member {
	var doomed []*member
	for _, m := range p.members {
		if m.fate != "" && m.Phase.Life() == model.Alive && (m.Phase != model.Draining || m.Mode == model.Undo) {
			doomed = append(doomed, m)
		}
	}
	return doomed
}

// unasked reports whether the instance may go without the budget or the cluster being asked.
func (p *planner) unasked(m *member) bool { return m.Reached < model.Served || p.forced(m) }

// forced reports whether force covers the instance: its own, its group's, or that of its host.
func (p *planner) forced(m *member) bool {
	if m.Forced || p.g.Forced {
		return true
	}
	host := p.hostOf(m)
	return host != nil && host.Forced && host.Phase == model.Draining
}

// mayRetire reports whether the walk may begin now. Where it may not, the wait says why, unless it
// is only a matter of turn.
func (p *planner) mayRetire(m *member) (*model.Wait, bool) {
	if p.justCalled(m) {
		return nil, false
	}
	whole := m.fate == model.ForDestroy && p.wholeGoes()
	if whole {
		if w, ok := p.mayEndWhole(m); !ok {
			return w, false
		}
	} else if w := p.mayTakeSelf(m); w != nil {
		return w, false
	}
	if p.forced(m) {
		return nil, true
	}
	if m.Reached < model.Served {
		// What a create call makes must be known before it can be removed.
		if try := m.fact.tries.busy(); try != nil && try.Op == model.OpCreate {
			w := p.callWait(m, model.OpCreate, try)
			return &w, false
		}
		return nil, true
	}
	if w := p.awaitConsent(m); w != nil {
		return w, false
	}
	free := p.ailing(m)
	if !p.hasTurn(m, whole, free) {
		return nil, false
	}
	if whole {
		return nil, true
	}
	switch {
	case p.g.Stopped:
		p.wait(p.restWait(model.WaitPerson, "a start, before it can remove "+m.Name, p.start()))
		return nil, false
	case p.comingBack(m):
		return nil, false
	}
	if w := p.mayLosePlace(m); w != nil && !free {
		return w, false
	}
	if w := p.mayTakeOut(m, model.Replace, free); w != nil {
		p.watch(p.facts.Moved)
		return w, false
	}
	if w := p.awaitCalm(m, m.fate); w != nil {
		return w, false
	}
	recent := p.recent()
	if w, ok := p.canLeave(m); !ok || recent {
		return w, ok
	}
	p.looking = true
	return p.awaitLook(m), false
}

// startPatience is how long a doomed instance that is being started gets to come up.
const startPatience = 10 * time.Second

// comingBack reports whether an instance is down only by ebb's doing, and should be up again before
// it goes. Were it taken for lost, a group that has just been started could drain all its members at once.
func (p *planner) comingBack(m *member) bool {
	if dead, _ := p.deadHost(m); dead {
		return false
	}
	switch {
	case m.Phase == model.Stopped:
		return m.Mode == model.Together
	case m.Phase != model.Restarting:
		return false
	case !p.restarted(m):
		return !m.fact.Dead || m.fact.Presence == model.Off
	}
	limit := m.StepAt.Add(min(startPatience, p.spec.Deadline.Std()/2))
	if limit.After(p.now) && m.fact.crashes == 0 {
		p.wakeAt(limit)
		return true
	}
	return false
}

// hasTurn applies removal.parallel.
func (p *planner) hasTurn(m *member, whole, free bool) bool {
	limit, leaving := p.spec.Removal.Parallel, p.tally.leaving
	if m.Phase == model.Draining {
		leaving--
	}
	switch {
	case whole && !p.spec.HasHook(model.OpDrain) && !p.spec.HasHook(model.OpLeave):
		return true
	case p.spec.Traits.OneAtATime && !whole && !free && p.tally.coming+p.tally.restarting > 0:
		return false
	case free && !whole:
		leaving -= p.tally.stalled
	case !whole && leaving > 0 && p.tally.ready <= p.g.Size() && p.hasGuests():
		return false // the guests of two hosts could each need the other as their place
	}
	return limit == 0 || leaving < limit
}

// canLeave asks the flavor and the hook. A yes holds only if no other leaver was chosen after it.
func (p *planner) canLeave(m *member) (*model.Wait, bool) {
	if !p.spec.Takes(model.OpCanLeave, m.Instance) {
		return nil, true
	}
	since := latest(p.g.Edited, p.tally.lastMove)
	for _, other := range p.members {
		if other.Phase == model.Draining {
			since = latest(since, other.Since)
		}
	}
	try := m.fact.tries.since(model.OpCanLeave, since)
	if try.done() && p.now.Sub(try.Ended) <= recentFor+p.facts.Ended.Sub(p.facts.Began) {
		return nil, true
	}
	if m.fact.tries.busy() == nil && !m.calling {
		p.attempt(m, try, model.Call{Op: model.OpCanLeave, Leavers: p.goingWith(m)})
	}
	detail := ""
	if try != nil {
		detail = try.Result.Message
	}
	remedies := append(model.Remedies{model.Advice("Make room for its data.")}, p.giveUpChange()...)
	if m.fact.Failing {
		remedies = slices.Concat(model.Remedies{model.Advice("Bring " + m.Name + " back.")}, p.force(m, "Give its data up"), p.giveUpChange())
	}
	return p.blocked(m, model.WaitCluster, "the cluster to agree that it can leave", detail, remedies...), false
}

// beginWalk records the intent to remove an instance, and takes its first steps.
func (p *planner) beginWalk(m *member) {
	p.noteDoubt(m)
	if try := m.fact.tries.busy(); try != nil && try.Op == model.OpCreate {
		p.edit(m).Doubt = p.now // only force goes on beside a create call
	}
	exit := model.Exit{Reason: m.fate, Begun: m.Begun}
	switch {
	case m.fate == model.ForDestroy && p.wholeGoes() || p.alone(m):
		exit.Mode = model.Teardown
	case m.Reached < model.Served:
		exit.Mode = model.Withdrawal
	case !p.ailing(m):
	case !p.blind && !m.fact.Up && p.health(m) != Unknown || m.Phase == model.Stopped:
		exit.Mode = model.Down
	default:
		exit.Mode = model.Failing
	}
	if exit.Mode == model.Teardown && p.spec.Flavored() && m.Reached == model.Served && p.g.ClearUpTo < p.g.Numbered {
		// Members that stop without leaving cannot be a cluster again, so all of them must go now.
		p.editGroup().ClearUpTo = p.g.Numbered
	}
	p.spend(m)
	forced := p.forced(m)
	in := p.edit(m)
	if in.Exit, in.Forced, in.Proving = exit, forced, false; m.Phase != model.Draining && !unverified(m) {
		in.Checkpoint = nil
	}
	if m.Phase == model.Draining {
		p.stepTo(m, "")
	} else {
		p.tally.leaving++
		p.move(m, model.Draining)
	}
	p.walk(m)
	if m.Phase.Departed() || m.Phase == model.Removed {
		p.tally.leaving--
		if !p.occupies(m) {
			p.tally.occupying--
		}
	}
}

// alone reports whether a newcomer has no cluster that it could leave: it was to found one, or all
// that served have been forced out and no other newcomer stays in it.
func (p *planner) alone(m *member) bool {
	if m.Reached == model.Served || m.Bootstrap {
		return m.Reached < model.Served
	}
	return p.spec.Flavored() && p.spec.Cluster == "" &&
		!slices.ContainsFunc(p.members, func(other *member) bool {
			carriesOn := other != m && other.Phase == model.Joining && other.fate == "" && !other.Bootstrap
			return carriesOn || other.Reached == model.Served && !other.Phase.Departed() && other.Phase != model.Removed
		})
}

// reconsider brings walks and restarts under way into line with what is wanted now.
func (p *planner) reconsider() {
	for _, m := range p.members {
		if m.Phase != model.Restarting || !p.restarted(m) {
			continue
		}
		// It was started with a revision that is outdated by now, or cannot start and should be off.
		again := m.itch == model.ForUpdate || m.itch != "" && p.heldOff(m) && m.fact.Dead && m.fact.At.After(m.StepAt)
		if !again || p.full() || p.justCalled(m) {
			continue
		}
		in := p.edit(m)
		in.Reason, in.Mode = m.itch, model.Again
		p.move(m, model.Restarting)
		p.stepTo(m, m.Route().First(m.Mode))
		p.unfinished = true
	}
}

// turnAround undoes a drain or a restart that is no longer wanted, and passes a wider order on to
// a walk under way.
func (p *planner) turnAround(m *member) {
	walking := m.Phase == model.Draining && m.Mode != model.Undo || m.Phase.Life() == model.Dying
	switch {
	case walking && !m.Forced && p.forced(m):
		p.edit(m).Forced = true
		p.stepTo(m, m.Step)
	case walking && m.Mode != model.Teardown && (m.Number <= p.g.ClearUpTo || p.g.Size() == 0 && p.wholeGoes()) && m.Proof == "":
		in := p.edit(m)
		in.Mode, in.Reason = model.Teardown, model.ForDestroy
		if p.spec.Flavored() && p.g.ClearUpTo < p.g.Numbered {
			p.editGroup().ClearUpTo = p.g.Numbered
		}
	case walking && m.Mode != model.Teardown && !m.Phase.Departed() && p.alone(m):
		p.edit(m).Mode = model.Teardown
	case m.Mode == model.Undo || m.Forced || m.GivenUp:
	case m.Phase == model.Draining && m.Reached == model.Served && (m.fate == "" || p.undoesAll(m)):
		in := p.edit(m)
		in.Mode, in.DiedDraining = model.Undo, m.DiedDraining || p.spec.DrainsByHook() && m.HasBegun(model.OpDrain) && m.Mode != model.Down && !m.fact.Up && !p.blind
		p.stepTo(m, "")
		p.event(model.EventPhase, m.Name, "returning to service")
	case m.Phase == model.Restarting && p.beforeItsStop(m) && (m.itch == "" || p.undoesAll(m)):
		p.edit(m).Mode = model.Undo
		p.stepTo(m, "")
	case m.Phase == model.Draining && m.Mode == model.Teardown && m.fate != model.ForDestroy && m.Reached == model.Served:
		// The group is wanted again, so this one's leave needs survivors after all.
		p.edit(m).Mode = model.Undo
		p.stepTo(m, "")
	}
}

// undoesAll reports whether a halt takes back what is under way. A dying group's undoes nothing.
func (p *planner) undoesAll(m *member) bool {
	return p.g.Halt != nil && p.g.Life == model.Alive && m.Number > p.g.ClearUpTo
}

// frozen reports whether a halt holds the instance where it is.
func (p *planner) frozen(m *member) bool {
	switch {
	case p.g.Halt == nil || m.Mode == model.Undo || m.Phase == model.Cleaning:
		return false
	case p.forced(m) && p.g.Life == model.Alive:
		return false
	case m.Phase == model.Draining || m.Phase.Life() == model.Dying:
		return m.Reached == model.Served || p.g.Life != model.Alive
	}
	return p.g.Life != model.Alive
}

// successor returns the instance best fit to lead in place of m: a healthy one that stays as it is.
func (p *planner) successor(m *member) *model.Instance {
	var fit []*member
	for _, other := range p.members {
		if other != m && other.Phase == model.Serving && p.health(other) == Healthy {
			fit = append(fit, other)
		}
	}
	if len(fit) == 0 {
		return nil
	}
	rank := func(m *member) int {
		switch {
		case m.fate != "":
			return 2
		case m.itch != "":
			return 1
		}
		return 0
	}
	return slices.MinFunc(fit, func(a, b *member) int { return cmp.Or(rank(a)-rank(b), a.Number-b.Number) }).Instance
}
