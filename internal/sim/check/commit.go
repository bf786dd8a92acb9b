package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Commit stores the writes and checks them. The moves show the phases that one commit passes over.
func (c *Checker) Commit(w *model.Writes, moves []model.Move) {
	c.Look()
	prior := c.store.Commit(w)
	for _, g := range w.Groups.Drop {
		prior.Groups[g.Key] = g
		for _, in := range w.Instances.Drop { // force may end a group and its instances in the commit of its order
			c.orders.force[in.ID] = c.orders.force[in.ID] || in.Group == g.Key && c.orders.force[g.ID]
		}
	}
	if w.Groups.Len() > 0 {
		c.noteWhole()
	}
	for _, g := range w.Groups.Put {
		c.groupChanged(prior.Groups[g.Key], g)
		c.loaded(prior.Groups[g.Key], g)
	}
	changed := slices.Clone(w.Instances.Put)
	for _, in := range w.Instances.Drop {
		if last := c.instanceDropped(in, moves, prior); last != nil {
			changed = append(changed, last)
		}
	}
	for _, in := range changed {
		c.remember(prior.Instances[in.ID], in, moves, prior)
	}
	for _, in := range changed {
		c.instanceChanged(prior.Instances[in.ID], in, prior)
	}
	for _, v := range w.Volumes.Put {
		c.volumeChanged(prior.Volumes[v.ID], v, prior)
	}
	for _, v := range w.Volumes.Drop {
		c.volumeDropped(v)
	}
	for _, g := range w.Groups.Put {
		c.noteEnding(g)
		dropped := prior.Groups[g.Key] != nil && prior.Groups[g.Key].Agreed != nil
		if g.Agreed == nil && (dropped || len(g.Changes) == 0 && g.Halt == nil && g.Paused == "") {
			delete(c.promises, g.Key) // its change is over
		}
		if g.Rollout.InWindow == nil && (len(g.Changes) == 0 && g.Halt == nil && g.Paused == "" || g.Rollout.RolledBack != "" || c.allTaken(prior.Groups[g.Key], g)) {
			delete(c.orders.inWindow, g.Key)
		}
	}
	for _, g := range w.Groups.Drop {
		delete(c.promises, g.Key)
		delete(c.orders.inWindow, g.Key)
		if left := c.store.Of(g.Key); len(left) > 0 {
			c.Fail(ChildrenFirst, "the record of %s went before that of %s", g.Key, left[0].Name)
		}
	}
	clear(c.answered)
}

func (c *Checker) groupChanged(before, after *model.Group) {
	switch {
	case before == nil || before.ID != after.ID:
	case before.Life != model.Alive && after.Life == model.Alive:
		c.Fail(ChildrenFirst, "%s came back to life", after.Key)
	case before.Halt != nil && after.Halt == nil && !c.answered[after.Key]:
		c.Fail(FailureLatches, "the halt of %s was cleared, and nobody had answered it", after.Key)
	}
}

// halted reports whether the group was halted before the commit and stays so.
func (c *Checker) halted(g *model.Group, prior world.Prior) bool {
	before, changed := prior.Groups[g.Key]
	return g.Halt != nil && c.store.Groups[g.Key] != nil && (!changed || before != nil && before.Halt != nil)
}

// instanceDropped returns how the instance last stood, if it has gone by the removal walk.
func (c *Checker) instanceDropped(in *model.Instance, moves []model.Move, prior world.Prior) *model.Instance {
	before, g := prior.Instances[in.ID], c.groupOf(in, prior)
	if c.orders.release[g.ID] {
		c.let[in.ID] = true
		return nil
	}
	c.whole[in.ID] = c.whole[in.ID] || c.ends(g)
	if i := slices.IndexFunc(moves, func(m model.Move) bool { return m.Instance.ID == in.ID }); i >= 0 && before != nil {
		return moves[i].Instance
	}
	return nil
}

// stage orders the phases of the removal walk. It is 0 for the others.
func stage(p model.Phase) int {
	return 1 + slices.Index([]model.Phase{model.Draining, model.Leaving, model.Stopping, model.Settling, model.Destroying, model.Cleaning, model.Removed}, p)
}

