package engine

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// IsHosts reports whether a group's instances are machines that others can run on.
func IsHosts(g *plan.Group) bool {
	spec := g.Group.Spec
	return spec.Traits.Borrowed || spec.SSH != nil || slices.ContainsFunc(g.Dependants, func(other *plan.Group) bool { return other.RunsOn(g) })
}

// ResolveHost is Resolve, and also takes the address of a host.
func (e *Engine) ResolveHost(text string, levels Level) (Target, error) {
	t, err := e.Resolve(text, levels)
	stack, text := CutLimit(text)
	groups := e.Groups()
	if stack != "" {
		groups = e.Stack(stack)
	}
	for _, g := range groups {
		i := slices.IndexFunc(g.Instances, func(in *model.Instance) bool { return in.Address == text && in.Phase.Life() == model.Alive })
		if err != nil && i >= 0 && IsHosts(g) && !g.Group.Spec.Traits.RunsUnits {
			return instanceTarget(g, g.Instances[i].ID)[0], nil
		}
	}
	for _, g := range groups {
		if err != nil && inPool(g, text) {
			return t, errSpare(g, text)
		}
	}
	return t, err
}

func inPool(g *plan.Group, address string) bool {
	return slices.ContainsFunc(g.Group.Spec.Traits.Pool, func(m model.Machine) bool { return m.Address == address })
}

func errSpare(g *plan.Group, address string) error {
	return errorf(Invalid, "%s is a spare of %s, with nothing of ebb's on it. A larger size, or the replacement of a host, takes it into use", address, g.Group.Key)
}

// resolveHosts returns the living hosts that a request names.
func (ed *Edit) resolveHosts(req Request, levels Level) (*plan.Group, []*model.Instance, error) {
	t, err := ed.e.ResolveHost(req.Target, levels)
	if err != nil {
		return nil, nil, err
	}
	ed.Target = t.Path
	g := t.Groups[0]
	switch {
	case !IsHosts(g) && (req.Kind != Maintain || !g.Group.Spec.Traits.MakesMachines()):
		return nil, nil, errorf(Invalid, "%s is not a host; `ebb hosts` lists them", t.Path)
	case t.Instance == nil:
		return g, slices.DeleteFunc(slices.Clone(g.Instances), func(in *model.Instance) bool { return in.Phase.Life() != model.Alive }), living(g.Group)
	case t.Instance.Phase.Life() != model.Alive:
		return nil, nil, errorf(Unsafe, "%s is being removed", t.Path)
	}
	return g, []*model.Instance{t.Instance}, living(g.Group)
}

// eachRecord visits a host, and the records that other inventories have of its machine.
func eachRecord(g *plan.Group, host *model.Instance, visit func(*plan.Group, *model.Instance)) {
	visit(g, host)
	for twin, other := range g.Twins(host) {
		if !other.Group.Released {
			visit(other, twin)
		}
	}
}

// cordon closes a machine to new guests, or opens it again.
func (ed *Edit) cordon(req Request) error {
	g, hosts, err := ed.resolveHosts(req, AtInstance)
	if err != nil {
		return err
	}
	ed.instant = true
	eachRecord(g, hosts[0], func(g *plan.Group, in *model.Instance) {
		if ge := ed.group(g); in.Cordoned != (req.Kind == Cordon) {
			ge.instance(in).Cordoned = req.Kind == Cordon
		}
	})
	return nil
}

// maintain takes hosts into maintenance, or out of it.
func (ed *Edit) maintain(req Request) error {
	g, hosts, err := ed.resolveHosts(req, AtInstance|AtGroup)
	switch {
	case err != nil:
		return err
	case ed.Target == string(g.Group.Key) && !req.Done && len(req.Command) == 0:
		return errorf(Invalid, "name one instance of %s, or give a command to run on each in turn: ebb maintain %[1]s -- CMD", ed.Target)
	case req.Done && len(req.Command) > 0:
		return errorf(Invalid, "--done takes no command")
	case req.Done && len(hosts) == 1 && hosts[0].InMaintenance() && (hosts[0].Asked == model.ForShrink || hosts[0].Asked == model.ForReplace):
		return refuse(Unsafe, model.Remedies{model.Ebb("See what its removal waits for", "why", string(g.Group.Key))},
			"%s is to be removed, which has taken the place of its maintenance", hosts[0].Path())
	case req.Done:
		ed.endMaintenance(g, hosts)
		return nil
	case g.Group.Stopped:
		return refuse(Unsafe, model.Remedies{model.Ebb("Start it", "start", string(g.Group.Key))}, "%s is stopped", g.Group.Key)
	}
	var order *model.Maintenance
	if len(req.Command) > 0 {
		id := ed.e.peek()
		order = &model.Maintenance{ID: hex.EncodeToString(id[:model.IDLength/2]), Command: req.Command}
		ed.Summary = "run " + strings.TrimPrefix(model.Remedy{Command: req.Command}.String(), ": ")
	}
	ed.group(g)
	for _, host := range hosts {
		if err := ed.beginMaintenance(g, host, order); err != nil {
			return err
		}
	}
	return nil
}

