package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// tally is the state of the one budget that shrink, update, repair and host removal share. An
// instance with a recorded intent to go counts as gone.
type tally struct {
	// ready counts serving instances that are healthy and proven, and alive those that are healthy.
	ready, alive int
	// voters counts those that the cluster may take for members.
	voters int
	// occupying counts those that hold a place in size plus maxGrowth.
	occupying int
	// leaving counts those that hold a place in removal.parallel, and stalled those of them that
	// only wait for the budget.
	leaving, stalled int
	coming           int
	restarting       int
	// lastMove is when an instance last came into service or went out of it.
	lastMove time.Time
	// sick is a serving instance that does not count, and down one that does not answer.
	sick, down *member
	// unproven has taken the change under way and is not known to be healthy, and unprovenRevision
	// has the revision that others are yet to get.
	unproven, unprovenRevision *member
}

func (p *planner) count() {
	t := tally{}
	for _, m := range p.members {
		if p.occupies(m) {
			t.occupying++
		}
		if m.Reached >= model.Joined && (m.Phase.Life() == model.Alive || m.Phase == model.Leaving) {
			t.voters++
			if m.Reached == model.Served && m.Phase != model.Restarting && p.health(m) == Unhealthy && !m.fact.Up {
				t.down = m
			}
		}
		p.countUnproven(&t, m)
		switch m.Phase {
		case model.Creating, model.Joining:
			t.coming++
		case model.Restarting:
			t.restarting++
		case model.Draining, model.Leaving, model.Stopping:
			t.leaving++
			if m.Step == model.GateCleared {
				t.stalled++
			}
		case model.Serving:
			t.lastMove = latest(t.lastMove, m.Since)
			if p.health(m) != Healthy {
				t.sick = m
			} else if t.alive++; !m.Proving {
				t.ready++
			}
		case model.Settling:
			t.lastMove = latest(t.lastMove, m.Since)
		}
	}
	p.tally = t
}

// occupies reports whether the instance may still be running.
func (p *planner) occupies(m *member) bool {
	if !m.Phase.Departed() {
		return m.Phase != model.Removed
	}
	site := p.g.SiteOf(m.Instance)
	traits, mayLandLate := &site.Traits, m.Doubt.Add(site.ListLag.Std()).After(m.Since)
	return m.MayExist() && (mayLandLate || !traits.CanStop || traits.Borrowed || (!m.Listed || m.Reached < model.Served) && !traits.Exact || m.Forced && len(m.Skipped) > 0)
}

// spend takes a serving instance out of the tally.
func (p *planner) spend(m *member) {
	if m.Phase == model.Serving && p.health(m) == Healthy {
		p.tally.alive--
		if !m.Proving {
			p.tally.ready--
		}
	}
}

// ailing reports whether taking the instance out costs nothing.
func (p *planner) ailing(m *member) bool {
	return m.Phase != model.Serving && m.Phase != model.Draining || m.fact.Failing
}

