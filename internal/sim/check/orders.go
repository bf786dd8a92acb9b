package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

// Order is what a user's request allows that ebb may not do unasked.
type Order struct {
	// Subjects holds the IDs of the groups or instances that it names, and Touched the groups that it changes.
	Subjects []string
	Touched  []model.GroupKey
	// Volume is the ID of the volume that it purges or restores.
	Volume string
	// Answers says that it may clear a halt.
	Answers, Force, DestroyData, Purge, Restore, Release bool
	// Load says that it orders other data into the groups that it names, and GivenUp holds the IDs of the instances that it forces out.
	Load    bool
	GivenUp []string
	// AllAtOnce and AcceptsLoss are the flags of restart and resume.
	AllAtOnce, AcceptsLoss bool
	// Postponed holds the groups whose changes it has wait for their windows. Hurries says that the others
	// that it touches no longer wait.
	Postponed []model.GroupKey
	Hurries   bool
	// Plans holds what the user was shown for each group that it binds anew.
	Plans map[model.GroupKey]Plan
}

// orders holds the IDs of the groups, instances and volumes that each kind of order has covered.
type orders struct {
	force, destroyData, purge, release, acceptsLoss, load map[string]bool
	// restore holds the IDs of the nodes whose disks may go to another.
	restore map[string]bool
	// inWindow holds the groups whose changes wait for their windows.
	inWindow map[model.GroupKey]bool
}

func newOrders() orders {
	return orders{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[model.GroupKey]bool{}}
}

// Ordered takes note of a request. It comes before the commit that stores the request.
func (c *Checker) Ordered(o Order) {
	for _, key := range o.Touched {
		c.answered[key] = c.answered[key] || o.Answers
	}
	c.promise(o)
	c.noteWindow(o)
	for _, id := range o.GivenUp {
		c.orders.force[id] = true
	}
	for _, id := range o.Subjects {
		c.orders.load[id] = c.orders.load[id] || o.Load
		c.orders.acceptsLoss[id] = c.orders.acceptsLoss[id] || o.AcceptsLoss
		c.orders.force[id] = c.orders.force[id] || o.Force
		c.orders.destroyData[id] = c.orders.destroyData[id] || o.DestroyData
		c.orders.release[id] = c.orders.release[id] || o.Release
	}
	if v := c.store.Volumes[o.Volume]; v != nil {
		c.orders.purge[v.ID] = c.orders.purge[v.ID] || o.Purge
		c.orders.restore[v.Instance] = c.orders.restore[v.Instance] || o.Restore
	}
}

// forced reports whether a user has forced the instance, its group, or a host beneath it.
func (c *Checker) forced(in *model.Instance) bool {
	if g := c.store.Groups[in.Group]; g != nil && c.orders.force[g.ID] {
		c.orders.force[in.ID] = true
	}
	if host := c.store.Instances[in.Host]; host != nil && c.forced(host) || in.Host != "" && c.orders.force[in.Host] {
		c.orders.force[in.ID] = true
	}
	return c.orders.force[in.ID]
}

// goesWhole reports whether the instance may go without survivors: its cluster has been ordered
// down, or it is a newcomer with no cluster to leave.
func (c *Checker) goesWhole(in *model.Instance) bool {
	if c.whole[in.ID] || in.Reached == model.Served {
		return c.whole[in.ID]
	}
	return c.pasts[in.ID].founder || !slices.ContainsFunc(c.store.Of(in.Group), func(other *model.Instance) bool {
		return other.Reached == model.Served && other.Number < in.Number && !other.Phase.Departed()
	})
}

// noteWhole marks the instances of each cluster that is now meant to have none.
func (c *Checker) noteWhole() {
	for key, g := range c.store.Groups {
		if c.noteCleared(g); c.ends(g) {
			for _, in := range c.store.Of(key) {
				c.whole[in.ID] = true
			}
		}
	}
}

// ends reports whether the group's whole cluster is meant to have no instance.
func (c *Checker) ends(g *model.Group) bool {
	empty := func(g *model.Group) bool { return g == nil || g.Life != model.Alive || g.Spec.Size == 0 }
	return empty(g) && (g.Spec.Cluster == "" || empty(c.store.Groups[g.Key.Sibling(g.Spec.Cluster)]))
}
