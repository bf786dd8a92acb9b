package controller

import (
	"context"
	"os"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/hostcheck"
)

// Check tries the machines of a spec as this controller would reach them.
func (c *Controller) Check(ctx context.Context, file *api.Spec) (*api.Check, error) {
	stack, err := c.readSpec(file)
	if err != nil {
		return nil, err
	}
	check := hostcheck.Check{Stack: stack, Recorded: map[string]model.Roster{}, Catalog: c.config.Catalog, Home: c.config.Env.Home}
	if err := c.read(func() error {
		for _, g := range c.engine.Stack(stack.Name) {
			check.Recorded[g.Group.Key.Name()] = g.Roster
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if len(file.Included) > 0 && file.Machine != c.config.Place.Machine {
		for _, g := range stack.Groups {
			if g.Dir, err = c.driver.Unpack(g.Dir, file.Included); err != nil {
				return nil, err
			}
		}
	}
	check.Settle = c.driver.Settle
	scratch, err := os.MkdirTemp("", "ebb")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	check.Runner = c.runner.Visitor(scratch)
	defer check.Runner.Close()
	return check.Run(ctx), nil
}