// mayTakeOut holds an instance in service while the group cannot do without it. It is asked when
// the instance is chosen, and again before the step that cannot be undone.
func (p *planner) mayTakeOut(m *member, how model.Strategy, free bool) *model.Wait {
	view := p.view()
	switch {
	case p.facts.Err != "":
		return p.blocked(m, model.WaitProvider, "the provider's listing", p.facts.Err, checkProvider())
	case m.fact.Presence == model.Missing && !m.fact.Dead && m.Phase == model.Serving:
		w := p.blocked(m, model.WaitProvider, "the provider to list it again, or to keep leaving it out", "", checkProvider())
		if !w.Deadline.IsZero() {
			w.Deadline = w.Deadline.Add(p.spec.ListLag.Std())
		}
		return w
	case !view.Available && (how == model.Replace || !free):
		return p.awaitCluster(m)
	case how == model.Replace && p.spec.SharesData() && (p.spec.Flavored() || p.spec.Size > 1 || p.growsFirst()) && !p.hasSurvivor(m):
		return p.blocked(m, model.WaitBudget, "another member to take over its data", m.fact.Detail, model.Advice("Let the group grow first, or bring "+m.Name+" back."))
	case how == model.Replace && free && p.spec.SharesData() && p.tally.alive == 0:
		return p.blocked(m, model.WaitBudget, "a healthy member, since its data may be all that is left", m.fact.Detail,
			append(model.Remedies{model.Advice("Bring a member back.")}, p.force(m, "Give its data up")...)...)
	case how == model.Replace && p.mayHoldOnlyCopy(m):
		return p.blocked(m, model.WaitCluster, p.onlyCopyWait(), cmp.Or(view.Reason, m.fact.Detail),
			append(model.Remedies{model.Advice("Bring " + m.Name + " back.")}, p.force(m, "Give its data up")...)...)
	case free:
		return nil
	}
	t := p.tally
	if m.Phase == model.Serving && p.health(m) == Healthy {
		t.alive--
		if !m.Proving {
			t.ready--
		}
	}
	if floor := p.floor(m, how); t.ready < floor {
		what := fmt.Sprintf("the budget: without it %d would be ready, and minAlive is %d", t.ready, floor)
		return p.blocked(m, model.WaitBudget, what, p.sickness(), p.budgetRemedies()...)
	}
	voters, working := t.voters, t.alive
	if how == model.Replace {
		voters--
	}
	for _, stray := range view.Strays {
		voters, working = voters+rankOf(stray.Voter), working+rankOf(stray.Voter && stray.Working)
	}
	if p.spec.GuardsQuorum() && working < model.Quorum(voters) {
		what := fmt.Sprintf("the budget: without it %d of %d members would be healthy, which is no quorum", working, voters)
		return p.blocked(m, model.WaitBudget, what, cmp.Or(p.sickness(), p.describeStrays()), p.budgetRemedies()...)
	}
	if agreed := p.g.Agreed; agreed != nil && t.alive < agreed.Floor {
		what := fmt.Sprintf("the budget: without it %d would be healthy, and the plan promised %d", t.alive, agreed.Floor)
		return p.blocked(m, model.WaitBudget, what, p.sickness(), append(p.repairRemedies(), p.resume("Agree to fewer"))...)
	}
	if m.Phase == model.Serving && !view.Settled {
		return p.blocked(m, model.WaitCluster, "the cluster to be fully replicated", view.Reason, p.replicationRemedies()...)
	}
	return nil
}

// mayHoldOnlyCopy reports whether a leaver that is down must stay, because a drain hook may take it
// for empty. The settled hook must vouch for its data after the drain. For one that died in
// mid-drain, and so is known to have had data left, it must do so before the drain too.
func (p *planner) mayHoldOnlyCopy(m *member) bool {
	chosen := m.Phase == model.Draining && m.Mode != model.Undo
	switch {
	case !p.spec.DrainsByHook() || m.fact.Up || !m.DiedDraining && (!chosen || m.Mode != model.Down):
		return false
	case p.spec.HasHook(model.OpSettled):
		return !p.view().Settled
	}
	return m.DiedDraining
}

func (p *planner) onlyCopyWait() string {
	if p.spec.HasHook(model.OpSettled) {
		return "its return, or for the settled hook to pass, since it may hold the only copy of some data"
	}
	return "its return, since it died in mid-drain and may hold the only copy of some data"
}

// hasSurvivor reports whether a member that has served stays behind, for now, when m goes.
func (p *planner) hasSurvivor(m *member) bool {
	return slices.ContainsFunc(p.members, func(other *member) bool {
		return other != m && hasServed(other) && (other.Phase != model.Draining || other.Mode == model.Undo)
	})
}

// floor returns minAlive for a step on this instance.
func (p *planner) floor(m *member, how model.Strategy) int {
	switch {
	case p.g.Size() == 0:
		return 0
	case how == model.Restart:
		return p.spec.Floor(false)
	case m.fate == model.ForShrink && (p.wanting <= 0 || p.renames(m)) && !p.rolling():
		return p.spec.Floor(true)
	case m.fate == model.ForShrink && p.rolling():
		return p.spec.Floor(p.spec.Strategy() == model.Replace && p.growsFirst())
	}
	return p.spec.Floor(p.growsFirst())
}

// renames reports whether an instance of another name can come before this one goes.
func (p *planner) renames(m *member) bool {
	t := p.spec.Traits
	return len(p.spec.Names) > 0 && !slices.Contains(p.spec.Names, m.Name) && p.spec.MaxGrowth() > 0 && !t.Exclusive && !t.Borrowed
}

// rolling reports whether instances are being restarted or replaced for a new revision.
func (p *planner) rolling() bool {
	outdated := func(m *member) bool { return m.Revision != p.spec.Revision && m.Phase != model.Removed }
	return len(p.g.Older) > 0 && slices.ContainsFunc(p.members, outdated)
}

// growsFirst is the spec's GrowsFirst, given the hosts that there are.
func (p *planner) growsFirst() bool {
	return p.spec.GrowsFirst() && (!p.spec.Traits.Exclusive || len(p.openHosts()) > p.spec.Size)
}

func (p *planner) sickness() string {
	if m := p.tally.sick; m != nil {
		return m.Name + " is not healthy: " + cmp.Or(m.fact.Detail, "it has not been observed yet")
	}
	return ""
}
