package plan

import (
	"slices"
	"strconv"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// grow records as many new instances as the group lacks and its limits allow.
func (p *pass) grow() {
	if p.lacks() <= 0 {
		return
	}
	c := chooser{p.snapshot}
	n, founder, h := c.mayGrow()
	if p.working = p.working || !p.g.Stopped; p.hold(h) || n <= 0 {
		return
	}
	names, places := c.freeNames(), p.newPlaces()
	proving, unseen := p.spec.Update.ReadyFor > 0 && c.updating(), &facts.Instance{}
	for ; n > 0 && (len(p.spec.Names) == 0 || len(names) > 0) && p.takeRoom(); n, founder = n-1, false {
		m := &member{fact: unseen, Instance: &model.Instance{
			Group: p.g.Key, Number: p.g.Numbered + 1, Revision: p.spec.Revision, RestartRound: p.g.RestartRound,
			Bootstrap: founder, Proving: proving, Ports: portsFor(p.spec, nil, nil),
		}}
		if m.Name = p.g.Key.Name() + "-" + strconv.Itoa(m.Number); len(names) > 0 {
			m.Name, names = names[0], names[1:]
		}
		if h := places.assign(m); h != nil {
			if p.tally.leaving == 0 && !p.anyMember(func(m *member) bool { return m.Phase.Life() == model.Dying }) {
				p.hold(h) // no leaver is about to free a place
			}
			return
		}
		p.create(m)
	}
}

// create records a new instance, and takes its first steps.
func (p *pass) create(m *member) {
	g := p.editGroup()
	if g.Numbered = m.Number; m.Bootstrap {
		// That a new cluster is healthy says nothing about what the old one held.
		g.ClusterID = ""
		for _, old := range p.members {
			if p.spec.SharesData() && old.Phase == model.Settling && old.Mode != model.Teardown {
				p.skip(old, model.GateSettled)
			}
		}
	}
	m.ID, m.Phase, m.Since, m.StepAt = p.newID(), model.Creating, p.now, p.now
	p.members = append(p.members, m)
	p.attachVolumes(m)
	p.edits += 1 + len(m.Volumes)
	p.tally.coming++
	p.tally.occupying++
	p.out.Moves = append(p.out.Moves, model.Move{Instance: m.Instance, To: model.Creating})
	p.advance(m)
}

// mayGrow says how many instances may be made now, and whether the first founds the cluster.
func (c chooser) mayGrow() (n int, founder bool, h *hold) {
	if c.g.Stopped {
		return 0, false, c.atRest(nil, model.WaitPerson, "a start, before it can grow", (*adviser).start)
	}
	room := c.g.Size() + c.spec.MaxGrowth() - c.tally.occupying
	if c.spec.Traits.Exclusive && c.spec.Hosts == "" {
		room = 1 - c.tally.occupying
	}
	n = min(c.lacks(), room)
	if n <= 0 {
		return 0, false, nil
	}
	if h := c.awaitNeeds(); h != nil {
		return 0, false, h
	}
	if !c.unobservable && (c.facts.Late() || c.facts.Old(c.spec, c.now)) && c.anyMember((*member).serving) {
		return 0, false, c.awaitObservation(nil).observe(c.now) // those that seem lost may be back
	}
	limit := n
	if c.spec.Traits.OneAtATime {
		limit = min(n, 1-c.tally.coming-c.tally.restarting)
	}
	switch founded := c.founded(); {
	case !founded && !c.spec.Joins():
		return limit, c.tally.occupying == 0, nil
	case !founded && c.spec.Traits.FoundedTogether:
		return n * oneIf(c.tally.occupying == 0), true, nil
	case !founded:
		return oneIf(c.tally.occupying == 0), true, nil
	case !c.spec.Flavored() || c.spec.Cluster != "":
		return limit, false, nil
	}
	return limit, false, c.mayJoin()
}

// mayJoin returns why the cluster cannot take a new member now.
func (c chooser) mayJoin() (h *hold) {
	const why = " or to go, because no member can be added while one is down"
	strays := c.view().Strays
	down := slices.IndexFunc(strays, func(s model.Stray) bool { return s.Voter && !s.Working })
	switch {
	case !c.observedSince(c.tally.lastMove):
		return c.blocked(nil, model.WaitProvider, newObservation, checkProvider).observe(c.tally.lastMove)
	case !c.view().Available:
		h = c.awaitCluster(nil)
	case !c.spec.Traits.DeadFirst:
	case c.tally.down != nil:
		h = c.blocked(nil, model.WaitCluster, c.tally.down.Name+" to come back"+why, (*adviser).budget).because(c.tally.down.fact.Detail)
	case down >= 0:
		h = c.blocked(nil, model.WaitBudget, "member "+strays[down].ID+" to start"+why, (*adviser).budget).because(describeStrays(strays[down:], 1))
	}
	return c.watching(h)
}

// founded reports whether there is a cluster for a newcomer to join.
func (c chooser) founded() bool { return c.spec.Cluster != "" || c.anyMember(c.upholdsCluster) }

// upholdsCluster reports whether the instance is a member that a newcomer could join.
func (s *snapshot) upholdsCluster(m *member) bool {
	lost := m.removeReason != "" && (s.forced(m) || (m.wasFree() || s.health(m) == facts.Unhealthy) && !s.spec.SharesData())
	return m.inCluster() && m.Number > s.g.ClearUpTo && !lost
}

// updating reports whether a new instance takes the place of one with another revision.
func (c chooser) updating() bool {
	if good := c.g.Good; good != nil && good.Revision != c.spec.Revision && good.Size > 0 {
		return true
	}
	return c.anyMember(func(m *member) bool {
		return c.outdated(m) && !m.newcomer() && !m.Mode.NoSurvivors() && m.Phase != model.Cleaning
	})
}

// freeNames returns the fixed names that no instance holds.
func (c chooser) freeNames() []string {
	if len(c.spec.Names) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, m := range c.members {
		held[m.Name] = held[m.Name] || c.occupies(m)
	}
	return slices.DeleteFunc(slices.Clone(c.spec.Names), func(name string) bool { return held[name] })
}
