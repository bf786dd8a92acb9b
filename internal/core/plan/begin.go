package plan

import (
	"example.com/ebb/internal/core/model"
)

// beginWork starts what the guard permits. A halt or a pause holds all but the removal of newcomers
// that never served, removals by force, and the return of what was stopped only for a host's sake.
func (p *pass) beginWork() {
	if p.g.Suspended() {
		p.count()
		p.beginRemovals()
		if p.beginStarts(); p.g.Paused == "" {
			p.beginChore()
		}
		return
	}
	p.restartAgain()
	if p.count(); p.finishChore() || p.removeStray() || p.prepareChange() {
		return
	}
	onlyStale := p.beginRemovals()
	p.beginStarts()
	p.beginRestarts()
	if !onlyStale { // or the newcomers would hold back the leavers that may go together with them
		p.grow()
	}
	if !p.beginChore() && !p.finishRestore() {
		p.rotate()
	}
}

// beginRemovals takes leavers in order, and reports whether one lacks only a new observation.
func (p *pass) beginRemovals() (onlyStale bool) {
	leavers := p.inOrder(func(m *member) bool { return m.removeReason != "" && m.alive() && !m.draining() && p.mayBegin(m) })
	if len(leavers) == 0 {
		return false
	}
	p.working = true
	if p.g.Life != model.Alive && !p.g.Forced && p.g.Halt == nil && p.hold(p.awaitDependants()) {
		return false
	}
	blocked := false
	for _, m := range leavers {
		if !p.takeRoom() {
			break
		}
		// Those that need no budget may pass one that is held. Others may not, or the order would change,
		// unless it waits for another group, which may be waiting for them, or was not in the plan.
		if blocked && !p.skipsBudget(m) {
			continue
		}
		if h := (chooser{p.snapshot}).mayRemove(m); p.hold(h) {
			blocked, onlyStale = blocked || !p.skipsBudget(m) && h.Kind != model.WaitGroup && h.Kind != model.WaitConsent, onlyStale || h.onlyStale
		} else {
			p.beginRemoval(m)
		}
	}
	return onlyStale
}

// beginRemoval records the intent to remove an instance, and takes its first steps.
func (p *pass) beginRemoval(m *member) {
	mode, forced, unverified := chooser{p.snapshot}.removalMode(m), p.forced(m), m.unverified()
	p.tally = p.without(m)
	in := p.edit(m)
	in.Exit, in.Forced, in.Proving = model.Exit{Reason: m.removeReason, Mode: mode, Begun: m.Begun}, forced, false
	if mode == model.Teardown && !m.newcomer() {
		p.clearCluster()
	}
	if m.Phase == model.Draining {
		p.stepTo(m, "")
	} else {
		if !unverified {
			in.Checkpoint = nil
		}
		p.tally.leaving++
		p.move(m, model.Draining)
	}
	if p.advance(m); m.Phase.Departed() || m.Phase == model.Removed {
		p.tally.leaving--
		p.tally.occupying -= oneIf(!p.occupies(m))
	}
}

// clearCluster marks all present members to go, since those that stop without leaving cannot be a
// cluster again.
func (p *pass) clearCluster() {
	if p.spec.Flavored() && p.g.ClearUpTo < p.g.Numbered {
		p.editGroup().ClearUpTo = p.g.Numbered
	}
}

// beginStarts starts the stopped instances that should run.
func (p *pass) beginStarts() {
	c := chooser{p.snapshot}
	for _, m := range p.members {
		switch {
		case m.Phase != model.Stopped:
		case p.g.Suspended() && (m.Reason != model.ForRestart && m.Reason != model.ForMaintain || p.g.Life != model.Alive):
		case c.mustStart(m):
			if p.working = true; p.takeRoom() && (m.Mode != model.Together || !p.hold(p.awaitNeeds())) {
				p.beginRestart(m, c.startOf(m))
			}
		case m.hostRestarts() && !p.in.Group.keptDown(m.Instance):
			p.hold(p.waitOn(m, m.hosts, "its host "+m.host.Name+" to be back").work())
		}
	}
}

// beginRestarts takes the instances in order that must restart or stop. One that has come into service
// in this pass waits for the next.
func (p *pass) beginRestarts() {
	c := chooser{p.snapshot}
	for _, m := range p.inOrder(func(m *member) bool { return m.serving() && m.restartReason != "" }) {
		if p.working = true; m.stored.Phase != model.Serving {
			continue
		}
		if !p.takeRoom() || p.hold(c.mayRestart(m)) {
			return
		}
		p.beginRestart(m, model.Exit{Reason: m.restartReason, Mode: c.restartMode(m)})
	}
}

func (p *pass) beginRestart(m *member, exit model.Exit) {
	p.tally = p.without(m)
	p.tally.restarting++
	in := p.edit(m)
	in.Exit, in.Proving = exit, false
	p.move(m, model.Restarting)
	p.advance(m)
}

// restartAgain begins anew the restarts that can no longer end as wanted. The next pass takes their steps.
func (p *pass) restartAgain() {
	for _, m := range p.members {
		switch {
		case !(chooser{p.snapshot}).mustRestartAgain(m) || !p.takeRoom():
		case m.called:
			p.hold(&hold{wakeAt: p.now})
		default:
			in := p.edit(m)
			in.Reason, in.Mode = m.restartReason, model.Again
			p.move(m, model.Restarting)
		}
	}
}

// changeMode passes force on to a removal under way, and turns a removal or restart into what is wanted now.
func (p *pass) changeMode(m *member) {
	c := chooser{p.snapshot}
	if (m.draining() || m.Phase.Life() == model.Dying) && !m.Forced && p.forced(m) {
		p.edit(m).Forced = true
		p.stepTo(m, m.Step)
		return
	}
	mode := c.modeNow(m)
	if mode == m.Mode {
		return
	}
	in := p.edit(m)
	switch {
	case mode == model.Teardown && c.tornDown(m):
		in.Reason = model.ForDestroy
		p.clearCluster()
	case mode == model.Undo && m.Phase == model.Draining:
		in.DiedDraining = m.DiedDraining || p.spec.DrainsByHook() && m.HasBegun(model.OpDrain) && m.Mode != model.Down && !m.fact.Up && !p.unobservable
		p.event(model.EventPhase, m.Name, "returning to service")
	}
	if in.Mode = mode; mode == model.Undo {
		p.stepTo(m, "")
	}
}
