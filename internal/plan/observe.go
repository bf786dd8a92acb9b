package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

const (
	// recentFor is how long after its end an observation may justify taking an instance out.
	recentFor = time.Second
	// steadyFor is how long units without a probe must run before they count as started.
	steadyFor = 10 * time.Millisecond
)

// saw reports whether an observation has begun at or after t, and asks for one if not.
func (p *planner) saw(t time.Time) bool {
	if p.blind {
		if t.After(p.now) {
			p.wakeAt(t)
		}
		return !t.After(p.now)
	}
	if p.facts.Began.Before(t) || p.facts.Began.IsZero() {
		p.observeBy(t)
		return false
	}
	return true
}

// recent reports whether the last observation is fit to base a step on, and asks for one if not.
func (p *planner) recent() bool {
	if !p.blind && (p.facts.stale || p.facts.doubted || p.now.Sub(p.facts.Ended) > recentFor) {
		p.observeBy(p.now)
		return false
	}
	if p.watched {
		return p.saw(latest(p.g.Edited, p.tally.lastMove))
	}
	return p.saw(p.g.Edited)
}

// awaitLook is the wait of a step that only lacks a recent observation.
func (p *planner) awaitLook(m *member) *model.Wait {
	return p.blocked(m, model.WaitProvider, "a fresh look at the group", "", model.Advice("Check the provider and the health probes."))
}

// watch keeps observing for something awaited since t: often at first, then less.
func (p *planner) watch(t time.Time) {
	pace := min(max(p.now.Sub(t)/6, steadyFor, p.facts.Ended.Sub(p.facts.Began)), 2*time.Second)
	p.observeBy(p.facts.Ended.Add(pace))
}

func (p *planner) observeBy(t time.Time) {
	if t.IsZero() {
		t = p.now
	}
	if p.observeAt.IsZero() || t.Before(p.observeAt) {
		p.observeAt = t
	}
}

// observe makes the observation that the pass has asked for, or the periodic one.
func (p *planner) observe() {
	if try := p.facts.tries.find(model.OpObserve, ""); p.blind || try != nil && try.Running {
		return
	}
	exists := false
	for _, m := range p.members {
		exists = exists || m.MayExist() && m.Phase != model.Removed && m.Phase != model.Creating
	}
	if !exists {
		return
	}
	if p.facts.stale {
		p.observeBy(p.now)
	}
	p.observeBy(p.facts.Ended.Add(p.spec.Poll.Std()))
	if p.observeAt.After(p.now) {
		p.wakeAt(p.observeAt)
		return
	}
	timeout := min(max(p.spec.Deadline.Std(), 5*time.Second), time.Minute)
	p.call(nil, model.Call{Op: model.OpObserve, Timeout: timeout, Leavers: p.leavers()})
}

// Observable reports whether the group has anything to observe.
func (g *Group) Observable() bool {
	return !Blind(g.Group) && !g.Group.Released && slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		return in.MayExist() && in.Phase != model.Creating
	})
}

// health returns what is known about the member since its present phase began.
func (p *planner) health(m *member) Health {
	switch {
	case p.blind:
		return Healthy
	case m.fact.At.IsZero():
		return Unknown
	}
	return m.fact.Health
}

// view returns the cluster's word, with a fine one for a group that has none.
func (p *planner) view() model.ClusterView {
	if !p.watched {
		return model.ClusterView{Available: true, Settled: true}
	}
	return p.facts.View
}

// goingWith returns the instances that a cluster must be able to spare together with m: those on
// their way out, and those that nothing will replace.
func (p *planner) goingWith(m *member) []*model.Instance {
	var going []*model.Instance
	for _, other := range p.members {
		walking := other.Phase == model.Draining && other.Mode != model.Undo || other.Phase == model.Leaving || other.Phase == model.Stopping
		if other == m || walking || other.fate == m.fate && (m.fate == model.ForShrink && p.wanting <= 0 || m.fate == model.ForDestroy) {
			going = append(going, other.Instance)
		}
	}
	return going
}

// leavers returns the instances that are going or about to go, for a flavor to plan around.
func (p *planner) leavers() []*model.Instance {
	if !p.spec.Flavored() {
		return nil
	}
	var leavers []*model.Instance
	for _, m := range p.members {
		if m.fate != "" || m.Phase == model.Leaving || m.Phase == model.Stopping {
			leavers = append(leavers, m.Instance)
		}
	}
	return leavers
}
