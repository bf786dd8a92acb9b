package check

import (
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// noteCleared marks the members whose cluster a user has ordered other data into, once that order has begun.
func (c *Checker) noteCleared(g *model.Group) {
	if !g.Loading() || !c.orders.load[g.ID] {
		return
	}
	for _, in := range c.store.Of(g.Key) {
		if in.Number <= g.ClearUpTo && !c.whole[in.ID] {
			c.whole[in.ID], c.superseded[in.ID] = true, in.Reached == model.Served && stage(in.Phase) <= 1
		}
	}
}

// saved checks that a healthy member is removed or updated only after a snapshot that follows the request.
func (c *Checker) saved(g *model.Group, before, after *model.Instance) {
	p, updated := c.promises[g.Key], claimsUpdate(after)
	backs := before.Revision != g.Spec.Revision && g.Good != nil && g.Good.Revision == g.Spec.Revision
	if g.Spec.Snapshots == nil || p == nil || !p.existed[after.ID] || stage(after.Phase) == 0 && !updated || backs ||
		c.forced(after) || c.repairs(after) || c.mayBeFailing(after.ID) || g.Loading() || c.begunToEnd[after.ID] {
		return
	}
	if c.w.Snapshots[g.Key].Before(p.at) {
		c.Fail(SnapshotFirst, "%s is taken, and there is no snapshot from after the request", after.Path())
	}
}

// noteEnding marks the members of a cluster that has lost its first one to a teardown. No snapshot of it can be had.
func (c *Checker) noteEnding(g *model.Group) {
	for _, in := range c.store.Of(g.Key) {
		c.begunToEnd[in.ID] = in.Number <= g.ClearUpTo
	}
}

// loaded checks that the order to load data ends only once the cluster has it, or a user has given it up.
func (c *Checker) loaded(before, after *model.Group) {
	if before == nil || before.ID != after.ID || !before.Loading() || after.Source != nil || c.orders.acceptsLoss[after.ID] {
		return
	}
	if has := c.w.ClusterOf(after).Loaded; has != world.NameOf(before.Source) {
		c.Fail(SnapshotFirst, "%s counts as restored from %s, and has the data of %q", after.Key, before.Source.Describe(), has)
	}
}
