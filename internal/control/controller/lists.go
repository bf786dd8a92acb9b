package controller

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// filter returns a test of whether something of a group and an instance belongs to a target. History
// and volumes outlive what they concern, so a target that is gone is matched by its name.
func (c *Controller) filter(text string) (func(key model.GroupKey, instance string) bool, error) {
	t, err := c.target(text)
	if refusal := (*engine.Error)(nil); errors.As(err, &refusal) && refusal.Code == engine.NotFound {
		_, name := engine.CutLimit(text)
		return func(key model.GroupKey, instance string) bool {
			named := key.Stack() == name || strings.HasSuffix("/"+string(key), "/"+name) || strings.HasSuffix("/"+string(key)+"/"+instance, "/"+name)
			return named && visible(text, key)
		}, nil
	}
	return func(key model.GroupKey, instance string) bool {
		switch {
		case text == "":
			return true
		case t.Level == engine.AtStack:
			return key.Stack() == t.Path
		}
		return key == t.Groups[0].Group.Key && (t.Instance == nil || instance == t.Instance.Name)
	}, err
}

// Volumes lists a target's volumes, attached or not.
func (c *Controller) Volumes(text string, page Page) (*api.Volumes, error) {
	list := &api.Volumes{Volumes: []api.Volume{}}
	from, _ := strconv.Atoi(page.Cursor) // the first page has none
	return list, c.read(func() error {
		matches, err := c.filter(text)
		if err != nil {
			return err
		}
		all := slices.DeleteFunc(c.engine.Volumes().All(), func(v *model.Volume) bool {
			return !matches(v.Group, v.Owner) || page.Only == "loose" && v.State == model.Attached
		})
		if list.Total, list.Skipped = len(all), min(max(from, 0), len(all)); list.Skipped > 0 {
			list.Previous = strconv.Itoa(max(list.Skipped-page.Limit, 0))
		}
		if all = all[list.Skipped:]; len(all) > page.Limit {
			all, list.Next = all[:page.Limit], strconv.Itoa(list.Skipped+page.Limit)
		}
		for _, v := range all {
			list.Volumes = append(list.Volumes, c.volumeView(v))
		}
		return nil
	})
}

func (c *Controller) volumeView(v *model.Volume) api.Volume {
	view := api.Volume{ID: v.ID, Name: v.Name, Instance: string(v.Group) + "/" + v.Owner, State: v.State, Path: v.Path}
	if v.Host != nil {
		if view.Host = v.Host.Name; v.Host.Borrowed { // it may have been given back, and its name with it
			view.Host += " (" + v.Host.Address + ")"
		}
	} else if g := c.engine.Group(v.Group); g != nil && g.Group.Spec.Hosts != "" && v.State == model.Attached {
		if owner := g.Find(v.Instance); owner != nil {
			if host, _ := g.HostOf(owner); host != nil {
				view.Host = host.Name
			}
		}
	}
	switch {
	case v.State == model.Deleting:
		view.Detail = c.engine.Volumes().Try(v.ID).Result.Message
	case v.State == model.Attached:
	case v.Proof == "":
		view.Detail = "kept until it is purged, since nothing proves that its data is elsewhere"
	case v.Until.IsZero():
		view.Detail = "kept until it is purged"
	default:
		if view.Until = v.Until.Format(time.RFC3339); v.Until.Before(c.engine.Now()) {
			view.Detail = plan.Held(v, c.engine.Group(v.Group))
		}
	}
	return view
}

// maxListed bounds a list that has no pages.
const maxListed = 10_000

// Cleanups lists what is left to do for instances that have been destroyed.
func (c *Controller) Cleanups(text string) (*api.Cleanups, error) {
	list := &api.Cleanups{Cleanups: []api.Cleanup{}}
	add := func(cleanup api.Cleanup, try facts.Try) {
		if cleanup.Attempts = try.Count; cleanup.Error == "" {
			cleanup.Error = try.Result.Message
		}
		if len(list.Cleanups) < maxListed {
			list.Cleanups = append(list.Cleanups, cleanup)
		}
	}
	return list, c.read(func() error {
		matches, err := c.filter(text)
		if err != nil {
			return err
		}
		for _, g := range c.engine.Groups() {
			for _, in := range g.Instances {
				for i := 0; i < len(in.Cleanups) && matches(in.Group, in.Name); i++ {
					cleanup := api.Cleanup{Instance: in.Path(), Name: in.Cleanups[i].Name, Kind: in.Cleanups[i].Kind, Since: in.Since}
					if cleanup.Kind != model.CleanupCommand {
						cleanup.Error = "this ebb does not know cleanups of kind " + cleanup.Kind
					}
					add(cleanup, g.Facts.Cleanup(in.ID, cleanup.Name))
				}
			}
		}
		for _, v := range c.engine.Volumes().Loose() {
			if v.State == model.Deleting && matches(v.Group, v.Owner) {
				add(api.Cleanup{Instance: string(v.Group) + "/" + v.Owner, Name: v.ID, Kind: "volume", Since: v.Since}, c.engine.Volumes().Try(v.ID))
			}
		}
		return nil
	})
}

