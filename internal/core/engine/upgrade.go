package engine

import (
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// upgradeUnderWay returns the group's upgrade, unless it has settled since.
func upgradeUnderWay(g *model.Group) *model.AgreedUpgrade {
	if g.Agreed == nil || g.Agreed.Upgrade == nil || g.Good == nil || g.Good.Revision != g.Agreed.Upgrade.Revision {
		return nil
	}
	return g.Agreed.Upgrade
}

// upgradeOf returns the upgrade that a group's new agreement is to have: the one under way, or else
// the one that is agreed to now, with the version that its members report.
func upgradeOf(g *plan.Group, agreed *model.AgreedUpgrade) *model.AgreedUpgrade {
	if open := upgradeUnderWay(g.Group); open != nil || agreed == nil || g.Group.Good == nil {
		return open
	}
	for _, in := range g.Instances {
		if version := g.Facts.Of(in.ID).Version; version != "" && in.Revision != g.Group.Spec.Revision {
			return &model.AgreedUpgrade{From: agreed.From, AtLast: agreed.AtLast, Revision: g.Group.Good.Revision, Version: version}
		}
	}
	return nil
}

// Upgrading returns the upgrade that a group is to take, if one was agreed to, and whether that has closed the way back.
func (e *Engine) Upgrading(key model.GroupKey) (agreed *model.AgreedUpgrade, closed bool) {
	if g := e.groups[key]; g != nil {
		return upgradeUnderWay(g.Group), pastReturn(g)
	}
	return nil, false
}

// pastReturn reports whether an upgrade has gone so far that the group's flavor would refuse a rollback.
func pastReturn(g *plan.Group) bool {
	if g == nil || upgradeUnderWay(g.Group) == nil {
		return false
	}
	upgrade, some, all := g.Group.Agreed.Upgrade, false, true
	for _, in := range g.Instances {
		if version := g.Facts.Of(in.ID).Version; in.Phase.Life() == model.Alive {
			upgraded := version != "" && version != upgrade.Version
			some, all = some || upgraded, all && upgraded
		}
	}
	return some && (all || !upgrade.AtLast)
}
