package engine

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// destroy marks groups as dying, or one instance as unwanted. The planner does the rest.
func (ed *Edit) destroy(req Request) error {
	if req.Kind == Remove && req.Member != "" {
		return ed.removeMember(req)
	}
	t := Target{Path: "--all", Groups: nil}
	if req.All {
		t.Groups, ed.Target = ed.e.Groups(), t.Path
	} else {
		levels := AtAny
		if req.Kind == Remove {
			levels = AtInstance
		}
		var err error
		if t, err = ed.resolve(req.Target, levels); err != nil {
			return err
		}
	}
	if req.Force {
		ed.Summary = "by force"
	}
	if t.Instance != nil {
		return ed.remove(t.Groups[0], t.Instance, req)
	}
	for _, g := range t.Groups {
		if err := ed.destroyGroup(g, req); err != nil {
			return err
		}
	}
	return nil
}

func (ed *Edit) destroyGroup(g *plan.Group, req Request) error {
	old := g.Group
	switch {
	case old.Spec.Protect:
		return refuseProtected(old)
	case old.Released:
		return living(old)
	}
	for i := 0; i < len(g.Instances) && len(g.Dependants) > 0 && (req.Force || req.DestroyData); i++ {
		if err := checkGuests(g, g.Instances[i]); err != nil {
			return err
		}
	}
	ge := ed.group(g)
	after := ge.After
	if !old.Loading() {
		after.Source = nil
	}
	after.Life, after.Halt, after.Rollout.RolledBack, after.Restore = model.Dying, nil, "", nil
	after.Forced, after.DestroyData = old.Forced || req.Force, old.DestroyData || req.DestroyData
	if old.Paused == model.ByCanary {
		after.Paused = ""
	}
	if old.Life == model.Alive {
		after.Rollout.Prepared, after.Stopped, ge.supersedes = false, false, true
		ed.Grave = append(ed.Grave, "destroy "+string(old.Key))
	} else if after.Forced != old.Forced || after.DestroyData != old.DestroyData {
		ed.Grave = append(ed.Grave, "escalate the destruction of "+string(old.Key))
	}
	ge.changed = true
	for _, host := range g.Instances {
		if req.Force && len(g.Dependants) > 0 {
			ed.releaseGuests(g, host, func(*model.Halt) bool { return true })
		}
	}
	return nil
}

// remove takes one instance away and lowers the size, unless the instance was going anyway.
func (ed *Edit) remove(g *plan.Group, in *model.Instance, req Request) error {
	old := g.Group
	going := in.Phase.Life() != model.Alive || old.Life != model.Alive || in.Asked == model.ForShrink || old.Loading() && in.Number <= old.ClearUpTo ||
		in.Phase == model.Draining && in.Reason == model.ForShrink || len(old.Spec.Names) > 0 && !slices.Contains(old.Spec.Names, in.Name)
	switch {
	case old.Released:
		return living(old)
	case old.Halt != nil && !req.Force && !answersData(old, req) && !repairs(g, in):
		return refuseHalted(g)
	}
	if req.Force || req.DestroyData {
		if err := checkGuests(g, in); err != nil {
			return err
		}
	}
	ge := ed.group(g)
	if repairs(g, in) {
		ge.After.Halt = nil
	}
	if !going && !shrinking(g) {
		spec := *old.Spec
		spec.Size = max(0, spec.Size-1)
		spec.Names = slices.DeleteFunc(slices.Clone(spec.Names), func(name string) bool { return name == in.Name })
		if err := spec.CheckSize(); err != nil && !req.Force {
			return refuse(Unsafe, model.Remedies{model.Ebb("Swap it for a new one", "replace", in.Path())}, "cannot remove %s: %v", in.Path(), err)
		}
		if spec.Size == 0 && spec.Protect {
			return refuseProtected(old)
		}
		ge.After.SetSpec(&spec)
		ge.After.Scaled, ge.After.Rollout.Prepared = true, false
		ed.Summary = fmt.Sprintf("size %d to %d", old.Spec.Size, spec.Size)
	}
	marked := ge.instance(in)
	if in.Phase.Life() == model.Alive {
		marked.Asked = model.ForShrink
	}
	if req.DestroyData {
		ed.giveUpData(g, marked)
	}
	if req.Force {
		ed.force(g, marked)
	}
	return nil
}

// force lets an instance go without its cluster's word. That answers the halts of its group and its guests.
func (ed *Edit) force(g *plan.Group, marked *model.Instance) {
	ed.releaseGuests(g, marked, func(*model.Halt) bool { return true })
	// A new start of its step ends the call that it may be stuck in.
	marked.Forced, marked.StepAt, ed.group(g).After.Halt = true, ed.e.now.Add(1), nil
	ed.Grave = append(ed.Grave, "remove "+marked.Path()+" by force, without draining it or asking its cluster")
}

