package plan

import (
	"slices"
	"strconv"

	"example.com/ebb/internal/core/model"
)

// maxNamed bounds the instances in one remedy, and the strays that get one each.
const maxNamed = 10

// advice returns the remedies for a wait of an instance, or of the group if that is nil. Whether a
// command would be accepted is for the engine to say.
type advice func(*adviser, *member) model.Remedies

// adviser is the part of the fourth stage that finds remedies.
type adviser struct {
	*snapshot
	// knownRepairs keeps the result of repairs, which reads all members.
	knownRepairs *model.Remedies
}

// wait returns the wait of a hold, with its remedies. A step that has no advice of its own can be
// skipped by force once it cannot be undone, and else given up.
func (a *adviser) wait(h *hold) model.Wait {
	w, m, all := h.Wait, h.member, h.advice
	switch {
	case len(all) > 0:
	case m.Phase.Life() == model.Dying || a.g.Life != model.Alive && m.Mode != model.Adopt || m.Mode == model.Undo:
		all = []advice{fixCause, force("Skip the step")}
	default:
		all = []advice{fixCause, (*adviser).giveUp, (*adviser).recovery}
	}
	for _, advice := range all {
		w.Remedies = append(w.Remedies, advice(a, m)...)
	}
	return w
}

func offer(remedies ...model.Remedy) advice {
	return func(*adviser, *member) model.Remedies { return remedies }
}

func say(text string) advice { return offer(model.Advice(text)) }

func saying(text string) model.Remedies { return model.Remedies{model.Advice(text)} }

func noneNeeded(*adviser, *member) model.Remedies { return saying("None is needed.") }

func fixCause(*adviser, *member) model.Remedies { return saying("Fix the cause.") }

func checkProvider(*adviser, *member) model.Remedies { return saying("Check the provider.") }

func seeWhy(key model.GroupKey) advice {
	return offer(model.Ebb("See what it waits for", "why", string(key)))
}

// onGroup returns a command for the group.
func (a *adviser) onGroup(label, command string, flags ...string) model.Remedies {
	return model.Remedies{model.Ebb(label, append([]string{command, string(a.g.Key)}, flags...)...)}
}

func resume(label string) advice {
	return func(a *adviser, _ *member) model.Remedies { return a.onGroup(label, "resume") }
}

func force(label string) advice {
	return func(_ *adviser, m *member) model.Remedies {
		if m.Asked == model.ForReplace { // the size is to stay
			return model.Remedies{model.Ebb(label, "replace", m.Path(), "--force")}
		}
		return model.Remedies{model.Ebb(label, "remove", m.Path(), "--force")}
	}
}

// start names the whole stack if the group's hosts are stopped too.
func (a *adviser) start(*member) model.Remedies {
	if hosts := a.in.Group.Hosts(); hosts != nil && hosts.Group.Stopped {
		return model.Remedies{model.Ebb("Start it with its hosts", "start", a.g.Key.Stack())}
	}
	return a.onGroup("Start it", "start")
}

func (a *adviser) readOutput(m *member) model.Remedies {
	if !a.traitsOf(m).RunsUnits {
		return saying("Find out why " + m.Name + " is not healthy.")
	}
	return model.Remedies{model.Ebb("Read its output", "logs", m.Path())}
}

func (a *adviser) giveUp(*member) model.Remedies {
	switch {
	case a.tally.unclaimed > 0:
		return a.onGroup("Give up the adoption", "release")
	case a.g.Life != model.Alive:
		return a.onGroup("Skip what fails", "destroy", "--force")
	case a.g.Loading():
		return append(saying("Or restore another snapshot, such as the one from before this restore. ebb snapshot list shows them."),
			a.onGroup("Go on without the data of "+a.g.Source.Describe(), "resume", "--accept-data-loss")...)
	case a.g.Good != nil && a.g.Stopped && a.anyMember((*member).serving):
		return a.onGroup("Give up the change, and go on with the stop", "rollback")
	case a.g.Good != nil:
		return a.onGroup("Give up the change", "rollback")
	}
	return a.onGroup("Give up", "destroy")
}

// awaited is for a wait on an instance that has yet to prove healthy.
func awaited(m *member) advice {
	return func(a *adviser, _ *member) model.Remedies {
		if m.serving() {
			return slices.Concat(a.readOutput(m), a.giveUp(nil), a.repairs(nil))
		}
		return a.giveUp(nil)
	}
}

