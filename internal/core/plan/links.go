package plan

import (
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// awaitNeeds holds new instances back until the groups that it depends on are up.
func (s *snapshot) awaitNeeds() *hold {
	for _, name := range s.spec.DependsOn() {
		other := s.in.Group.need(name)
		if other == nil || isUp(other) {
			continue
		}
		// A host may be waiting for these very guests to move, and any open one will do for that.
		if name != s.spec.Hosts || other.Group.Stopped || !s.anyMember((*member).inCluster) {
			return s.waitOn(nil, other, string(other.Group.Key)+" to be up")
		}
	}
	return nil
}

// isUp reports whether others can start on a group: all of it serves, or it has settled at this
// size before and some of it does.
func isUp(g *Group) bool {
	serving, waking := 0, false
	for _, in := range g.Instances {
		if in.Phase == model.Serving {
			serving++
		}
		starting := in.Phase == model.Restarting && (in.Mode == model.Down || in.Mode == model.Start) && g.Group.Halt == nil
		waking = waking || starting || in.Phase == model.Stopped && in.Mode == model.Together
	}
	size, good := g.Group.Size(), g.Group.Good
	return !g.Group.Stopped && !waking && (serving >= size || serving > 0 && good != nil && good.Size >= size)
}

// awaitDependants holds a teardown back until nothing that depends on the group is left.
func (s *snapshot) awaitDependants() *hold {
	for _, other := range s.in.Group.Dependants {
		dying := other.Group.Life != model.Alive
		name := s.g.Key.Name()
		uses := func(in *model.Instance) bool {
			return in.Phase != model.Cleaning && (dying || slices.Contains(other.Group.SpecOf(in).DependsOn(), name))
		}
		if slices.ContainsFunc(other.Instances, uses) {
			return s.waitOn(nil, other, string(other.Group.Key)+" to go first")
		}
	}
	return nil
}

// awaitDependantsStopped holds a stop back until the dependants that stop with it have done so.
func (s *snapshot) awaitDependantsStopped() *hold {
	for _, other := range s.in.Group.Dependants {
		runs := func(in *model.Instance) bool { return in.Phase != model.Stopped && !in.Phase.Departed() }
		if other.Group.Stopped && slices.ContainsFunc(other.Instances, runs) {
			return s.waitOn(nil, other, string(other.Group.Key)+" to stop first")
		}
	}
	return nil
}

// awaitUnlink holds a leaver until every instance whose files or hooks follow its group has been
// told that it is going.
func (r router) awaitUnlink(m *member) *hold {
	if m.newcomer() {
		return nil
	}
	for _, other := range slices.Concat(r.in.Group.Dependants, r.in.Group.Needs) {
		if other.watches(r.g) && (m.stored == nil || m.stored.Phase != m.Phase) {
			return &hold{} // the others have yet to see it go
		}
		if in, detail := other.outOfDateAbout(r.g); in != nil {
			return r.await(m, model.WaitGroup, in.Path()+" to drop it from its links").because(detail)
		}
	}
	return nil
}

func (g *Group) watches(other *model.Group) bool { return g.Group.Watches(other) && !g.Group.Released }

// outOfDateAbout returns an instance whose files or hooks follow another group and lag behind, and why.
func (g *Group) outOfDateAbout(other *model.Group) (in *model.Instance, detail string) {
	if !g.watches(other) {
		return nil, ""
	}
	digest := g.records().Digest()
	for _, in := range g.Instances {
		fact := g.Facts.Of(in.ID)
		if in.Synced == digest || !follows(in, &fact) {
			continue
		}
		if g.Group.Paused == model.ByUser {
			detail = string(g.Group.Key) + " is paused"
		} else if try := fact.Tries.Find(model.OpSync, ""); try != nil {
			detail = try.Result.Message
		}
		return in, detail
	}
	return nil, ""
}

// follows reports whether an instance runs with files or links that may name a leaver.
func follows(in *model.Instance, fact *facts.Instance) bool {
	if try := fact.Tries.Busy(); try != nil && (try.Op == model.OpStart || try.Op == model.OpRevive) {
		return true
	}
	started := in.Phase == model.Restarting && (in.Step == model.GateHealthy || in.Step == model.OpAfterStart)
	return (in.Phase == model.Serving || in.Phase == model.Joining || started) && !fact.Dead && fact.Presence != model.Unreachable
}