// Changes lists the requests that concerned a target.
func (c *Controller) Changes(text string) (*api.Changes, error) {
	list := &api.Changes{Changes: []*model.Change{}}
	return list, c.read(func() error {
		matches, err := c.filter(text)
		if err != nil {
			return err
		}
		stack, _ := engine.CutLimit(text)
		for _, change := range c.engine.Changes() {
			instance := change.Target[strings.LastIndex(change.Target, "/")+1:]
			if text == "" || change.Within(stack) && slices.ContainsFunc(change.Groups, func(key model.GroupKey) bool { return matches(key, instance) }) {
				list.Changes = append(list.Changes, change)
			}
		}
		return nil
	})
}

// Events returns the newest of a target's events above a number, waiting for one if asked to.
func (c *Controller) Events(ctx context.Context, w Watch, limit int) (*api.Events, error) {
	list := &api.Events{Events: []model.Event{}}
	return list, c.await(ctx, w.Timeout, func() (bool, error) {
		matches, err := c.filter(w.Target)
		if err != nil {
			return false, err
		}
		during, err := c.during(w)
		if err != nil {
			return false, err
		}
		for _, event := range c.engine.Events(w.After) {
			if matches(event.Group, event.Instance) && during(event) {
				list.Events = append(list.Events, event)
			}
		}
		list.Events, list.Last = list.Events[max(0, len(list.Events)-limit):], c.engine.LastEvent()
		w.After = list.Last
		return len(list.Events) > 0, nil
	})
}

// during returns a test of whether an event happened while a change ran, to its groups or to their
// guests. Without a change, every event passes.
func (c *Controller) during(w Watch) (func(model.Event) bool, error) {
	if w.Change == 0 {
		return func(model.Event) bool { return true }, nil
	}
	change, err := c.change(w)
	if err != nil {
		return nil, err
	}
	own := map[model.GroupKey]bool{}
	for _, key := range change.Groups {
		own[key] = true
	}
	return func(event model.Event) bool {
		if event.At.Before(change.Began) || !change.Ended.IsZero() && event.At.After(change.Ended) {
			return false
		}
		key := event.Group
		for !own[key] {
			g := c.engine.Group(key)
			if g == nil || g.Group.Spec.Hosts == "" {
				return false
			}
			key = model.KeyOf(key.Stack(), g.Group.Spec.Hosts)
		}
		return true
	}, nil
}

// Actions lists a target's actions, or those of one change. With a time-out, it waits until none of them is open.
func (c *Controller) Actions(ctx context.Context, w Watch) (*api.Actions, error) {
	list := &api.Actions{}
	return list, c.await(ctx, w.Timeout, func() (bool, error) {
		t, err := c.target(w.Target)
		change, unknown := c.change(w)
		if unknown != nil && w.Change != 0 {
			return false, unknown
		}
		list.Actions = []*model.Action{}
		for _, g := range t.Groups {
			for _, a := range g.Actions {
				if (t.Instance == nil || a.Instance == t.Instance.ID) && (change == nil || a.Queued.Equal(change.Began)) {
					list.Actions = append(list.Actions, a)
				}
			}
		}
		return !slices.ContainsFunc(list.Actions, (*model.Action).Open), err
	})
}

// Logs returns a function that writes the output of an instance's unit.
func (c *Controller) Logs(text string, opts model.LogOptions) (write func(context.Context, io.Writer) error, err error) {
	err = c.read(func() error {
		t, err := c.engine.Resolve(text, engine.AtInstance)
		if err != nil {
			return err
		}
		scene := t.Groups[0].Scene()
		write = func(ctx context.Context, w io.Writer) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(c.calls.ctx, cancel)()
			err := c.driver.Logs(ctx, scene, t.Instance, opts, w)
			if refused, ok := errors.AsType[*model.RefusedError](err); ok {
				return api.Errorf(api.Unsafe, "%s", refused.Reason)
			}
			return err
		}
		return nil
	})
	return write, err
}
