package engine

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/model"
	"example.com/ebb/internal/plan"
)

// destroy marks groups as dying, or one instance as unwanted. The planner does the rest.
func (ed *Edit) destroy(req Request) error {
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
	ge := ed.group(g)
	after := ge.After
	after.Life, after.Halt, after.RolledBack, after.Restore = model.Dying, nil, "", nil
	after.Forced, after.DestroyData = old.Forced || req.Force, old.DestroyData || req.DestroyData
	if old.Paused == model.ByCanary {
		after.Paused = ""
	}
	if old.Life == model.Alive {
		after.Prepared, after.Stopped, ge.supersedes = false, false, true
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
	going := in.Phase.Life() != model.Alive || old.Life != model.Alive || in.Asked == model.ForShrink ||
		in.Phase == model.Draining && in.Reason == model.ForShrink || len(old.Spec.Names) > 0 && !slices.Contains(old.Spec.Names, in.Name)
	switch {
	case old.Released:
		return living(old)
	case old.Halt != nil && !req.Force && !answersData(old, req):
		return refuseHalted(old)
	}
	if req.Force || req.DestroyData {
		if err := ed.checkGuests(g, in); err != nil {
			return err
		}
	}
	ge := ed.group(g)
	if !going && !shrinking(g) {
		spec := *old.Spec
		spec.Size = max(0, spec.Size-1)
		spec.Names = slices.DeleteFunc(slices.Clone(spec.Names), func(name string) bool { return name == in.Name })
		if err := spec.CheckSize(); err != nil && !req.Force {
			return errorf(Unsafe, "cannot remove %s: %v; to swap it for a new one: ebb replace %s", in.Path(), err, in.Path())
		}
		if spec.Size == 0 && spec.Protect {
			return refuseProtected(old)
		}
		plan.SetSpec(ge.After, &spec)
		ge.After.Scaled, ge.After.Prepared = true, false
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
		ed.releaseGuests(g, in, func(*model.Halt) bool { return true })
		// A new start of its step ends the call that it may be stuck in.
		marked.Forced, marked.StepAt, ge.After.Halt = true, ed.e.now.Add(1), nil
		ed.Grave = append(ed.Grave, "remove "+in.Path()+" by force, without draining it or asking its cluster")
	}
	return nil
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
	for _, other := range g.Dependants {
		for _, guest := range other.Instances {
			if guest.Host != host.ID {
				continue
			}
			if halt := other.Group.Halt; halt != nil && answered(halt) {
				ge := ed.group(other)
				ge.After.Halt, ge.changed = nil, true
			}
			ed.releaseGuests(other, guest, answered)
		}
	}
}

// shrinking reports whether the group has yet to choose a leaver for a shrink, so that a named one
// takes that place.
func shrinking(g *plan.Group) bool {
	staying := 0
	for _, in := range g.Instances {
		leaving := in.Phase == model.Draining && !in.Undo
		if in.Phase.Life() == model.Alive && in.Asked != model.ForShrink && !leaving && in.Reached == model.Served {
			staying++
		}
	}
	size, good := g.Group.Spec.Size, g.Group.Good
	return staying > size && (good == nil || good.Size > size)
}

// checkGuests refuses to let force or the loss of data reach a protected group through its host.
func (ed *Edit) checkGuests(g *plan.Group, host *model.Instance) error {
	for _, other := range g.Dependants {
		for _, guest := range other.Instances {
			if guest.Host != host.ID {
				continue
			}
			if other.Group.Spec.Protect {
				return errorf(Unsafe, "%s runs on %s, and %v", guest.Path(), host.Name, refuseProtected(other.Group))
			}
			if err := ed.checkGuests(other, guest); err != nil {
				return err
			}
		}
	}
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
		for _, in := range g.Instances {
			if in.Phase != model.Serving && in.Phase != model.Stopped {
				ed.Notes = append(ed.Notes, fmt.Sprintf("%s (ID %s) is left half-way: it is %s", in.Path(), in.ID, in.Phase))
			}
		}
	}
	return nil
}

