package sim

import (
	"slices"
	"strings"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/check"
	"example.com/ebb/internal/sim/world"
)

// finish converges, and demands that all groups settle but those with a just reason not to.
func (s *sim) finish() (settled bool) {
	stuck := s.converge()
	for _, g := range stuck {
		s.tryRemedies(g)
	}
	for _, g := range stuck {
		if !s.excused(g, nil) {
			s.check.Fail(check.ItFinishes, "nothing is wrong any more, and %s stays %s: %s", g.Group.Key, g.Status.State, g.Status.Reason)
		}
	}
	return len(stuck) == 0
}

// excused reports whether a group is justly stuck, or says that it waits for one that is excused.
func (s *sim) excused(g *plan.Group, waiting []*plan.Group) bool {
	if g.Status.State == model.Settled || slices.Contains(waiting, g) {
		return false
	}
	return s.justlyStuck(g) || slices.ContainsFunc(s.engine.Groups(), func(other *plan.Group) bool {
		named := strings.Contains(g.Status.Reason, string(other.Group.Key)) ||
			slices.ContainsFunc(g.Status.Waits, func(w model.Wait) bool { return w.On == other.Group.Key })
		sameCluster := g.Group.Spec.Flavored() && s.world.ClusterOf(g.Group) == s.world.ClusterOf(other.Group)
		return (named || sameCluster || g.RunsOn(other)) && s.excused(other, append(waiting, g))
	})
}

// tryRemedies demands that each command that a group's status suggests would be accepted.
func (s *sim) tryRemedies(g *plan.Group) {
	for _, command := range s.printed(g) {
		if slices.Contains([]string{"why", "logs", "apply", "adopt"}, command[1]) {
			continue // these change nothing, or need more than the engine
		}
		req, _, err := engine.ParseCommand(command[1:])
		if err == nil {
			_, err = s.foresee(req)
		}
		if err != nil {
			s.check.Fail(check.ItFinishes, "a remedy is refused: %s: %v", strings.Join(command, " "), err)
		}
	}
}

// justlyStuck reports whether the world or the spec gives a group no safe way on.
func (s *sim) justlyStuck(g *plan.Group) bool {
	if halt := g.Group.Halt; halt != nil && (halt.Kind == model.WaitPlace || halt.Kind == model.WaitData) {
		return true
	}
	if halt := g.Group.Halt; halt != nil && (halt.Kind == model.WaitBudget || halt.Kind == model.WaitCluster) && (allowsNoStep(g) || hostsMustRestart(g)) {
		return true
	}
	if halt := g.Group.Halt; halt != nil && (halt.Kind == model.WaitBudget || halt.Kind == model.WaitCluster) && slices.ContainsFunc(g.Dependants, hostsMustRestart) {
		return true // it has taken on its guests' halt, which their restart has since cleared
	}
	if slices.ContainsFunc(g.Status.Waits, func(w model.Wait) bool { return w.Kind == model.WaitPlace }) {
		return true
	}
	if s.world.Forgetful[g.Group.Spec.Revision] && g.Group.Halt != nil {
		return true
	}
	c := s.world.ClusterOf(g.Group)
	voters, working := c.Votes()
	if g.Group.Life != model.Alive && g.Group.Halt != nil && g.Group.Snapshots.Failure != "" && g.Group.Spec.Traits.Quorum && working <= voters/2 {
		return true // no snapshot can be had, and only force goes on without one
	}
	if g.Group.Spec.Traits.Quorum && voters == 0 && len(g.Instances) > 0 {
		return true // force has taken the last member that could confirm a leave
	}
	listed := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *world.Node) bool { return !n.Traits.Quorum })
	allRun := !slices.ContainsFunc(listed, func(n *world.Node) bool { return !n.Answers() })
	if halt := g.Group.Halt; halt != nil && halt.Kind == model.WaitBudget && g.Group.Spec.Traits.LeavesByStopping && len(listed) >= 2 && voters <= 2 && allRun {
		return true // one voter cannot remove another that has stopped, and a listed newcomer may be that other
	}
	for _, n := range c.Nodes {
		// A member that force has left behind, or one that is lost, still counts toward the quorum.
		if s.store.Instances[n.ID] == nil || !n.Exists && !n.Vanished && working <= voters/2 {
			return true
		}
	}
	return slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		n := s.world.Node(in.ID)
		return s.lost(in) || n != nil && n.Cluster != nil && n.Cluster != c // its cluster was forced out, and founded anew
	})
}

// allowsNoStep reports whether a group has work that its own limits rule out, as when its size was
// lowered in mid-rollout. The server refuses such a request by its forecast.
func allowsNoStep(g *plan.Group) bool {
	record, spec := g.Group, g.Group.Spec
	return slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		outdated := in.Revision != spec.Revision
		inPlace := spec.Strategy() == model.Restart && record.SpecOf(in).SameSite(spec)
		restarts := outdated && inPlace || in.RestartRound < record.RestartRound || in.Asked == model.ForRestart || in.Asked == model.ForStop
		replaces := outdated && !inPlace || in.Number <= record.Rollout.ReplaceUpTo || in.Asked == model.ForReplace || in.Asked == model.ForShrink ||
			len(spec.Names) > 0 && !slices.Contains(spec.Names, in.Name)
		return (restarts || in.Host != "") && spec.CheckStep(model.Restart) != nil && (restarts || spec.CheckStep(model.Replace) != nil || len(spec.Volumes) > 0) ||
			(replaces || in.Host != "") && spec.CheckStep(model.Replace) != nil
	})
}

// hostsMustRestart reports whether the group's hosts have a restart to come. That can take more of
// its instances at once than it can spare.
func hostsMustRestart(g *plan.Group) bool {
	return slices.ContainsFunc(g.Needs, func(hosts *plan.Group) bool {
		record := hosts.Group
		return record.Key.Name() == g.Group.Spec.Hosts && (hostsMustRestart(hosts) || slices.ContainsFunc(hosts.Instances, func(in *model.Instance) bool {
			for twin := range hosts.Twins(in) {
				if twin.Asked == model.ForMaintain { // another stack's order, which this one cannot refuse
					return true
				}
			}
			return in.RestartRound < record.RestartRound || in.Asked == model.ForRestart || in.Asked == model.ForStop ||
				in.Revision != record.Spec.Revision && record.Spec.Strategy() == model.Restart
		}))
	})
}

// tearDown destroys a stack with its data, and demands that nothing is left.
func (s *sim) tearDown(stack string, force bool) {
	for range 3 {
		if _, err := s.ask(engine.Request{Kind: engine.Destroy, Target: stack, DestroyData: true, Force: force}); err != nil {
			return
		}
		if s.finish() {
			return
		}
		force = true
	}
	if keys := s.store.Keys(); len(keys) > 0 && s.check.Violation() == nil {
		s.check.Fail(check.ItFinishes, "not even force destroys %s: %s", keys[0], s.engine.Group(keys[0]).Status.Reason)
	}
}
