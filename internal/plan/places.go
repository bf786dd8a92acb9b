package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/model"
)

// openHosts returns the hosts that may take a new guest.
func (p *planner) openHosts() []*model.Instance {
	hosts := p.in.Group.need(p.spec.Hosts)
	if hosts == nil {
		return nil
	}
	var open []*model.Instance
	for _, host := range hosts.Instances {
		healthy := Blind(hosts.Group) || hosts.Facts.Of(host.ID).Health == Healthy
		if host.Phase == model.Serving && healthy && host.Asked != model.ForShrink && host.Asked != model.ForReplace {
			open = append(open, host)
		}
	}
	return open
}

// mayLosePlace holds an instance whose replacement would have nowhere to run.
func (p *planner) mayLosePlace(m *member) *model.Wait {
	if p.spec.Hosts == "" || m.fate == model.ForShrink || m.fate == model.ForDestroy || p.wanting <= 0 {
		return nil
	}
	needed := 1
	if p.spec.Traits.Exclusive {
		needed = p.spec.Size
	}
	if len(p.openHosts()) >= needed {
		return nil
	}
	return p.noPlace(m)
}

func (p *planner) noPlace(m *member) *model.Wait {
	hosts := string(p.g.Key.Sibling(p.spec.Hosts))
	what := "a place: " + hosts + " has no healthy host to spare"
	if p.spec.Traits.Exclusive {
		what += ", and with fixed ports each instance needs its own"
	}
	return p.blocked(m, model.WaitPlace, what, "", addHost(p.in.Group.Hosts()))
}

// places hands out hosts and machines to new instances.
type places struct {
	p     *planner
	hosts []*model.Instance
	// mates counts the cluster's instances on each host or machine, zones those in each zone, and
	// guests all instances on each host.
	mates, zones, guests map[string]int
}

func (p *planner) newPlaces() *places {
	ps := &places{p: p}
	if p.spec.Hosts == "" && !p.spec.Traits.Borrowed {
		return ps
	}
	ps.hosts, ps.mates, ps.zones, ps.guests = p.openHosts(), map[string]int{}, map[string]int{}, map[string]int{}
	for _, m := range p.members {
		staying := m.fate == "" && m.Phase.Life() == model.Alive
		if staying || p.occupies(m) && (p.spec.Traits.Exclusive || p.spec.Traits.Borrowed) {
			ps.mates[cmp.Or(m.Host, m.Address)]++
		}
		if staying {
			ps.zones[m.Zone]++
		}
	}
	if hosts := p.in.Group.need(p.spec.Hosts); hosts != nil {
		for _, other := range hosts.Dependants {
			mate := other != p.in.Group && sameCluster(other.Group, p.g) && !p.spec.Traits.Exclusive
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

// assign gives a new instance its host or machine: the one with the fewest of its cluster, then in
// the emptiest zone, then the least busy.
func (ps *places) assign(in *model.Instance) *model.Wait {
	p := ps.p
	switch {
	case p.spec.Traits.Borrowed:
		free := slices.DeleteFunc(slices.Clone(p.spec.Traits.Pool), func(m model.Machine) bool { return ps.mates[m.Address] > 0 })
		if len(free) == 0 {
			return p.blocked(nil, model.WaitPlace, "a free machine in the inventory", "", model.Advice("Add one to provider.machines."))
		}
		// One that was given back last may have been given back for a reason.
		used := func(machine model.Machine) int {
			return slices.IndexFunc(p.members, func(m *member) bool { return m.Address == machine.Address })
		}
		in.Machine = slices.MinFunc(free, func(a, b model.Machine) int { return cmp.Or(used(a)-used(b), ps.zones[a.Zone]-ps.zones[b.Zone]) })
		ps.mates[in.Address]++
	case p.spec.Hosts != "":
		open := slices.DeleteFunc(slices.Clone(ps.hosts), func(h *model.Instance) bool {
			return p.spec.Traits.Exclusive && ps.mates[h.ID] > 0 || !p.canRestoreOn(h)
		})
		if len(open) == 0 {
			return p.noPlace(nil)
		}
		hosts := p.in.Group.need(p.spec.Hosts).Group
		due := func(h *model.Instance) int { // it would soon have to move again
			if h.Number <= hosts.Rollout.ReplaceUpTo || h.Revision != hosts.Spec.Revision && hosts.Spec.Strategy() == model.Replace {
				return 1
			}
			return 0
		}
		host := slices.MinFunc(open, func(a, b *model.Instance) int {
			return cmp.Or(ps.mates[a.ID]-ps.mates[b.ID], due(a)-due(b), ps.zones[a.Zone]-ps.zones[b.Zone], ps.guests[a.ID]-ps.guests[b.ID])
		})
		if w := p.awaitNewHost(ps.mates[host.ID] > 0); w != nil {
			return w
		}
		in.Host, in.Zone = host.ID, host.Zone
		ps.mates[host.ID]++
		ps.guests[host.ID]++
	default:
		return nil
	}
	ps.zones[in.Zone]++
	return nil
}

// awaitNewHost keeps the replacement of an evicted guest off a shared host while a new one is on its way.
func (p *planner) awaitNewHost(shared bool) *model.Wait {
	hosts := p.in.Group.need(p.spec.Hosts)
	coming := func(host *model.Instance) bool { return host.Phase == model.Creating || host.Phase == model.Joining }
	if !shared || hosts.Group.Paused != "" || !slices.ContainsFunc(hosts.Instances, coming) || !slices.ContainsFunc(p.members, p.evicted) {
		return nil
	}
	return p.waitOn(hosts, "a new host to be up")
}

// spread moves one member of a settled cluster off a host that it shares, if another is free and a
// plan or repair.after allows that.
func (p *planner) spread() bool {
	hosts := p.in.Group.need(p.spec.Hosts)
	if hosts == nil || !p.spec.Flavored() || !p.spec.GrowsFirst() || hosts.Status.State != model.Settled {
		return false
	}
	ps := p.newPlaces()
	if !slices.ContainsFunc(ps.hosts, func(h *model.Instance) bool { return ps.mates[h.ID] == 0 }) {
		return false
	}
	sharing := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return m.Phase != model.Serving || ps.mates[m.Host] < 2 })
	if slices.Reverse(sharing); len(sharing) == 0 {
		return false
	}
	m := sharing[0]
	agreed := slices.IndexFunc(sharing, func(m *member) bool { return p.g.Agreed != nil && p.g.Agreed.AllowsRemoving(m.Instance) })
	switch {
	case agreed >= 0:
		m = sharing[agreed]
	case p.spec.Repair.After != model.Forever || hosts.Group.Spec.Repair.After != model.Forever:
		p.editGroup().Agreed = nil // this ends a repair, and is no part of a change
	default:
		move := model.Ebb(m.Name+" shares its host with another member while one is free. Move it", "replace", m.Path())
		p.out.Status.Warnings = []string{move.String()}
		return false
	}
	p.edit(m).Asked = model.ForReplace
	p.event(model.EventGroup, m.Name, "shares its host with another member while one is free, and will move")
	return true
}
