package check

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// departure is how an instance stood in the world when ebb decided to destroy it.
type departure struct {
	// proven says that its cluster had all its data and no longer counted on it.
	proven bool
	// moved says that some step of its group moves data or vouches for it, or that it never had any.
	moved bool
	// ordered says that a user had ordered its whole cluster down.
	ordered bool
}

func (c *Checker) departed(g *model.Group, in *model.Instance) {
	n := c.w.Node(in.ID)
	refounded := g.Spec.SharesData() && slices.ContainsFunc(c.store.Of(g.Key), func(other *model.Instance) bool { return c.pasts[other.ID].founder && other.Number > in.Number })
	c.departures[in.ID] = departure{
		proven:  !c.pasts[in.ID].forced && !refounded && !c.superseded[in.ID] && (n == nil || c.owes(g, n) == ""),
		moved:   g.Spec.VouchesForData() || in.Reached < model.Served,
		ordered: !c.pasts[in.ID].forced && c.goesWhole(in) && !c.superseded[in.ID],
	}
}

// owes says what the node has yet to hand back to its cluster, if anything.
func (c *Checker) owes(g *model.Group, n *world.Node) string {
	switch {
	case n.Shards > 0 && g.Spec.Does(model.OpDrain):
		return "holds " + model.Count(int(n.Shards), "shard") + " that no other member has"
	case (n.Standing == world.Member || n.Standing == world.Learner) && g.Spec.Does(model.OpLeave):
		return "is still a member of its cluster"
	}
	return ""
}

// purged reports whether a user has ordered the volume's data destroyed, or that of one around it.
func (c *Checker) purged(v *model.Volume) bool {
	o := c.orders
	if outer := c.store.Volumes[v.Within]; outer != nil && o.purge[outer.ID] {
		return true
	}
	return o.purge[v.ID] || o.destroyData[v.Instance] || o.destroyData[v.GroupID]
}

func (c *Checker) volumeChanged(before, after *model.Volume, prior world.Prior) {
	if before == nil || before.State == after.State && before.Instance == after.Instance {
		return
	}
	g := c.store.Groups[after.Group]
	if g == nil {
		g = prior.Groups[after.Group]
	}
	if before.State == model.Attached && after.State != model.Attached {
		delete(c.keep, after.ID)
		owner := c.store.Instances[after.Instance]
		c.pruned[after.ID] = owner != nil && owner.Phase.Life() == model.Alive && owner.Volumes[after.Name].ID != after.ID
		if keep := g.Spec.Removal.KeepData; keep != model.Forever {
			c.keep[after.ID] = c.w.Now.Add(keep.Std() - time.Millisecond)
		}
	}
	switch {
	case after.Instance != before.Instance && !c.orders.restore[before.Instance]:
		c.Fail(DataOutlivesDoubt, "volume %s of %s was given to %s unasked", after.Name, before.Owner, after.Owner)
	case before.State == model.Deleting:
		c.Fail(DataOutlivesDoubt, "volume %s of %s came back from being deleted", after.Name, before.Owner)
	case after.State == model.Deleting:
		c.condemned(c.store.Groups[after.Group], after) // a group that goes in this commit holds nothing back
	}
}

// condemned checks the decision to delete a volume.
func (c *Checker) condemned(g *model.Group, v *model.Volume) {
	d := c.w.Disk(v.ID)
	if d == nil || c.purged(v) {
		return
	}
	how, gone := c.departures[v.Instance]
	owner := c.store.Instances[v.Instance]
	dropped := c.pruned[v.ID] || !gone && (owner == nil || owner.Volumes[v.Name].ID != v.ID) // by a spec, with --prune
	until, expires := c.keep[v.ID]
	switch {
	case !how.proven && !how.ordered && !dropped || d.Owner.ID != v.Instance:
		c.Fail(DataOutlivesDoubt, "volume %s of %s is deleted without proof that its data is elsewhere", v.Name, v.Owner)
	case !expires || c.w.Now.Before(until):
		c.Fail(DataOutlivesDoubt, "volume %s of %s is deleted before keepData has passed", v.Name, v.Owner)
	case g != nil && !g.Released && (g.Halt != nil || g.Paused != "" || g.Good == nil):
		c.Fail(DataOutlivesDoubt, "volume %s of %s is deleted, and its group has not settled", v.Name, v.Owner)
	}
}

// volumeDropped checks that no disk is forgotten.
func (c *Checker) volumeDropped(v *model.Volume) {
	d := c.w.Disk(v.ID)
	c.let[v.ID] = c.let[v.Instance]
	inert := d != nil && d.Owner.Traits.Inert
	if d != nil && d.Exists && !inert && !c.let[v.Instance] && !c.forcedNode(d.Owner) && !c.named(d.ID) && (d.Host == nil || !c.reported(d.Host)) {
		c.Fail(RecordThenAct, "volume %s of %s is forgotten, and it still exists", v.Name, v.Owner)
	}
}

// forcedNode reports whether force has covered the node, so that it may have been left behind.
func (c *Checker) forcedNode(n *world.Node) bool { return n != nil && c.orders.force[n.ID] }

// hostDestroyed checks the data that goes with a host.
func (c *Checker) hostDestroyed(host *world.Node) {
	for n := host; n != nil; n = n.Host {
		if g := c.store.Groups[n.Group]; host.Traits.Borrowed || c.orders.destroyData[n.ID] || g != nil && c.orders.destroyData[g.ID] {
			return
		}
	}
	for _, d := range host.Holds {
		v := c.store.Volumes[d.ID]
		if v == nil || !d.Exists || c.purged(v) || v.State == model.Deleting {
			continue
		}
		how := c.departures[v.Instance]
		until, expires := c.keep[v.ID]
		if expired := expires && !c.w.Now.Before(until) && v.Proof != ""; !expired && (!how.proven || !how.moved) {
			c.Fail(DataOutlivesDoubt, "%s is destroyed with volume %s of %s, whose data is nowhere else", host.Name, v.Name, v.Owner)
		}
	}
}
