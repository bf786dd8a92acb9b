package controller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/engine"
	"example.com/ebb/internal/forecast"
	"example.com/ebb/internal/model"
	"example.com/ebb/internal/spec"
)

// draft is a request that has been checked, with what it would do.
type draft struct {
	req     engine.Request
	edit    *engine.Edit
	outlook forecast.Outlook
	// differences says where the world is not as the records have it.
	differences []string
	// scenes holds the edit's groups as they would be, with the instances that they have now.
	scenes map[model.GroupKey]*model.Scene
	// found is what the user should know about an adoption.
	found []string
	plan  api.Plan
}

// Plan returns what a request would do, or its refusal. It changes nothing.
func (c *Controller) Plan(ctx context.Context, in *api.Request) (*api.Plan, error) {
	d, err := c.draft(ctx, in, "")
	if err != nil {
		return nil, err
	}
	return &d.plan, nil
}

// Submit checks a request, and returns once it is stored.
func (c *Controller) Submit(ctx context.Context, in *api.Request, by string) (*api.Accepted, error) {
	for {
		if accepted, err := c.repeated(in.Key); accepted != nil || err != nil {
			return accepted, err
		}
		if err := c.lookAround(ctx); err != nil {
			return nil, err
		}
		d, err := c.draft(ctx, in, by)
		if err != nil {
			return nil, err
		}
		if !in.Yes && !covers(in.Confirm, d.plan.Consent) {
			refusal := api.Errorf(api.Unconfirmed, "this has steps that cannot be undone, and nobody has agreed to them; nothing was changed")
			refusal.Plan = &d.plan
			return nil, refusal
		}
		if err := c.keepBundle(ctx, in); err != nil {
			return nil, fmt.Errorf("nothing was changed: %w", err)
		}
		if err := c.gather(ctx, d, adopt.Search.Take); err != nil {
			return nil, err
		}
		accepted, err := c.store(ctx, d)
		if refusal := (*api.Error)(nil); !errors.As(err, &refusal) || refusal.Code != api.Code(engine.Moved) {
			return accepted, err
		}
	}
}

// repeated returns the change that an earlier request with this key made, if there is one.
func (c *Controller) repeated(key string) (accepted *api.Accepted, err error) {
	err = c.read(func() error {
		accepted = c.acceptedAs(key)
		return nil
	})
	return accepted, err
}

func (c *Controller) acceptedAs(key string) *api.Accepted {
	for _, change := range c.engine.Changes() {
		if key != "" && change.Key == key {
			plan := api.Plan{Kind: change.Kind, Target: change.Target, Summary: change.Summary, Changes: true}
			return &api.Accepted{Plan: plan, Change: change, After: c.engine.LastEvent()}
		}
	}
	return nil
}

func (c *Controller) store(ctx context.Context, d *draft) (accepted *api.Accepted, err error) {
	d.req.Basis = d.edit.Basis()
	err = c.read(func() error {
		if accepted = c.acceptedAs(d.req.Key); accepted != nil {
			return nil
		}
		if err := errors.Join(ctx.Err(), c.config.Writable()); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		accepted = &api.Accepted{Plan: d.plan, After: c.engine.LastEvent()}
		change, edit, err := c.engine.Submit(d.req, c.clock.now())
		if err != nil {
			return err
		}
		c.self.stale = true
		for c.step(); c.engine.Hurried() && c.ended == nil; {
			c.step()
		}
		if c.ended != nil {
			return api.Errorf(api.Unavailable, "the change may or may not be stored: %v", c.ended)
		}
		c.inbox.wake()
		accepted.Change = c.engine.Change(change.ID)
		for _, a := range edit.Actions {
			accepted.Actions = append(accepted.Actions, a.ID)
		}
		return nil
	})
	return accepted, err
}

