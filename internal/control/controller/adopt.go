package controller

import (
	"context"
	"errors"
	"time"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// adoptTimeout bounds the look for what runs without a record, and its taking over.
const adoptTimeout = 10 * time.Minute

// gather gives an adoption the records of what it takes over. how is Search.Find for a plan, and
// Search.Take just before the records are stored.
func (c *Controller) gather(ctx context.Context, d *draft, how func(adopt.Search, context.Context) (*adopt.Result, error)) error {
	if d.req.Kind != engine.Adopt {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	defer context.AfterFunc(c.calls.ctx, cancel)()
	if !c.config.Term.Certain() {
		return api.Errorf(api.Unavailable, "this controller no longer leads")
	}
	search, err := c.adoption(ctx, d.req)
	if err != nil {
		return err
	}
	result, err := how(search, ctx)
	if refusal := (*adopt.Refusal)(nil); errors.As(err, &refusal) {
		return api.Errorf(api.Unsafe, "%v", err)
	} else if err != nil {
		return err
	}
	d.req.Found, d.req.Reconciled, d.found = map[string]engine.Adoption{}, result.Reconciled, result.Notes
	for _, g := range result.Groups {
		d.req.Found[g.Group.Key.Name()] = engine.Adoption{ClusterID: g.Group.ClusterID, Instances: g.Instances, Volumes: g.Volumes()}
	}
	return nil
}

// adoption returns the search that a request asks for, after a fresh look at its recorded groups.
func (c *Controller) adoption(ctx context.Context, req engine.Request) (search adopt.Search, err error) {
	search = adopt.Search{World: c.driver, Stack: req.Stack, Lost: map[string]bool{}, Credentials: req.Inherited}
	var keys []model.GroupKey
	if err = c.read(func() (err error) {
		keys, err = c.engine.ToReconcile(req)
		return err
	}); err != nil {
		return search, err
	}
	stack := ""
	if req.Stack != nil {
		stack = req.Stack.Name
	}
	for _, key := range keys {
		stack, search.Reconcile = key.Stack(), append(search.Reconcile, key.Name())
	}
	if err := c.refresh(ctx, keys); err != nil {
		return search, err
	}
	err = c.read(func() error {
		search.Now = c.engine.Now()
		for _, g := range c.engine.Stack(stack) {
			search.Managed = append(search.Managed, g.Roster)
			for _, in := range g.Instances {
				if fact := g.Facts.Of(in.ID); fact.Presence == model.Missing && fact.Dead {
					search.Lost[in.ID] = true
				}
			}
		}
		return nil
	})
	return search, err
}

// checkPurge refuses to order the deletion of a volume that its provider knows to be in use or
// protected. Any other trouble shows when the deletion is tried, which checks again.
func (c *Controller) checkPurge(ctx context.Context, req engine.Request) error {
	var v *model.Volume
	if err := c.read(func() error {
		v = c.engine.Volumes().Get(req.Target)
		return nil
	}); err != nil || v == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if refusal, refused := errors.AsType[*model.RefusedError](c.driver.CanDeleteVolume(ctx, *v)); refused {
		return api.Errorf(api.Unsafe, "%v\nNothing was changed.", refusal)
	}
	return nil
}
