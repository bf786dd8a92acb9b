package plan

import (
	"iter"
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// Hosts returns the group that g runs on, or nil.
func (g *Group) Hosts() *Group { return g.need(g.Group.Spec.Hosts) }

// HostOf returns the host of one of the group's instances, with the host's group.
func (g *Group) HostOf(in *model.Instance) (*model.Instance, *Group) {
	if in.Host != "" {
		if hosts := g.need(g.Group.SpecOf(in).Hosts); hosts != nil {
			return hosts.Find(in.Host), hosts
		}
	}
	return nil, nil
}

// hostIndex makes HostOf quick for all instances of a group.
type hostIndex map[*Group]map[string]*model.Instance

func (index hostIndex) find(g *Group, in *model.Instance) (*model.Instance, *Group) {
	hosts := g.need(g.Group.SpecOf(in).Hosts)
	if hosts != nil && index[hosts] == nil {
		index[hosts] = make(map[string]*model.Instance, len(hosts.Instances))
		for _, host := range hosts.Instances {
			index[hosts][host.ID] = host
		}
	}
	return index[hosts][in.Host], hosts
}

// downFrom yields one of the group's instances, if any, and then each host beneath it.
func (g *Group) downFrom(in *model.Instance) iter.Seq2[*model.Instance, *Group] {
	return func(yield func(*model.Instance, *Group) bool) {
		for in, g := in, g; in != nil && yield(in, g); {
			in, g = g.HostOf(in)
		}
	}
}

func (g *Group) hasGuests() bool {
	return slices.ContainsFunc(g.Dependants, func(other *Group) bool { return other.RunsOn(g) })
}

// GuestsOf yields the instances that run on a host of the group.
func (g *Group) GuestsOf(host *model.Instance) iter.Seq2[*model.Instance, *Group] {
	return func(yield func(*model.Instance, *Group) bool) {
		for _, other := range g.Dependants {
			for _, guest := range other.Instances {
				if guest.Host == host.ID && !yield(guest, other) {
					return
				}
			}
		}
	}
}

// evicted reports whether the instance must move off its host: because the host is going, or
// because the host must restart and this instance can be moved but not restarted.
func (s *snapshot) evicted(m *member) bool {
	switch {
	case m.host == nil || m.host.Mode == model.Undo || m.host.Step == model.OpCanDestroy:
		return false
	case m.host.Phase == model.Draining || m.host.Phase.Life() != model.Alive:
		return true
	}
	movable := s.spec.GrowsFirst() && (len(s.spec.Volumes) == 0 || s.spec.Flavored())
	return m.hostRestarts() && !m.maintained && !s.g.Stopped && movable && m.Phase != model.Stopped && (s.spec.CheckStep(model.Restart) != nil || s.crowded)
}

// hostRestarts reports whether the instance's host is off, or is waiting to go off.
func (m *member) hostRestarts() bool {
	return m.host != nil && (m.host.Phase == model.Restarting && m.host.Mode != model.Undo || m.host.Phase == model.Stopped)
}

// deadHost reports whether the instance's host, or one beneath that, is going and its provider says
// that it no longer runs. final says that it can never be taken back into service.
func (m *member) deadHost() (dead, final bool) {
	for host, hosts := range m.hosts.downFrom(m.host) {
		dying, fact := hosts.Group.Life != model.Alive, hosts.Facts.Of(host.ID)
		seenSince := m.fact.Presence != model.Unreachable && m.fact.At.After(fact.At)
		if (dying || host.Phase == model.Draining && host.Mode != model.Undo) && fact.Dead && !seenSince {
			dead, final = true, final || (dying || host.GivenUp) && !hosts.Group.SpecOf(host).Traits.Borrowed
		}
	}
	return dead, final
}

// factGivenHost takes an instance on a dead host for dead, though its own provider cannot tell.
func (m *member) factGivenHost() *facts.Instance {
	if dead, _ := m.deadHost(); !dead || m.fact.Dead {
		return m.fact
	}
	fact := *m.fact
	fact.Health, fact.Up, fact.Dead, fact.Failing, fact.Presence, fact.Detail = facts.Unhealthy, false, true, true, model.Unreachable, "its host is dead"
	return &fact
}

// goesWithHost reports whether a leaver cannot be reached, and ends when its host does.
func (m *member) goesWithHost() bool {
	_, final := m.deadHost()
	return final
}

// repairing reports whether the instance goes as a repair: its own, or that of a host beneath it.
func (m *member) repairing() bool {
	for host := range m.hosts.downFrom(m.host) {
		if host.Reason == model.ForRepair {
			return true
		}
	}
	return m.removeReason == model.ForRepair
}

// holdsLeaver reports whether a guest of the host, at any depth, has only its end left to wait for.
func (g *Group) holdsLeaver(host *model.Instance) bool {
	for guest, guests := range g.GuestsOf(host) {
		if guest.Phase.Life() == model.Dying && guest.Phase != model.Leaving || guests.holdsLeaver(guest) {
			return true
		}
	}
	return false
}

// awaitGuests holds a host until its guests have moved or stopped, each within its own budget.
func (r router) awaitGuests(m *member) *hold {
	restarting := m.Phase == model.Restarting
	if restarting && (m.wasDown() || m.fact.Dead && m.fact.At.After(m.Since)) && m.Reason != model.ForMaintain {
		return nil // its guests are down with it, and cannot be reached until it is back
	}
	if !restarting && m.Mode == model.Graceful && m.StepAt.Equal(r.now) {
		if h := guard(r).permit(takedown{member: m, at: emptied}); h != nil {
			return h // its guests would move for nothing
		}
	}
	for guest, guests := range r.in.Group.GuestsOf(m.Instance) {
		record := guests.Group
		if guest.Phase == model.Cleaning || record.Released || restarting && (guest.Phase == model.Stopped || guest.Phase == model.Settling && record.Stopped) {
			continue
		}
		h := r.waitFor(m, guests, guest.Path(), "its guest "+guest.Path()+" to be moved or stopped")
		if !restarting && m.fact.Dead && !m.GivenUp && !r.traitsOf(m).Borrowed && r.in.Group.holdsLeaver(m.Instance) {
			if refusal := guard(r).permit(takedown{member: m, at: givingUp}); refusal != nil {
				return h.observeAs(refusal)
			}
			h.detour = giveUpHost
		}
		return h
	}
	if restarting {
		return r.awaitTwins(m)
	}
	for _, v := range r.in.Volumes.OnHost(m.ID) {
		if v.State == model.Deleting && !v.WithHost && !m.Forced && !m.fact.Dead {
			h := r.atStep(m, model.WaitCall, "volume "+v.ID+" on it to be deleted").because(r.in.Volumes.Try(v.ID).Result.Message)
			return h.extend(max(0, v.Since.Sub(r.clockStart(m.StepAt))))
		}
	}
	return guard(r).permit(takedown{member: m, at: emptied})
}

// waitFor is the wait of a host for an instance of another group. That group's steps have deadlines,
// and its halt is the host's too.
func (r router) waitFor(m *member, other *Group, path, what string) *hold {
	h := r.waitOn(m, other, what)
	h.Since = m.StepAt
	if halt := other.Group.Halt; halt != nil && !m.Forced && r.g.Halt == nil && r.g.Life == model.Alive {
		h.Kind, h.Remedies = halt.Kind, slices.Clip(halt.Remedies)
		h.halt("cannot be cleared of " + path).because(string(other.Group.Key) + " is halted: " + halt.Reason)
	}
	return h
}

// losesData reports whether a person has given up the data on a host, or on one beneath it that is going.
func (g *Group) losesData(host *model.Instance) bool {
	for in, g := range g.downFrom(host) {
		if in.Phase != model.Draining && g.Group.Life == model.Alive {
			break
		}
		if in.DestroyData || g.Group.DestroyData {
			return true
		}
	}
	return false
}

// lostForGood reports whether a host, or one beneath it, no longer exists at its provider.
func (g *Group) lostForGood(host *model.Instance) bool {
	for in, g := range g.downFrom(host) {
		if fact := g.Facts.Of(in.ID); fact.Dead && fact.Presence == model.Missing {
			return true
		}
	}
	return false
}

// GuestsComingBack reports whether a guest, at any depth, is off, restarting or still without its
// supervisor in a group that is at work. A change of the hosts is not over until such guests are back.
func (g *Group) GuestsComingBack() bool {
	return slices.ContainsFunc(g.Dependants, func(guests *Group) bool {
		off := func(in *model.Instance) bool {
			found := guests.Facts.Of(in.ID).Supervisor
			bare := in.Phase == model.Serving && found.Possible && found.State != facts.SwitchedOn && guests.Group.SpecOf(in).WantsSupervision()
			return bare || in.Phase == model.Stopped || in.Phase == model.Restarting
		}
		return guests.RunsOn(g) && (guests.Status.Outcome == "" && !guests.Status.OnlyWindow && slices.ContainsFunc(guests.Instances, off) || guests.GuestsComingBack())
	})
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
