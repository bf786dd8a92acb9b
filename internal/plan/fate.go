package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/model"
)

// classify gives each living instance its fate and its itch, and counts what the group lacks.
func (p *planner) classify() {
	p.braked = p.wideLoss()
	names := make(map[string]bool, len(p.spec.Names))
	for _, name := range p.spec.Names {
		names[name] = true
	}
	var outdated []*member
	keepers := 0
	for _, m := range p.members {
		if m.Phase.Life() != model.Alive {
			continue
		}
		if m.fate = p.fateOf(m, names); m.fate == "" {
			keepers++
			if m.Revision != p.spec.Revision {
				outdated = append(outdated, m)
			}
		}
	}
	// Leavers are chosen before updates, so that none is updated only to be removed.
	surplus := p.surplus(keepers)
	keepers -= surplus
	outdated = slices.DeleteFunc(outdated, func(m *member) bool { return m.fate != "" })
	for _, m := range p.pastCanary(outdated) {
		if p.replaces(m) {
			m.fate = model.ForUpdate
			keepers--
		} else {
			m.itch = model.ForUpdate
		}
	}
	p.wanting = p.g.Size() - keepers
	for _, m := range p.members {
		p.shrinking = p.shrinking || m.fate == model.ForShrink && (m.Phase == model.Serving || m.Phase == model.Draining && m.Reached == model.Served)
		switch {
		case m.Phase.Life() != model.Alive:
		case m.fate == "":
			m.itch = p.itchOf(m)
		case p.g.Stopped && !p.wholeGoing() && !p.unasked(m):
			m.itch = model.ForStop // its removal needs the survivors, so it waits for the start
		}
	}
}

// fateOf returns why an instance must go whatever the size and the revision, if it must.
func (p *planner) fateOf(m *member, names map[string]bool) model.Reason {
	newcomer := m.Reached < model.Served
	switch {
	case m.Number <= p.g.ClearUpTo || p.g.Life != model.Alive || p.g.Size() == 0 && p.wholeGoes():
		return model.ForDestroy
	case m.Phase == model.Draining && (newcomer || m.GivenUp || m.Forced):
		return m.Reason
	case m.Asked == model.ForShrink || len(names) > 0 && !names[m.Name]:
		return model.ForShrink
	case m.Asked == model.ForReplace || m.Number <= p.g.Rollout.ReplaceUpTo || p.evicted(m) || p.offInventory(m):
		return model.ForReplace
	case newcomer && m.Revision != p.spec.Revision:
		return model.ForUpdate
	case newcomer && p.g.Halt != nil:
		return model.ForShrink
	case m.Phase == model.Draining && m.Reason == model.ForRepair && m.Mode != model.Undo || p.repairDue(m):
		return model.ForRepair
	}
	return ""
}

// wholeGoes reports whether the group's cluster ends with the group's last instance.
func (p *planner) wholeGoes() bool {
	lead := p.in.Group.need(p.spec.Cluster)
	return lead == nil || lead.Group.Size() == 0
}

// surplus dooms the keepers above the size, and returns how many those are.
func (p *planner) surplus(keepers int) int {
	excess := keepers - p.g.Size()
	if excess <= 0 {
		return 0
	}
	candidates := make([]*member, 0, keepers)
	for _, m := range p.members {
		if m.fate == "" && m.Phase.Life() == model.Alive {
			candidates = append(candidates, m)
		}
	}
	p.sortVictims(candidates)
	p.agreedFirst(candidates)
	// An outdated instance beside its replacement is part of an update, and no shrink.
	shrunk := excess
	if p.g.Good != nil && p.g.Good.Size <= p.spec.Size {
		shrunk = 0
	}
	for i, m := range candidates[:excess] {
		m.fate = model.ForShrink
		if i >= shrunk && m.Revision != p.spec.Revision && p.replaces(m) {
			m.fate = model.ForUpdate
		}
	}
	return excess
}

// pastCanary returns the outdated instances that may be updated now, and holds the others back.
func (p *planner) pastCanary(outdated []*member) []*member {
	if p.spec.Update.Canary == 0 || p.g.Rollout.PastCanary {
		return outdated
	}
	p.held = min(max(p.g.Size()-p.spec.Update.Canary, 0), len(outdated))
	p.sortVictims(outdated)
	begun := func(m *member) int { return rankOf(m.Phase != model.Restarting || m.Reason != model.ForUpdate) }
	slices.SortStableFunc(outdated, func(a, b *member) int { return begun(a) - begun(b) })
	return outdated[:len(outdated)-p.held]
}

// replaces reports whether an outdated instance is updated by replacing it.
func (p *planner) replaces(m *member) bool {
	return p.spec.Strategy() == model.Replace || !p.g.SpecOf(m.Instance).SameSite(p.spec)
}

