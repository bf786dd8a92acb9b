package store

import (
	"context"
	"slices"
	"strings"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// changesFrom1 gives the changes that are open in some groups of format 1 the protections that this format
// has no fields for. It commits them at once, since they rest on a halt and on instances that may soon be gone.
func (t *Term) changesFrom1(ctx context.Context, groups []*model.Group, instances []*model.Instance) error {
	if len(groups) == 0 {
		return nil
	}
	byGroup := map[model.GroupKey][]*model.Instance{}
	for _, in := range instances {
		byGroup[in.Group] = append(byGroup[in.Group], in)
	}
	var w model.Writes
	for _, g := range groups {
		roster := model.Roster{Group: g, Instances: byGroup[g.Key]}
		slices.SortFunc(roster.Instances, func(a, b *model.Instance) int { return a.Number - b.Number })
		died := diedDrainingIn1(roster)
		if died != nil {
			died.DiedDraining = true
			w.Instances.Put = append(w.Instances.Put, died)
		}
		if g.Agreed = shrinkAgreedIn1(roster); g.Agreed != nil || died != nil {
			w.Groups.Put = append(w.Groups.Put, g)
		}
	}
	return t.Commit(ctx, &w)
}

// diedDrainingIn1 returns the instance whose death in mid-drain has halted the group or rolled it back.
// Format 1 has that only as text.
func diedDrainingIn1(r model.Roster) *model.Instance {
	reason := r.Group.Rollout.RolledBack
	if r.Group.Halt != nil {
		reason = r.Group.Halt.Reason
	}
	name, _, died := strings.Cut(reason, " died during its drain")
	i := slices.IndexFunc(r.Instances, func(in *model.Instance) bool { return in.Name == name && in.Phase.Life() == model.Alive })
	if !died || i < 0 || !r.Group.Spec.DrainsByHook() {
		return nil
	}
	return r.Instances[i]
}

// shrinkAgreedIn1 binds a shrink to the instances that go if all are healthy, so that one which has died since
// does not go in their place. A flavor has a say in who goes that no record shows, and guards the data itself.
func shrinkAgreedIn1(r model.Roster) *model.Agreement {
	g := r.Group
	if g.Life != model.Alive || g.Spec.Flavored() || len(r.Instances) <= g.Spec.Size {
		return nil
	}
	var leavers []int
	shrinks := false
	for in := range plan.Remaining(plan.Input{Group: &plan.Group{Roster: r, Facts: facts.New()}, Now: g.Edited}).Remove {
		leavers, shrinks = append(leavers, in.Number), shrinks || in.Reason == model.ForShrink
	}
	if !shrinks {
		return nil
	}
	return &model.Agreement{At: g.Edited, Remove: model.NumbersOf(leavers...), Numbered: g.Numbered}
}
