package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// takenApart checks that nothing could start a member again while ebb moves or saves its data.
func (c *Checker) takenApart(call *model.Call) {
	in := call.Instance
	if n := c.w.Node(in.ID); n != nil && n.Supervised && !c.pasts[in.ID].failed && !c.forced(in) && !c.goesWhole(in) {
		c.Fail(RunsWithoutEbb, "%s is called for %s, whose supervisor is on", call.Op, in.Path())
	}
}

// leftToHost reports whether a leaver is past its destroy, and only ends with a host that does not answer, or
// that was given up when it did not.
func (c *Checker) leftToHost(in *model.Instance, n *world.Node) bool {
	givenUp := false
	for host := n.Host; host != nil; host = host.Host {
		givenUp = givenUp || c.pasts[host.ID].givenUp
	}
	return in.Phase == model.Cleaning && in.Host != "" && (!n.Reachable() || givenUp)
}

// leftAlone checks that a group which says that it is paused, and waits for nothing else, has no supervisor on.
func (c *Checker) leftAlone(g *model.Group, r Report) {
	for _, in := range c.store.Of(g.Key) {
		if n := c.w.Node(in.ID); g.Paused == model.ByUser && len(r.Waits) == 1 && n != nil && n.Supervised && n.Exists && !c.leftToHost(in, n) {
			c.Fail(RunsWithoutEbb, "%s is paused, and the supervisor of %s is on", g.Key, in.Name)
		}
	}
}

// maintained checks that a command runs on a machine once, and only when its guests are stopped.
func (c *Checker) maintained(call *model.Call) {
	n := c.w.Node(call.Instance.ID)
	if n == nil || n.Maintenance == call.Instance.Maintenance.ID {
		return
	}
	for _, same := range c.w.Machine(n) {
		for _, guest := range same.Guests() {
			if in := c.store.Instances[guest.ID]; in != nil && in.Reached == model.Served && in.Phase.Life() == model.Alive && !guest.Stopped && (guest.On || guest.Supervised) && !in.InMaintenance() {
				c.Fail(ChildrenFirst, "a command runs on %s, and its guest %s has not been stopped", n.Name, guest.Name)
			}
		}
	}
}

// underMaintenance reports whether a person has asked for the maintenance of the instance's machine, or of
// one beneath it. It reads the records before the commit too, since the order may end within it.
func (c *Checker) underMaintenance(in *model.Instance, prior world.Prior) bool {
	asked := func(n *world.Node) bool {
		before, after := prior.Instances[n.ID], c.store.Instances[n.ID]
		return before != nil && before.Asked == model.ForMaintain || after != nil && (after.Asked == model.ForMaintain || after.InMaintenance())
	}
	for n := c.w.Node(in.ID); n != nil; n = n.Host {
		if slices.ContainsFunc(c.w.Machine(n), asked) {
			return true
		}
	}
	return false
}

// sparedForMaintenance reports whether the manual sets the default minAlive aside for the instance: it is
// a host whose guests have budgets of their own, or its shard keeps a healthy member.
func (c *Checker) sparedForMaintenance(g *model.Group, in *model.Instance, prior world.Prior) bool {
	n := c.w.Node(in.ID)
	if n == nil || stage(in.Phase) > 0 || g.Spec.Update.MinAlive != nil || !c.underMaintenance(in, prior) {
		return false
	}
	if n.Shard == "" {
		return g.Spec.SSH != nil && !g.Spec.HasView()
	}
	return slices.ContainsFunc(c.store.Of(g.Key), func(other *model.Instance) bool {
		return other.Phase == model.Serving && c.w.Node(other.ID).Shard == n.Shard && c.mayBeHealthy(other.ID)
	})
}
