package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/model"
)

// hostOf returns the instance that m runs on, or nil.
func (p *planner) hostOf(m *member) *model.Instance {
	host, _ := p.hostAndGroup(m)
	return host
}

func (p *planner) hostAndGroup(m *member) (*model.Instance, *Group) {
	if m.Host == "" {
		return nil, nil
	}
	hosts := p.in.Group.need(p.g.SpecOf(m.Instance).Hosts)
	if hosts != nil && p.hosts[hosts] == nil {
		if p.hosts == nil {
			p.hosts = map[*Group]map[string]*model.Instance{}
		}
		p.hosts[hosts] = make(map[string]*model.Instance, len(hosts.Instances))
		for _, host := range hosts.Instances {
			p.hosts[hosts][host.ID] = host
		}
	}
	return p.hosts[hosts][m.Host], hosts
}

// HostOf returns the host of one of the group's instances, with the host's group.
func (g *Group) HostOf(in *model.Instance) (*model.Instance, *Group) {
	if in.Host != "" {
		if hosts := g.need(g.Group.SpecOf(in).Hosts); hosts != nil {
			return hosts.Find(in.Host), hosts
		}
	}
	return nil, nil
}

// evicted reports whether the instance must move off its host: because the host is going, or
// because the host must restart and this instance can be moved but not restarted.
func (p *planner) evicted(m *member) bool {
	host := p.hostOf(m)
	switch {
	case host == nil || host.Mode == model.Undo:
		return false
	case host.Phase == model.Draining || host.Phase.Life() != model.Alive:
		return true
	}
	movable := p.spec.GrowsFirst() && (len(p.spec.Volumes) == 0 || p.spec.Flavored())
	return p.hostRestarts(m) && !p.g.Stopped && movable && m.Phase != model.Stopped && (p.spec.CheckStep(model.Restart) != nil || p.crowded())
}

// crowded reports whether more instances are on hosts that restart than the group can spare at once.
func (p *planner) crowded() bool {
	if p.displaced == 0 {
		for _, m := range p.members {
			if m.Phase.Life() == model.Alive && p.hostRestarts(m) {
				p.displaced++
			}
		}
	}
	left := p.spec.Size - p.displaced
	return left < p.spec.Floor(false) || p.spec.GuardsQuorum() && left < model.Quorum(p.spec.Size)
}

// hostRestarts reports whether the instance's host is off, or is waiting to go off.
func (p *planner) hostRestarts(m *member) bool {
	host := p.hostOf(m)
	return host != nil && (host.Phase == model.Restarting && host.Mode != model.Undo || host.Phase == model.Stopped)
}

// deadHost reports whether the instance's host, or one beneath that, is going and its provider says
// that it no longer runs. final says that it can never be taken back into service.
func (p *planner) deadHost(m *member) (dead, final bool) {
	for host, hosts := p.hostAndGroup(m); host != nil; host, hosts = hosts.HostOf(host) {
		dying, fact := hosts.Group.Life != model.Alive, hosts.Facts.Of(host.ID)
		seenSince := m.fact.Presence != model.Unreachable && m.fact.At.After(fact.At)
		if (dying || host.Phase == model.Draining && host.Mode != model.Undo) && fact.Dead && !seenSince {
			dead, final = true, final || (dying || host.GivenUp) && !hosts.Group.SpecOf(host).Traits.Borrowed
		}
	}
	return dead, final
}

// inferFromHost takes an instance on a dead host for dead, though its own provider cannot tell.
func (p *planner) inferFromHost(m *member) {
	if dead, _ := p.deadHost(m); dead && !m.fact.Dead {
		fact := *m.fact
		fact.Health, fact.Up, fact.Dead, fact.Failing, fact.Presence, fact.Detail = Unhealthy, false, true, true, model.Unreachable, "its host is dead"
		m.fact = &fact
	}
}

// hostIsDead reports whether a leaver cannot be reached, and will go with its host.
func (p *planner) hostIsDead(m *member) bool {
	_, final := p.deadHost(m)
	return final
}

// holdsLeaver reports whether a guest of the host, at any depth, has only its end left to wait for.
func (g *Group) holdsLeaver(host *model.Instance) bool {
	for _, other := range g.Dependants {
		for _, guest := range other.Instances {
			if guest.Host == host.ID && (guest.Phase.Life() == model.Dying && guest.Phase != model.Leaving || other.holdsLeaver(guest)) {
				return true
			}
		}
	}
	return false
}

// outlastsForce reports whether the instance's record must stay until its provider confirms that it
// is gone. That is so for a host of ebb's making, because its guests have been forgotten on the
// strength of its destruction, unless a forced host beneath it stands for it in turn.
func (p *planner) outlastsForce(m *member) bool {
	if host, hosts := p.hostAndGroup(m); host != nil && (host.Forced || hosts.Group.Forced) {
		return false
	}
	return !p.spec.Traits.Borrowed && (p.spec.SSH != nil || p.hasGuests())
}

func (p *planner) hasGuests() bool {
	return slices.ContainsFunc(p.in.Group.Dependants, func(other *Group) bool { return other.Group.Spec.Hosts == p.g.Key.Name() })
}

// GuestsComingBack reports whether a guest, at any depth, is off or restarting in a group that is at
// work. A change of the hosts is not over until such guests are back.
func (g *Group) GuestsComingBack() bool {
	off := func(in *model.Instance) bool { return in.Phase == model.Stopped || in.Phase == model.Restarting }
	return slices.ContainsFunc(g.Dependants, func(guests *Group) bool {
		return guests.Hosts() == g && (guests.Status.Outcome == "" && slices.ContainsFunc(guests.Instances, off) || guests.GuestsComingBack())
	})
}

