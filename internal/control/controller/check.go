package controller

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/hostcheck"
)

// Check tries the machines of a spec as this controller would reach them.
func (c *Controller) Check(ctx context.Context, file *api.Spec, who Caller) (*api.Check, error) {
	stack, err := c.readSpec(file, who)
	if err == nil {
		err = who.mayTouch(stack.Name)
	}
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
	result := check.Run(ctx)
	result.Notes = append(result.Notes, supervisionNotes(stack, c.driver.SupervisionLimit)...)
	return result, nil
}

// noteSupervision says in the plan of a spec what its groups need in order to come back with no controller.
func (c *Controller) noteSupervision(d *draft) {
	if d.req.Stack == nil || !d.plan.Changes {
		return
	}
	caveat := func(stack *model.StackSpec, name string) string {
		if scene := d.scenes[model.KeyOf(stack.Name, name)]; scene == nil || len(scene.Instances) > 0 {
			return "" // its listing has said how it is
		}
		return c.driver.SupervisionCaveat(stack, name)
	}
	d.plan.Notes = slices.Concat(d.plan.Notes, supervisionNotes(d.req.Stack, c.driver.SupervisionLimit), supervisionNotes(d.req.Stack, caveat))
}

// supervisionNotes says which groups of a stack may not come back with no controller, with one note
// for all that have the same reason.
func supervisionNotes(stack *model.StackSpec, reasonOf func(*model.StackSpec, string) string) (notes []string) {
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(stack.Groups)) {
		if reason := reasonOf(stack, name); reason != "" {
			names[reason] = append(names[reason], name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		groups := names[reason]
		if len(groups) > maxDifferences {
			groups = append(groups[:maxDifferences], "and "+model.Count(len(groups)-maxDifferences, "more group"))
		}
		notes = append(notes, "in "+strings.Join(groups, ", ")+", "+reason)
	}
	return notes
}
