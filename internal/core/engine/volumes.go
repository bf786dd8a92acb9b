package engine

import (
	"bytes"
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

func (ed *Edit) volume(req Request) error {
	stored := ed.e.volumes.Get(req.Target)
	switch {
	case stored == nil:
		return errorf(NotFound, "there is no volume %q; `ebb volumes` lists them", req.Target)
	case stored.State == model.Attached:
		return errorf(Unsafe, "volume %s is attached to %s/%s", stored.ID, stored.Group, stored.Owner)
	}
	g := ed.e.groups[stored.Group]
	if user := plan.InUse(stored, g); user != "" && (!stored.WithHost || !req.Force) {
		remedy := model.Ebb("Take it over", "adopt", string(stored.Group))
		if stored.WithHost {
			remedy = model.Ebb("Forget it now", "volumes", "purge", stored.ID, "--force")
		}
		return refuse(Unsafe, model.Remedies{remedy}, "volume %s is in use: %s", stored.ID, user)
	}
	if req.Kind == RestoreVolume {
		return ed.restore(stored)
	}
	if g != nil && (slices.Contains(g.Group.Restore, stored.ID) || g.Group.Source.Needs(stored.ID)) {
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
	if err := changeable(g); err != nil {
		return err
	}
	spec := *g.Group.Spec
	hosts := ed.e.groups[v.Group.Sibling(spec.Hosts)]
	switch {
	case !v.Fits(&spec):
		return errorf(Unsafe, "%s no longer has a volume %s in the place where %s is", v.Group, v.Name, v.ID)
	case spec.Does(model.OpRecover) && spec.Seeds():
		anew := model.Ebb("Found a new cluster with its data, in place of the present one", "recover", string(v.Group), "--from", v.ID)
		return refuse(Unsafe, model.Remedies{anew}, "a member that has left a %s cluster cannot rejoin with its old data", spec.Flavor.Type)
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
		if sibling.Fits(&spec) && sibling.Instance == v.Instance && sibling.State == model.Retained {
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

// expiresSooner reports whether an edited volume is to be deleted before its stored record says.
func (ed *Edit) expiresSooner(v *model.Volume) bool {
	stored := ed.e.volumes.Get(v.ID)
	return stored != nil && !v.Until.IsZero() && (stored.Until.IsZero() || v.Until.Before(stored.Until))
}

// followSpec brings a group's retained volumes into line with its new spec: how long they are kept,
// and how they are deleted.
func (ed *Edit) followSpec(old *model.Group, spec *model.GroupSpec) {
	sooner := 0
	for _, v := range ed.e.volumes.OfGroup(old.Key) {
		next := *v
		if v.State == model.Retained && spec.Removal.KeepData != old.Spec.Removal.KeepData {
			next.Until = plan.Expiry(v, spec)
		}
		if spec.SameSite(old.Spec) && v.Provider.Type == spec.Provider.Type && bytes.Equal(v.Provider.Settings, old.Spec.Provider.Settings) {
			next.Provider, next.Dir, next.Bundle = spec.Provider, spec.Dir, spec.Bundle
		}
		if ed.expiresSooner(&next) {
			sooner++
		}
		if !next.Until.Equal(v.Until) || !bytes.Equal(next.Provider.Settings, v.Provider.Settings) || next.Dir != v.Dir || next.Bundle.Digest != v.Bundle.Digest {
			ed.volumes = append(ed.volumes, &next)
		}
	}
	if sooner > 0 {
		ed.Grave = append(ed.Grave, fmt.Sprintf("delete %s of %s sooner, once kept for %s", model.Count(sooner, "retained volume"), old.Key, spec.Removal.KeepData))
	}
}
