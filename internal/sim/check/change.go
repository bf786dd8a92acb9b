package check

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Plan is what a user was shown of one group's change.
type Plan struct {
	// Removed holds the IDs of the instances that it removes.
	Removed     []string
	FewestAlive int
}

// promise is a plan that was agreed to, with how the group then stood.
type promise struct {
	Plan
	at        time.Time
	allAtOnce bool
	// existed holds the IDs of the group's instances, and failing those that may have been failing.
	existed, failing map[string]bool
}

func (c *Checker) promise(o Order) {
	c.Look()
	for key, plan := range o.Plans {
		p := &promise{Plan: plan, at: c.w.Now, allAtOnce: o.AllAtOnce && slices.Contains(o.Touched, key), existed: map[string]bool{}, failing: map[string]bool{}}
		for _, in := range c.store.Of(key) {
			p.existed[in.ID], p.failing[in.ID] = true, c.mayBeFailing(in.ID)
		}
		c.promises[key] = p
	}
}

// includes reports whether an instance entered its phase during the change. The commit of the order is part of that.
func (p *promise) includes(in *model.Instance) bool { return !in.Since.Before(p.at) }

// repairs reports whether an instance goes under the standing consent of repair.after.
func (c *Checker) repairs(in *model.Instance) bool {
	for ; in != nil; in = c.store.Instances[in.Host] {
		if c.pasts[in.ID].repaired {
			return true
		}
	}
	return false
}

// exempt reports whether an order covers taking the instance out, whatever the state of the others.
func (c *Checker) exempt(g *model.Group, in *model.Instance) bool {
	restarts := stage(in.Phase) == 0
	p := c.promises[g.Key]
	return c.forced(in) || c.goesWhole(in) || restarts && (g.Stopped || p != nil && p.allAtOnce)
}

// chosen checks that an instance which begins the removal walk was in the plan.
func (c *Checker) chosen(g *model.Group, in *model.Instance) {
	p := c.promises[g.Key]
	if p != nil && p.existed[in.ID] && !slices.Contains(p.Removed, in.ID) && !c.exempt(g, in) && !c.repairs(in) && g.Size() > 0 {
		c.Fail(PlanBinds, "%s is removed, and the plan did not say so", in.Path())
	}
}

// taken checks that a change which takes a serving instance has met no trouble.
func (c *Checker) taken(g *model.Group, in *model.Instance, prior world.Prior) {
	p, n := c.promises[g.Key], c.w.Node(in.ID)
	if p == nil || n == nil || c.exempt(g, in) || c.repairs(in) {
		return
	}
	// One that the change has brought into service is no further one, unless it has the revision that is being left.
	was := prior.Instances[in.ID]
	leftBehind := was.Revision != g.Spec.Revision && g.Good != nil && was.Revision == g.Good.Revision
	if c.mayBeFailing(in.ID) && (p.failing[in.ID] || p.includes(was) && !leftBehind) {
		return
	}
	// A member of a cluster that was forced out and founded anew has none that could lose more.
	if since := c.downSince[n.Cluster]; n.Cluster == c.w.ClusterOf(g) && !since.IsZero() && c.w.Now.Sub(since) > Blur && g.Spec.HasView() {
		c.Fail(TroubleDoesNotSpread, "%s is taken while its cluster has no quorum", in.Path())
	}
	for _, other := range c.store.Of(g.Key) {
		// It got the revision that is being rolled out before this commit, and nothing speaks for its going.
		_, changed := prior.Instances[other.ID]
		took := other.Revision == g.Spec.Revision && in.Revision != g.Spec.Revision && p.includes(other) && !changed
		host := c.store.Instances[other.Host]
		stays := other.Asked == "" && other.Number > g.Rollout.ReplaceUpTo && other.RestartRound == g.RestartRound && (host == nil || host.Phase == model.Serving) &&
			len(c.store.Of(g.Key)) <= g.Spec.Size && len(g.Spec.Names) == 0
		unproven := other.Phase == model.Joining || other.Phase == model.Restarting && c.pasts[other.ID].updated ||
			other.Phase == model.Serving && g.Spec.Repair.After == model.Forever && !c.mayBeHealthy(other.ID)
		if took && stays && unproven && c.onlyOutdated(g, in) {
			c.Fail(TroubleDoesNotSpread, "%s is taken while %s has taken the change and has not proved healthy", in.Path(), other.Name)
		}
	}
}

// onlyOutdated reports whether nothing but its revision speaks for taking an instance.
func (c *Checker) onlyOutdated(g *model.Group, in *model.Instance) bool {
	host := c.store.Instances[in.Host]
	return in.Asked == "" && in.Number > g.Rollout.ReplaceUpTo && !g.Spec.Traits.Borrowed && (host == nil || host.Phase == model.Serving)
}

// returned checks that an instance which comes back into service has its data.
func (c *Checker) returned(g *model.Group, in *model.Instance) {
	if n := c.w.Node(in.ID); n != nil && n.Emptied && g.Spec.Flavored() && !c.orders.acceptsLoss[g.ID] {
		c.Fail(RestartKeepsData, "%s counts as back, and has lost its data", in.Path())
	}
}
