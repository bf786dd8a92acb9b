package plan

import (
	"slices"
	"strconv"

	"example.com/ebb/internal/model"
)

// A remedy is offered only where its command would be accepted, so most of these return none or one.

// maxNamed bounds the instances in one remedy, and the strays that get one each.
const maxNamed = 10

func noneNeeded() model.Remedy { return model.Advice("None is needed.") }

func fixCause() model.Remedy { return model.Advice("Fix the cause.") }

func checkProvider() model.Remedy { return model.Advice("Check the provider.") }

func seeWhy(key model.GroupKey) model.Remedy {
	return model.Ebb("See what it waits for", "why", string(key))
}

func (p *planner) resume(label string) model.Remedy {
	return model.Ebb(label, "resume", string(p.g.Key))
}

// start names the whole stack if the group's hosts are stopped too.
func (p *planner) start() model.Remedy {
	if hosts := p.in.Group.Hosts(); hosts != nil && hosts.Group.Stopped {
		return model.Ebb("Start it with its hosts", "start", p.g.Key.Stack())
	}
	return model.Ebb("Start it", "start", string(p.g.Key))
}

func (p *planner) readOutput(m *member) model.Remedies {
	if !p.g.SiteOf(m.Instance).Traits.RunsUnits {
		return model.Remedies{model.Advice("Find out why " + m.Name + " is not healthy.")}
	}
	return model.Remedies{model.Ebb("Read its output", "logs", m.Path())}
}

func (p *planner) force(m *member, label string) model.Remedies {
	if p.spec.Protect && p.spec.Size <= 1 || p.in.Group.ProtectedGuest(m.Instance) != nil {
		return model.Remedies{model.Advice("To use --force, apply a spec without `protect` first.")}
	}
	return model.Remedies{model.Ebb(label, "remove", m.Path(), "--force")}
}

func (p *planner) giveUpChange() model.Remedies {
	key := string(p.g.Key)
	switch {
	case p.g.Life != model.Alive:
		return model.Remedies{model.Ebb("Skip what fails", "destroy", key, "--force")}
	case p.g.Good != nil:
		return model.Remedies{model.Ebb("Give up the change", "rollback", key)}
	case p.spec.Protect:
		return model.Remedies{model.Advice("To give up, apply a spec without `protect`, and destroy the group.")}
	case len(p.in.Group.Dependants) > 0:
		return model.Remedies{model.Advice("To give up, destroy the stack.")}
	}
	return model.Remedies{model.Ebb("Give up", "destroy", key)}
}

// strayRemedies make the records agree with what runs.
func (p *planner) strayRemedies() (remedies model.Remedies) {
	if p.g.Life != model.Alive {
		return nil
	}
	if len(p.facts.Strays) > 0 {
		remedies = append(remedies, model.Ebb("Take over what runs without a record", "adopt", string(p.g.Key)))
	}
	strays := p.view().Strays
	if !slices.ContainsFunc(p.members, hasServed) {
		strays = nil // the view is of a cluster that has gone
	}
	for _, stray := range strays[:min(len(strays), maxNamed)] {
		remedies = append(remedies, model.Ebb("Remove member "+stray.ID+" from the cluster", "remove", string(p.g.Key), "--member", stray.ID))
	}
	return remedies
}

// repairRemedies deal with all that keeps the group from being whole. Members that are down are
// replaced in one command, since a cluster may take no newcomer while any of them is left.
func (p *planner) repairRemedies() model.Remedies {
	if p.repairs != nil {
		return slices.Clip(*p.repairs)
	}
	remedies := p.strayRemedies()
	replace := []string{"replace"}
	for _, m := range p.members {
		if m.Phase == model.Stopped && m.Asked == model.ForStop && p.g.Life == model.Alive && len(remedies) < maxNamed {
			remedies = append(remedies, model.Ebb("Start "+m.Name+", which was stopped on request", "start", m.Path()))
		}
		stuck := m.Phase == model.Restarting && p.restarted(m) && p.g.Halt != nil && m.Revision == p.spec.Revision && !p.unprovenSpec() && !m.asksToGo()
		if (m.Phase == model.Serving && m.Asked == "" || stuck) && m.fact.Failing && !m.DiedDraining && len(replace) <= maxNamed {
			replace = append(replace, m.Path())
		}
	}
	if len(replace) > 1 && p.g.Life == model.Alive && !p.g.Stopped && p.view().Available && (p.tally.alive > 0 || !p.spec.SharesData()) {
		label := "Swap it for a new one"
		if len(replace) > 2 {
			label = "Swap them for new ones"
		}
		remedies = append(remedies, model.Ebb(label, replace...))
	}
	p.repairs = &remedies
	return slices.Clip(remedies)
}

// asksToGo reports whether a person has named the instance for removal.
func (m *member) asksToGo() bool { return m.Asked == model.ForReplace || m.Asked == model.ForShrink }

// unprovenSpec reports whether the group has never settled at its present revision.
func (p *planner) unprovenSpec() bool { return p.g.Good == nil || p.g.Good.Revision != p.spec.Revision }

func (p *planner) budgetRemedies() model.Remedies {
	remedies := p.repairRemedies()
	switch m := p.tally.sick; {
	case len(remedies) > 0:
		return remedies
	case m != nil:
		return slices.Concat(p.view().Remedies, p.readOutput(m))
	}
	return model.Remedies{model.Advice("Lower update.minAlive or raise update.maxGrowth to let more move at once.")}
}

