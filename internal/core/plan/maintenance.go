package plan

import (
	"cmp"
	"iter"
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// Maintenance is a restart of a host in which ebb does not switch it off. Its guests stop, and are never
// moved. It then runs the command, or rests as stopped until a person says that it is done.

// Closed returns a test of whether a person has closed one of the group's hosts to new guests.
func (g *Group) Closed() func(*model.Instance) bool {
	closed := func(in *model.Instance) bool {
		return in.Phase.Life() == model.Alive && (in.Cordoned || in.HoldsMachine() || in.Asked == model.ForMaintain && in.Maintenance == nil)
	}
	shared := g.sharedMachines(closed)
	return func(in *model.Instance) bool { return closed(in) || shared[in.Address] }
}

// maintainedHost returns the host beneath an instance that is in maintenance, if one is.
func (m *member) maintainedHost() *model.Instance {
	if m.hostRestarts() {
		for host := range m.hosts.downFrom(m.host) {
			if host.InMaintenance() {
				return host
			}
		}
	}
	return nil
}

// parked reports whether an instance in maintenance is to stay so until something else ends that.
func (s *snapshot) parked(m *member) bool {
	return m.Reason == model.ForMaintain && (m.Asked == model.ForMaintain && m.Maintenance == nil || s.lent[m.Address])
}

// turnToMaintain lets one host go at a time, once the guests of the last are back, and with it those of
// its zone that all guests can spare together. A twin goes whenever its machine does.
func (c chooser) turnToMaintain(m *member) *hold {
	if twin, other := c.leavingTwin(m); twin != nil {
		return c.waitOn(m, other, twin.Path()+", on the same machine, to be destroyed")
	}
	var together []*model.Instance
	for _, other := range c.members {
		switch {
		case c.lent[m.Address]:
			return nil
		case other.Phase == model.Restarting && other.stored.Phase == model.Serving && other.InMaintenance() && other.Zone == m.Zone && m.Zone != "":
			together = append(together, other.Instance)
		case other.Phase == model.Restarting || other.stored != nil && other.stored.Phase == model.Restarting:
			return &hold{}
		}
	}
	switch {
	case len(together) > 0 && !c.guestsCanSpare(append(together, m.Instance)):
		return &hold{}
	case m.Maintenance != nil:
		if h := c.awaitGuestsBack(m); h != nil {
			return h
		}
	}
	return c.shardsSurviveWithout(m)
}

// shardsSurviveWithout holds a host that has all healthy members of a shard. Were it to begin, its other
// guests would stop, and a cluster with members down cannot rearrange its replicas.
func (c chooser) shardsSurviveWithout(m *member) *hold {
	for guests := range c.in.Group.machineGuests() {
		s, going := asIfMaintained(Input{Group: guests, Now: c.now}, c.in.Group, []*model.Instance{m.Instance})
		for _, guest := range going {
			if g := (guard{s}); !guest.free() && g.shardDecides(takedown{member: guest, how: model.Restart}) && g.shardSurvives(guest) != nil {
				return c.blocked(m, model.WaitBudget, "the budget of "+guest.Path()+": "+shardNeeded, say(shardAdvice)).observe(c.pace(c.moved))
			}
		}
	}
	return nil
}

// machineGuests yields each group that has guests on the machines of this one, with its group of hosts.
func (g *Group) machineGuests() iter.Seq2[*Group, *Group] {
	return func(yield func(*Group, *Group) bool) {
		for _, hosts := range append([]*Group{g}, g.Sharers...) {
			for _, guests := range hosts.Dependants {
				if guests.RunsOn(hosts) && !yield(guests, hosts) {
					return
				}
			}
		}
	}
}

// asIfMaintained returns the snapshot of a group of guests once some hosts of a group are in maintenance,
// and the members that would stop.
func asIfMaintained(guests Input, group *Group, hosts []*model.Instance) (s *snapshot, going []*member) {
	s = newSnapshot(guests)
	s.tally = s.newTally()
	for _, m := range s.members {
		onOne := func(host *model.Instance) bool {
			return host.ID == m.Host || m.host != nil && m.hosts != group && m.host.Address == host.Address
		}
		if m.alive() && slices.ContainsFunc(hosts, onOne) {
			m.maintained, going = true, append(going, m)
		}
	}
	return s, going
}

// guestsCanSpare asks the budget of each group of guests about all that it has on the hosts.
func (c chooser) guestsCanSpare(hosts []*model.Instance) bool {
	for guests := range c.in.Group.machineGuests() {
		s, going := asIfMaintained(Input{Group: guests, Now: c.now}, c.in.Group, hosts)
		for _, m := range going {
			// Whether such a cluster stays settled without one member is not known until that has stopped.
			unsure := len(going) > 1 && m.fact.Member.Shard == "" && (s.spec.Does(model.OpDrain) || s.spec.HasHook(model.OpSettled))
			if unsure || guests.hasGuests() || (guard{s}).withinBudget(takedown{member: m, how: model.Restart}) != nil {
				return false
			}
			s.tally = s.without(m)
		}
	}
	return true
}

// awaitGuestsBack holds the next host while a guest of an earlier one has yet to return, or to be replaced.
func (c chooser) awaitGuestsBack(m *member) *hold {
	for guests := range c.in.Group.machineGuests() {
		for _, g := range guests.withGuests() {
			for _, in := range g.Instances {
				if in.Phase == model.Restarting || in.Phase == model.Stopped && !g.keptDown(in) {
					return c.waitOn(m, g, in.Path()+" to be back")
				}
			}
			// One that waits for another group may be waiting for this one.
			if g.Status.State == model.Working && !slices.ContainsFunc(g.Status.Waits, func(w model.Wait) bool { return w.On != "" }) {
				return c.waitOn(m, g, string(g.Group.Key)+" to finish its change")
			}
		}
	}
	return nil
}

// withGuests returns the group, and those that run on it at any depth.
func (g *Group) withGuests() []*Group {
	all := []*Group{g}
	for _, guests := range g.Dependants {
		if guests.RunsOn(g) {
			all = append(all, guests.withGuests()...)
		}
	}
	return all
}

// keptDown reports whether a stopped instance stays so by an order to itself, its group, or a host beneath it.
func (g *Group) keptDown(in *model.Instance) bool {
	for in, g := range g.downFrom(in) {
		if g.Group.Stopped || g.Group.Life != model.Alive || in.Asked == model.ForStop {
			return true
		}
		if in.Phase == model.Stopped && (in.HoldsMachine() || g.sharedMachines((*model.Instance).HoldsMachine)[in.Address]) {
			return true
		}
	}
	return false
}

// shardDecides reports whether the instance's shard, and not the default minAlive, says if it can be spared.
// Beside a restart for another reason it does not, since that one was taken on the strength of minAlive.
func (g guard) shardDecides(t takedown) bool {
	return t.how == model.Restart && t.maintained && t.fact.Member.Shard != "" && g.spec.Update.MinAlive == nil &&
		!g.anyMember(func(other *member) bool { return other.Phase == model.Restarting && !other.maintained })
}

const (
	shardNeeded = "without it no healthy member on another host would have its data"
	shardAdvice = "Give it a replica on another host, or set its group's update.minAlive to accept the outage."
)

// shardSurvives holds a member while no other that stays could serve its part of the data.
func (g guard) shardSurvives(m *member) *hold {
	if g.anyMember(func(other *member) bool {
		return !other.maintained && g.counts(other) && other.fact.Member.Shard == m.fact.Member.Shard
	}) {
		return nil
	}
	return g.blocked(m, model.WaitBudget, "the budget: "+shardNeeded, (*adviser).repairs, say(shardAdvice)).because(g.sickness())
}

// keptOffBy returns the host, which may be the instance itself, whose maintenance alone keeps it stopped.
func (m *member) keptOffBy() *model.Instance {
	switch {
	case m.Phase != model.Stopped || m.Asked == model.ForStop:
		return nil
	case m.InMaintenance():
		return m.Instance
	}
	return m.maintainedHost()
}

func (m *member) offForMaintenance() bool { return m.keptOffBy() != nil }

func endMaintenance(label string, host *model.Instance) model.Remedy {
	return model.Ebb(label, "maintain", host.Path(), "--done")
}

// callOffMaintenance offers to drop the orders that concern an instance's machine, or one beneath it.
func (g *Group) callOffMaintenance(in *model.Instance) (remedies model.Remedies) {
	offer := func(host *model.Instance) {
		if host.Asked == model.ForMaintain {
			remedies = append(remedies, endMaintenance("Go on without the maintenance of "+host.Name, host))
		}
	}
	for host, hosts := range g.downFrom(in) {
		offer(host)
		for twin := range hosts.Twins(host) {
			offer(twin)
		}
	}
	return remedies
}

// maintenanceWait says what keeps a stopped instance off, if that is maintenance.
func (r *reporter) maintenanceWait(m *member) *hold {
	host := m.keptOffBy()
	if host == nil {
		return nil
	}
	r.maintenance = cmp.Or(r.maintenance, host.Name+" is in maintenance")
	return r.atRest(m, model.WaitMaintenance, "the maintenance of "+host.Name+" to end", offer(endMaintenance("When it is done", host)))
}

// Lost reports whether an instance is failing by itself, or cannot be reached.
func (g *Group) Lost(in *model.Instance) bool {
	fact := g.Facts.Of(in.ID)
	return fact.Health != facts.Healthy && (fact.Presence == model.Unreachable || fact.Failing && in.Phase != model.Stopped)
}

// hostsAny reports whether the group's machines have guests, of any stack.
func (g *Group) hostsAny() bool {
	for range g.machineGuests() {
		return true
	}
	return false
}

// MaintainedHost returns the host beneath one of the group's instances that is in maintenance, if one is.
func (g *Group) MaintainedHost(in *model.Instance) *model.Instance {
	m := member{Instance: in}
	m.host, m.hosts = g.HostOf(in)
	return m.maintainedHost()
}
