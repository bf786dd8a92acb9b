package plan

import (
	"cmp"
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// The classes of candidate for removal or restart, from first to last.
const (
	classChosen = iota
	classDead
	classUnhealthy
	classTroubled
	classOutdated
	classOutdatedLeader
	classOutdatedSelf
	classNewcomer
	classSound
	classLeader
	classSelf
)

func (s *snapshot) classOf(m *member) int {
	old, leader, self := s.outdated(m), classLeader, classSelf
	if s.mustBeReplaced(m) { // it must go anyway, so it never displaces one that is up to date
		leader, self = classOutdatedLeader, classOutdatedSelf
	}
	switch {
	case m.draining(), m.removeReason != "" && s.forced(m):
		return classChosen
	case s.isSelf(m):
		return self
	case m.removeReason == "" && m.Phase == model.Restarting && m.Checkpoint != nil:
		return leader // its data may be only in its old files
	case m.removeReason == "" && !old && m.offForMaintenance():
		return classNewcomer // were it to go before an outdated one, its replacement could take the same place
	case m.serving() && m.fact.Dead, m.Phase == model.Stopped && m.Mode != model.Together:
		return classDead
	case m.serving() && m.fact.Failing:
		return classUnhealthy
	case m.restarted() && (m.fact.Crashes > 0 || old), m.newcomer() && old:
		return classTroubled
	case m.Phase == model.Restarting && m.Reason == model.ForUpdate && !s.replaces(m):
		return classSound // it is as good as up to date, or the leavers would change with each restart
	case m.newcomer():
		return classNewcomer
	case m.fact.Member.Leader:
		return leader
	case old:
		return classOutdated
	}
	return classSound
}

// sortCandidates orders by class, then by the flavor's request, then so as to keep zones even, and then
// the newest first.
func (s *snapshot) sortCandidates(ms []*member) {
	if len(ms) < 2 {
		return
	}
	type ranked struct {
		*member
		class, keep, crowd, number int
	}
	rs, zoned := make([]ranked, len(ms)), false
	for i, m := range ms {
		rs[len(ms)-1-i], zoned = ranked{member: m, class: s.classOf(m), keep: m.fact.Member.Keep, number: m.Number}, zoned || m.zone() != ""
	}
	order := func(a, b ranked) int {
		return cmp.Or(a.class-b.class, a.keep-b.keep, b.crowd-a.crowd, b.number-a.number)
	}
	slices.SortFunc(rs, order)
	if zoned {
		// An instance's crowd is how many its zone would hold just before it went.
		left := map[string]int{}
		for _, m := range s.members {
			left[m.zone()] += oneIf(m.alive())
		}
		for i, r := range rs {
			rs[i].crowd = left[r.zone()]
			left[r.zone()]--
		}
		slices.SortFunc(rs, order)
	}
	for i, r := range rs {
		ms[i] = r.member
	}
}

func (m *member) zone() string { return cmp.Or(m.Zone, m.Host) }

// sortByRank keeps the order of those with one rank.
func sortByRank(ms []*member, rank func(*member) int) {
	type ranked struct {
		*member
		rank, place int
	}
	rs := make([]ranked, len(ms))
	for i, m := range ms {
		rs[i] = ranked{m, rank(m), i}
	}
	slices.SortFunc(rs, func(a, b ranked) int { return cmp.Or(a.rank-b.rank, a.place-b.place) })
	for i, r := range rs {
		ms[i] = r.member
	}
}

// inOrder returns the matching instances in the order in which they are taken. One that trouble holds
// does not stand in the way of one that it does not, and the controller's own come last, unless
// another inventory waits for them.
func (s *snapshot) inOrder(such func(*member) bool) (ms []*member) {
	for _, m := range s.members {
		if such(m) {
			ms = append(ms, m)
		}
	}
	if s.sortCandidates(ms); s.tally.sick != nil {
		sortByRank(ms, func(m *member) int { return oneIf(s.classOf(m) != classChosen && !s.mayGoInTrouble(m)) })
	}
	if i := slices.IndexFunc(ms, func(m *member) bool { return m.restartReason == model.ForMaintain || s.lent[m.Address] }); i >= 0 {
		// Hosts of one zone may go together. One that another group waits for must not wait behind them.
		if zone := ms[0].Zone; i == 0 {
			sortByRank(ms, func(m *member) int { return oneIf(m.Zone != zone) })
		}
		sortByRank(ms, func(m *member) int { return oneIf(!s.lent[m.Address] && !m.hostRestarts()) })
	}
	if len(s.in.Self.Own) > 0 {
		sortByRank(ms, func(m *member) int { return oneIf(s.isSelf(m) && !s.lent[m.Address]) })
	}
	return ms
}

// successor returns the instance best fit to lead in place of m: a healthy one that stays as it is.
func (s *snapshot) successor(m *member) (best *model.Instance) {
	lowest := 0
	for _, other := range s.members {
		rank := oneIf(!other.unchanged()) + oneIf(other.removeReason != "")
		if other != m && other.serving() && s.health(other) == facts.Healthy && (best == nil || rank < lowest) {
			best, lowest = other.Instance, rank
		}
	}
	return best
}
