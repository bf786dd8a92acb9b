package driver

import (
	"cmp"
	"context"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// supervise switches the instance's supervisor on or off.
func (j *job) supervise(ctx context.Context) error {
	provider, s, err := j.locate(j.Instance)
	supervisor, ok := provider.(model.Supervisor)
	switch {
	case err != nil || !ok:
		return err
	case j.Op == model.OpUnsupervise:
		return supervisor.Unsupervise(ctx, s)
	}
	if err := j.equip(provider, s); err != nil {
		return err
	}
	var script string
	if guard := j.guardOf(s.Spec); guard != nil {
		if script, err = guard.Guard(ctx, j.cluster(), launch(s)); err != nil {
			return err
		}
	}
	return supervisor.Supervise(ctx, s, script)
}

// guardOf returns the group's flavor if that has a guard. One that cannot be opened fails each call.
func (d *Driver) guardOf(spec *model.GroupSpec) model.RestartGuard {
	if !spec.Flavored() {
		return nil
	}
	flavor, _ := d.flavor(spec.Flavor)
	guard, _ := flavor.(model.RestartGuard)
	return guard
}

// supervisionLimit says why a provider cannot supervise a group's instances, or nothing.
func (d *Driver) supervisionLimit(provider model.Provider, spec *model.GroupSpec) string {
	supervisor, ok := provider.(model.Supervisor)
	if !ok {
		return "the " + spec.Provider.Type + " provider has no supervisor"
	}
	guard := d.guardOf(spec)
	return supervisor.SupervisionLimit(spec, guard != nil && guard.NeedsGuard())
}

// SupervisionLimit says why a group of a stack does not come back with no controller, or nothing.
func (d *Driver) SupervisionLimit(stack *model.StackSpec, name string) string {
	spec := stack.Groups[name]
	provider, err := d.provider(spec.Provider)
	if err != nil || !spec.WantsSupervision() {
		return ""
	}
	if limit := d.supervisionLimit(provider, spec); limit != "" {
		return "only a running controller starts a unit again after a crash or a reboot: " + limit
	}
	return ""
}

// SupervisionCaveat says what that depends on in a group's machines, or nothing.
func (d *Driver) SupervisionCaveat(stack *model.StackSpec, name string) string {
	spec := stack.Groups[name]
	settings, _ := d.catalog.Provider(spec.Provider) // the spec has been read with them
	caveater, ok := settings.(adapter.SupervisionCaveater)
	if !ok || !spec.WantsSupervision() {
		return ""
	}
	if hosts := stack.Groups[spec.Hosts]; hosts != nil {
		return caveater.SupervisionCaveat(cmp.Or(hosts.SSH, &model.SSH{}))
	}
	return caveater.SupervisionCaveat(nil)
}