func (p *planner) replicationRemedies() model.Remedies {
	if remedies := slices.Concat(p.view().Remedies, p.repairRemedies()); len(remedies) > 0 {
		return remedies
	}
	return model.Remedies{model.Advice("Check the cluster's replication.")}
}

// outageRemedies are for a cluster that is not available.
func (p *planner) outageRemedies() model.Remedies {
	remedies := slices.Clone(p.view().Remedies)
	if len(p.facts.Strays) > 0 && p.g.Life == model.Alive {
		remedies = slices.Insert(remedies, 0, p.strayRemedies()[0])
	}
	down := slices.IndexFunc(p.members, func(m *member) bool { return hasServed(m) && m.fact.Failing })
	if down >= 0 {
		remedies = append(remedies, model.Advice("Bring back the members that are down. Nothing is deleted or founded anew meanwhile."))
		remedies = append(remedies, p.readOutput(p.members[down])...)
	}
	if p.g.Life == model.Alive && !p.g.Stopped && p.spec.CanRestart() && len(p.in.Self.Own) == 0 && len(p.view().Remedies) == 0 {
		remedies = append(remedies, model.Ebb("If it is down for its clients, restart all members together", "restart", string(p.g.Key), "--all-at-once"))
	}
	if len(remedies) == 0 {
		return model.Remedies{model.Advice("Fix the cause. Nothing is deleted or founded anew meanwhile.")}
	}
	return remedies
}

// awaitCluster is the wait of work that needs the cluster to be available.
func (p *planner) awaitCluster(m *member) *model.Wait {
	return p.blocked(m, model.WaitCluster, "the cluster to be available", p.view().Reason, p.outageRemedies()...)
}

func addHost(hosts *Group) model.Remedy {
	if hosts == nil {
		return model.Advice("Add a host.")
	}
	larger := *hosts.Group.Spec
	if larger.Size++; len(larger.Names) > 0 || larger.CheckSize() != nil || hosts.Group.Halt != nil && hosts.Group.Halt.Kind != model.WaitPlace || hosts.Group.Life != model.Alive {
		return model.Advice("Add a host to " + string(hosts.Group.Key) + ".")
	}
	return model.Ebb("Add a host", "scale", string(hosts.Group.Key), strconv.Itoa(larger.Size))
}

// lackingHosts returns the group that has too few hosts, if g or its guests have halted for that.
func (g *Group) lackingHosts() *Group {
	if g.Group.Halt == nil || g.Group.Halt.Kind != model.WaitPlace {
		return nil
	}
	for _, guests := range g.Dependants {
		if guests.Hosts() == g && guests.lackingHosts() != nil {
			return guests.lackingHosts()
		}
	}
	return g.Hosts()
}

// haltRemedies lists the ways out of a halt: first those for what is wrong now, since trying again
// would meet it too.
func (p *planner) haltRemedies() model.Remedies {
	key, halt := string(p.g.Key), p.g.Halt
	remedies := slices.Clone(halt.Remedies)
	if hosts := p.in.Group.lackingHosts(); hosts != nil {
		remedies = model.Remedies{addHost(hosts)}
	}
	if p.g.Life != model.Alive {
		return slices.Concat(remedies, model.Remedies{p.resume("Try again")}, p.giveUpChange())
	}
	var last model.Remedies
	badSpec := false
	for _, m := range p.members {
		switch try := m.fact.tries.find(m.Step, ""); {
		case m.Phase == model.Restarting && m.Checkpoint != nil && try != nil && try.Result.Outcome == model.Refused:
			last = append(last, model.Ebb("Go on without that data", "resume", key, "--accept-data-loss"))
			badSpec = true
		case m.Revision == p.spec.Revision && (m.Phase == model.Restarting && p.restarted(m) || m.Proving) && p.health(m) != Healthy:
			badSpec = true
		}
		cannotLeave := m.fact.Dead || m.fact.Failing && m.asksToGo()
		if m.Name == halt.Subject && m.Reached == model.Served && (m.Phase.Life() == model.Dying || m.DiedDraining || cannotLeave) {
			last = append(last, p.force(m, "Remove "+m.Name+" without its cluster's word")...)
		}
	}
	again := model.Remedies{p.resume("Try again")}
	if badSpec && p.unprovenSpec() && p.g.Good != nil {
		remedies = slices.Concat(remedies, p.giveUpChange(), again)
	} else {
		remedies = slices.Concat(remedies, p.repairRemedies(), again, p.giveUpChange())
	}
	if !p.facts.Began.IsZero() && !p.view().Available && slices.ContainsFunc(p.members, hasServed) {
		remedies = append(remedies, p.outageRemedies()...)
	}
	return unique(slices.Concat(remedies, model.Remedies{model.Ebb("Fix the spec", "apply", "--resume")}, last))
}

func unique(remedies model.Remedies) (kept model.Remedies) {
	for _, r := range remedies {
		if !slices.ContainsFunc(kept, func(k model.Remedy) bool { return k.String() == r.String() }) {
			kept = append(kept, r)
		}
	}
	return kept
}

// HaltRemedies lists the ways out of a group's halt.
func HaltRemedies(g *Group) model.Remedies {
	p := newPlanner(Input{Group: g})
	p.count()
	return p.haltRemedies()
}