// Hosts returns the group that g runs on, or nil.
func (g *Group) Hosts() *Group { return g.need(g.Group.Spec.Hosts) }

// awaitGuests holds a host until its guests have moved or stopped, each within its own budget.
func (p *planner) awaitGuests(m *member) progress {
	restarting := m.Phase == model.Restarting
	if restarting && (m.wasDown() || m.fact.Dead && m.fact.At.After(m.Since)) {
		return passed // its guests are down with it, and cannot be reached until it is back
	}
	for _, other := range p.in.Group.Dependants {
		for _, guest := range other.Instances {
			if guest.Host != m.ID || guest.Phase == model.Cleaning || other.Group.Released ||
				restarting && (guest.Phase == model.Stopped || guest.Phase == model.Settling && other.Group.Stopped) {
				continue
			}
			if !restarting && m.fact.Dead && !m.GivenUp && !p.g.SiteOf(m.Instance).Traits.Borrowed && p.in.Group.holdsLeaver(m.Instance) {
				p.edit(m).GivenUp = true
			}
			w := p.stepWait(m, model.WaitGroup, "its guest "+guest.Path()+" to make way")
			// The guest's steps have deadlines, and its halt is the host's too.
			w.On, w.Remedies, w.Deadline = other.Group.Key, model.Remedies{seeWhy(other.Group.Key)}, time.Time{}
			if halt := other.Group.Halt; halt != nil && !m.Forced && p.g.Halt == nil && p.g.Life == model.Alive {
				w.Kind, w.For, w.Detail = halt.Kind, "cannot be cleared of "+guest.Path(), string(other.Group.Key)+" is halted: "+halt.Reason
				w.Remedies = slices.Concat(halt.Remedies, w.Remedies)
				p.fail(w)
			}
			p.wait(w)
			return held
		}
	}
	if restarting {
		return passed
	}
	return p.awaitHostedData(m)
}

// awaitHostedData holds a host that would take with it data whose owner's departure is unproven.
func (p *planner) awaitHostedData(m *member) progress {
	borrowed := p.g.SiteOf(m.Instance).Traits.Borrowed
	var unproven []string
	for _, v := range p.in.Volumes.OnHost(m.ID) {
		switch {
		case v.State == model.Deleting && !m.Forced && !m.fact.Dead:
			w := p.stepWait(m, model.WaitCall, "volume "+v.ID+" on it to be deleted")
			if w.Detail = p.in.Volumes.Try(v.ID).Result.Message; !w.Deadline.IsZero() {
				w.Deadline = latest(w.Deadline, v.Since.Add(p.spec.Deadline.Std()))
			}
			p.wait(w)
			return held
		case v.State == model.Retained && v.Proof != model.Confirmed && (v.Until.IsZero() || v.Until.After(p.now)) && !borrowed && !p.losesData(m):
			unproven = append(unproven, fmt.Sprintf("%s of %s/%s", v.Name, v.Group, v.Owner))
		}
	}
	if len(unproven) == 0 || p.lostForGood(m) {
		return passed
	}
	w := p.stepWait(m, model.WaitData, "")
	w.For, w.Deadline = "holds data that was not moved elsewhere, and that would go with it", time.Time{}
	w.Detail = strings.Join(unproven[:min(len(unproven), 5)], ", ")
	w.Remedies = model.Remedies{model.Ebb("To lose that data", append(p.commandFor(m), "--destroy-data")...)}
	if p.g.Halt == nil {
		p.fail(w)
	}
	return held
}

// losesData reports whether a person has given up the data on a host, or on one beneath it that is going.
func (p *planner) losesData(m *member) bool {
	for in, g := m.Instance, p.in.Group; in != nil && (in.Phase == model.Draining || g.Group.Life != model.Alive); in, g = g.HostOf(in) {
		if in.DestroyData || g.Group.DestroyData {
			return true
		}
	}
	return false
}

// commandFor returns the arguments that would take a host away as it is being taken now.
func (p *planner) commandFor(m *member) []string {
	in := m.Instance
	for host, g := p.hostAndGroup(m); host != nil && host.Phase == model.Draining; host, g = g.HostOf(host) {
		in = host
	}
	switch {
	case p.g.Life != model.Alive:
		return []string{"destroy", string(p.g.Key)}
	case in.Reason == model.ForShrink || in.Reason == model.ForDestroy:
		return []string{"remove", in.Path()}
	}
	return []string{"replace", in.Path()}
}

// lostForGood reports whether the instance, or a host beneath it, no longer exists at its provider.
func (p *planner) lostForGood(m *member) bool {
	for in, g := m.Instance, p.in.Group; in != nil; in, g = g.HostOf(in) {
		if fact := g.Facts.Of(in.ID); fact.Dead && fact.Presence == model.Missing {
			return true
		}
	}
	return false
}

// ProtectedGuest returns an instance of a protected group that runs on the host, at any depth, or nil.
func (g *Group) ProtectedGuest(host *model.Instance) *model.Instance {
	for _, other := range g.Dependants {
		for _, guest := range other.Instances {
			if guest.Host != host.ID {
				continue
			}
			if other.Group.Spec.Protect {
				return guest
			}
			if deeper := other.ProtectedGuest(guest); deeper != nil {
				return deeper
			}
		}
	}
	return nil
}

// RunsOn reports whether the group has, or is to have, instances on those of hosts.
func (g *Group) RunsOn(hosts *Group) bool {
	name := hosts.Group.Key.Name()
	for _, older := range g.Group.Older {
		if older.Hosts == name {
			return true
		}
	}
	return g.Group.Spec.Hosts == name
}
