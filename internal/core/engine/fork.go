package engine

import (
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Fork returns an engine that holds what the edit concerns, with the edit applied. Running it
// against a fake world shows what would happen, and changes nothing here. The groups of Scope are
// not paused in it, so that it shows all that a person would agree to. They
// are bound by their stored agreements if asAgreed is set, and otherwise only by who is failing now.
func (ed *Edit) Fork(asAgreed bool) *Engine {
	e := ed.e
	fork := empty(e.now, e.seed)
	fork.seed[0]++
	var visit func(key model.GroupKey)
	visit = func(key model.GroupKey) {
		if fork.groups[key] != nil {
			return
		}
		for _, v := range e.volumes.OfGroup(key) { // they outlast a group
			fork.volumes.Put(v)
		}
		g := e.groups[key]
		if g == nil {
			return
		}
		record := *g.Group
		record.Changes = nil
		copied := fork.addGroup(&record)
		copied.Instances, copied.Facts, copied.Status = g.Instances, g.Facts.Known(), g.Status
		copied.Facts.Hint()
		for _, in := range g.Instances {
			for _, attached := range in.Volumes {
				if v := e.volumes.Get(attached.ID); v != nil {
					fork.volumes.Put(v)
				}
			}
			if len(g.Dependants) > 0 || g.Group.Spec.SSH != nil {
				for _, v := range e.volumes.OnHost(in.ID) {
					fork.volumes.Put(v)
				}
			}
		}
		for _, other := range slices.Concat(g.Needs, g.Dependants, g.Sharers) {
			visit(other.Group.Key)
		}
	}
	for _, ge := range ed.Groups {
		visit(ge.After.Key)
		for _, name := range ge.After.DependsOn() {
			visit(ge.After.Key.Sibling(name))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fork.groups)) {
		fork.link(fork.groups[key])
		fork.agenda.mark(key)
	}
	fork.SetSelf(e.self.Own, e.self.Successor)
	fork.self.Rehearsal, fork.self.voters, fork.forecast = true, e.self.voters, true
	fork.advance(e.now)
	fork.enact(&Edit{Kind: ed.Kind, Target: ed.Target, Groups: ed.Groups, volumes: ed.volumes, instant: ed.instant})
	for _, key := range ed.Scope() {
		g := fork.groups[key]
		record := *g.Group
		record.Paused, record.Rollout.PastCanary, g.Group = "", record.Rollout.PastCanary || record.Paused == model.ByCanary, &record
		if !asAgreed {
			record.Agreed = &model.Agreement{At: fork.now, Failing: failing(g), AllAtOnce: ed.allAtOnce && ed.byKey[key] != nil}
		}
		fork.unstick(g)
	}
	return fork
}

// EndWindows has the groups of a fork go on with what waits for their windows, and reports whether any did.
// Their hosts go first and by themselves, which is when they can least spare a member.
func (e *Engine) EndWindows(keys []model.GroupKey) (waited bool) {
	var own, hosts []*plan.Group
	for _, key := range keys {
		if g := e.groups[key]; g != nil {
			own = append(own, g)
			for below := g.Hosts(); below != nil; below = below.Hosts() {
				hosts = append(append(hosts, below), below.Sharers...)
			}
		}
	}
	for _, groups := range [][]*plan.Group{hosts, own} {
		for _, g := range groups {
			if record := *g.Group; record.Rollout.InWindow != nil {
				record.Rollout.InWindow, g.Group, g.Status.Outcome, waited = nil, &record, "", true
				e.unstick(g)
			}
		}
		if waited {
			break
		}
	}
	return waited
}

func failing(g *plan.Group) model.Numbers {
	var numbers []int
	for _, in := range g.Instances {
		if g.Facts.Of(in.ID).Failing {
			numbers = append(numbers, in.Number)
		}
	}
	return model.NumbersOf(numbers...)
}

// Scope returns the groups that agreeing to the edit binds: its own, and their guests at any depth.
func (ed *Edit) Scope() []model.GroupKey {
	scope := map[model.GroupKey]bool{}
	var add func(key model.GroupKey)
	add = func(key model.GroupKey) {
		g := ed.e.groups[key]
		if scope[key] = true; g == nil {
			return
		}
		for _, other := range g.Dependants {
			if other.RunsOn(g) && !scope[other.Group.Key] {
				add(other.Group.Key)
			}
		}
	}
	for _, ge := range ed.Groups {
		add(ge.After.Key)
	}
	return slices.Sorted(maps.Keys(scope))
}

// CarriesOn reports whether the edit only lets work go on that was agreed to when it was stored.
// What was agreed to in the time of a backup does not count.
func (ed *Edit) CarriesOn() bool {
	restored := slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return ge.Before != nil && ge.Before.FromBackup })
	return !ed.Changes() || ed.Kind == Resume && !restored
}

// Remaining returns the work that a group has left.
func (e *Engine) Remaining(g *plan.Group) plan.Work {
	return plan.Remaining(plan.Input{Group: g, Now: e.now, Self: e.selfFor(g)})
}

// agree stores what a person has agreed to.
func (e *Engine) agree(agreed map[model.GroupKey]*model.Agreement) {
	for _, key := range slices.Sorted(maps.Keys(agreed)) {
		g := e.groups[key]
		if g == nil {
			continue
		}
		record, agreement := *g.Group, *agreed[key]
		agreement.Upgrade = upgradeOf(g, agreement.Upgrade)
		agreement.At, record.Agreed, g.Group = e.now, &agreement, &record
		e.pending.add(&model.Writes{Groups: model.Delta[model.Group]{Put: []*model.Group{&record}}})
		e.unstick(g)
	}
}
