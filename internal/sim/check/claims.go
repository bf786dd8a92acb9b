package check

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// past is what the checker has seen happen to an instance. The rules use it in place of the planner's
// flags, which only this file reads: it takes a flag in once the world or an order bears it out.
type past struct {
	// served says that it has been in service, and founder that it was made to found a cluster.
	served, founder bool
	// forced says that a user's force has taken it past its steps.
	forced bool
	// prepared is when its flavor last found that a start would do no harm.
	prepared time.Time
	// The rest concern the present restart or removal.
	exit
}

type exit struct {
	// failed says that it was failing by itself while it could still have come back.
	failed bool
	// repaired says that it goes as lost, and surplus that it needs no replacement.
	repaired, surplus bool
	// updated says that it has taken on another revision, and returning that its drain is taken back.
	updated, returning bool
	// givenUp says that it is a dead host whose guests are given up with it.
	givenUp bool
	// parked says that a person's maintenance has taken it out of service, though its machine may run.
	parked bool
}

// remember brings an instance's past up to a commit, and checks the claims of its record.
func (c *Checker) remember(before, after *model.Instance, moves []model.Move, prior world.Prior) {
	g, p := c.groupOf(after, prior), c.pasts[after.ID]
	if before == nil {
		p.founder = after.Bootstrap // created checks that
		before = after
	}
	arrived := slices.ContainsFunc(moves, func(m model.Move) bool { return m.Instance.ID == after.ID && m.To == model.Serving })
	if p.served = p.served || arrived; arrived {
		p.exit = exit{}
	}
	if p.served != (after.Reached == model.Served) || p.founder != after.Bootstrap {
		c.Fail(RecordThenAct, "the record of %s is wrong about how it came to be", after.Path())
	}
	if p.forced = after.Forced; p.forced && !c.forced(after) {
		c.Fail(DrainBeforeStop, "%s is removed by force, which nobody ordered", after.Path())
	}
	if after.Phase != model.Serving {
		p.failed = p.failed || stage(before.Phase) <= 1 && c.mayBeFailing(after.ID)
		p.parked = p.parked || after.Phase == model.Stopped && c.underMaintenance(after, prior)
		p.updated = p.updated || before.Revision != after.Revision
		p.returning = after.Mode == model.Undo && after.Phase.Life() == model.Alive // a call of undrain needs this on record
	}
	if stage(before.Phase) == 0 && stage(after.Phase) > 0 {
		p.surplus = c.isSurplus(g, after, prior)
	}
	if lost := after.Reason == model.ForRepair && after.Phase != model.Serving; lost && !p.repaired {
		if p.repaired = true; !c.forced(after) {
			c.repaired(g, after, prior)
		}
	}
	if after.GivenUp && !p.givenUp {
		if p.givenUp = true; !c.mayBeFailing(after.ID) || stage(after.Phase) == 0 {
			c.Fail(UnknownIsNotGone, "%s is given up with its guests, and it is not a dead leaver", after.Path())
		}
	}
	c.pasts[after.ID] = p
}

// isSurplus reports whether the spec or a user wants the group to be without the instance's place.
func (c *Checker) isSurplus(g *model.Group, in *model.Instance, prior world.Prior) bool {
	others := 0
	for _, other := range c.store.Of(g.Key) {
		if was := prior.Instances[other.ID]; other.ID != in.ID && (stage(other.Phase) == 0 || was != nil && stage(was.Phase) == 0) {
			others++
		}
	}
	return others >= g.Spec.Size || in.Asked == model.ForShrink || len(g.Spec.Names) > 0 && !slices.Contains(g.Spec.Names, in.Name)
}

// claimsUpdate reports whether the planner says that it restarts the instance for an update. That only adds a duty.
func claimsUpdate(in *model.Instance) bool { return in.Reason == model.ForUpdate }
