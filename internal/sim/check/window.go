package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// outsideWindow reports whether a user has had the group's change wait for a window that is closed.
func (c *Checker) outsideWindow(g *model.Group) bool {
	return c.orders.inWindow[g.Key] && g.Spec.Window.Closed(c.w.Now) && g.Rollout.RolledBack == ""
}

// noteWindow keeps track of the groups whose changes are to wait.
func (c *Checker) noteWindow(o Order) {
	for _, key := range o.Postponed {
		c.orders.inWindow[key] = true
	}
	for _, key := range o.Touched {
		if !slices.Contains(o.Postponed, key) && o.Hurries {
			delete(c.orders.inWindow, key)
		}
	}
}

// allTaken reports whether a group that had a change to wait with has its size, and no instance with a step to come.
func (c *Checker) allTaken(before, g *model.Group) bool {
	return before != nil && before.Rollout.InWindow != nil && c.living(g) == g.Spec.Size && !slices.ContainsFunc(c.store.Of(g.Key), func(in *model.Instance) bool {
		due := in.Asked != "" || in.Revision != g.Spec.Revision || in.RestartRound < g.RestartRound || in.Number <= before.Rollout.ReplaceUpTo
		return in.Phase.Life() == model.Alive && due
	})
}

// takenInWindow checks that outside its window, only a repair, a host or a later order takes an instance,
// or a replacement that is half done.
func (c *Checker) takenInWindow(g *model.Group, in *model.Instance, prior world.Prior) {
	if !c.outsideWindow(g) || c.exempt(g, in) || c.repairs(in) || in.Asked == model.ForStop {
		return
	}
	switch held, n := g.Rollout.InWindow, c.w.Node(in.ID); {
	case n != nil && c.machineMoves(n, prior):
	case held == nil:
		c.Fail(WindowHolds, "%s is taken, and its group has forgotten its window", in.Path())
	case held.Except.Has(in.Number):
	case stage(in.Phase) == 0 || c.living(g) < max(held.Size, g.Spec.Size):
		c.Fail(WindowHolds, "%s is taken while the window of its change is closed", in.Path())
	}
}

// createdInWindow checks that outside its window, a group only makes up for what it has lost.
func (c *Checker) createdInWindow(g *model.Group, in *model.Instance, prior world.Prior) {
	held := g.Rollout.InWindow
	if !c.outsideWindow(g) || held == nil || len(held.Except) > 0 {
		return
	}
	sound := 0
	for _, other := range c.store.Of(g.Key) {
		n := c.w.Node(other.ID)
		if other.Phase == model.Serving && other.ID != in.ID && !c.mayBeSick(other.ID) && !c.forced(other) && !c.whole[other.ID] && (n == nil || !c.machineMoves(n, prior)) {
			sound++
		}
	}
	if sound >= min(held.Size, g.Spec.Size) {
		c.Fail(WindowHolds, "%s is created while the window of its change is closed", in.Path())
	}
}

func (c *Checker) living(g *model.Group) (n int) {
	for _, in := range c.store.Of(g.Key) {
		if stage(in.Phase) == 0 || c.pasts[in.ID].returning {
			n++
		}
	}
	return n
}

// machineMoves reports whether the node's host, or another record of its machine, is out of service.
func (c *Checker) machineMoves(n *world.Node, prior world.Prior) bool {
	return slices.ContainsFunc(append(slices.Clone(c.w.Machine(n)), n.Host), func(other *world.Node) bool {
		if other == nil || other == n {
			return false
		}
		before, after := prior.Instances[other.ID], c.store.Instances[other.ID]
		return before != nil && before.Phase != model.Serving || after != nil && after.Phase != model.Serving
	})
}