// restartHung offers the one repair that keeps the data of a member which runs and does not answer.
// One that has crashed recently has had its restart, and may be seen to run just before its next crash.
func (a *adviser) restartHung(m *member) model.Remedies {
	hung := m.serving() && m.fact.Failing && !m.fact.Up && !m.fact.Dead && m.fact.Presence == model.Running && m.fact.Crashes == 0
	if !hung || len(m.Volumes) == 0 || !a.spec.CanRestart() || a.g.Life != model.Alive || a.g.Stopped || m.Asked != "" && m.Asked != model.ForReplace {
		return nil
	}
	return model.Remedies{model.Ebb("Restart "+m.Name+", which runs and does not answer", "restart", m.Path())}
}

func (a *adviser) cannotLeave(m *member) model.Remedies {
	if m.fact.Failing {
		return slices.Concat(a.restartHung(m), saying("Bring "+m.Name+" back."), force("Give its data up")(a, m))
	}
	return saying("Make room for its data.")
}

// loseHostedData repeats, with --destroy-data, the command that takes a host away.
func (a *adviser) loseHostedData(m *member) model.Remedies {
	const label = "To lose that data"
	if a.g.Life != model.Alive {
		return a.onGroup(label, "destroy", "--destroy-data")
	}
	in, command := m.Instance, "replace"
	for host := range m.hosts.downFrom(m.host) {
		if host.Phase != model.Draining {
			break
		}
		in = host
	}
	if in.Reason == model.ForShrink || in.Reason == model.ForDestroy {
		command = "remove"
	}
	return model.Remedies{model.Ebb(label, command, in.Path(), "--destroy-data")}
}

func (a *adviser) adopt(*member) model.Remedies {
	if len(a.facts.Strays) == 0 || a.g.Life != model.Alive {
		return nil
	}
	return a.onGroup("Take over what runs without a record", "adopt")
}

// strays make the records agree with what runs.
func (a *adviser) strays(*member) model.Remedies {
	remedies := a.adopt(nil)
	if strays := a.view().Strays; a.g.Life == model.Alive && a.anyMember((*member).inCluster) { // or the view is of a cluster that has gone
		for _, stray := range strays[:min(len(strays), maxNamed)] {
			remedies = append(remedies, a.onGroup("Remove member "+stray.ID+" from the cluster", "remove", "--member", stray.ID)...)
		}
	}
	return remedies
}

// starts take back the orders that keep members off.
func (a *adviser) starts() (remedies model.Remedies) {
	for _, m := range a.members {
		switch host := m.keptOffBy(); {
		case len(remedies) == maxNamed:
		case m.Phase == model.Stopped && m.Asked == model.ForStop && a.g.Life == model.Alive:
			remedies = append(remedies, model.Ebb("Start "+m.Name+", which was stopped on request", "start", m.Path()))
		case host != nil && host.Maintenance == nil:
			remedies = append(remedies, endMaintenance("End the maintenance that keeps "+m.Name+" off", host))
		}
	}
	return remedies
}

// repairs deal with all that keeps the group from being whole. Members that are down are replaced in
// one command, since a cluster may take no newcomer while any of them is left.
func (a *adviser) repairs(*member) model.Remedies {
	if a.knownRepairs != nil {
		return slices.Clip(*a.knownRepairs)
	}
	remedies, replace := append(a.strays(nil), a.starts()...), []string{"replace"}
	for _, m := range a.members {
		if m.serving() && m.host != nil && m.hosts.Lost(m.host) && len(remedies) < maxNamed {
			remedies = append(remedies, model.Ebb("See to the host of "+m.Name+", which is down", "why", m.host.Path()))
		}
		if len(remedies) < maxNamed {
			remedies = append(remedies, a.restartHung(m)...)
		}
		stuck := a.g.Halt != nil && m.restarted() && !a.outdated(m) && a.atGoodRevision() && !m.asksToGo()
		if (m.serving() && m.Asked == "" || stuck) && m.fact.Failing && !m.DiedDraining && len(replace) <= maxNamed {
			replace = append(replace, m.Path())
		}
	}
	if len(replace) > 1 && a.g.Life == model.Alive && !a.g.Stopped && a.view().Available && (a.tally.alive > 0 || !a.spec.SharesData()) {
		label := "Swap it for a new one"
		if len(replace) > 2 {
			label = "Swap them for new ones"
		}
		remedies = append(remedies, model.Ebb(label, replace...))
	}
	a.knownRepairs = &remedies
	return slices.Clip(remedies)
}

