package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

const (
	// steadyFor is how long units without a probe must run before they count as started.
	steadyFor = 10 * time.Millisecond
	// maxSmall is the size up to which each step that cannot be undone observes the whole group.
	maxSmall = 8
	// maxOwn bounds the instances with a probe that one narrow observation covers.
	maxOwn = 32
)

// Large reports whether a step of the group rests on an observation of its instance and of the cluster's
// view, and on a recent one of the others. A flavor judges each member by all of its cluster.
func (g *Group) Large() bool { return len(g.Instances) > maxSmall && !g.Group.Spec.Flavored() }

// observedSince reports whether an observation of the whole group has begun at or after t.
func (s *snapshot) observedSince(t time.Time) bool {
	if s.unobservable {
		return !t.After(s.now)
	}
	return !s.facts.Began.Before(t) && !s.facts.Began.IsZero()
}

// seenSince is observedSince for one instance, and viewedSince for the cluster's view, which a narrower
// observation may have covered.
func (s *snapshot) seenSince(m *member, t time.Time) bool {
	return s.observedSince(t) || !m.fact.At.IsZero() && !m.fact.At.Before(t)
}

func (s *snapshot) viewedSince(t time.Time) bool {
	return s.observedSince(t) || s.large && (!s.hasView || !s.facts.Viewed.Before(t))
}

// awaitEvidence holds a step until its instance and the cluster's view have been observed since it began.
func (r router) awaitEvidence(m *member, what string) *hold {
	switch seen, viewed := r.seenSince(m, m.StepAt), r.viewedSince(m.StepAt); {
	case seen && viewed:
		return nil
	case viewed:
		return r.await(m, model.WaitProvider, what).observeOwn(m.StepAt)
	case seen || !r.large:
		return r.await(m, model.WaitProvider, what).observeView(m.StepAt)
	}
	return r.await(m, model.WaitProvider, what).observeOwn(m.StepAt).observeView(m.StepAt)
}

// stale asks for what the observations lack to base a step on, or returns nil.
func (s *snapshot) stale() *hold {
	within := facts.RecentFor
	if s.large {
		within, _ = s.facts.Spacing(s.spec)
	}
	switch {
	case !s.unobservable && !s.facts.Recent(s.now, within):
		return (&hold{}).observe(s.now)
	case !s.observedSince(s.g.Edited):
		return (&hold{}).observe(s.g.Edited)
	case s.hasView && !s.viewedSince(s.tally.lastMove):
		return (&hold{}).observeView(s.tally.lastMove)
	case len(s.hinted) > 0:
		return &hold{}
	}
	return nil
}

// pace returns when to observe the group again for something awaited since t, and ownPace likewise
// for one instance.
func (s *snapshot) pace(t time.Time) time.Time {
	return s.nextObservation(s.facts.Began, s.facts.Ended, t)
}

func (s *snapshot) ownPace(m *member, t time.Time) time.Time {
	if m.fact.At.After(s.facts.Began) {
		return s.nextObservation(m.fact.At, m.fact.Ended, t)
	}
	return s.pace(t)
}

// nextObservation follows an observation: soon at first, then less often, and never sooner than that one took.
func (s *snapshot) nextObservation(began, ended, since time.Time) time.Time {
	return ended.Add(min(max(s.now.Sub(since)/6, steadyFor, ended.Sub(began)), 2*time.Second))
}

// observe makes the observations that the report asks for, and the periodic one. Those of the whole group,
// of its view and of each host run side by side, so that a slow one delays no other.
func (p *pass) observe(r *reporter) {
	exists := func(m *member) bool { return m.MayExist() && m.Phase != model.Removed && m.Phase != model.Creating }
	if p.unobservable || !p.anyMember(exists) {
		return
	}
	call := model.Call{Op: model.OpObserve, Timeout: min(max(p.spec.Deadline.Std(), 5*time.Second), time.Minute), Leavers: p.goingOrAbout(), Hurried: r.State == model.Working}
	launch := func(name string, only []*model.Instance) bool {
		if try := p.facts.Tries.Find(model.OpObserve, name); try != nil && try.Running {
			return false
		}
		call.Name, call.Only = name, only
		return p.call(nil, call)
	}
	most, due := 2*len(r.observeOwn) >= len(p.members), p.wholeDue(r)
	if due.After(p.now) && !most {
		p.out.Wake = earliest(p.out.Wake, due)
	} else if launch("", nil) && !p.large || most {
		return
	}
	if r.viewDue {
		launch(model.ViewOnly, nil)
	}
	own := slices.Concat(r.observeOwn, slices.DeleteFunc(slices.Clone(p.hinted), func(m *member) bool { return slices.Contains(r.observeOwn, m) }))
	slices.SortStableFunc(own, func(a, b *member) int { return a.fact.At.Compare(b.fact.At) })
	var hosts []string
	byHost := map[string][]*model.Instance{}
	for _, m := range own {
		if byHost[m.Host] == nil {
			hosts = append(hosts, m.Host)
		}
		if len(byHost[m.Host]) < maxOwn || p.spec.Health == nil {
			byHost[m.Host] = append(byHost[m.Host], m.Instance)
		}
	}
	for _, host := range hosts {
		launch("on "+host, byHost[host])
	}
}

// wholeDue returns when the whole group is next to be observed.
func (p *pass) wholeDue(r *reporter) time.Time {
	poll, asked := p.facts.Ended.Add(p.spec.Poll.Std()), r.observeBy
	if p.spec.Hosts != "" {
		poll = poll.Truncate(p.spec.Poll.Std()) // with the other groups there, so that one look at a host serves all
	}
	if p.facts.Stale() {
		return p.now
	}
	if _, pause := p.facts.Spacing(p.spec); p.large {
		rested := p.facts.Ended.Add(pause)
		if len(p.out.Moves) > 0 && p.tally.leaving+p.tally.restarting > 0 {
			asked = earliest(asked, rested) // ahead of the next step
		}
		if !asked.IsZero() && (r.narrow || p.facts.Running+len(p.out.Calls) > 0) {
			asked = model.Latest(asked, rested)
		}
	}
	return earliest(asked, poll)
}

// Observable reports whether the group has anything to observe.
func (g *Group) Observable() bool {
	return !g.Group.Unobservable() && !g.Group.Released && slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		return in.MayExist() && in.Phase != model.Creating
	})
}