// draft takes a fresh look at the groups that a request concerns, runs it in a fake world, and asks
// the real one what only that can know.
func (c *Controller) draft(ctx context.Context, in *api.Request, by string) (*draft, error) {
	req, err := c.translateRequest(in, by)
	if err != nil {
		return nil, err
	}
	d := &draft{req: req}
	if err := c.gather(ctx, d, adopt.Search.Find); err != nil {
		return nil, err
	}
	if err := c.read(func() error { return c.prepare(d) }); err != nil {
		return nil, err
	}
	if d.foreseen() {
		var keys []model.GroupKey
		for _, ge := range d.edit.Groups {
			keys = append(keys, ge.After.Key)
		}
		if err := c.refresh(ctx, keys); err != nil {
			return nil, err
		}
		var fork *engine.Engine
		if err := c.read(func() error {
			if err := c.prepare(d); err != nil {
				return err
			}
			fork = d.edit.ForkUnpaused()
			d.scenes = map[model.GroupKey]*model.Scene{}
			for _, ge := range d.edit.Groups {
				if g := c.engine.Group(ge.After.Key); g != nil && d.req.Stack != nil {
					d.differences = append(d.differences, differences(g)...)
				}
				d.scenes[ge.After.Key] = fork.Group(ge.After.Key).Scene()
			}
			return nil
		}); err != nil {
			return nil, err
		}
		d.outlook = forecast.Of(fork, d.edit)
	}
	d.describe()
	return d, c.preflight(ctx, d)
}

func (c *Controller) prepare(d *draft) (err error) {
	if d.req.Stack != nil {
		c.pinMachines(d.req.Stack)
	}
	if d.edit, err = c.engine.Prepare(d.req); err != nil {
		return err
	}
	return c.checkControllers(d.edit)
}

// foreseen reports whether the request leads to steps on instances.
func (d *draft) foreseen() bool {
	return !slices.Contains([]engine.Kind{engine.Pause, engine.Release, engine.PurgeVolume, engine.Run, engine.CancelAction}, d.req.Kind)
}

// describe turns the edit and its outlook into a plan.
func (d *draft) describe() {
	ed := d.edit
	d.plan = api.Plan{
		Kind: string(ed.Kind), Target: ed.Target, Summary: ed.Summary, Changes: ed.Changes() || len(d.outlook.Steps) > 0,
		Groups: []api.GroupPlan{}, Steps: []api.Step{}, Grave: ed.Grave, Notes: slices.Concat(d.found, ed.Notes, d.differences), Truncated: d.outlook.Truncated,
	}
	fared := map[model.GroupKey]forecast.Group{}
	for _, g := range d.outlook.Groups {
		fared[g.Key] = g
	}
	for _, ge := range ed.Groups {
		key := ge.After.Key
		part := api.GroupPlan{Group: key, New: ge.Before == nil, FewestAlive: fared[key].FewestAlive, MostExisting: fared[key].MostExisting}
		if ge.Before != nil && ge.Before.Spec != ge.After.Spec {
			part.Diff = spec.Diff(ge.Before.Spec, ge.After.Spec)
		}
		if ge.After.Paused == model.ByUser && d.foreseen() {
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("%s is paused: its steps wait for `ebb resume %[1]s`", key))
		} else if canary := ge.After.Spec.Update.Canary; canary > 0 && !ge.After.PastCanary && ge.Before != nil && ge.Before.Spec.Revision != ge.After.Spec.Revision {
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("%s pauses after its canary of %d, until `ebb resume %[1]s`", key, canary))
		}
		d.plan.Groups = append(d.plan.Groups, part)
	}
	grave := slices.Clone(ed.Grave)
	for _, step := range d.outlook.Steps {
		d.plan.Steps = append(d.plan.Steps, api.Step(step))
		if step.Grave {
			grave = append(grave, string(step.Group)+" "+step.Instance+" "+step.Text)
		}
	}
	// Resuming agrees to nothing new: what it carries on was agreed to when it was stored,
	// unless that was in the time of a backup.
	restored := slices.ContainsFunc(ed.Groups, func(ge *engine.GroupEdit) bool { return ge.Before != nil && ge.Before.FromBackup })
	if len(grave) > 0 && ed.Changes() && (ed.Kind != engine.Resume || restored) {
		d.plan.Consent = consent(ed.Basis(), grave)
	}
}

// consent is a word for the wishes that a plan builds on, and one for each thing in it that cannot
// be undone.
func consent(basis string, grave []string) string {
	words := []string{basis}
	for _, text := range grave {
		sum := sha256.Sum256([]byte(text))
		words = append(words, hex.EncodeToString(sum[:6]))
	}
	return strings.Join(words, ".")
}

// covers reports whether what was agreed to includes all that is needed.
func covers(given, needed string) bool {
	agreed := map[string]bool{"": true}
	for word := range strings.SplitSeq(given, ".") {
		agreed[word] = true
	}
	return !slices.ContainsFunc(strings.Split(needed, "."), func(word string) bool { return !agreed[word] })
}
