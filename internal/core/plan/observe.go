package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// steadyFor is how long units without a probe must run before they count as started.
const steadyFor = 10 * time.Millisecond

// observedSince reports whether an observation has begun at or after t.
func (s *snapshot) observedSince(t time.Time) bool {
	if s.unobservable {
		return !t.After(s.now)
	}
	return !s.facts.Began.Before(t) && !s.facts.Began.IsZero()
}

// seenSince is observedSince for one instance, which a narrower observation may have covered.
func (s *snapshot) seenSince(m *member, t time.Time) bool {
	return s.observedSince(t) || !m.fact.At.IsZero() && !m.fact.At.Before(t)
}

// recent reports whether the last observation is fit to base a step on, and if not, which one would be.
func (s *snapshot) recent() (need time.Time, ok bool) {
	if !s.unobservable && !s.facts.Recent(s.now) {
		return s.now, false
	}
	if need = s.g.Edited; s.hasView {
		need = model.Latest(need, s.tally.lastMove)
	}
	return need, s.observedSince(need)
}

// pace returns when to observe the group again for something awaited since t, and ownPace likewise
// for one instance.
func (s *snapshot) pace(t time.Time) time.Time {
	return s.nextObservation(s.facts.Began, s.facts.Ended, t)
}

func (s *snapshot) ownPace(m *member, t time.Time) time.Time {
	if m.fact.Ended.After(s.facts.Ended) {
		return s.nextObservation(m.fact.At, m.fact.Ended, t)
	}
	return s.pace(t)
}

// nextObservation follows an observation: soon at first, then less often, and never sooner than that one took.
func (s *snapshot) nextObservation(began, ended, since time.Time) time.Time {
	return ended.Add(min(max(s.now.Sub(since)/6, steadyFor, ended.Sub(began)), 2*time.Second))
}

// observe makes the observation that the report asks for, or the periodic one. It covers the whole
// group unless less than half of it will do.
func (p *pass) observe(r *reporter) {
	exists := func(m *member) bool { return m.MayExist() && m.Phase != model.Removed && m.Phase != model.Creating }
	if try := p.facts.Tries.Find(model.OpObserve, ""); p.unobservable || try != nil && try.Running || !p.anyMember(exists) {
		return
	}
	call := model.Call{Op: model.OpObserve, Timeout: min(max(p.spec.Deadline.Std(), 5*time.Second), time.Minute), Leavers: p.goingOrAbout()}
	switch by := earliest(r.observeBy, p.facts.Ended.Add(p.spec.Poll.Std())); {
	case !by.After(p.now) || p.facts.Stale() || 2*len(r.observeOwn) >= len(p.members):
	case len(r.observeOwn) > 0:
		call.Only = r.observeOwn
	default:
		p.out.Wake = earliest(p.out.Wake, by)
		return
	}
	p.call(nil, call)
}

// Observable reports whether the group has anything to observe.
func (g *Group) Observable() bool {
	return !g.Group.Unobservable() && !g.Group.Released && slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		return in.MayExist() && in.Phase != model.Creating
	})
}