func (ed *Edit) volume(req Request) error {
	stored := ed.e.volumes.Get(req.Target)
	switch {
	case stored == nil:
		return errorf(NotFound, "there is no volume %q; `ebb volumes` lists them", req.Target)
	case stored.State == model.Attached:
		return errorf(Unsafe, "volume %s is attached to %s/%s", stored.ID, stored.Group, stored.Owner)
	case req.Kind == RestoreVolume:
		return ed.restore(stored)
	}
	g := ed.e.groups[stored.Group]
	if g != nil && slices.Contains(g.Group.Restore, stored.ID) {
		return errorf(Unsafe, "volume %s is being restored", stored.ID)
	}
	ed.instant = true
	for _, v := range ed.e.volumes.OfGroup(stored.Group) {
		if v.ID == stored.ID || ed.within(v, stored) {
			doomed := *v
			doomed.State, doomed.Since, doomed.Forced = model.Deleting, ed.e.now, v.Forced || req.Force
			ed.volumes = append(ed.volumes, &doomed)
			ed.Grave = append(ed.Grave, fmt.Sprintf("delete volume %s (%s of %s/%s)", v.ID, v.Name, v.Group, v.Owner))
		}
	}
	return nil
}

// within reports whether v lies inside outer, at any depth.
func (ed *Edit) within(v, outer *model.Volume) bool {
	for v != nil && v.Within != "" {
		if v.Within == outer.ID {
			return true
		}
		v = ed.e.volumes.Get(v.Within)
	}
	return false
}

// restore grows the volume's group by one instance, which takes all that its last owner left.
func (ed *Edit) restore(v *model.Volume) error {
	g := ed.e.groups[v.Group]
	switch {
	case v.State == model.Deleting:
		return errorf(Unsafe, "volume %s is being deleted", v.ID)
	case g == nil:
		return errorf(Unsafe, "volume %s belongs to %s, which does not exist; apply its spec with size 0 first", v.ID, v.Group)
	}
	if err := changeable(g.Group); err != nil {
		return err
	}
	spec := *g.Group.Spec
	_, wanted := spec.Volumes[v.Name]
	hosts := ed.e.groups[v.Group.Sibling(spec.Hosts)]
	switch {
	case !wanted || spec.Provider.Type != v.Provider.Type || (v.Host == nil) != (spec.Hosts == ""):
		return errorf(Unsafe, "%s no longer has a volume %s in the place where %s is", v.Group, v.Name, v.ID)
	case spec.Flavored():
		return errorf(Unsafe, "a member that has left a %s cluster cannot rejoin with its old data; recover it from %s with %s's own tools", spec.Flavor.Type, v.Path, spec.Flavor.Type)
	case v.Host != nil && (hosts == nil || hosts.Find(v.Host.ID) == nil):
		return errorf(Unsafe, "volume %s is on %s, which is no longer a host of %s", v.ID, v.Host.Name, v.Group)
	case len(g.Group.Restore) > 0:
		return errorf(Unsafe, "%s is restoring another volume; wait for it: ebb wait %s", v.Group, v.Group)
	case len(spec.Names) > 0 && slices.Contains(spec.Names, v.Owner):
		return errorf(Unsafe, "%s has an instance named %s; remove that first", v.Group, v.Owner)
	}
	if spec.Size++; len(spec.Names) > 0 || spec.Size == 1 && v.Owner != "" && !numbered(v) {
		spec.Names = append(slices.Clone(spec.Names), v.Owner)
	}
	ge := ed.group(g)
	ge.After.Scaled = true
	for _, sibling := range ed.e.volumes.OfGroup(v.Group) {
		if _, wanted := spec.Volumes[sibling.Name]; wanted && sibling.Instance == v.Instance && sibling.State == model.Retained {
			ge.After.Restore = append(ge.After.Restore, sibling.ID)
		}
	}
	ed.Summary = fmt.Sprintf("size %d to %d", spec.Size-1, spec.Size)
	return ed.setSpec(g, &spec)
}

// numbered reports whether a volume's owner was named by ebb.
func numbered(v *model.Volume) bool {
	var n int
	_, err := fmt.Sscanf(v.Owner, v.Group.Name()+"-%d", &n)
	return err == nil
}
