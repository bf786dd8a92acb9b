package plan

import (
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// classifier is the first stage. It alone sets the classification of a snapshot.
type classifier struct{ *snapshot }

// classify finds why each living instance must go or restart, and counts what the group lacks.
func classify(s *snapshot) *snapshot {
	c := classifier{s}
	s.braked, s.crowded = c.wideLoss(), c.hostsCrowd()
	names := make(map[string]bool, len(s.spec.Names))
	for _, name := range s.spec.Names {
		names[name] = true
	}
	keepers := make([]*member, 0, len(s.members))
	for _, m := range s.members {
		if !m.alive() {
			continue
		}
		if m.removeReason = c.removeReason(m, names); m.removeReason == "" {
			keepers = append(keepers, m)
			c.scheduleRepair(m)
		}
	}
	keepers = c.withdrawUnfounded(keepers)
	// Leavers are chosen before updates, so that none is updated only to be removed.
	s.lacking = max(s.g.Size()-len(keepers), 0)
	c.markSurplus(keepers)
	outdated := slices.DeleteFunc(keepers, func(m *member) bool { return m.removeReason != "" || !s.outdated(m) })
	for _, m := range c.pastCanary(outdated) {
		if s.replaces(m) {
			m.removeReason = model.ForUpdate
			s.lacking++
		} else {
			m.restartReason = model.ForUpdate
		}
	}
	c.postponeRemovals()
	for _, m := range s.members {
		s.shrinking = s.shrinking || m.removeReason == model.ForShrink && (m.serving() || m.Phase == model.Draining && !m.newcomer())
		if m.alive() {
			m.restartReason = c.restartReason(m)
			c.postponeRestart(m)
		}
	}
	return s
}

// removeReason returns why an instance must go whatever the size and the revision, if it must.
func (c classifier) removeReason(m *member, names map[string]bool) model.Reason {
	switch {
	case m.Number <= c.g.ClearUpTo || c.g.Life != model.Alive || c.endsCluster():
		return model.ForDestroy
	case m.Phase == model.Draining && (m.newcomer() || m.GivenUp || m.Forced):
		return m.Reason
	case m.Asked == model.ForShrink || len(names) > 0 && !names[m.Name]:
		return model.ForShrink
	case m.Asked == model.ForReplace || m.Number <= c.g.Rollout.ReplaceUpTo || c.evicted(m) || c.offInventory(m):
		return model.ForReplace
	case m.newcomer() && c.outdated(m):
		return model.ForUpdate
	case m.newcomer() && c.g.Halt != nil:
		return model.ForShrink
	case m.draining() && m.Reason == model.ForRepair, c.repairDue(m):
		return model.ForRepair
	}
	return ""
}

// restartReason returns why an instance must be restarted or stopped, if it must.
func (c classifier) restartReason(m *member) model.Reason {
	switch {
	case m.removeReason != "" && c.g.Stopped && !c.endsCluster() && !c.skipsBudget(m):
		return model.ForStop // its removal needs the survivors, so it waits for the start
	case m.removeReason != "" && c.updatesToLeave(m):
		return model.ForUpdate
	case m.removeReason != "":
		return ""
	case c.g.Stopped || m.Asked == model.ForStop:
		return model.ForStop
	case m.Asked == model.ForMaintain && (m.Reason == model.ForMaintain || !m.hostRestarts()) || c.lent[m.Address]:
		return model.ForMaintain // unless its own host came first
	case m.restartReason != "":
		return m.restartReason
	case m.Asked == model.ForRestart || m.RestartRound < c.g.RestartRound || m.hostRestarts():
		return model.ForRestart
	}
	return ""
}

// updatesToLeave reports whether a leaver is first updated in place, since it cannot leave from its revision.
func (c classifier) updatesToLeave(m *member) bool {
	restarting := m.Phase == model.Restarting
	switch {
	case !c.outdated(m) || c.replaces(m) || c.endsCluster() || c.forced(m):
		return false
	case m.restarted() && m.refused(): // that revision does not load its data
		return true
	case restarting && m.Mode == model.Again && m.Reason == model.ForUpdate && !m.restarted(): // the update has begun
		return true
	}
	// Nobody can vote it out until it runs again.
	down := (m.serving() || restarting) && m.fact.Dead || restarting && m.Mode == model.Down
	return down && c.spec.Traits.Quorum && !c.view().Available && c.atGoodRevision()
}

// markSurplus gives a reason to go to the keepers above the size.
func (c classifier) markSurplus(keepers []*member) {
	excess := len(keepers) - c.g.Size()
	if excess <= 0 {
		return
	}
	candidates := slices.DeleteFunc(slices.Clone(keepers), func(m *member) bool { return c.unagreed(m) == neitherChosenNorNamed })
	if len(candidates) != excess { // or their order does not matter
		candidates = c.inOrderOfSurplus(slices.Clone(keepers))
	}
	// An outdated instance beside its replacement is part of an update, not of a shrink.
	shrinks := c.g.Good == nil || c.g.Good.Size > c.spec.Size
	for _, m := range candidates[:excess] {
		if m.removeReason = model.ForShrink; !shrinks && c.mustBeReplaced(m) {
			m.removeReason = model.ForUpdate
		}
	}
}

func (c classifier) inOrderOfSurplus(candidates []*member) []*member {
	c.sortCandidates(candidates)
	if c.atGoodRevision() {
		// In a rollback the newest go. Trouble with the revision that is given up ends with a restart.
		sortByRank(candidates, func(m *member) int { return -m.Number * oneIf(c.outdated(m) && !c.replaces(m)) })
		sortByRank(candidates, func(m *member) int { return oneIf(c.classOf(m) != classChosen) })
	}
	// One that a person is repairing stays, unless it is to be replaced: its replacement would then be the surplus one.
	sortByRank(candidates, func(m *member) int { return oneIf(m.Asked == model.ForRestart && m.free() && !c.mustBeReplaced(m)) })
	// A change of health or leadership must not change who goes.
	sortByRank(candidates, c.unagreed)
	return candidates
}

const neitherChosenNorNamed = 2

// unagreed counts what speaks against an instance's going: it is not on its way, and it was not named. Without a
// change under way the surplus is left from a repair, and consent to that does not cover one that has been stopped.
func (c classifier) unagreed(m *member) int {
	if c.g.Agreed == nil {
		return oneIf(m.Phase == model.Stopped)
	}
	return oneIf(c.classOf(m) != classChosen) + oneIf(!c.g.Agreed.Remove.Has(m.Number))
}

// pastCanary returns the outdated instances that may be updated now, and counts the others.
func (c classifier) pastCanary(outdated []*member) []*member {
	if c.spec.Update.Canary == 0 || c.g.Rollout.PastCanary {
		return outdated
	}
	// One that is half-way through an update, or whose revision does not load its data, has no revision to stay at.
	mayStay := func(m *member) int {
		return oneIf(m.Phase != model.Restarting || m.Reason != model.ForUpdate && !m.cameBackEmpty())
	}
	for _, m := range outdated {
		c.behindCanary += mayStay(m)
	}
	c.behindCanary = min(max(c.g.Size()-c.spec.Update.Canary, 0), c.behindCanary)
	c.sortCandidates(outdated)
	// One that restarts for another reason stays first, or handing over its lead would make it the canary.
	sortByRank(outdated, func(m *member) int { return mayStay(m) * (1 + oneIf(m.Phase == model.Restarting)) })
	return outdated[:len(outdated)-c.behindCanary]
}

func (c classifier) offInventory(m *member) bool {
	t := &c.spec.Traits
	return t.Borrowed && !slices.ContainsFunc(t.Pool, func(machine model.Machine) bool { return machine.Address == m.Address })
}

func (c classifier) mayBeRepaired(m *member) bool {
	return !c.braked && !c.g.Stopped && m.Asked != model.ForRestart && c.repairable(m)
}

func (c classifier) repairDue(m *member) bool {
	return c.mayBeRepaired(m) && c.observedSince(c.repairAt(m))
}

func (c classifier) scheduleRepair(m *member) {
	if c.mayBeRepaired(m) {
		c.nextRepair = earliest(c.nextRepair, c.repairAt(m))
	}
}

// wideLoss reports whether so many instances are lost that the cause is likely not in them.
func (c classifier) wideLoss() bool {
	lost := 0
	for _, m := range c.members {
		if c.health(m) == facts.Healthy {
			continue
		}
		// One that goes for another reason because the brake holds must not lift the brake by going.
		mayReturn := m.Phase == model.Draining && (m.Reason == model.ForShrink || m.Reason == model.ForUpdate) && m.wasFree()
		lost += oneIf((m.serving() || mayReturn) && m.Asked == "")
	}
	return lost > 1 && c.spec.Repair.Brake.ExceededBy(lost, c.g.Size())
}

func (c classifier) hostsCrowd() bool {
	left := c.spec.Size
	for _, m := range c.members {
		left -= oneIf(m.hostRestarts() && m.alive())
	}
	// An outage that is accepted serves for one member only, since no other is taken from a cluster that is down.
	guarded := c.spec.GuardsQuorum() || c.spec.Traits.Quorum && left < c.spec.Size-1
	return left < c.spec.Floor(false) || guarded && left < model.Quorum(c.spec.Size)
}
