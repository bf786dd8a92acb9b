package plan

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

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
	joining := 0
	for _, other := range r.members {
		joining += oneIf(other.Phase == model.Joining && other.Mode != model.Adopt && other.past(model.GateTurn))
	}
	if limit := r.spec.Traits.JoinAtOnce; !m.Bootstrap && !chooser(r).founded() || limit > 0 && joining >= limit {
		return r.behindOthers(m, "its turn to join")
	}
	return nil
}

// withdrawUnfounded gives a reason to go to those that wait for their turn to join a cluster whose
// founder has gone, so that the group founds it anew. It returns the other keepers.
func (c classifier) withdrawUnfounded(keepers []*member) []*member {
	waits := func(m *member) bool { return m.Step == model.GateTurn && !m.Bootstrap }
	founds := func(m *member) bool { return m.Bootstrap && m.newcomer() && m.alive() }
	if !slices.ContainsFunc(keepers, waits) || c.anyMember(founds) || chooser(c).founded() {
		return keepers
	}
	for _, m := range keepers {
		if waits(m) {
			m.removeReason = model.ForReplace
		}
	}
	return slices.DeleteFunc(keepers, waits)
}
