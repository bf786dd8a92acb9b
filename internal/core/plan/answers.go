package plan

import (
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// answerHalt lists the ways out of a halt: first those for what is wrong now, since trying again
// would meet it too.
func (a *adviser) answerHalt(*member) model.Remedies {
	halt, again := a.g.Halt, a.onGroup("Try again", "resume")
	first := halt.Remedies
	if hosts := a.in.Group.lackingHosts(); hosts != nil {
		first = addHost(hosts)(a, nil)
	}
	if a.g.Life != model.Alive {
		return slices.Concat(first, again, a.giveUp(nil))
	}
	var outage, last model.Remedies
	badSpec := false
	for _, m := range a.members {
		if m.Phase == model.Restarting && m.Checkpoint != nil && m.refused() {
			last, badSpec = append(last, a.onGroup("Go on without that data", "resume", "--accept-data-loss")...), true
		}
		if m.Name == halt.Subject {
			first, last = slices.Concat(first, startHost(m)), append(last, a.in.Group.callOffMaintenance(m.Instance)...)
		}
		if m.Name == halt.Subject && m.InMaintenance() && a.in.Group.Lost(m.Instance) {
			last = append(last, swapLost(m)...)
		}
		badSpec = badSpec || !a.outdated(m) && (m.restarted() || m.serving() && m.Proving) && a.health(m) != facts.Healthy
		cannotLeave := m.Phase.Life() == model.Dying || m.DiedDraining || m.fact.Dead || m.fact.Failing && m.asksToGo()
		if m.Name == halt.Subject && !m.newcomer() && m.Mode != model.Adopt && cannotLeave {
			last = append(last, force("Remove "+m.Name+" without its cluster's confirmation")(a, m)...)
		}
	}
	if a.g.Source != nil && !a.g.Loading() {
		first = append(first, saying("To restore without a snapshot of the present data, run the restore again with --force.")...)
	}
	if halt.Kind == model.WaitBudget && a.lacksThirdVoter() {
		first = append(first, saying(thirdVoter)...)
	}
	if halt.Kind == model.WaitBudget && a.g.LeastSize() < a.g.Size() && a.tally.voters < a.g.Size() {
		again = append(a.onGroup("Let it grow now, and not in its window", "resume", "--now"), again...)
	}
	usual := slices.Concat(a.repairs(nil), again, a.giveUp(nil))
	if badSpec && !a.atGoodRevision() && a.g.Good != nil {
		usual = slices.Concat(a.giveUp(nil), again)
	}
	if !a.facts.Began.IsZero() && !a.view().Available && a.anyMember((*member).inCluster) {
		outage = a.outage(nil)
	}
	var unique model.Remedies
	for _, r := range slices.Concat(first, usual, outage, model.Remedies{model.Ebb("Fix the spec", "apply", "--resume")}, last) {
		if !slices.ContainsFunc(unique, func(kept model.Remedy) bool { return kept.Label == r.Label && slices.Equal(kept.Command, r.Command) }) {
			unique = append(unique, r)
		}
	}
	return unique
}

// HaltRemedies lists the ways out of a group's halt.
func HaltRemedies(g *Group) model.Remedies {
	s := newSnapshot(Input{Group: g})
	s.tally = s.newTally()
	return (&adviser{snapshot: s}).answerHalt(nil)
}

// lackingHosts returns the group that has too few hosts, if g or its guests have halted for that.
func (g *Group) lackingHosts() *Group {
	scales := func(r model.Remedy) bool { return len(r.Command) > 1 && r.Command[1] == "scale" }
	if halt := g.Group.Halt; halt == nil || halt.Kind != model.WaitPlace || !slices.ContainsFunc(halt.Remedies, scales) {
		return nil
	}
	for _, guests := range g.Dependants {
		if guests.Hosts() == g && guests.lackingHosts() != nil {
			return guests.lackingHosts()
		}
	}
	return g.Hosts()
}

// startHost offers to start the lowest host beneath an instance that a person has stopped.
func startHost(m *member) (remedies model.Remedies) {
	for host, hosts := range m.hosts.downFrom(m.host) {
		switch {
		case host.Phase != model.Stopped:
		case host.InMaintenance():
			remedies = model.Remedies{endMaintenance("End the maintenance of its host", host)}
		case hosts.Group.Stopped:
			remedies = model.Remedies{model.Ebb("Start its hosts", "start", string(host.Group))}
		case host.Asked == model.ForStop:
			remedies = model.Remedies{model.Ebb("Start its host", "start", host.Path())}
		}
	}
	return remedies
}
