package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// OpenHosts returns the hosts that may take a new instance of the group.
func (g *Group) OpenHosts() (open []*model.Instance) {
	hosts := g.Hosts()
	if hosts == nil {
		return nil
	}
	closed := hosts.Closed()
	for _, host := range hosts.Instances {
		healthy := hosts.Group.Unobservable() || hosts.Facts.Of(host.ID).Health == facts.Healthy
		if host.Phase == model.Serving && healthy && !closed(host) && host.Asked != model.ForShrink && host.Asked != model.ForReplace {
			open = append(open, host)
		}
	}
	return open
}

// countPlaces counts the open hosts, and those that a person has closed and that keep such a member.
func (s *snapshot) countPlaces(such func(*member) bool) int {
	n := len(s.in.Group.OpenHosts())
	if hosts := s.in.Group.Hosts(); hosts != nil && s.spec.Traits.Exclusive {
		closed := hosts.Closed()
		for _, m := range s.members {
			n += oneIf(m.hosts == hosts && m.host != nil && closed(m.host) && such(m))
		}
	}
	return n
}

// losesPlace reports whether the instance's replacement would have nowhere to run.
func (s *snapshot) losesPlace(m *member) bool {
	if s.spec.Hosts == "" || m.removeReason == model.ForShrink || m.removeReason == model.ForDestroy || s.lacks() <= 0 {
		return false
	}
	return s.takesNoGuest(s.chosenPlace()) || s.countPlaces(func(m *member) bool { return m.alive() && m.removeReason == "" }) < max(1, s.spec.Size*oneIf(s.spec.Traits.Exclusive))
}

func (s *snapshot) noPlace(m *member) *hold {
	hosts := string(s.g.Key.Sibling(s.spec.Hosts))
	what := "a place: " + hosts + " has no healthy host to spare"
	if restored := s.toRestore(); len(restored) > 0 {
		return s.blocked(m, model.WaitPlace, restored[0].Host.Name+", which has the volume to restore, to take a guest", (*adviser).giveUp)
	}
	if s.chosenPlace() != "" {
		return s.blocked(m, model.WaitPlace, "the host that was named for it to take a guest", (*adviser).giveUp)
	}
	if group := s.in.Group.Hosts(); group != nil && slices.ContainsFunc(group.Instances, group.Closed()) {
		what += " that is neither cordoned nor in maintenance"
	}
	if s.spec.Traits.Exclusive {
		what += ", and with fixed ports each instance needs its own"
	}
	return s.blocked(m, model.WaitPlace, what, addHost(s.in.Group.Hosts()))
}

// places hands out hosts and machines to new instances.
type places struct {
	*snapshot
	hosts []*model.Instance
	// mates counts the cluster's instances on each host or machine, zones those in each zone, and
	// guests all instances on each host.
	mates, zones, guests map[string]int
	// going is 1 for each host that its group has yet to remove, so that a guest would have to move again.
	going map[string]int
}

func (s *snapshot) newPlaces() *places {
	ps := &places{snapshot: s}
	if s.spec.Hosts == "" && !s.spec.Traits.Borrowed {
		return ps
	}
	ps.hosts, ps.mates, ps.zones, ps.guests = s.in.Group.OpenHosts(), map[string]int{}, map[string]int{}, map[string]int{}
	for _, m := range s.members {
		staying := m.removeReason == "" && m.alive()
		if staying || s.occupies(m) && (s.spec.Traits.Exclusive || s.spec.Traits.Borrowed) {
			ps.mates[cmp.Or(m.Host, m.Address)]++
		}
		if staying {
			ps.zones[m.Zone]++
		}
	}
	if hosts := s.in.Group.Hosts(); hosts != nil {
		for _, other := range hosts.Dependants {
			mate := other != s.in.Group && sameCluster(other.Group, s.g) && !s.spec.Traits.Exclusive
			for _, in := range other.Instances {
				if in.Phase.Life() == model.Alive {
					ps.guests[in.Host]++
					if mate {
						ps.mates[in.Host]++
					}
				}
			}
		}
	}
	return ps
}

func sameCluster(a, b *model.Group) bool {
	return cmp.Or(a.Spec.Cluster, a.Key.Name()) == cmp.Or(b.Spec.Cluster, b.Key.Name())
}

