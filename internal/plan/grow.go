package plan

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/ebb/internal/model"
)

// grow records as many new instances as the group lacks and its limits allow.
func (p *planner) grow() {
	if p.wanting <= 0 {
		return
	}
	if p.g.Stopped {
		p.wait(p.restWait(model.WaitPerson, "a start, before it can grow", p.start()))
		return
	}
	p.unfinished = true
	room := p.g.Size() + p.spec.MaxGrowth() - p.tally.occupying
	if p.spec.Traits.Exclusive && p.spec.Hosts == "" {
		room = 1 - p.tally.occupying
	}
	n := min(p.wanting, room)
	if n <= 0 {
		return
	}
	founder, limit, w := p.mayGrow()
	if w != nil {
		p.wait(*w)
		return
	}
	names, places := p.freeNames(), p.newPlaces()
	proving := p.spec.Update.ReadyFor > 0 && p.updating()
	for ; n > 0 && limit != 0 && !p.full(); n, limit = n-1, limit-1 {
		in := &model.Instance{
			Group: p.g.Key, Number: p.g.Numbered + 1, Revision: p.spec.Revision, RestartRound: p.g.RestartRound,
			Bootstrap: founder, Proving: proving, Ports: p.portsFor(nil, nil),
		}
		in.Name = p.g.Key.Name() + "-" + strconv.Itoa(in.Number)
		if len(p.spec.Names) > 0 {
			if len(names) == 0 {
				return
			}
			in.Name, names = names[0], names[1:]
		}
		if w := places.assign(in); w != nil {
			if p.tally.leaving == 0 && !slices.ContainsFunc(p.members, func(m *member) bool { return m.Phase.Life() == model.Dying }) {
				p.wait(*w)
			}
			return
		}
		p.record(in)
		founder = false
	}
}

// record adds a new instance, and takes its first steps.
func (p *planner) record(in *model.Instance) {
	g := p.editGroup()
	g.Numbered = in.Number
	if in.Bootstrap {
		g.ClusterID = ""
		p.disproveLeavers()
	}
	in.ID, in.Phase, in.Since, in.StepAt = p.newID(), model.Creating, p.now, p.now
	m := &member{Instance: in, fact: &Fact{}}
	p.members = append(p.members, m)
	p.attachVolumes(m)
	p.edits += 1 + len(in.Volumes)
	p.wanting--
	p.tally.coming++
	p.tally.occupying++
	p.out.Moves = append(p.out.Moves, model.Move{Instance: in, To: model.Creating})
	p.walk(m)
}

// disproveLeavers keeps the data of all that have yet to settle when a cluster is founded anew. That
// the new one is healthy says nothing about what the old one held.
func (p *planner) disproveLeavers() {
	for _, m := range p.members {
		if p.spec.SharesData() && m.Phase == model.Settling && m.Mode != model.Teardown && !slices.Contains(m.Skipped, model.GateSettled) {
			p.edit(m).Skipped = append(slices.Clone(m.Skipped), model.GateSettled)
		}
	}
}

// mayGrow says whether the next instance founds the cluster, and how many may be made now. A
// negative limit is none.
func (p *planner) mayGrow() (founder bool, limit int, w *model.Wait) {
	if w := p.awaitNeeds(); w != nil {
		return false, 0, w
	}
	limit = -1
	if p.spec.Traits.OneAtATime {
		limit = max(0, 1-p.tally.coming-p.tally.restarting)
	}
	founded := p.spec.Cluster != "" || slices.ContainsFunc(p.members, p.upholdsCluster)
	switch {
	case !founded && !p.spec.Joins():
		return p.tally.occupying == 0, limit, nil
	case !founded && p.tally.occupying > 0:
		return false, 0, nil
	case !founded:
		return true, 1, nil
	case !p.spec.Flavored() || p.spec.Cluster != "":
		return false, limit, nil
	case !p.saw(p.tally.lastMove):
		return false, 0, p.blocked(nil, model.WaitProvider, "a fresh look at the group", "", checkProvider())
	case !p.view().Available:
		p.watch(p.facts.Moved)
		return false, 0, p.awaitCluster(nil)
	case p.spec.Traits.DeadFirst && p.tally.down != nil:
		p.watch(p.facts.Moved)
		m := p.tally.down
		what := fmt.Sprintf("%s to come back or to go, because no member can be added while one is down", m.Name)
		return false, 0, p.blocked(nil, model.WaitCluster, what, m.fact.Detail, p.budgetRemedies()...)
	case p.spec.Traits.DeadFirst && p.downStray() != nil:
		p.watch(p.facts.Moved)
		what := "member " + p.downStray().ID + " to start or to go, because no member can be added while one is down"
		return false, 0, p.blocked(nil, model.WaitBudget, what, describeStray(*p.downStray()), p.budgetRemedies()...)
	}
	return false, limit, nil
}

// upholdsCluster reports whether the instance is a member that a newcomer could join.
func (p *planner) upholdsCluster(m *member) bool {
	lost := m.fate != "" && (m.ailing() || p.health(m) == Unhealthy) && !p.spec.SharesData()
	return m.Reached == model.Served && m.Phase.Life() == model.Alive && m.Number > p.g.ClearUpTo && !lost
}

// updating reports whether a new instance takes the place of one with another revision.
func (p *planner) updating() bool {
	if good := p.g.Good; good != nil && good.Revision != p.spec.Revision && good.Size > 0 {
		return true
	}
	return slices.ContainsFunc(p.members, func(m *member) bool {
		return m.Revision != p.spec.Revision && m.Reached == model.Served && !m.Mode.NoSurvivors() && m.Phase != model.Cleaning
	})
}

// freeNames returns the fixed names that no instance holds.
func (p *planner) freeNames() []string {
	if len(p.spec.Names) == 0 {
		return nil
	}
	held := map[string]bool{}
	for _, m := range p.members {
		held[m.Name] = held[m.Name] || p.occupies(m)
	}
	return slices.DeleteFunc(slices.Clone(p.spec.Names), func(name string) bool { return held[name] })
}
