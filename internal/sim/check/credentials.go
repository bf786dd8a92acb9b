package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// inTouch checks that the members that run accept each other, and what ebb hands to clients. A start
// that lands late brings old files, so only exact providers are judged.
func (c *Checker) inTouch(g *model.Group) {
	if !g.Spec.Generates() || !g.Spec.Traits.Exact || len(g.Older) > 0 && slices.ContainsFunc(c.w.Of(g.Key), func(n *world.Node) bool { return !n.Traits.Exact }) {
		return
	}
	var running []*world.Node
	for _, in := range c.store.Of(g.Key) {
		if n := c.w.Node(in.ID); n != nil && n.Runs() && in.Phase.Life() == model.Alive {
			running = append(running, n)
		}
	}
	handed := world.HoldingOf(g)
	for _, n := range running {
		accepts := func(authority, password model.Seed) bool {
			return slices.Contains(n.Holding.Authority.Accepted, authority) &&
				(g.Spec.Traits.Access.OnePassword || slices.Contains(n.Holding.Password.Accepted, password)) // such a one is the cluster's, and no member's
		}
		if !accepts(handed.Authority.Clients, handed.Password.Clients) {
			c.Fail(NobodyIsCutOff, "%s/%s refuses what clients are given", g.Key, n.Name)
		}
		for _, other := range running {
			if !accepts(other.Holding.Authority.Members, other.Holding.Password.Members) {
				c.Fail(NobodyIsCutOff, "%s/%s refuses its peer %s", g.Key, n.Name, other.Name)
			}
		}
	}
}

// secured checks that a member of a settled group has the present credentials, and accepts no others.
func (c *Checker) secured(g *model.Group, n *world.Node) {
	if !g.Spec.Generates() || !n.Traits.Exact {
		return
	}
	has, want := n.Holding, world.HoldingOf(g)
	switch {
	case g.Credentials.Rotation.What != "":
		c.Fail(NobodyIsCutOff, "%s is called settled in the middle of a rotation", g.Key)
	case !has.Expires.IsZero() && has.Expires.Before(c.w.Now):
		c.Fail(NobodyIsCutOff, "%s is called settled, and the certificate of %s has expired", g.Key, n.Name)
	case !slices.Equal(has.Authority.Accepted, want.Authority.Accepted), !g.Spec.Traits.Access.OnePassword && !slices.Equal(has.Password.Accepted, want.Password.Accepted):
		c.Fail(NobodyIsCutOff, "%s is called settled, and %s accepts old credentials", g.Key, n.Name)
	}
}
