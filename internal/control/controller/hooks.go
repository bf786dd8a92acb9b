package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// RunHook runs a hook for an instance, outside of any change. One that may change something must be
// agreed to, is recorded first, and is refused while the instance has a step of its own under way.
func (c *Controller) RunHook(ctx context.Context, req *api.HookRequest, by string) (*model.HookRun, error) {
	if err := c.awaitFirstLook(ctx, req.Target); err != nil {
		return nil, err
	}
	var scene *model.Scene
	var in *model.Instance
	if err := c.read(func() error {
		t, err := c.engine.Resolve(req.Target, engine.AtInstance)
		if err == nil {
			scene, in = t.Groups[0].Scene(), t.Instance
		}
		return err
	}); err != nil {
		return nil, err
	}
	op, hooks := model.Op(req.Hook), c.driver.Hooks(scene.Group.Spec)
	switch {
	case len(hooks) == 0:
		return nil, api.Errorf(api.Invalid, "%s has no hooks that can be run by hand", in.Group)
	case !slices.Contains(hooks, op):
		return nil, api.Errorf(api.Invalid, "%s has no hook %.80q that can be run by hand; it has %s", in.Group, req.Hook, strings.Trim(fmt.Sprint(hooks), "[]"))
	case !op.Changes():
	case in.Phase != model.Serving && in.Phase != model.Stopped && scene.Group.Halt == nil && scene.Group.Paused == "":
		return nil, api.Errorf(api.Unsafe, "%s is %s, and ebb runs its hooks. Pause it first: ebb pause %s", in.Path(), in.Phase, in.Group)
	case !req.Yes:
		return nil, api.Errorf(api.Unconfirmed, "this runs the real %s hook for %s, with none of the checks of a change, and ebb does not undo it", op, in.Path())
	default:
		c.Note(ctx, fmt.Sprintf("%s runs the %s hook for %s by hand", by, op, in.Path()))
		defer c.inbox.post(func() { c.engine.Hint(in.Group) })
	}
	return c.driver.RunHook(ctx, scene, in, op)
}

// warnOfSpec adds the warnings of the spec's reader, and of flavors whose settings change.
func (c *Controller) warnOfSpec(d *draft) {
	if d.req.Stack == nil {
		return
	}
	d.plan.Warnings = append(d.plan.Warnings, d.req.Stack.Warnings...)
	for _, ge := range d.edit.Groups {
		if ge.Before == nil || ge.Before.Spec.Flavor.Type != ge.After.Spec.Flavor.Type {
			continue
		}
		settings, _ := c.config.Catalog.Flavor(ge.After.Spec.Flavor) // it may have none
		if warner, ok := settings.(adapter.ChangeWarner); ok {
			for _, text := range warner.WarnOfChange(ge.Before.Spec.Flavor.Settings) {
				d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf("%s: %s", ge.After.Key, text))
			}
		}
	}
}
