package controller

import (
	"context"
	"errors"
	"time"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/engine"
)

// adoptPatience bounds the look for what runs without a record, and its taking over.
const adoptPatience = 10 * time.Minute

// gather gives an adoption the records of what it takes over. how is Search.Find for a plan, and
// Search.Take just before the records are stored.
func (c *Controller) gather(ctx context.Context, d *draft, how func(adopt.Search, context.Context) (*adopt.Result, error)) error {
	if d.req.Kind != engine.Adopt {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, adoptPatience)
	defer cancel()
	defer context.AfterFunc(c.calls.ctx, cancel)()
	if !c.config.Term.Certain() {
		return api.Errorf(api.Unavailable, "this controller no longer leads")
	}
	search, err := c.search(d.req.Stack)
	if err != nil {
		return err
	}
	result, err := how(search, ctx)
	if refusal := (*adopt.Refusal)(nil); errors.As(err, &refusal) {
		return api.Errorf(api.Unsafe, "%v", err)
	} else if err != nil {
		return err
	}
	d.req.Found, d.found = map[string]engine.Adoption{}, result.Notes
	for _, g := range result.Groups {
		d.req.Found[g.Group.Key.Name()] = engine.Adoption{ClusterID: g.Group.ClusterID, Instances: g.Instances, Volumes: g.Volumes()}
	}
	return nil
}