func (c *Checker) instanceChanged(before, after *model.Instance, prior world.Prior) {
	g := c.groupOf(after, prior)
	if c.orders.force[g.ID] {
		c.orders.force[after.ID] = true
	}
	if before == nil {
		c.created(g, after, prior)
		c.createdInWindow(g, after, prior)
		return
	}
	from, to := stage(before.Phase), stage(after.Phase)
	if from > 1 && to < from {
		c.Fail(ChildrenFirst, "%s went back from %s to %s", after.Path(), before.Phase, after.Phase)
	}
	takenOut := before.Phase == model.Serving && after.Phase != model.Serving
	if (takenOut || to > from && before.Phase != model.Cleaning) && before.Reached == model.Served && !c.forced(after) && c.halted(g, prior) {
		c.Fail(FailureLatches, "%s went from %s to %s while its group was halted", after.Path(), before.Phase, after.Phase)
	}
	if takenOut {
		c.taken(g, after, prior)
		c.saved(g, before, after)
		c.takenInWindow(g, after, prior)
	}
	if from == 0 && to > 0 && before.Reached == model.Served {
		c.chosen(g, after)
	}
	if before.Phase == model.Restarting && after.Phase == model.Serving {
		c.returned(g, after)
	}
	if takenOut || from <= 1 && to > 1 && before.Phase == model.Draining && before.Reached == model.Served {
		c.spent(g, after, prior)
		c.informed(g, after, prior)
	}
	if from <= 1 && to > 1 {
		c.dying(g, after)
	}
	if cameToStop(after) && !cameToStop(before) {
		c.voterStopped(g, after)
	}
	if from == 0 && to > 0 && g.Life != model.Alive && before.Reached == model.Served && !c.forced(after) {
		c.tornDown(g, after)
	}
	if from < stage(model.Destroying) && to >= stage(model.Destroying) {
		c.departed(g, after)
	}
}

// created checks that a new instance is wanted, and that there is room for it.
func (c *Checker) created(g *model.Group, in *model.Instance, prior world.Prior) {
	if c.known[in.ID] {
		c.Fail(RecordThenAct, "the ID of %s was used before", in.Path())
	}
	c.known[in.ID] = true
	host := c.store.Instances[in.Host]
	was, changed := prior.Instances[in.Host] // its maintenance may have begun after the guest was planned
	switch {
	case g.Life != model.Alive:
		c.Fail(ChildrenFirst, "%s was created in a dying group", in.Path())
	case in.Host != "" && (host == nil || host.Phase.Life() != model.Alive):
		c.Fail(ChildrenFirst, "%s was placed on a host that is going", in.Path())
	case host != nil && (host.Cordoned || host.HoldsMachine() && (!changed || was == nil || was.Phase != model.Serving)):
		c.Fail(ChildrenFirst, "%s was placed on a host that takes no guests", in.Path())
	case c.halted(g, prior):
		c.Fail(FailureLatches, "%s was created while its group was halted", in.Path())
	}
	existing, sound := 0, 0
	for _, other := range c.store.Of(g.Key) {
		n := c.w.Node(other.ID)
		endsWithHost := other.Host != "" && c.pasts[other.Host].givenUp // that may have come back since, and is destroyed all the same
		if !other.Phase.Departed() || n != nil && n.Runs() && !n.Stopped && !n.Traits.Inert && !c.forced(other) && !endsWithHost {
			existing++
		}
		if other.ID != in.ID && c.stays(g, other, prior) {
			sound++
		}
		living := other.Reached == model.Served && other.Phase.Life() == model.Alive && !c.whole[other.ID] && !c.forced(other)
		if c.pasts[in.ID].founder && g.Spec.SharesData() && living && other.ID != in.ID {
			c.Fail(UnknownIsNotGone, "%s founds a new cluster while %s is a member of the old one", in.Path(), other.Name)
		}
	}
	if most := g.Spec.Size + g.Spec.Update.MaxGrowth.Of(g.Spec.Size); existing > most {
		c.Fail(OneBudget, "with %s, %d instances exist, and size plus maxGrowth is %d", in.Path(), existing, most)
	}
	if sound >= g.Spec.Size {
		c.Fail(UnknownIsNotGone, "%s was created, though %d sound instances serve", in.Path(), sound)
	}
}