// itchOf returns why a keeper must be restarted or stopped, if it must.
func (p *planner) itchOf(m *member) model.Reason {
	switch {
	case p.g.Stopped || m.Asked == model.ForStop:
		return model.ForStop
	case m.itch != "":
		return m.itch
	case m.Asked == model.ForRestart || m.RestartRound < p.g.RestartRound || p.hostRestarts(m):
		return model.ForRestart
	}
	return ""
}

func (p *planner) offInventory(m *member) bool {
	t := p.spec.Traits
	return t.Borrowed && !slices.ContainsFunc(t.Pool, func(machine model.Machine) bool { return machine.Address == m.Address })
}

// repairDue reports whether an instance has been lost for long enough to be replaced. One that its
// provider cannot see is never that.
func (p *planner) repairDue(m *member) bool {
	if p.braked || !p.repairable(m) || p.g.Stopped {
		return false
	}
	return p.saw(latest(m.fact.Since, m.Since).Add(p.spec.Repair.After.Std()))
}

func (p *planner) repairable(m *member) bool {
	return m.Phase == model.Serving && m.fact.Failing && m.fact.Presence != model.Unreachable &&
		p.spec.Repair.After != model.Forever && !m.Proving
}

// wideLoss reports whether so many instances are lost that the cause is likely not in them.
func (p *planner) wideLoss() bool {
	lost := 0
	for _, m := range p.members {
		// One that goes as surplus because the brake holds must not lift the brake by going.
		surplus := m.Phase == model.Draining && m.Reason == model.ForShrink && m.ailing() && m.Reached == model.Served
		if (m.Phase == model.Serving || surplus) && p.health(m) != Healthy && m.Asked == "" {
			lost++
		}
	}
	return lost > 1 && p.spec.Repair.Brake.ExceededBy(lost, p.g.Size())
}

// sortVictims puts first those that should go first: any already chosen, then the dead, the
// unhealthy, the outdated and the newest, keeping zones even, with leaders last.
func (p *planner) sortVictims(ms []*member) {
	if len(ms) < 2 {
		return
	}
	type ranked struct {
		m                          *member
		class, keep, crowd, number int
	}
	rs := make([]ranked, len(ms))
	zoned := false
	for i, m := range ms {
		rs[len(ms)-1-i] = ranked{m: m, class: p.victimClass(m), keep: m.fact.Member.Keep, number: m.Number}
		zoned = zoned || zoneOf(m) != ""
	}
	order := func(a, b ranked) int {
		switch {
		case a.class != b.class:
			return a.class - b.class
		case a.keep != b.keep:
			return a.keep - b.keep
		case a.crowd != b.crowd:
			return b.crowd - a.crowd
		}
		return b.number - a.number
	}
	slices.SortFunc(rs, order)
	if zoned {
		// An instance's crowd is how many its zone would hold just before it went.
		left := map[string]int{}
		for _, m := range p.members {
			if m.Phase.Life() == model.Alive {
				left[zoneOf(m)]++
			}
		}
		for i := range rs {
			zone := zoneOf(rs[i].m)
			rs[i].crowd = left[zone]
			left[zone]--
		}
		slices.SortFunc(rs, order)
	}
	for i, r := range rs {
		ms[i] = r.m
	}
}

// The classes of victim, from first to last.
const (
	classChosen = iota
	classDead
	classUnhealthy
	classTroubled
	classOutdated
	// An instance that must be replaced anyway never displaces one that is up to date.
	classOutdatedLeader
	classOutdatedSelf
	classNewcomer
	classSound
	classLeader
	classSelf
)

func (p *planner) victimClass(m *member) int {
	old := m.Revision != p.spec.Revision
	switch {
	case m.Phase == model.Draining && m.Mode != model.Undo, m.fate != "" && p.forced(m):
		return classChosen
	case p.isSelf(m) && old && p.replaces(m):
		return classOutdatedSelf
	case p.isSelf(m):
		return classSelf
	case m.fate == "" && m.Phase == model.Restarting && m.Checkpoint != nil:
		return classLeader // its data may be only in its old files
	case m.Phase == model.Serving && m.fact.Dead, m.Phase == model.Stopped && m.Mode != model.Together:
		return classDead
	case m.Phase == model.Serving && m.fact.Failing:
		return classUnhealthy
	case m.Phase == model.Restarting && p.restarted(m) && (m.fact.crashes > 0 || old), m.Reached < model.Served && old:
		return classTroubled
	case m.Phase == model.Restarting && m.Reason == model.ForUpdate && !p.replaces(m):
		return classSound // it is as good as up to date, or the leavers would change with each restart
	case old && !m.fact.Member.Leader:
		return classOutdated
	case old && p.replaces(m):
		return classOutdatedLeader
	case m.Reached < model.Served:
		return classNewcomer
	case !m.fact.Member.Leader:
		return classSound
	}
	return classLeader
}

func zoneOf(m *member) string { return cmp.Or(m.Zone, m.Host) }
