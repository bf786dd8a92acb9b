package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

const (
	// progressPace is the least time between two answers that bring no end.
	progressPace = 100 * time.Millisecond
	// maxWorking bounds the groups in a Progress. Those that are not settled come first.
	maxWorking = 200
)

// Watch says what to follow: a change, or else a target.
type Watch struct {
	Change uint64
	Target string
	// After is the number of the last event that the asker has, and Version that of its last answer.
	After   uint64
	Version string
	// Timeout is how long to wait for news.
	Timeout time.Duration
}

// Progress returns once there is news. The end of a change is told at once.
func (c *Controller) Progress(ctx context.Context, w Watch) (p *api.Progress, err error) {
	if w.Version == "" && w.Change == 0 {
		err = c.refreshTarget(ctx, w.Target)
	} else if w.Timeout > 0 {
		err = c.await(ctx, min(progressPace, w.Timeout), func() (bool, error) { return c.over(w), nil })
	}
	if err != nil {
		return nil, err
	}
	err = c.await(ctx, w.Timeout, func() (bool, error) {
		var err error
		p, err = c.progress(w)
		return err != nil || p.Version != w.Version || len(p.Events) > 0, err
	})
	return p, err
}

func (c *Controller) refreshTarget(ctx context.Context, text string) error {
	var keys []model.GroupKey
	err := c.read(func() error {
		t, _ := c.target(text) // progress says what is wrong with it
		for _, g := range t.Groups {
			keys = append(keys, g.Group.Key)
		}
		return nil
	})
	return errors.Join(err, c.refresh(ctx, keys))
}

func (c *Controller) over(w Watch) bool {
	if w.Change != 0 {
		change := c.engine.Change(w.Change)
		return change == nil || change.State != model.ChangeRunning
	}
	return false
}

func (c *Controller) progress(w Watch) (*api.Progress, error) {
	p := &api.Progress{Groups: []api.Working{}, Events: []model.Event{}, Last: c.engine.LastEvent(), Trouble: c.Trouble()}
	groups, err := c.watched(w, p)
	if err != nil {
		return nil, err
	}
	concerns := map[model.GroupKey]bool{}
	for _, g := range groups {
		concerns[g.Group.Key] = true
	}
	if p.Change != nil {
		for _, key := range p.Change.Groups {
			concerns[key] = true
		}
	}
	for _, g := range groups {
		addGuests(g, concerns)
	}
	for _, event := range c.engine.Events(w.After) {
		if concerns[event.Group] && event.Kind != model.EventRequest && (w.Change != 0 || w.Version != "") {
			p.Events = append(p.Events, event)
		}
	}
	for i, g := range groups {
		groups[i] = c.current(g)
	}
	slices.SortStableFunc(groups, func(a, b *plan.Group) int { return cmp.Compare(urgency(b), urgency(a)) })
	for _, g := range groups[:min(len(groups), maxWorking)] {
		p.Groups = append(p.Groups, api.Working{
			Explained: c.explain(g), Size: g.Group.Size(), Counts: counts(g), Stuck: g.Status.Stuck,
			Undoing: g.Status.State == model.Halted && g.Status.Outcome == "",
		})
	}
	sum := fnv.New64a()
	_ = json.NewEncoder(sum).Encode(api.Progress{Change: p.Change, Groups: p.Groups, Trouble: p.Trouble, Gone: p.Gone}) // plain data
	p.Version = strconv.FormatUint(sum.Sum64(), 36)
	return p, nil
}

// addGuests adds the groups that run on g, at any depth. A guest's last events, such as what force
// has left behind, come when its host no longer waits for it.
func addGuests(g *plan.Group, keys map[model.GroupKey]bool) {
	for _, other := range g.Dependants {
		if other.Group.Spec.Hosts == g.Group.Key.Name() && !keys[other.Group.Key] {
			keys[other.Group.Key] = true
			addGuests(other, keys)
		}
	}
}

func urgency(g *plan.Group) int {
	return slices.Index([]model.State{model.Settled, model.InMaintenance, model.StateStopped, model.Waiting, model.Degraded, model.Working, model.Paused, model.Halted}, g.Status.State)
}

// watched returns the groups to report on, with those that they wait for or move.
func (c *Controller) watched(w Watch, p *api.Progress) (groups []*plan.Group, err error) {
	if w.Change == 0 {
		t, err := c.target(w.Target)
		if refusal := (*engine.Error)(nil); errors.As(err, &refusal) && refusal.Code == engine.NotFound && (w.Version != "" || c.engine.WasDestroyed(w.Target)) {
			p.Gone = true
			return nil, nil
		}
		return slices.Clone(t.Groups), err
	}
	if p.Change, err = c.change(w); err != nil {
		return nil, err
	}
	seen := map[*plan.Group]bool{nil: true}
	add := func(g *plan.Group) {
		if !seen[g] && visible(w.Target, g.Group.Key) {
			groups, seen[g] = append(groups, g), true
		}
	}
	for _, key := range p.Change.Groups {
		add(c.engine.Group(key))
	}
	for i := 0; i < len(groups); i++ {
		for _, wait := range groups[i].Status.Waits {
			add(c.engine.Group(wait.On))
		}
	}
	return groups, nil
}