func (a *adviser) unhealthy(m *member) model.Remedies {
	usual := slices.Concat(a.repairs(nil), a.readOutput(m))
	switch {
	case a.spec.Traits.Borrowed && a.in.Group.Lost(m.Instance):
		return slices.Concat(a.readOutput(m), swapLost(m))
	case !a.view().Available || !m.fact.Failing:
		return a.readOutput(m)
	case m.DiedDraining:
		return append(usual, force("Give its data up")(a, m)...)
	case !a.repairable(m):
		return usual
	case a.braked:
		return append(saying("Repair has stopped, because more are lost than repair.brake allows."), usual...)
	}
	return saying("None is needed: it is replaced once it has been unhealthy for " + a.spec.Repair.After.String() + ".")
}

func swapLost(m *member) model.Remedies {
	return model.Remedies{model.Ebb("If it is lost for good, swap it for a spare", "replace", m.Path(), "--force")}
}

func (a *adviser) budget(m *member) model.Remedies {
	switch remedies := a.repairs(nil); {
	case len(remedies) > 0:
		return remedies
	case a.tally.sick != nil:
		return slices.Concat(a.view().Remedies, a.readOutput(a.tally.sick))
	case m != nil && m.maintained:
		return append(saying("Lower update.minAlive to let it stop."), endMaintenance("Or call the maintenance off", m.maintainedHost()))
	case a.lacksThirdVoter():
		return saying(thirdVoter)
	}
	return saying("Lower update.minAlive or raise update.maxGrowth to let more move at once.")
}

const thirdVoter = "One of two members cannot remove the other once that has stopped. Make room for a third, by size or update.maxGrowth."

func (a *adviser) lacksThirdVoter() bool {
	return a.spec.Traits.Quorum && a.spec.Traits.LeavesByStopping && a.tally.voters == 2
}

func (a *adviser) replication(*member) model.Remedies {
	if remedies := slices.Concat(a.view().Remedies, a.repairs(nil)); len(remedies) > 0 {
		return remedies
	}
	return saying("Check the cluster's replication.")
}

// outage is for a cluster that is not available.
func (a *adviser) outage(*member) model.Remedies {
	remedies := slices.Concat(a.adopt(nil), a.starts(), a.view().Remedies)
	if down := slices.IndexFunc(a.members, func(m *member) bool { return m.inCluster() && m.fact.Failing && !m.stopped() }); down >= 0 {
		remedies = slices.Concat(remedies, saying("Bring back the members that are down. Nothing is deleted or founded anew meanwhile."), a.readOutput(a.members[down]))
	}
	if a.g.Life == model.Alive && !a.g.Stopped && a.spec.CanRestart() && len(a.in.Self.Own) == 0 && len(a.view().Remedies) == 0 {
		remedies = append(remedies, a.onGroup("If it is down for its clients, restart all members together", "restart", "--all-at-once")...)
	}
	if remedies = append(remedies, a.recovery(nil)...); len(remedies) == 0 {
		return saying("Fix the cause. Nothing is deleted or founded anew meanwhile.")
	}
	return remedies
}

// recovery is for a cluster that has no quorum, and members that are down.
func (a *adviser) recovery(*member) model.Remedies {
	possible := a.spec.Traits.Quorum && a.spec.Does(model.OpRecover) && a.g.Life == model.Alive && a.spec.Size > 0 && !a.g.Loading() && len(a.in.Self.Own) == 0
	if !possible || a.view().Available || !a.anyMember(func(m *member) bool { return m.inCluster() && !m.fact.Up }) {
		return nil
	}
	return a.onGroup("If too many are lost for good, start anew from the best survivor", "recover")
}

func addHost(hosts *Group) advice {
	if hosts == nil {
		return say("Add a host.")
	}
	g := hosts.Group
	return offer(model.Ebb("Add a host", "scale", string(g.Key), strconv.Itoa(max(g.Spec.Size+1, g.Size()))))
}
