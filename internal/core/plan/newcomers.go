package plan

import "example.com/ebb/internal/core/model"

// awaitPeers holds a new instance until those that are made with it have addresses and ports. One whose
// creation fails holds the others only where they found a cluster together.
func (r router) awaitPeers(m *member) *hold {
	unmade := func(other *member) bool {
		failing := other.try() != nil && other.try().Failures > 0 && !r.spec.Traits.FoundedTogether
		return other.Phase == model.Creating && other.MadeAt.IsZero() && other.removeReason == "" && !failing
	}
	switch {
	case m.stored == nil:
		return &hold{}
	case r.anyMember(unmade):
		return r.behindOthers(m, "its peers to be made")
	}
	return nil
}

// behindOthers is the wait of a newcomer for others. Its deadline comes after that of the last step that any has begun.
func (r router) behindOthers(m *member, what string) *hold {
	h := r.atStep(m, model.WaitCluster, what)
	for _, other := range r.members {
		if other != m && other.moving() && !h.Deadline.IsZero() {
			h.Deadline = model.Latest(h.Deadline, r.deadline(other.StepAt).Add(r.spec.DeadlineOf(other.Step).Std()))
		}
	}
	return h
}

// awaitAnswer holds a started instance until it is up, though it is not yet a member.
func (r router) awaitAnswer(m *member) *hold {
	h := r.atStep(m, model.WaitHealth, "its first answer").because(m.fact.Detail).advise((*adviser).readOutput).work()
	switch {
	case !r.observedSince(m.StepAt):
		return h.observe(m.StepAt)
	case !m.fact.Up:
		return h.observe(r.pace(m.StepAt))
	}
	return nil
}

// awaitTurn holds a join until the founder serves, and while as many others are joining as may.
func (r router) awaitTurn(m *member) *hold {
	joining, founder := 0, false
	for _, other := range r.members {
		joining += oneIf(other.Phase == model.Joining && other.Mode != model.Adopt && other.Route().Index(other.Step) > other.Route().Index(model.GateTurn))
		founder = founder || other.Bootstrap && other.newcomer() && other.alive()
	}
	switch limit, early := r.spec.Traits.JoinAtOnce, !m.Bootstrap && !chooser(r).founded(); {
	case early && !founder:
		return r.atStep(m, model.WaitCluster, "").halt("has no cluster to join, since its founder has gone")
	case early, limit > 0 && joining >= limit:
		return r.behindOthers(m, "its turn to join")
	}
	return nil
}
