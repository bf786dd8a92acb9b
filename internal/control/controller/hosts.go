package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Hosts lists the machines that a target is or runs on, each with its guests of all stacks.
func (c *Controller) Hosts(ctx context.Context, text string) (*api.Hosts, error) {
	if err := c.awaitFirstLook(ctx, ""); err != nil {
		return nil, err
	}
	list := &api.Hosts{Hosts: []api.Host{}}
	return list, c.read(func() error {
		t, err := c.target(text)
		if err != nil {
			t, err = c.engine.ResolveHost(text, engine.AtAny)
		}
		listed := map[string]bool{}
		for _, g := range c.engine.Groups() {
			named := slices.Contains(t.Groups, g)
			if !engine.IsHosts(g) || !named && !slices.ContainsFunc(t.Groups, func(guests *plan.Group) bool { return guests.RunsOn(g) }) {
				continue
			}
			for _, in := range g.Instances {
				if in.Phase != model.Cleaning && !listed[in.ID] && (t.Instance == nil || in == t.Instance || in.ID == t.Instance.Host) {
					list.Hosts = append(list.Hosts, c.hostView(g, in, listed, text))
				}
			}
			if t.Instance == nil {
				list.Hosts = append(list.Hosts, spares(g, listed)...)
			}
		}
		return err
	})
}

// hostView describes a machine, and adds each of its records to listed.
func (c *Controller) hostView(g *plan.Group, in *model.Instance, listed map[string]bool, target string) api.Host {
	own := instanceView(c.current(g), in, "")
	view := api.Host{Name: in.Path(), Group: in.Group, Address: in.Address, Zone: in.Zone, Phase: in.Phase, Health: own.Health, Detail: own.Detail, Guests: []api.Guest{}}
	add := func(g *plan.Group, in *model.Instance) {
		listed[in.ID], listed[in.Address] = true, true
		view.Cordoned, view.Maintenance = view.Cordoned || in.Cordoned, view.Maintenance || in.InMaintenance()
		for guest, guests := range g.GuestsOf(in) {
			if guest.Phase != model.Cleaning && visible(target, guest.Group) {
				view.Guests = append(view.Guests, api.Guest{Name: guest.Path(), Phase: guest.Phase, Health: instanceView(c.current(guests), guest, "").Health})
			}
		}
	}
	add(g, in)
	for twin, other := range g.Twins(in) {
		if add(other, twin); visible(target, twin.Group) {
			view.Also = append(view.Also, twin.Path())
		}
	}
	return view
}

// spares returns the machines of an inventory that no stack uses.
func spares(g *plan.Group, listed map[string]bool) (hosts []api.Host) {
	for _, m := range g.Group.Spec.Traits.Pool {
		used := listed[m.Address]
		for range g.Twins(&model.Instance{Machine: m}) {
			used = true
		}
		if listed[m.Address] = true; !used {
			spare := api.Host{Group: g.Group.Key, Address: m.Address, Zone: m.Zone, Spare: true, Health: "unknown", Guests: []api.Guest{}}
			if slices.Contains(g.Group.LostMachines, m.Address) {
				spare.Detail = "it was given up by force, so it is used last; drop it from the inventory unless it is back"
			}
			hosts = append(hosts, spare)
		}
	}
	return hosts
}

// warnOfOwnMachine says in the plan if a command is to run on the controller's own machine.
func (c *Controller) warnOfOwnMachine(ctx context.Context, d *draft) {
	for _, ge := range d.edit.Groups {
		scene := d.scenes[ge.After.Key]
		if d.req.Kind != engine.Maintain || len(d.req.Command) == 0 || scene == nil {
			continue
		}
		due := slices.DeleteFunc(slices.Clone(scene.Instances), func(in *model.Instance) bool { return in.Maintenance == nil })
		for some := range slices.Chunk(due, maxAsked) {
			warnings := layout.Each(some, func(in *model.Instance) string {
				if own, _ := c.driver.IsOwnMachine(ctx, scene, in); !own { // one that does not answer is not this one
					return ""
				}
				return fmt.Sprintf("the controller runs on %s. If the command reboots it, its guests stay stopped until a controller runs again: ebb wait %s", in.Path(), in.Group)
			})
			if warning := cmp.Or(warnings...); warning != "" {
				d.plan.Warnings = append(d.plan.Warnings, warning)
			}
		}
	}
}
