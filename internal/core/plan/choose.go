package plan

import (
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// startTimeout is how long a leaver that is being started gets to come up.
const startTimeout = 10 * time.Second

// chooser is the part of the second stage that proposes who begins next, and in which mode.
type chooser struct{ *snapshot }

// removalMode returns how an instance would be removed now.
func (c chooser) removalMode(m *member) model.Mode {
	switch {
	case m.removeReason == model.ForDestroy && c.noneStays() || c.alone(m):
		return model.Teardown
	case m.newcomer():
		return model.Withdrawal
	case !m.free():
		return model.Graceful
	case !c.unobservable && !m.fact.Up && c.health(m) != facts.Unknown || m.Phase == model.Stopped:
		return model.Down
	}
	return model.Failing
}

// restartMode returns how a serving instance would be restarted or stopped now.
func (c chooser) restartMode(m *member) model.Mode {
	switch allAtOnce := c.g.Agreed != nil && c.g.Agreed.AllAtOnce && m.RestartRound < c.g.RestartRound; {
	case c.g.Stopped || allAtOnce:
		return model.Together
	case m.fact.Dead:
		return model.Down
	case m.fact.Failing:
		return model.Failing
	}
	return model.Graceful
}

// alone reports whether a newcomer has no cluster that it could leave: it was to found one, or all
// that served have been forced out and no other newcomer stays in it.
func (c chooser) alone(m *member) bool {
	if !m.newcomer() || m.Bootstrap {
		return m.newcomer()
	}
	return c.spec.Flavored() && c.spec.Cluster == "" && !c.anyMember(func(other *member) bool {
		// A founder that came after it founds another cluster.
		ofItsCluster := other.Bootstrap && other.Number < m.Number || !other.Bootstrap && other.Phase == model.Joining
		carriesOn := other != m && ofItsCluster && other.removeReason == "" && other.alive()
		return carriesOn || !other.newcomer() && !other.Phase.Departed() && other.Phase != model.Removed
	})
}

// mayRemove returns why the instance's removal cannot begin now.
func (c chooser) mayRemove(m *member) *hold {
	// A host in maintenance still runs, and would not be free by the time that it commits.
	t := takedown{member: m, at: choosing, how: model.Replace, free: m.free() && (!m.InMaintenance() || c.health(m) != facts.Healthy)}
	teardown := m.removeReason == model.ForDestroy && c.noneStays()
	if teardown || c.skipsBudget(m) {
		t.at = choosingExempt
	}
	switch try := m.busy(); {
	case m.called:
		return &hold{wakeAt: c.now}
	case c.forced(m):
	case m.newcomer() && try != nil && try.Op == model.OpCreate:
		return c.callWait(m, model.OpCreate, try) // what it makes must be known before it can be removed
	case m.newcomer():
	case !c.turnToLeave(m, teardown):
		return &hold{}
	case teardown:
	case c.g.Stopped:
		return c.atRest(nil, model.WaitPerson, "a start, before it can remove "+m.Name, (*adviser).start)
	default:
		if h := c.comingBack(m); h != nil {
			return h
		}
		if !t.free && c.losesPlace(m) {
			return c.noPlace(m)
		}
	}
	return guard(c).permit(t)
}

// turnToLeave applies removal.parallel.
func (c chooser) turnToLeave(m *member, teardown bool) bool {
	limit, leaving := c.spec.Removal.Parallel, c.tally.leaving-oneIf(m.Phase == model.Draining)
	switch {
	case teardown && !c.spec.HasHook(model.OpDrain) && !c.spec.HasHook(model.OpLeave):
		return true
	case teardown:
	case m.free():
		leaving -= c.tally.stalled
	case c.spec.Traits.OneAtATime && c.tally.coming+c.tally.restarting > 0:
		return false
	case leaving > 0 && c.tally.ready <= c.g.Size() && c.in.Group.hasGuests():
		return false // the guests of two hosts could each need the other as their place
	}
	return limit == 0 || leaving < limit
}

// comingBack holds an instance that is down only by ebb's doing, and should be up again before it
// goes. Were it taken for lost, a group that has just been started could drain all its members at once.
func (c chooser) comingBack(m *member) *hold {
	limit := m.StepAt.Add(min(startTimeout, c.spec.Deadline.Std()/2))
	switch dead, _ := m.deadHost(); {
	case dead:
	case m.Phase == model.Stopped && m.Mode == model.Together && m.Asked != model.ForStop:
		return &hold{}
	case m.Phase == model.Stopped && m.maintained && c.in.Group.hasGuests(): // its guests could move only if it ran
		return c.waitOn(m, m.hosts, "the maintenance of its host to end").advise(offer(endMaintenance("End it", m.maintainedHost())))
	case m.Phase == model.Stopped && c.lent[m.Address] && c.in.Group.hasGuests():
		return c.awaitMachine(m)
	case m.Phase == model.Restarting && !m.restarted() && (!m.fact.Dead || m.fact.Presence == model.Off):
		return &hold{}
	case m.restarted() && limit.After(c.now) && m.fact.Crashes == 0:
		return &hold{wakeAt: limit}
	}
	return nil
}

// mayRestart returns why a serving instance cannot be restarted or stopped now.
func (c chooser) mayRestart(m *member) *hold {
	t, n := takedown{member: m, at: choosing, how: model.Restart, free: m.free()}, &c.tally
	switch {
	case m.called:
		return &hold{wakeAt: c.now}
	case c.restartMode(m) == model.Together:
		if t.at = choosingExempt; !c.g.Stopped {
			break
		}
		if h := c.awaitDependantsStopped(); h != nil {
			return h
		}
		if n.leaving+n.coming > 0 || c.view().Available && c.anyMember((*member).preparesRestart) {
			return &hold{} // the steps under way need the survivors
		}
	case m.restartReason == model.ForMaintain:
		if h := c.turnToMaintain(m); h != nil {
			return h
		}
		if (n.leaving > 0 || c.spec.Traits.OneAtATime && n.coming+n.restarting > 0) && !c.lent[m.Address] {
			return &hold{}
		}
	case t.free:
	case n.leaving > 0, c.shrinking && m.restartReason != model.ForStop:
		return &hold{} // leavers go first, since a restart may spend more of the budget than they can do without
	case c.spec.Traits.OneAtATime && n.coming+n.restarting+n.leaving > 0, m.fact.Member.Leader && n.restarting > 0:
		return &hold{}
	case n.restarting > 0 && c.in.Group.hasGuests():
		return &hold{} // two hosts could each wait for guests whose budget the other has spent
	}
	return guard(c).permit(t)
}

// mustStart reports whether a stopped instance is to be started. One that a person has named for
// removal is, if the survivors that this needs were stopped with it.
func (c chooser) mustStart(m *member) bool {
	goesNow := m.asksToGo() && m.removeReason != "" // and not only in a window
	return !c.keptOff(m) && !c.endsNow(m) && (!goesNow || m.Mode == model.Together || c.tally.alive == 0)
}

// startOf returns the restart that starts a stopped instance.
func (c chooser) startOf(m *member) model.Exit {
	switch {
	case m.Reason == model.ForMaintain: // it has not been off, so an update needs a restart of its own
		return model.Exit{Reason: model.ForMaintain, Mode: model.Start}
	case m.restartReason != model.ForUpdate || c.g.Halt != nil:
		return model.Exit{Reason: model.ForRestart, Mode: model.Start}
	case m.fact.Presence == model.Running && m.fact.At.After(m.Since):
		// Something has started it, and a start would leave it at its old revision.
		return model.Exit{Reason: model.ForUpdate, Mode: model.Again}
	}
	return model.Exit{Reason: model.ForUpdate, Mode: model.Start}
}

// mustRestartAgain reports whether an instance was started with a revision that is outdated by now, or
// should be off and may never come into service.
func (c chooser) mustRestartAgain(m *member) bool {
	stuck := c.outdated(m) && m.unverified() || m.fact.Health == facts.Unhealthy && m.fact.At.After(m.StepAt)
	return m.restarted() && m.Reason != model.ForMaintain && (m.restartReason == model.ForUpdate || m.restartReason != "" && c.keptOff(m) && stuck)
}

// keptOff reports whether a stopped instance must stay so. The stop of its group or its host waits
// for a leaver, which cannot leave a cluster that is down.
func (s *snapshot) keptOff(m *member) bool {
	switch {
	case m.Asked == model.ForStop || s.parked(m) || m.hostRestarts() && m.host.Step != model.GateEvicted:
		return true
	case !s.g.Stopped && !m.hostRestarts():
		return false
	}
	return s.view().Available || !s.anyMember(func(other *member) bool {
		yetToLeave := other.draining() || other.Phase == model.Leaving || other.Phase == model.Stopping && other.mayVote(s.g)
		needsCluster := !other.Forced && other.Mode != model.Teardown && yetToLeave
		return needsCluster && (s.g.Stopped || other.Host == m.Host)
	})
}

// modeNow returns the mode that an instance under way should have, given what is wanted now.
func (c chooser) modeNow(m *member) model.Mode {
	// A halt takes back what is under way. A dying group's undoes nothing.
	haltUndoes := c.g.Halt != nil && c.g.Life == model.Alive && m.Number > c.g.ClearUpTo
	leaving := (m.draining() || m.Phase.Life() == model.Dying) && m.Mode != model.Teardown
	switch {
	case leaving && (c.tornDown(m) && m.Proof == "" || !m.Phase.Departed() && c.alone(m)):
		return model.Teardown
	case m.Forced || m.GivenUp || m.newcomer():
	case m.Phase == model.Draining && (m.removeReason == "" || haltUndoes):
		return model.Undo
	case m.Phase == model.Draining && m.Mode == model.Teardown && m.removeReason != model.ForDestroy:
		return model.Undo // the group is wanted again, so this one's leave needs survivors after all
	case m.Phase == model.Restarting && (!m.restartWanted() || haltUndoes) && m.before(model.OpStop) && c.servesWithoutRestart(m):
		return model.Undo
	}
	return m.Mode
}

// servesWithoutRestart reports whether an instance that has yet to be stopped could return to service as it is.
func (c chooser) servesWithoutRestart(m *member) bool {
	switch {
	case m.Reason == model.ForMaintain:
		return m.Mode != model.Start
	case m.Mode == model.Failing:
		return c.health(m) == facts.Healthy
	case m.Mode == model.Together:
		return m.Reason == model.ForStop && !m.fact.Failing
	}
	return m.Mode == model.Graceful
}

// preparesRestart reports whether the instance restarts by itself, and has yet to come to its stop.
func (m *member) preparesRestart() bool {
	return m.Phase == model.Restarting && m.Mode == model.Graceful && m.Reason != model.ForMaintain && m.before(model.OpStop)
}

// restartWanted reports whether the restart that is under way still serves a purpose.
func (m *member) restartWanted() bool {
	return m.restartReason != "" && (m.Reason != model.ForMaintain || m.restartReason == model.ForMaintain)
}

// tornDown reports whether a person has ordered the instance's whole cluster down, and that may begin (19).
func (c chooser) tornDown(m *member) bool {
	return m.Number <= c.g.ClearUpTo || c.endsNow(m)
}

// endsNow reports whether the cluster is to end, and no longer has to run for its last snapshot.
func (s *snapshot) endsNow(m *member) bool {
	return s.endsCluster() && (s.g.Forced || !s.canBeSaved(m) || s.awaitSnapshot(model.BeforeChange) == nil)
}