func (ed *Edit) beginMaintenance(g *plan.Group, host *model.Instance, order *model.Maintenance) (err error) {
	var held *model.Instance
	eachRecord(g, host, func(g *plan.Group, in *model.Instance) {
		if ed.group(g); err == nil {
			err = changeable(g)
		}
		if in.Asked == model.ForMaintain {
			held = in
		}
	})
	switch fact := g.Facts.Of(host.ID); {
	case err != nil:
		return err
	case held != nil && held.Maintenance != nil:
		return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", string(held.Group)), model.Ebb("Call it off", "maintain", string(held.Group), "--done")},
			"a command is yet to run on %s", held.Path())
	case held != nil:
		ed.Notes = append(ed.Notes, held.Path()+" is in maintenance already, and is left as it is")
		return nil
	case host.Asked != "" || host.Phase != model.Serving:
		return refuse(Unsafe, model.Remedies{model.Ebb("See why", "why", host.Path())}, "%s is not in service, or has another change to take", host.Path())
	case !g.Group.Unobservable() && fact.Health != facts.Healthy:
		return errorf(Unsafe, "%s is not healthy, so its guests could not be stopped safely: %s", host.Path(), fact.Detail)
	}
	eachRecord(g, host, func(g *plan.Group, in *model.Instance) {
		if err == nil {
			err = checkGuestsStop(g, in)
		}
	})
	ge := ed.group(g)
	marked := ge.instance(host)
	marked.Asked, marked.Maintenance, ge.After.Rollout.Prepared = model.ForMaintain, order, false
	return err
}

// checkGuestsStop refuses a host with a guest, at any depth, that cannot be stopped and started again.
func checkGuestsStop(g *plan.Group, host *model.Instance) error {
	for guest, guests := range g.GuestsOf(host) {
		switch site := guests.Group.SiteOf(guest); {
		case guest.Phase.Life() != model.Alive || guest.Phase == model.Stopped:
		case !site.CanRestart():
			return errorf(Unsafe, "%s runs on %s, and provider %s cannot stop and start it; move it first", guest.Path(), host.Name, site.Provider.Type)
		case guests.Group.Halt != nil:
			return refuseHalted(guests)
		case guests.Group.Paused != "":
			return refuse(Unsafe, model.Remedies{model.Ebb("Resume it", "resume", string(guest.Group))}, "%s runs on %s, and its group is paused", guest.Path(), host.Name)
		}
		if err := checkGuestsStop(guests, guest); err != nil {
			return err
		}
	}
	return nil
}

// endMaintenance brings hosts back, and drops the commands that are yet to run on them. That answers a
// halt over one of them.
func (ed *Edit) endMaintenance(g *plan.Group, hosts []*model.Instance) {
	ed.Summary = "done"
	ed.group(g)
	for _, host := range hosts {
		eachRecord(g, host, func(g *plan.Group, in *model.Instance) {
			ge := ed.group(g)
			if in.Asked != model.ForMaintain {
				return
			}
			marked := ge.instance(in)
			marked.Asked, marked.Maintenance = "", nil
			if halt := g.Group.Halt; halt != nil && halt.Subject == in.Name {
				ge.After.Halt = nil
			} else if in.Step == model.OpMaintain {
				ed.Notes = append(ed.Notes, "the command on "+in.Path()+" is not stopped, and may still run when the guests start")
			}
		})
	}
}

// retryMaintenance has a command that failed run again.
func retryMaintenance(g *plan.Group, ge *GroupEdit) {
	for _, in := range g.Instances {
		if in.Step == model.OpMaintain && in.Maintenance != nil && g.Group.Halt != nil {
			again := *in.Maintenance
			again.Attempt++
			ge.instance(in).Maintenance = &again
		}
	}
}

// checkMaintenance refuses to stop or restart a host that is in maintenance, which counts as off and is not,
// and to start a guest that only the maintenance keeps off.
func checkMaintenance(g *plan.Group, only *model.Instance, kind Kind) error {
	if kind == Start && only != nil && only.Asked != model.ForStop && !g.Group.Stopped {
		if host := g.MaintainedHost(only); host != nil && host.Maintenance == nil {
			return refuse(Unsafe, model.Remedies{model.Ebb("End that", "maintain", host.Path(), "--done")}, "%s is off for the maintenance of %s", only.Path(), host.Name)
		}
	}
	for _, in := range g.Instances {
		if (in.Asked == model.ForMaintain || in.InMaintenance()) && (kind == Stop && only == nil || only == in && kind != Replace) {
			return refuse(Unsafe, model.Remedies{model.Ebb("End that", "maintain", in.Path(), "--done")}, "%s is in maintenance", in.Path())
		}
	}
	return nil
}