// stays reports whether an instance serves, and nothing at all speaks for replacing it.
func (c *Checker) stays(g *model.Group, in *model.Instance, prior world.Prior) bool {
	host := c.store.Instances[in.Host]
	if was := prior.Instances[in.Host]; was != nil && was.Phase != model.Serving {
		host = was // it may have returned to service after the guest was planned
	}
	return in.Phase == model.Serving && in.Revision == g.Spec.Revision && in.Asked == "" && in.Number > g.Rollout.ReplaceUpTo && !c.whole[in.ID] &&
		!c.mayBeSick(in.ID) && (host == nil || host.Phase == model.Serving) && !g.Spec.Traits.Borrowed &&
		(len(g.Spec.Names) == 0 || slices.Contains(g.Spec.Names, in.Name))
}

// repaired checks that an instance which is replaced as lost is known to be so, and alone in that.
func (c *Checker) repaired(g *model.Group, in *model.Instance, prior world.Prior) {
	v, after := c.vitals[c.w.Node(in.ID)], g.Spec.Repair.After
	switch {
	case after == model.Forever || !c.mayBeSick(in.ID):
		c.Fail(UnknownIsNotGone, "%s is replaced as lost, and it is not", in.Path())
		return
	case c.w.Now.Sub(v.firstSick) < after.Std()-Blur:
		c.Fail(UnknownIsNotGone, "%s is replaced before it has been lost for %s", in.Path(), after)
	case !v.reachable && c.w.Now.Sub(v.lastReachable) > Blur:
		c.Fail(UnknownIsNotGone, "%s is replaced as lost, though its provider cannot see it", in.Path())
	}
	lost := 0
	for _, other := range c.store.Of(g.Key) {
		before, changed := prior.Instances[other.ID]
		if !changed {
			before = other
		}
		if before != nil && before.Phase == model.Serving && other.Asked == "" && !c.mayBeHealthy(other.ID) {
			lost++
		}
	}
	if lost > 1 && g.Spec.Repair.Brake.ExceededBy(lost, g.Size()) {
		c.Fail(UnknownIsNotGone, "%s is replaced while %d of %d are lost, which is more than the brake allows", in.Path(), lost, g.Size())
	}
}

// spent checks the budget when an instance goes out of service, and again when it cannot come back.
func (c *Checker) spent(g *model.Group, in *model.Instance, prior world.Prior) {
	if p := c.pasts[in.ID]; c.exempt(g, in) || p.givenUp || p.parked || c.mayBeFailing(in.ID) || p.failed && stage(in.Phase) > 1 && !c.mayBeHealthy(in.ID) {
		return
	}
	alive, voters, others := 0, 0, 0
	for _, other := range c.store.Of(g.Key) {
		if stage(other.Phase) == 0 || c.pasts[other.ID].returning {
			others++
		}
	}
	floor := c.floorOf(g, in, others >= g.Spec.Size, prior)
	for _, other := range c.store.Of(g.Key) {
		// A restart, or a shrink beside restarts, may have a lower floor than a replacement, and in one
		// commit it comes second. Its own check counts both as gone.
		was := prior.Instances[other.ID]
		later := stage(in.Phase) > 0 && was != nil && was.Phase != other.Phase && was.Phase != model.Stopped && (other.Phase == model.Restarting || other.Phase == model.Stopped)
		later = later || was != nil && was.Phase == model.Serving && stage(other.Phase) > 0 && c.floorOf(g, other, others >= g.Spec.Size, prior) < floor
		if (other.Phase == model.Serving || later) && c.mayBeHealthy(other.ID) {
			alive++
		}
		if n := c.w.Node(other.ID); n != nil && n.Standing == world.Member && stage(other.Phase) <= 1 && (other.ID != in.ID || stage(in.Phase) == 0 || g.Spec.Traits.LeavesByStopping) {
			voters++
		}
	}
	if alive < floor && !c.sparedForMaintenance(g, in, prior) {
		c.Fail(OneBudget, "without %s, %d healthy instances serve, and minAlive is %d", in.Path(), alive, floor)
	}
	if p := c.promises[g.Key]; p != nil && alive < p.FewestAlive && stage(in.Phase) <= 1 {
		c.Fail(PlanBinds, "without %s, %d healthy instances serve, and the plan promised %d", in.Path(), alive, p.FewestAlive)
	}
	if n := c.w.Node(in.ID); n != nil && n.Cluster != nil {
		for _, stray := range n.Cluster.Nodes {
			if record := c.store.Instances[stray.ID]; (record == nil || record.Phase.Departed()) && stray.Standing == world.Member && stray.Traits.Quorum && c.w.Now.Sub(stray.Admitted) > Blur {
				if voters++; stray.Answers() || c.vitals[stray] != nil && c.mayBeHealthy(stray.ID) {
					alive++
				}
			}
		}
	}
	spec := g.Spec
	acceptsOutage := spec.Update.MinAlive != nil && min(spec.Update.MinAlive.Of(spec.Size), spec.Size) <= spec.Size/2
	if spec.Traits.Quorum && !acceptsOutage && alive <= voters/2 {
		c.Fail(OneBudget, "without %s, %d of %d members are healthy, which is not a quorum", in.Path(), alive, voters)
	}
}

