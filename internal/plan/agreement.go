package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/model"
)

// awaitConsent holds an instance whose removal nobody has agreed to.
func (p *planner) awaitConsent(m *member) *model.Wait {
	if p.g.Agreed.AllowsRemoving(m.Instance) || m.fate == model.ForDestroy || p.repairing(m) {
		return nil
	}
	w := p.restWait(model.WaitConsent, "a person to agree to its removal, which was not in the plan",
		append(model.Remedies{p.resume("See the new plan, and agree to it")}, p.giveUpChange()...)...)
	w.Subject = m.Name
	return &w
}

// repairing reports whether the instance goes as a repair: its own, or that of a host beneath it.
func (p *planner) repairing(m *member) bool {
	for host, hosts := p.hostAndGroup(m); host != nil; host, hosts = hosts.HostOf(host) {
		if host.Reason == model.ForRepair {
			return true
		}
	}
	return m.fate == model.ForRepair
}

// agreedFirst puts the candidates of a shrink that the plan named before all others, so that a
// change of health or leadership does not change who goes. A rollback has other leavers.
func (p *planner) agreedFirst(candidates []*member) {
	agreed := p.g.Agreed
	if agreed == nil || p.g.Rollout.RolledBack != "" {
		return
	}
	rank := func(m *member) int {
		return rankOf(p.victimClass(m) != classChosen) + rankOf(!agreed.Remove.Has(m.Number))
	}
	slices.SortStableFunc(candidates, func(a, b *member) int { return rank(a) - rank(b) })
}

// awaitCalm keeps trouble from spreading. A change takes no further instance while one that took it
// has not proved healthy, or while the cluster is down. It may take one that fails by itself if the
// plan named it, or if it has taken the change already.
func (p *planner) awaitCalm(m *member, reason model.Reason) *model.Wait {
	if m.Phase != model.Serving || p.mayGoInTrouble(m) {
		return nil
	}
	unproven := p.tally.unproven
	if reason == model.ForUpdate {
		unproven = cmp.Or(unproven, p.tally.unprovenRevision)
	}
	switch {
	case unproven != nil && unproven != m:
		p.watch(p.facts.Moved)
		remedies := p.giveUpChange()
		if unproven.Phase == model.Serving {
			remedies = slices.Concat(p.readOutput(unproven), remedies, p.repairRemedies())
		}
		return p.blocked(m, model.WaitHealth, unproven.Name+" to prove healthy after the change", unproven.fact.Detail, remedies...)
	case !p.facts.Began.IsZero() && !p.view().Available:
		p.watch(p.facts.Moved)
		return p.awaitCluster(m)
	}
	return nil
}

func (p *planner) mayGoInTrouble(m *member) bool {
	return m.fact.Failing && p.g.Agreed != nil && (p.g.Agreed.Failing.Has(m.Number) || p.tookChange(m)) || p.repairing(m)
}

// namedFirst keeps an instance that trouble holds from standing in the way of one that it does not.
func (p *planner) namedFirst(ms []*member) {
	if p.tally.sick != nil {
		rank := func(m *member) int { return rankOf(p.victimClass(m) != classChosen && !p.mayGoInTrouble(m)) }
		slices.SortStableFunc(ms, func(a, b *member) int { return rank(a) - rank(b) })
	}
}

// tookChange reports whether a serving instance came into service during the change under way.
func (p *planner) tookChange(m *member) bool {
	return p.g.Agreed != nil && m.Since.After(p.g.Agreed.At)
}

// countUnproven notes an instance that has taken a change, and holds the rest of it up.
func (p *planner) countUnproven(t *tally, m *member) {
	switch {
	case m.Phase == model.Restarting && p.restarted(m) && m.itch == "":
		t.unproven = m
	case m.fate != "" || m.itch != "":
	case m.Phase == model.Creating || m.Phase == model.Joining:
		t.unproven = m
	case m.Phase != model.Serving || !m.Proving && p.health(m) == Healthy:
	case m.Proving || p.tookChange(m):
		t.unproven = m
	case m.Revision == p.spec.Revision && p.g.Good != nil && p.g.Good.Revision != m.Revision:
		t.unprovenRevision = m
	}
}

// allAtOnce reports whether a person has ordered the instance to restart together with all others.
func (p *planner) allAtOnce(m *member) bool {
	return p.g.Agreed != nil && p.g.Agreed.AllAtOnce && m.RestartRound < p.g.RestartRound && !p.g.Stopped
}

// endAgreement drops the agreement of a group that has nothing left to do, unless a change of its
// hosts may yet move it.
func (p *planner) endAgreement() {
	for hosts := p.in.Group.Hosts(); hosts != nil; hosts = hosts.Hosts() {
		if hosts.Group.Agreed != nil || hosts.Status.Outcome == "" {
			return
		}
	}
	if p.g.Agreed != nil {
		p.editGroup().Agreed = nil
	}
}

// Work is what is left to do in a group, whether or not it can be done now.
type Work struct {
	// Remove and Restart hold the instances as they will be once chosen: with their Reason.
	Remove, Restart []*model.Instance
	Create          int
}

// Remaining returns the work that a group has yet to begin or to finish, were it not halted or held
// by a canary. Repairs are left out.
func Remaining(input Input) (work Work) {
	p := newPlanner(input)
	g := p.editGroup()
	g.Halt, g.Rollout.PastCanary = nil, true
	p.classify()
	work.Create = max(p.wanting, 0)
	var going []*member
	for _, m := range p.members {
		switch {
		case m.Phase.Life() != model.Alive:
		case m.fate == model.ForRepair:
			work.Create = max(work.Create-1, 0)
		case m.fate != "":
			going = append(going, m)
		case m.Phase == model.Serving && m.itch != "":
			p.edit(m).Reason = m.itch
			work.Restart = append(work.Restart, m.Instance)
		case m.Phase == model.Stopped && m.Revision != p.spec.Revision:
			p.edit(m).Reason = model.ForUpdate
			work.Restart = append(work.Restart, m.Instance)
		}
	}
	p.sortVictims(going)
	for _, m := range going {
		in := p.edit(m)
		if in.Reason, in.Forced = m.fate, p.forced(m); m.fate == model.ForDestroy && p.wholeGoes() {
			in.Mode = model.Teardown
		}
		work.Remove = append(work.Remove, in)
	}
	return work
}
