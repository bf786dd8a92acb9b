package plan

import (
	"cmp"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// tally is the state of the one budget that shrink, update, repair and host removal share. An
// instance with a recorded intent to go counts as gone.
type tally struct {
	// ready counts serving instances that are healthy and proven, and alive those that are healthy.
	ready, alive int
	// voters counts those that the cluster may take for members.
	voters int
	// occupying counts those that hold a place in size plus maxGrowth.
	occupying int
	// leaving counts those that hold a place in removal.parallel, and stalled those of them that
	// only wait for the budget.
	leaving, stalled   int
	coming, restarting int
	// unclaimed counts those whose adoption has not ended.
	unclaimed int
	// lastMove is when an instance last came into service or went out of it.
	lastMove time.Time
	// sick is a serving instance that does not count, and down one that does not answer.
	sick, down *member
	// unproven has taken the change under way and is not known to be healthy, and unprovenRevision
	// has the revision that others are yet to get.
	unproven, unprovenRevision *member
}

func (s *snapshot) newTally() (t tally) {
	for _, m := range s.members {
		healthy := s.health(m) == facts.Healthy
		t.occupying += oneIf(s.occupies(m))
		if m.mayVote(s.g) {
			if t.voters++; !m.newcomer() && m.Phase != model.Restarting && s.health(m) == facts.Unhealthy && !m.fact.Up {
				t.down = m
			}
		}
		switch m.Phase {
		case model.Creating, model.Joining:
			t.coming, t.unclaimed = t.coming+1, t.unclaimed+oneIf(m.Mode == model.Adopt)
		case model.Restarting:
			t.restarting++
		case model.Draining, model.Leaving, model.Stopping:
			t.leaving, t.stalled = t.leaving+1, t.stalled+oneIf(m.Step == model.GateCleared || m.Step == model.GateVotes)
		case model.Serving:
			t.lastMove, t.alive, t.ready = model.Latest(t.lastMove, m.Since), t.alive+oneIf(s.counts(m)), t.ready+oneIf(s.counts(m) && !m.Proving)
			if !healthy {
				t.sick = m
			}
		case model.Settling:
			t.lastMove = model.Latest(t.lastMove, m.Since)
		case model.Destroying:
			if m.Forced { // it has not waited to settle
				t.lastMove = model.Latest(t.lastMove, m.Since)
			}
		}
		switch {
		case m.restarted() && m.restartReason == "":
			t.unproven = m
		case !m.unchanged():
		case m.Phase == model.Creating || m.Phase == model.Joining:
			t.unproven = m
		case !m.serving() || !m.Proving && healthy:
		case m.Proving || s.tookChange(m):
			t.unproven = m
		case !s.outdated(m) && s.g.Good != nil && s.g.Good.Revision != m.Revision:
			t.unprovenRevision = m
		}
	}
	return t
}

// counts reports whether the budget may rely on an instance. Force is an intent that nothing holds back.
func (s *snapshot) counts(m *member) bool {
	return m.serving() && s.health(m) == facts.Healthy && (m.removeReason == "" || !s.forced(m))
}

// without returns the tally once an instance is out of service.
func (s *snapshot) without(m *member) tally {
	t := s.tally
	if s.counts(m) {
		t.alive, t.ready = t.alive-1, t.ready-oneIf(!m.Proving)
	}
	return t
}

// occupies reports whether the instance may still be running.
func (s *snapshot) occupies(m *member) bool {
	if !m.Phase.Departed() {
		return m.Phase != model.Removed
	}
	site := s.g.SiteOf(m.Instance)
	traits, mayLandLate := &site.Traits, m.Doubt.Add(site.ListLag.Std()).After(m.Since)
	return m.MayExist() && (mayLandLate || !traits.CanStop || traits.Borrowed || (!m.Listed || m.newcomer()) && !traits.Exact || m.Forced && len(m.Skipped) > 0)
}

// tookChange reports whether a serving instance came into service during the change under way, and
// not at the revision that this leaves behind.
func (s *snapshot) tookChange(m *member) bool {
	yetToTake := s.outdated(m) && s.g.Good != nil && s.g.Good.Revision == m.Revision
	return s.g.Agreed != nil && m.Since.After(s.g.Agreed.At) && !yetToTake
}

// mayGoInTrouble reports whether a change may take the instance while others are not well: it fails
// by itself, and the plan named it or it has taken the change already. A repair may remove it, but not update it.
func (s *snapshot) mayGoInTrouble(m *member) bool {
	return m.fact.Failing && s.g.Agreed != nil && (s.g.Agreed.Failing.Has(m.Number) || s.tookChange(m)) || m.repairing() && m.restartReason != model.ForUpdate
}

// repairable reports whether an instance is lost. One that its provider cannot see is never that.
func (s *snapshot) repairable(m *member) bool {
	return m.serving() && m.fact.Failing && m.fact.Presence != model.Unreachable && s.spec.Repair.After != model.Forever && !m.Proving
}

func (s *snapshot) repairAt(m *member) time.Time {
	return model.Latest(m.fact.Since, m.Since).Add(s.spec.Repair.After.Std())
}

func (s *snapshot) sickness() string {
	if m := s.tally.sick; m != nil {
		return m.Name + " is not healthy: " + cmp.Or(m.fact.Detail, "it has not been observed yet")
	}
	return ""
}
