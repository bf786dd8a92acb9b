package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// recentFor is how long after its end an observation may justify taking an instance out.
	recentFor = time.Second
	// steadyFor is how long units without a probe must run before they count as started.
	steadyFor = 10 * time.Millisecond
)

// observedSince reports whether an observation has begun at or after t.
func (s *snapshot) observedSince(t time.Time) bool {
	if s.unobservable {
		return !t.After(s.now)
	}
	return !s.facts.Began.Before(t) && !s.facts.Began.IsZero()
}

// recent reports whether the last observation is fit to base a step on, and if not, which one would be.
func (s *snapshot) recent() (need time.Time, ok bool) {
	if !s.unobservable && (s.facts.stale || s.facts.doubted || s.now.Sub(s.facts.Ended) > recentFor) {
		return s.now, false
	}
	if need = s.g.Edited; s.hasView {
		need = latest(need, s.tally.lastMove)
	}
	return need, s.observedSince(need)
}

// pace returns when to observe again for something awaited since t: soon at first, then less often.
func (s *snapshot) pace(t time.Time) time.Time {
	return s.facts.Ended.Add(min(max(s.now.Sub(t)/6, steadyFor, s.facts.Ended.Sub(s.facts.Began)), 2*time.Second))
}

// observe makes the observation that the pass has asked for, or the periodic one.
func (p *pass) observe(by time.Time) {
	exists := func(m *member) bool { return m.MayExist() && m.Phase != model.Removed && m.Phase != model.Creating }
	if try := p.facts.tries.find(model.OpObserve, ""); p.unobservable || try != nil && try.Running || !p.anyMember(exists) {
		return
	}
	if by = earliest(by, p.facts.Ended.Add(p.spec.Poll.Std())); by.After(p.now) && !p.facts.stale {
		p.out.Wake = earliest(p.out.Wake, by)
		return
	}
	timeout := min(max(p.spec.Deadline.Std(), 5*time.Second), time.Minute)
	p.call(nil, model.Call{Op: model.OpObserve, Timeout: timeout, Leavers: p.goingOrAbout()})
}

// Observable reports whether the group has anything to observe.
func (g *Group) Observable() bool {
	return !Unobservable(g.Group) && !g.Group.Released && slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		return in.MayExist() && in.Phase != model.Creating
	})
}
