package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/forecast"
)

// draft is a request that has been checked, with what it would do.
type draft struct {
	who     Caller
	req     engine.Request
	edit    *engine.Edit
	outlook forecast.Outlook
	// differences says where the world is not as the records have it.
	differences []string
	// scenes holds the edit's groups and their guests as they would be, with the instances that they have now.
	scenes map[model.GroupKey]*model.Scene
	// found is what the user should know about an adoption or a recovery.
	found []string
	// superseded holds the changes whose place it takes.
	superseded []*model.Change
	// states sums up the groups of a spec's stack, and saved is the seal of the plan that is being applied, if any.
	states map[model.GroupKey]api.GroupSeal
	saved  *api.Seal
	plan   api.Plan
}

// Plan returns what a request would do, or its refusal. It changes nothing.
func (c *Controller) Plan(ctx context.Context, in *api.Request, who Caller) (*api.Plan, error) {
	d, err := c.draft(ctx, in, who)
	if err != nil {
		return nil, err
	}
	d.seal(in)
	return &d.plan, nil
}

// Submit checks a request, and returns once it is stored.
func (c *Controller) Submit(ctx context.Context, in *api.Request, who Caller) (*api.Accepted, error) {
	for {
		if accepted, err := c.repeated(in.Key, who); accepted != nil || err != nil {
			return accepted, err
		}
		if err := c.refreshPeers(ctx); err != nil {
			return nil, err
		}
		d, err := c.draft(ctx, in, who)
		if err != nil {
			return nil, err
		}
		if d.saved == nil && !confirmedBy(in, &d.plan) {
			refusal := api.Errorf(api.Unconfirmed, "this has steps that cannot be undone, and nobody has agreed to them; nothing was changed")
			if d.plan.Consent == "" {
				refusal.Message = "things have changed since that plan was made; nothing was changed"
			}
			refusal.Plan = &d.plan
			return nil, refusal
		}
		if err := c.keepBundle(ctx, in); err != nil {
			return nil, fmt.Errorf("nothing was changed: %w", err)
		}
		if err := c.fetchArtifacts(ctx, d); err != nil {
			return nil, err
		}
		if err := c.readSource(ctx, d); err != nil {
			return nil, err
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
func (c *Controller) repeated(key string, who Caller) (accepted *api.Accepted, err error) {
	err = c.read(func() error {
		accepted = c.acceptedAs(key, who)
		return nil
	})
	return accepted, err
}

func (c *Controller) acceptedAs(key string, who Caller) *api.Accepted {
	for _, change := range c.engine.Changes() {
		if key != "" && change.Key == key && (who.Stack == "" || change.By == who.Name) {
			plan := api.Plan{Kind: change.Kind, Target: change.Target, Summary: change.Summary, Changes: true}
			return &api.Accepted{Plan: plan, Change: change, After: c.engine.LastEvent()}
		}
	}
	return nil
}

func (c *Controller) store(ctx context.Context, d *draft) (accepted *api.Accepted, err error) {
	d.req.Basis, d.req.Agreed = d.plan.Basis, d.outlook.Agreed
	err = c.read(func() error {
		if accepted = c.acceptedAs(d.req.Key, d.who); accepted != nil {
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
func (c *Controller) draft(ctx context.Context, in *api.Request, who Caller) (*draft, error) {
	req, err := c.translateRequest(in, who)
	if err == nil {
		err = who.admit(&req)
	}
	if err != nil {
		return nil, err
	}
	if err := c.inherit(ctx, &req); err != nil {
		return nil, err
	}
	d := &draft{who: who, req: req}
	if in.Seal != nil {
		if d.saved = new(*in.Seal); req.Stack == nil || req.Kind == engine.Adopt || d.saved.Request != requestDigest(*in, req.Stack) {
			return nil, api.Errorf(api.Unsafe, "this is not the request that the plan was made for: its file has been edited, or is from another version of ebb\nNothing was changed.")
		}
	}
	if err := c.gather(ctx, d, adopt.Search.Find); err != nil {
		return nil, err
	}
	var keys []model.GroupKey
	if err := c.read(func() error {
		if !req.Kind.TakesSteps() {
			return c.prepare(d)
		}
		keys = c.concerned(d)
		return nil
	}); err != nil {
		return nil, err
	}
	if req.Kind.TakesSteps() {
		if err := c.refresh(ctx, keys); err != nil {
			return nil, err
		}
		if err := c.readPasswords(ctx, &d.req); err != nil {
			return nil, err
		}
		if err := c.findSource(ctx, in, d); err != nil {
			return nil, err
		}
		var future *forecast.Forecast
		if err := c.read(func() error {
			if err := c.prepare(d); err != nil {
				return err
			}
			future = forecast.New(c.engine, d.edit)
			d.scenes = map[model.GroupKey]*model.Scene{}
			for _, ge := range d.edit.Groups {
				if g := c.engine.Group(ge.After.Key); g != nil && ge.After.Life == model.Alive && d.req.Reconciled[ge.After.Key] == nil {
					d.differences = append(d.differences, differences(g)...)
				}
			}
			for _, key := range d.edit.Scope() {
				d.scenes[key] = future.Scene(key)
			}
			return nil
		}); err != nil {
			return nil, err
		}
		d.outlook = future.Run()
	}
	d.describe()
	if err := c.nameIncluded(ctx, in, d); err != nil {
		return nil, err
	}
	d.warnOfOpenClusters()
	c.warnOfSpec(d)
	err = d.checkOutlook()
	switch {
	case err != nil:
	case !who.trusted():
		d.noteUnasked()
	default:
		err = c.preflight(ctx, d)
	}
	if err == nil && d.saved != nil {
		err = d.checkSteps()
	}
	return d, err
}

// concerned returns the groups to look at before a request is judged. Whether it is refused may
// depend on that look, so a refusal now only means that its target is all that is known.
func (c *Controller) concerned(d *draft) (keys []model.GroupKey) {
	if c.prepare(d) == nil {
		return d.edit.Scope()
	}
	target := d.req.Target
	if d.req.Stack != nil {
		target = d.req.Stack.Name
	}
	t, _ := c.engine.ResolveHost(target, engine.AtAny) // prepare says what is wrong with it
	for _, g := range t.Groups {
		keys = append(keys, g.Group.Key)
	}
	return keys
}

func (c *Controller) prepare(d *draft) (err error) {
	if d.req.Stack != nil {
		c.pinMachines(d.req.Stack)
		d.states = c.stackStates(d.req.Stack.Name)
	}
	if err := cmp.Or(c.checkID(d.req, d.who), c.checkStates(d)); err != nil {
		return err
	}
	if d.edit, err = c.engine.Prepare(d.req); err != nil {
		return err
	}
	if err := d.who.mayTouch(d.edit.Stacks()...); err != nil {
		return err
	}
	d.superseded = d.edit.Superseded()
	return c.checkControllers(d.edit)
}
