package plan

import (
	"maps"
	"slices"

	"example.com/ebb/internal/model"
)

// restart begins as many restarts, stops and starts as the budget allows.
func (p *planner) restart() {
	var itchy []*member
	for _, m := range p.members {
		switch {
		case m.Phase == model.Stopped && !p.heldOff(m) && (m.fate == "" || (m.Mode == model.Together || p.tally.alive == 0) && !p.wholeGoing()):
			p.wake(m)
		case m.Phase == model.Stopped && p.awaitsHost(m):
			p.unfinished = true
			host, hosts := p.hostAndGroup(m)
			w := p.waitOn(hosts, "its host "+host.Name+" to be back")
			w.Subject = m.Name
			p.wait(*w)
		case m.Phase == model.Serving && m.itch != "":
			itchy = append(itchy, m)
		}
	}
	if len(itchy) == 0 {
		return
	}
	p.unfinished = true
	p.sortVictims(itchy)
	p.namedFirst(itchy)
	p.selfLast(itchy)
	for _, m := range itchy {
		if p.full() {
			return
		}
		w, ok := p.mayRestart(m)
		if w != nil {
			p.wait(*w)
		}
		if !ok {
			return
		}
		exit := model.Exit{Reason: m.itch}
		switch {
		case p.g.Stopped || p.allAtOnce(m):
			exit.Mode = model.Together
		case m.fact.Dead:
			exit.Mode = model.Down
		case m.fact.Failing:
			exit.Mode = model.Failing
		}
		p.spend(m)
		p.tally.restarting++
		in := p.edit(m)
		in.Exit, in.Proving = exit, false
		p.move(m, model.Restarting)
		p.walk(m)
	}
}

func (p *planner) wholeGoing() bool { return p.g.Size() == 0 && p.wholeGoes() }

func (p *planner) mayRestart(m *member) (*model.Wait, bool) {
	if p.justCalled(m) {
		return nil, false
	}
	t, free := p.tally, p.ailing(m)
	if p.g.Stopped {
		// The walks under way need the survivors.
		w := p.awaitDependantsStopped()
		return w, w == nil && t.leaving+t.coming == 0
	}
	if w := p.mayTakeSelf(m); w != nil {
		return w, false
	}
	switch {
	case p.allAtOnce(m):
		return nil, true
	case free:
	case p.shrinking && m.itch != model.ForStop:
		// Leavers go first. While they counted as alive, all that stay could restart at once.
		return nil, false
	case p.spec.Traits.OneAtATime && t.coming+t.restarting+t.leaving > 0:
		return nil, false
	case m.fact.Member.Leader && t.restarting > 0:
		return nil, false
	case t.restarting > 0 && p.hasGuests():
		// Two hosts could each wait for guests whose budget the other has spent.
		return nil, false
	}
	if w := p.mayTakeOut(m, model.Restart, free); w != nil {
		p.watch(p.facts.Moved)
		return w, false
	}
	if w := p.awaitCalm(m, m.itch); w != nil {
		return w, false
	}
	if !p.recent() {
		return p.awaitLook(m), false
	}
	return nil, true
}

// heldOff reports whether a stopped instance must stay so.
func (p *planner) heldOff(m *member) bool {
	return p.g.Stopped || m.Asked == model.ForStop || p.hostRestarts(m) && !p.neighbourNeeds(m)
}

// neighbourNeeds reports whether the instance's host waits for a leaver beside it, which cannot leave
// a cluster that is down.
func (p *planner) neighbourNeeds(m *member) bool {
	return p.hostOf(m).Step == model.GateEvicted && !p.view().Available && slices.ContainsFunc(p.members, func(other *member) bool {
		return other.Host == m.Host && !other.Forced && other.Mode != model.Teardown && (other.Phase == model.Draining && other.Mode != model.Undo || other.Phase == model.Leaving)
	})
}

// awaitsHost reports whether a stopped instance is held off only by a host that is to come back.
func (p *planner) awaitsHost(m *member) bool {
	for in, g := m.Instance, p.in.Group; in != nil; in, g = g.HostOf(in) {
		if g.Group.Stopped || g.Group.Life != model.Alive || in.Asked == model.ForStop {
			return false
		}
	}
	return p.hostRestarts(m)
}

// wake starts a stopped instance, once what it needs is up.
func (p *planner) wake(m *member) {
	p.unfinished = true
	if p.full() {
		return
	}
	if w := p.awaitNeeds(); w != nil && m.Mode == model.Together {
		p.wait(*w)
		return
	}
	exit := model.Exit{Reason: model.ForRestart, Mode: model.Start}
	if m.itch == model.ForUpdate {
		if exit.Reason = model.ForUpdate; m.fact.Presence == model.Running && m.fact.At.After(m.Since) {
			exit.Mode = model.Again // something has started it, and a start would leave it at its old revision
		}
	}
	p.edit(m).Exit = exit
	p.tally.restarting++
	p.move(m, model.Restarting)
	p.walk(m)
}

// beforeItsStop reports whether a restart can still be taken back without a start.
func (p *planner) beforeItsStop(m *member) bool {
	route, sound := m.Route(), m.Mode == model.Graceful || m.Mode == model.Together && m.Reason == model.ForStop && !m.fact.Failing
	return sound && route.Index(m.Step) < route.Index(model.OpStop)
}

// restarted reports whether a restart has passed its stop, and taken on its revision.
func (p *planner) restarted(m *member) bool {
	route := m.Route()
	return m.Phase == model.Restarting && m.Mode != model.Undo && route.Index(m.Step) > route.Index(model.GateRevised)
}

// retool gives a stopped instance the revision that it will start with, or leaves it stopped.
func (p *planner) retool(m *member) progress {
	if p.heldOff(m) {
		if p.g.Stopped && m.Mode == model.Again {
			p.edit(m).Mode = model.Together
		}
		p.move(m, model.Stopped)
		return jumped
	}
	in := p.edit(m)
	in.RestartRound = p.g.RestartRound
	if in.Asked == model.ForRestart {
		in.Asked = ""
	}
	if m.itch == model.ForUpdate && p.g.Halt == nil {
		old := p.g.SpecOf(in)
		in.Reason, in.Revision = model.ForUpdate, p.spec.Revision
		in.Proving = p.spec.Update.ReadyFor > 0
		in.Ports = p.portsFor(old, in.Ports)
		in.Volumes = maps.Clone(in.Volumes)
		for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
			if _, wanted := p.spec.Volumes[name]; !wanted {
				p.detach(m, in.Volumes[name].ID, model.Ordered)
				delete(in.Volumes, name)
			}
		}
		in.NewVolumes = p.attachVolumes(m) || in.NewVolumes
	}
	m.itch = ""
	return passed
}

// portsFor returns the ports that are settled without picking: the fixed ones, and those that were
// picked before.
func (p *planner) portsFor(old *model.GroupSpec, had map[string]int) map[string]int {
	var ports map[string]int
	for name, port := range p.spec.Ports {
		if port == 0 && old != nil && old.Ports[name] == 0 {
			port = had[name]
		}
		if port != 0 {
			if ports == nil {
				ports = map[string]int{}
			}
			ports[name] = port
		}
	}
	return ports
}