// answersData reports whether the request gives up the data that a group has halted over.
func answersData(g *model.Group, req Request) bool {
	return req.DestroyData && g.Halt != nil && g.Halt.Kind == model.WaitData
}

// giveUpData lets an instance go with its volumes and with those that it hosts. That answers the
// halts that were about them.
func (ed *Edit) giveUpData(g *plan.Group, marked *model.Instance) {
	if !marked.DestroyData {
		marked.DestroyData = true
		ed.Grave = append(ed.Grave, "delete the data of "+marked.Path())
	}
	overData := func(halt *model.Halt) bool { return halt.Kind == model.WaitData }
	if after := ed.group(g).After; after.Halt != nil && overData(after.Halt) {
		after.Halt = nil
	}
	ed.releaseGuests(g, marked, overData)
}

// releaseGuests clears those halts of a host's guests, at any depth, that an order to the host answers.
func (ed *Edit) releaseGuests(g *plan.Group, host *model.Instance, answered func(*model.Halt) bool) {
	for guest, guests := range g.GuestsOf(host) {
		if halt := guests.Group.Halt; halt != nil && answered(halt) {
			ge := ed.group(guests)
			ge.After.Halt, ge.changed = nil, true
		}
		ed.releaseGuests(guests, guest, answered)
	}
}

// shrinking reports whether the group has yet to choose a leaver for a shrink, so that a named one
// takes that place.
func shrinking(g *plan.Group) bool {
	staying := 0
	for _, in := range g.Instances {
		leaving := in.Phase == model.Draining && in.Mode != model.Undo
		if in.Phase.Life() == model.Alive && in.Asked != model.ForShrink && !leaving && in.Reached == model.Served {
			staying++
		}
	}
	size, good := g.Group.Spec.Size, g.Group.Good
	return staying > size && (good == nil || good.Size > size)
}

// checkGuests refuses to let force or the loss of data reach a protected group through its host.
func checkGuests(g *plan.Group, host *model.Instance) error {
	for guest, guests := range g.GuestsOf(host) {
		if guests.Group.Spec.Protect {
			return errorf(Unsafe, "%s runs on %s, and %v", guest.Path(), host.Name, refuseProtected(guests.Group))
		}
		if err := checkGuests(guests, guest); err != nil {
			return err
		}
	}
	return nil
}

// removeMember orders a member that is not an instance out of the group's cluster.
func (ed *Edit) removeMember(req Request) error {
	t, err := ed.resolve(req.Target, AtGroup)
	if err != nil {
		return err
	}
	g := t.Groups[0]
	if err := living(g.Group); err != nil {
		return err
	}
	strays := g.Facts.View.Strays
	i := slices.IndexFunc(strays, func(s model.Stray) bool { return s.ID == req.Member })
	switch {
	case req.Force || req.DestroyData:
		return errorf(Invalid, "--member takes neither --force nor --destroy-data")
	case g.Group.Stopped:
		return refuse(Unsafe, model.Remedies{model.Ebb("Start it", "start", t.Path)}, "%s is stopped, and only a running cluster can remove a member", t.Path)
	case i < 0:
		return errorf(NotFound, "the cluster of %s has no member %q without a record; `ebb why %[1]s` lists them", t.Path, req.Member)
	}
	ge := ed.group(g)
	ge.After.RemoveMember, ge.After.Halt, ge.changed = req.Member, nil, true
	ed.Summary = "member " + req.Member
	ed.Grave = append(ed.Grave, fmt.Sprintf("remove member %s (%s) from the cluster of %s", req.Member, strays[i].Detail, t.Path))
	return nil
}

func (ed *Edit) release(req Request) error {
	t, err := ed.resolve(req.Target, AtStack|AtGroup)
	if err != nil {
		return err
	}
	for _, g := range t.Groups {
		ge := ed.group(g)
		ge.After.Released, ge.changed, ge.supersedes = true, true, true
		ed.Grave = append(ed.Grave, fmt.Sprintf("forget %s, and leave its %s and their volumes as they are", g.Group.Key, model.Count(len(g.Instances), "instance")))
		if validFor := g.Group.Spec.Traits.Access.ValidFor; validFor > 0 {
			ed.Grave = append(ed.Grave, fmt.Sprintf("let the certificates of %s expire within %s, unless it is adopted again in this home", g.Group.Key, validFor))
		}
		for _, in := range g.Instances {
			if in.Phase != model.Serving && in.Phase != model.Stopped {
				ed.Notes = append(ed.Notes, fmt.Sprintf("%s (ID %s) is left half-way: it is %s", in.Path(), in.ID, in.Phase))
			}
		}
	}
	return nil
}