// assign gives a new instance its host or machine: the one with the fewest of its cluster, then one
// that stays, then in the emptiest zone, then the least busy.
func (ps *places) assign(m *member) *hold {
	s, in, chosen := ps.snapshot, m.Instance, ps.chosenPlace()
	switch {
	case s.spec.Traits.Borrowed:
		free := slices.DeleteFunc(slices.Clone(s.spec.Traits.Pool), func(m model.Machine) bool { return ps.mates[m.Address] > 0 || chosen != "" && m.Address != chosen })
		if len(free) == 0 {
			return s.blocked(nil, model.WaitPlace, "a free machine in the inventory", say("Add one to provider.machines."))
		}
		// One that was given back last may have been given back for a reason.
		used := func(machine model.Machine) int {
			return slices.IndexFunc(s.members, func(other *member) bool { return other.Address == machine.Address })
		}
		lost := func(machine model.Machine) int { return slices.Index(s.g.LostMachines, machine.Address) }
		in.Machine = slices.MinFunc(free, func(a, b model.Machine) int {
			return cmp.Or(lost(a)-lost(b), oneIf(s.lent[a.Address])-oneIf(s.lent[b.Address]), used(a)-used(b), ps.zones[a.Zone]-ps.zones[b.Zone])
		})
		ps.mates[in.Address]++
	case s.spec.Hosts != "":
		open := slices.DeleteFunc(slices.Clone(ps.hosts), func(h *model.Instance) bool {
			return s.spec.Traits.Exclusive && ps.mates[h.ID] > 0 || chosen != "" && h.ID != chosen
		})
		if len(open) == 0 {
			return s.noPlace(nil)
		}
		if ps.going == nil {
			ps.going = map[string]int{}
			for host := range Remaining(Input{Group: s.in.Group.Hosts(), Now: s.now}).Remove {
				ps.going[host.ID] = 1
			}
		}
		host := slices.MinFunc(open, func(a, b *model.Instance) int {
			return cmp.Or(ps.mates[a.ID]-ps.mates[b.ID], ps.going[a.ID]-ps.going[b.ID], ps.zones[a.Zone]-ps.zones[b.Zone], ps.guests[a.ID]-ps.guests[b.ID])
		})
		if w := s.awaitNewHost(ps.mates[host.ID] > 0 && chosen == ""); w != nil {
			return w
		}
		in.Host, in.Zone, m.host, m.hosts = host.ID, host.Zone, host, s.in.Group.Hosts()
		ps.mates[host.ID]++
		ps.guests[host.ID]++
	default:
		return nil
	}
	ps.zones[in.Zone]++
	return nil
}

// chosenPlace returns where a person wants the next new instance: with the volume to restore, or on a named host until
// one that stays is there. Once the instance to be replaced cannot return, any host is better than one that takes no guest.
func (s *snapshot) chosenPlace() string {
	if restored := s.toRestore(); len(restored) > 0 && restored[0].Host != nil {
		return restored[0].Host.ID
	}
	onto := s.g.Rollout.Onto
	if onto.Place == "" || s.anyMember(func(m *member) bool {
		return m.Number > onto.After && m.alive() && m.removeReason == "" && (m.Host == onto.Place || m.Address == onto.Place)
	}) {
		return ""
	}
	if s.takesNoGuest(onto.Place) && !s.anyMember(func(m *member) bool { return m.alive() && m.Asked == model.ForReplace }) {
		return ""
	}
	return onto.Place
}

// takesNoGuest reports whether a place is chosen, and is a host that is not open.
func (s *snapshot) takesNoGuest(place string) bool {
	return place != "" && s.spec.Hosts != "" && !slices.ContainsFunc(s.in.Group.OpenHosts(), func(h *model.Instance) bool { return h.ID == place })
}

// awaitNewHost keeps the replacement of an evicted guest off a shared host while a new one is on its way.
func (s *snapshot) awaitNewHost(shared bool) *hold {
	hosts := s.in.Group.Hosts()
	coming := func(host *model.Instance) bool { return host.Phase == model.Creating || host.Phase == model.Joining }
	// A group that lacks a member at its good spec has lost one, as to force.
	if !shared || hosts.Group.Paused != "" || !slices.ContainsFunc(hosts.Instances, coming) || !s.anyMember(s.evicted) && s.g.Good != s.spec {
		return nil
	}
	return s.waitOn(nil, hosts, "a new host to be up")
}

// misplaced returns a member of a settled cluster that shares its host while another is free, and
// whether a plan or repair.after allows it to move.
func (s *snapshot) misplaced() (mover *member, allowed bool) {
	hosts := s.in.Group.Hosts()
	if hosts == nil || !s.spec.Flavored() || !s.spec.GrowsFirst() || hosts.Status.State != model.Settled {
		return nil, false
	}
	ps := s.newPlaces()
	if !slices.ContainsFunc(ps.hosts, func(h *model.Instance) bool { return ps.mates[h.ID] == 0 }) {
		return nil, false
	}
	for _, m := range slices.Backward(s.members) {
		if !m.serving() || ps.mates[m.Host] < 2 {
			continue
		}
		if mover = cmp.Or(mover, m); s.g.Agreed != nil && s.g.Rollout.Onto.Place == "" && s.g.Agreed.AllowsRemoving(m.Instance) {
			return m, true
		}
	}
	return mover, mover != nil && (s.spec.Repair.After != model.Forever || hosts.Group.Spec.Repair.After != model.Forever)
}
