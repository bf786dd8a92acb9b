package engine

import (
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// ToReconcile returns the recorded groups that an adoption compares with what runs.
func (e *Engine) ToReconcile(req Request) (keys []model.GroupKey, err error) {
	var t Target
	if req.Stack == nil {
		t, err = e.reconcilable(req.Target)
	} else {
		t.Groups = slices.DeleteFunc(e.Stack(req.Stack.Name), func(g *plan.Group) bool { return req.Stack.Groups[g.Group.Key.Name()] == nil })
	}
	for _, g := range t.Groups {
		claiming := slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return in.Mode == model.Adopt })
		if living(g.Group) == nil && !claiming { // what has yet to be claimed would seem to be gone
			keys = append(keys, g.Group.Key)
		}
	}
	return keys, err
}

// reconcilable returns the groups that an adoption of the target compares with what runs: its own, and
// those that they run on or that run on them, since the records of a guest name its host.
func (e *Engine) reconcilable(target string) (Target, error) {
	t, err := e.Resolve(target, AtStack|AtGroup)
	if err != nil {
		return t, err
	}
	if t.Level == AtGroup {
		if g := t.Groups[0].Group; g.Life != model.Alive && !g.Released {
			remedy := model.Ebb("Stop that, and then adopt it with its spec", "release", t.Path)
			return t, refuse(Unsafe, model.Remedies{remedy}, "%s is being destroyed, so it takes no instances", t.Path)
		}
	}
	for i := 0; i < len(t.Groups); i++ {
		g := t.Groups[i]
		for _, other := range slices.Concat(g.Needs, g.Dependants) {
			if (g.RunsOn(other) || other.RunsOn(g)) && !slices.Contains(t.Groups, other) {
				t.Groups = append(t.Groups, other)
			}
		}
	}
	return t, nil
}

// adoptAll records the new groups of a spec, if there is one, and reconciles those that have records.
func (ed *Edit) adoptAll(req Request) error {
	var err error
	if req.Stack != nil {
		err = ed.apply(req)
	} else {
		_, err = ed.resolve(req.Target, AtStack|AtGroup)
	}
	if err != nil {
		return err
	}
	keys, err := ed.e.ToReconcile(req)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = ed.reconcile(ed.e.groups[keys[i]], req.Reconciled[keys[i]])
	}
	ed.summarize()
	// There is nothing to wait for in a group that is paused, or that is left halted.
	ed.instant = !slices.ContainsFunc(ed.Groups, func(ge *GroupEdit) bool { return !ge.After.Suspended() })
	return err
}

// reconcile replaces a group's records with those that were found, and drops what was asked of it before.
func (ed *Edit) reconcile(g *plan.Group, found *model.Reconciliation) error {
	ge, old := ed.group(g), g.Group
	if found == nil {
		return nil
	}
	same := func(a, b *model.Instance) bool { return a.ID == b.ID && a.Phase == b.Phase && a.Step == b.Step }
	if !slices.EqualFunc(g.Instances, found.Before, same) {
		return refuse(Moved, model.Remedies{model.Ebb("Pause it, and adopt again", "pause", string(old.Key))}, "%s changed while ebb looked at it", old.Key)
	}
	after := ge.After
	after.SetSpec(found.Spec)
	after.Older, after.ClusterID, after.Scaled = found.Older, found.ClusterID, old.Scaled || found.Spec.Size != old.Spec.Size
	after.Halt, after.Rollout.ReplaceUpTo, after.ClearUpTo, after.Restore, after.RemoveMember = nil, 0, 0, nil, ""
	after.Rollout.RolledBack, after.Step = "", ""
	after.Stopped = old.Stopped && !slices.ContainsFunc(found.Instances, func(in *model.Instance) bool { return in.Phase == model.Serving })
	ge.changed, ge.supersedes = true, true
	outdated := false
	for _, in := range found.Instances {
		after.Numbered = max(after.Numbered, in.Number)
		outdated = outdated || in.Revision != after.Spec.Revision && in.Phase.Life() == model.Alive
		if was := g.Find(in.ID); in.Phase.Life() != model.Alive && (was == nil || was.Phase.Life() == model.Alive) {
			ed.Grave = append(ed.Grave, "destroy "+in.Path()+", which is not a member, and keep its volumes")
		}
		if in = new(*in); after.Stopped && in.Asked == model.ForStop {
			in.Asked = ""
		}
		ge.instances = append(ge.instances, in)
	}
	if outdated { // FromBackup makes the resume ask
		after.Paused, after.FromBackup = model.ByUser, true
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s runs more than one revision, so it is paused; to bring all to %s: ebb resume %[1]s", old.Key, after.Spec.Revision))
	}
	if old.Halt != nil {
		ed.Notes = append(ed.Notes, fmt.Sprintf("this clears the halt of %s, and gives up the change that halted", old.Key))
	}
	ed.noteSize(old, after.Spec)
	ge.dropped = slices.DeleteFunc(slices.Clone(g.Instances), func(in *model.Instance) bool { return model.Roster{Instances: found.Instances}.Find(in.ID) != nil })
	ed.reconcileVolumes(g, ge)
	return nil
}