func cameToStop(in *model.Instance) bool {
	return stage(in.Phase) >= stage(model.Stopping) && in.Step != model.GateVotes
}

// voterStopped checks that the others can remove a member that leaves by stopping.
func (c *Checker) voterStopped(g *model.Group, in *model.Instance) {
	n := c.w.Node(in.ID)
	if n == nil || n.Standing != world.Member || !n.Traits.Quorum || !n.Traits.LeavesByStopping || !n.Answers() || c.exempt(g, in) {
		return
	}
	voters, _ := n.Cluster.Votes()
	working := 0
	for _, other := range n.Cluster.Nodes {
		v := c.vitals[other]
		if other != n && other.Standing == world.Member && other.Traits.Quorum && (other.Answers() || v != nil && c.w.Now.Sub(v.lastAnswer) <= Blur) {
			working++
		}
	}
	if working <= voters/2 {
		c.Fail(OneBudget, "%s is stopped, and %d of %d members are too few to remove it", in.Path(), working, voters)
	}
}

// floorOf returns minAlive as the manual defines it. A shrink shares that of restarts beside it.
func (c *Checker) floorOf(g *model.Group, in *model.Instance, surplus bool, prior world.Prior) int {
	spec, size := g.Spec, g.Spec.Size
	if held := g.Rollout.InWindow; held != nil && c.outsideWindow(g) { // it has yet to grow
		size = min(size, held.Size)
	}
	switch {
	case g.Life != model.Alive:
		return 0
	case spec.Update.MinAlive != nil:
		return min(spec.Update.MinAlive.Of(size), size)
	}
	growsFirst := spec.GrowsFirst() && !spec.Traits.Exclusive
	// The last outdated instance may take its revision later in the same commit.
	rolling := len(g.Older) > 0 || prior.Groups[g.Key] != nil && len(prior.Groups[g.Key].Older) > 0
	restarts := stage(in.Phase) == 0 || (surplus || c.pasts[in.ID].surplus) && rolling && spec.Strategy() == model.Restart
	if growsFirst && !restarts {
		return size
	}
	return min(max(size-1, 1), size)
}

// dying checks that a host passes the point of no return only after its guests.
func (c *Checker) dying(g *model.Group, host *model.Instance) {
	for key, other := range c.store.Groups {
		if key.Stack() != g.Key.Stack() || other.Released {
			continue
		}
		for _, guest := range c.store.Of(key) {
			if guest.Host == host.ID && guest.Phase != model.Cleaning {
				c.Fail(ChildrenFirst, "%s is dying, and still has its guest %s", host.Path(), guest.Path())
			}
		}
	}
}

// tornDown checks that the teardown of a group begins after that of the groups that depend on it.
func (c *Checker) tornDown(g *model.Group, in *model.Instance) {
	for _, key := range c.store.Keys() {
		other := c.store.Groups[key]
		if key.Stack() != g.Key.Stack() || other.Released || !slices.Contains(other.Spec.DependsOn(), g.Key.Name()) {
			continue
		}
		for _, left := range c.store.Of(key) {
			if left.Phase != model.Cleaning {
				c.Fail(ChildrenFirst, "%s is torn down while %s, which depends on it, is %s", in.Path(), left.Path(), left.Phase)
			}
		}
	}
}