// replaceLost swaps one instance, or each of a group, that is lost. Force takes it out, and the size stays.
func (ed *Edit) replaceLost(g *plan.Group, only *model.Instance, req Request) error {
	if err := living(g.Group); err != nil {
		return err
	}
	spec := g.Group.Spec
	for _, in := range g.Instances {
		switch {
		case only != nil && in != only, only == nil && (!g.Lost(in) || in.Phase.Life() != model.Alive):
			continue
		case in.Phase.Life() == model.Alive && !g.Lost(in):
			return refuse(Unsafe, model.Remedies{model.Ebb("Replace it safely", "replace", in.Path())}, "%s is not known to be dead, so force would lose what a drain keeps", in.Path())
		case in.Asked == model.ForShrink:
			return refuse(Unsafe, model.Remedies{model.Ebb("Finish that by force", "remove", in.Path(), "--force")}, "%s is being removed", in.Path())
		case req.DestroyData && spec.Protect:
			return refuseProtected(g.Group)
		}
		if err := checkGuests(g, in); err != nil {
			return err
		}
		ge := ed.group(g)
		marked := ge.instance(in)
		if in.Phase.Life() == model.Alive {
			marked.Asked = model.ForReplace
		}
		if spec.Traits.Borrowed && len(spec.Traits.Pool) < spec.Size+len(ge.instances) {
			add := "Add one to provider.machines, run `ebb apply --resume --detach`, and then this command again."
			return refuse(Unsafe, model.Remedies{model.Advice(add), model.Ebb("Or do without it", "remove", in.Path(), "--force")},
				"the inventory of %s has no spare machine to take the place of %s", g.Group.Key, in.Name)
		}
		if req.DestroyData {
			ed.giveUpData(g, marked)
		}
		ed.force(g, marked)
		for twin := range g.Twins(in) {
			ed.Notes = append(ed.Notes, fmt.Sprintf("%s is the same machine, and is left as it is; to swap it too: ebb replace %[1]s --force", twin.Path()))
		}
	}
	return nil
}

// placeOnto has the replacement of an instance made on the host that a person names, or for a machine of
// an inventory, has the spare at that address take its place.
func (ed *Edit) placeOnto(g *plan.Group, in *model.Instance, to string) error {
	spec, hosts, place := g.Group.Spec, g.Hosts(), to
	there := func(other *model.Instance) bool {
		return !other.Phase.Departed() && (other.Host == place || spec.Traits.Borrowed && other.Address == place)
	}
	if hosts != nil {
		i := slices.IndexFunc(hosts.Instances, func(host *model.Instance) bool {
			return host.Phase.Life() == model.Alive && (host.Address == to || strings.HasSuffix("/"+host.Path(), "/"+to))
		})
		if i < 0 && inPool(hosts, to) {
			return errSpare(hosts, to)
		} else if i < 0 {
			return errorf(NotFound, "%s has no host %q; `ebb hosts %[1]s` lists them", hosts.Group.Key, to)
		}
		place = hosts.Instances[i].ID
		if !slices.Contains(g.OpenHosts(), hosts.Instances[i]) {
			return errorf(Unsafe, "%s takes no new guest: it is cordoned, in maintenance, not healthy or going; see `ebb hosts %s`", to, hosts.Group.Key)
		}
	}
	switch taken := slices.IndexFunc(g.Instances, there); {
	case hosts == nil && !spec.Traits.Borrowed:
		return errorf(Invalid, "%s has no `hosts`, so there is no other place for %s", g.Group.Key, in.Name)
	case hosts == nil && !inPool(g, to):
		return errorf(NotFound, "the inventory of %s has no machine %q", g.Group.Key, to)
	case there(in):
		return errorf(Invalid, "%s is on %s already", in.Path(), to)
	case taken >= 0 && (spec.Traits.Exclusive || spec.Traits.Borrowed):
		return errorf(Unsafe, "%s is on %s, which has room for only one instance of %s", g.Instances[taken].Name, to, g.Group.Key)
	case taken >= 0 && spec.Flavored():
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s is on %s too, so the loss of that host would take both members", g.Instances[taken].Name, to))
	}
	ed.group(g).After.Rollout.Onto, ed.Summary = model.Onto{Place: place, After: g.Group.Numbered}, "to "+to
	return nil
}

// shares reports whether two groups are inventories that have a machine in common.
func shares(a, b *model.Group) bool {
	if !a.Spec.Traits.Borrowed || !b.Spec.Traits.Borrowed {
		return false
	}
	addresses := map[string]bool{}
	for _, m := range a.Spec.Traits.Pool {
		addresses[m.Address] = true
	}
	return slices.ContainsFunc(b.Spec.Traits.Pool, func(m model.Machine) bool { return addresses[m.Address] })
}