func (ed *Edit) noteSize(old *model.Group, spec *model.GroupSpec) {
	if spec.Size == old.Spec.Size {
		return
	}
	note := fmt.Sprintf("the size of %s follows what was found, from %d to %d", old.Key, old.Spec.Size, spec.Size)
	if err := spec.CheckSize(); err != nil {
		note += fmt.Sprintf("; scale it afterwards, because %v", err)
	}
	ed.Notes = append(ed.Notes, note)
}

// reconcileVolumes attaches each volume to the instance that has it, and retains without proof those
// that a record gave to an instance that does not.
func (ed *Edit) reconcileVolumes(g *plan.Group, ge *GroupEdit) {
	held := map[string]bool{}
	for _, in := range ge.instances {
		if in.Phase == model.Cleaning {
			continue
		}
		for _, v := range in.VolumeRecords(ge.After.SpecOf(in)) {
			stored := ed.e.volumes.Get(v.ID)
			if held[v.ID] = true; stored != nil && stored.State == model.Attached && stored.Instance == in.ID && stored.Path == v.Path {
				continue
			}
			if stored != nil && stored.State != model.Attached {
				ed.Notes = append(ed.Notes, fmt.Sprintf("volume %s was listed as %s, and is attached to %s, which has it", v.ID, stored.State, in.Path()))
			}
			ed.volumes = append(ed.volumes, v)
		}
	}
	scene := g.Scene()
	for _, in := range g.Instances {
		for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
			stored := ed.e.volumes.Get(in.Volumes[name].ID)
			if stored == nil || stored.State != model.Attached || held[stored.ID] {
				continue
			}
			v, site := *stored, g.Group.SiteOf(in)
			v.State, v.Since, v.Handle, v.Host = model.Retained, ed.e.now, in.Handle, scene.HostOf(in)
			v.Provider, v.Properties, v.Dir, v.Bundle, v.Machine = site.Provider, g.Group.SpecOf(in).Properties, site.Dir, site.Bundle, site.Machine
			ed.volumes = append(ed.volumes, &v)
		}
	}
}

// applyAdoption removes the records that an adoption drops, and the strays that it takes over.
func applyAdoption(g *plan.Group, ge *GroupEdit) {
	for _, in := range ge.dropped {
		g.Instances = slices.DeleteFunc(slices.Clone(g.Instances), func(other *model.Instance) bool { return other.ID == in.ID })
		g.Facts.Forget(in.ID)
	}
	adopted := model.Roster{Instances: ge.instances}
	g.Facts.Strays = slices.DeleteFunc(slices.Clone(g.Facts.Strays), func(l model.Listed) bool { return adopted.Find(l.ID) != nil })
	g.Facts.Hint()
}

// leftoversOf returns the records by which instances that are being adopted would be destroyed.
func (e *Engine) leftoversOf(adopted []*model.Instance) (leftovers []*model.Volume) {
	for _, in := range adopted {
		if v := e.volumes.Get(in.ID); v != nil && in.MayExist() {
			leftovers = append(leftovers, v)
		}
	}
	return leftovers
}
