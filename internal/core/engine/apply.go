package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Adoption is what was found running for one group.
type Adoption struct {
	ClusterID string
	Instances []*model.Instance
	Volumes   []*model.Volume
}

// apply makes a stack match its spec. An update does so for one group, and leaves the rest alone.
func (ed *Edit) apply(req Request) error {
	stack := req.Stack
	names := slices.Sorted(maps.Keys(stack.Groups))
	ed.Target = stack.Name
	if req.Kind == Update {
		name := strings.TrimPrefix(req.Target, stack.Name+"/")
		if stack.Groups[name] == nil {
			return errorf(Invalid, "the spec of stack %s has no group %q; it has %s", stack.Name, name, strings.Join(names, ", "))
		}
		names, ed.Target = []string{name}, stack.Name+"/"+name
	}
	for _, name := range names {
		key, spec := model.KeyOf(stack.Name, name), stack.Groups[name]
		found, adopted := req.Found[name]
		var err error
		switch g := ed.e.groups[key]; {
		case g == nil:
			ed.add(&GroupEdit{After: &model.Group{Key: key, Life: model.Alive, Spec: spec, Credentials: req.Inherited[key]}, changed: true})
			if ed.noteInheritance(ed.byKey[key].After, adopted); adopted {
				ed.adopt(ed.byKey[key], found)
			}
		case req.Kind == Adopt:
			ed.group(g)
		default:
			err = ed.applyGroup(g, spec, req)
		}
		if err != nil {
			return err
		}
	}
	if req.Kind == Apply {
		if err := ed.prune(req); err != nil {
			return err
		}
	}
	ed.summarize()
	return nil
}

func (ed *Edit) adopt(ge *GroupEdit, found Adoption) {
	ge.After.ClusterID, ge.instances = found.ClusterID, found.Instances
	for _, in := range found.Instances {
		ge.After.Numbered = max(ge.After.Numbered, in.Number)
	}
	for _, v := range found.Volumes {
		copied := *v
		ed.volumes = append(ed.volumes, &copied)
	}
}

func (ed *Edit) applyGroup(g *plan.Group, spec *model.GroupSpec, req Request) error {
	old := g.Group
	if err := living(old); err != nil {
		return err
	}
	if req.KeepSize && len(spec.Names) == 0 && spec.Size != old.Spec.Size {
		kept := *spec
		kept.Size, spec = old.Spec.Size, &kept
	}
	ge := ed.group(g)
	switch {
	case old.Halt != nil && spec.Equal(old.Good):
		return ed.rollBack(g)
	case req.Resume:
		resume(ge)
	case old.Halt != nil:
		return refuseHalted(g)
	}
	if spec.Equal(old.Spec) {
		return nil
	}
	if old.Scaled && spec.Size != old.Spec.Size {
		ed.Notes = append(ed.Notes, fmt.Sprintf("%s was scaled to %d by hand, and the spec says %d; --keep-size leaves it as it is", old.Key, old.Spec.Size, spec.Size))
	}
	for _, name := range slices.Sorted(maps.Keys(old.Spec.Volumes)) {
		if _, kept := spec.Volumes[name]; !kept && !req.Prune && len(g.Instances) > 0 {
			return errorf(Unsafe, "the spec drops volume %s of %s; add --prune to detach it, after which it is kept for %s", name, old.Key, spec.Removal.KeepData)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Volumes)) {
		if had, ok := old.Spec.Volumes[name]; ok && len(g.Instances) > 0 && (had.Size != spec.Volumes[name].Size || had.Path != spec.Volumes[name].Path) {
			effect := "applies only to new instances: no volume is resized or moved"
			if spec.Traits.Exact && spec.Traits.RunsUnits {
				effect = "has no effect with provider " + spec.Provider.Type
			}
			ed.Notes = append(ed.Notes, fmt.Sprintf("the new size or path of volume %s of %s %s", name, old.Key, effect))
		}
	}
	ge.After.Scaled = old.Scaled && req.KeepSize
	return ed.setSpec(g, spec)
}

// setSpec gives a group a new spec, if the way there is open.
func (ed *Edit) setSpec(g *plan.Group, spec *model.GroupSpec) error {
	old := g.Group
	if err := spec.CheckSize(); err != nil {
		return errorf(Unsafe, "%s: %v", old.Key, err)
	}
	if err := checkAccess(old, spec); err != nil {
		return err
	}
	if len(g.Instances) > 0 {
		switch {
		case spec.Size == 0 && spec.Protect:
			return refuseProtected(old)
		case spec.Flavor.Type != old.Spec.Flavor.Type || spec.Cluster != old.Spec.Cluster:
			return errorf(Unsafe, "%s has instances, so its flavor and cluster cannot change; make a group of another name", old.Key)
		}
	}
	checked := map[model.Strategy]bool{}
	for _, in := range g.Instances {
		if in.Revision == spec.Revision || in.Phase.Life() != model.Alive || in.Reached < model.Served {
			continue
		}
		how := spec.Strategy()
		if !old.SpecOf(in).SameSite(spec) {
			how = model.Replace
		}
		if costs := inService(g, in); !checked[how] && (costs || how == model.Restart && !spec.CanRestart()) {
			checked[how] = true
			if err := spec.CheckStep(how); err != nil {
				return errorf(Unsafe, "%s cannot be updated: %v", old.Key, err)
			}
		}
	}
	ge := ed.group(g)
	ge.After.SetSpec(spec)
	ge.After.Rollout.Prepared, ge.After.Rollout.RolledBack = false, ""
	ge.changed, ge.supersedes = true, true
	ed.followSpec(old, spec)
	return nil
}

// inService reports whether taking the instance out would spend the budget.
func inService(g *plan.Group, in *model.Instance) bool {
	return in.Phase == model.Serving && !g.Facts.Of(in.ID).Failing
}

// prune destroys the groups that the spec no longer has.
func (ed *Edit) prune(req Request) error {
	for _, g := range ed.e.Stack(req.Stack.Name) {
		if req.Stack.Groups[g.Group.Key.Name()] != nil || g.Group.Life != model.Alive || g.Group.Released {
			continue
		}
		if !req.Prune {
			other := ""
			for _, spec := range req.Stack.Groups {
				if spec.Dir != g.Group.Spec.Dir {
					other = fmt.Sprintf("\nThat group was applied from %s, and this spec is in %s. If they are two stacks, give this one another name.", g.Group.Spec.Dir, spec.Dir)
				}
			}
			return errorf(Unsafe, "the spec no longer has group %s; add --prune to destroy it, or run `ebb release %[1]s` to leave it running%s", g.Group.Key, other)
		}
		if err := ed.destroyGroup(g, Request{}); err != nil {
			return err
		}
	}
	return nil
}

func (ed *Edit) summarize() {
	var parts []string
	for _, ge := range ed.Groups {
		name, before, after := ge.After.Key.Name(), ge.Before, ge.After
		switch {
		case before == nil:
			parts = append(parts, "new "+name)
		case after.Life != before.Life:
			parts = append(parts, "prune "+name)
		case before.Spec.Revision != after.Spec.Revision:
			parts = append(parts, name+" to revision "+after.Spec.Revision)
		case before.Spec.Size != after.Spec.Size:
			parts = append(parts, fmt.Sprintf("%s %d to %d", name, before.Spec.Size, after.Spec.Size))
		case ge.changed && ed.Kind == Adopt:
			parts = append(parts, "records of "+name)
		case ge.changed:
			parts = append(parts, "settings of "+name)
		}
	}
	if len(parts) > 4 {
		parts = append(parts[:3], model.Count(len(parts)-3, "more group"))
	}
	ed.Summary = strings.Join(parts, ", ")
}

func (ed *Edit) scale(req Request) error {
	t, err := ed.resolve(req.Target, AtGroup)
	if err != nil {
		return err
	}
	g := t.Groups[0]
	spec, halt := *g.Group.Spec, g.Group.Halt
	// More hosts are what a halt for want of a place waits for.
	addsRoom := req.Size > spec.Size && len(g.Dependants) > 0 && (halt == nil || halt.Kind == model.WaitPlace)
	if err := changeable(g); err != nil && (!addsRoom || living(g.Group) != nil) {
		return err
	}
	if addsRoom {
		ed.answerPlace(g)
	}
	switch {
	case req.Size < 0 || req.Size > model.MaxSize:
		return errorf(Invalid, "a size is from 0 to %d", model.MaxSize)
	case len(spec.Names) > 0:
		return errorf(Invalid, "%s has `names`, and no size to set; edit the names and apply, or remove one instance", t.Path)
	}
	ed.Summary = fmt.Sprintf("%d to %d", spec.Size, req.Size)
	if ge := ed.group(g); spec.Size != req.Size {
		spec.Size, ge.After.Scaled = req.Size, true
		return ed.setSpec(g, &spec)
	}
	return nil
}

// answerPlace clears the halts of a group and of its guests that are for want of a place.
func (ed *Edit) answerPlace(g *plan.Group) {
	if halt := g.Group.Halt; halt != nil && halt.Kind == model.WaitPlace {
		ge := ed.group(g)
		ge.After.Halt, ge.changed = nil, true
	}
	for _, guests := range g.Dependants {
		if guests.Hosts() == g {
			ed.answerPlace(guests)
		}
	}
}

// checkRelations refuses an edit that leaves a living group without one that it depends on.
func (ed *Edit) checkRelations() error {
	acyclic := map[model.GroupKey]bool{}
	for _, ge := range ed.Groups {
		if !ge.changed {
			continue
		}
		if err := ed.checkNeeds(ge.After, nil, acyclic); err != nil {
			return err
		}
		if g := ed.e.groups[ge.After.Key]; g != nil {
			for _, other := range g.Dependants {
				if err := ed.checkNeeds(ed.after(other.Group.Key), nil, acyclic); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (ed *Edit) checkNeeds(g *model.Group, path []model.GroupKey, acyclic map[model.GroupKey]bool) error {
	if slices.Contains(path, g.Key) {
		return errorf(Unsafe, "%s and %s would depend on each other; finish or roll back the earlier change first", g.Key, path[len(path)-1])
	}
	if acyclic[g.Key] || g.Released {
		return nil
	}
	for _, name := range g.DependsOn() {
		key := g.Key.Sibling(name)
		other, wanted := ed.after(key), slices.Contains(g.Spec.DependsOn(), name) && g.Life == model.Alive
		switch {
		case other == nil && wanted:
			return errorf(Unsafe, "%s depends on %s, which does not exist; apply the whole spec", g.Key, key)
		case other == nil:
			continue
		case other.Released || wanted && other.Life != model.Alive:
			return errorf(Unsafe, "%s cannot go while %s depends on it; take %s down first, or the whole stack", key, g.Key, g.Key)
		case name == g.Spec.Cluster && other.Spec.Size == 0 && g.Size() > 0:
			return errorf(Unsafe, "%s cannot have size 0 while %s is part of its cluster", key, g.Key)
		case name == g.Spec.Hosts && other.Stopped && !g.Stopped && g.Size() > 0 && !ed.stranded(g.Key, name):
			return errorf(Unsafe, "%s runs on %s, so that cannot be stopped while it is not; name the whole stack", g.Key, key)
		}
		if err := ed.checkNeeds(other, append(path, g.Key), acyclic); err != nil {
			return err
		}
	}
	acyclic[g.Key] = true
	return nil
}

// stranded reports whether a group is on stopped hosts already, as a rollback can leave it. The
// requests that lead out of that must not be refused for it.
func (ed *Edit) stranded(key model.GroupKey, hosts string) bool {
	g := ed.e.groups[key]
	return g != nil && g.Group.Spec.Hosts == hosts && g.Group.Size() > 0 && !g.Group.Stopped && g.Hosts() != nil && g.Hosts().Group.Stopped
}

func (ed *Edit) resolve(text string, levels Level) (Target, error) {
	t, err := ed.e.Resolve(text, levels)
	if err == nil {
		ed.Target = t.Path
	}
	return t, err
}

func living(g *model.Group) error {
	if g.Life != model.Alive || g.Released {
		return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", string(g.Key))}, "%s is going away, and that cannot be undone", g.Key)
	}
	return nil
}

// changeable refuses a change to a group that is halted or going away.
func changeable(g *plan.Group) error {
	if g.Group.Halt != nil {
		return refuseHalted(g)
	}
	return living(g.Group)
}

func refuseHalted(g *plan.Group) error {
	return refuse(Halted, plan.HaltRemedies(g), "%s is halted: %s", g.Group.Key, g.Group.Halt.Reason)
}

// repairs reports whether a command on an instance may be what a halted group needs.
func repairs(g *plan.Group, in *model.Instance) bool {
	return in != nil && g.Group.Life == model.Alive && (in.Phase == model.Restarting || in.Phase == model.Stopped || !g.Group.Unobservable() && g.Facts.Of(in.ID).Health != facts.Healthy)
}

func refuseProtected(g *model.Group) error {
	return errorf(Unsafe, "%s is protected; apply a spec with `protect: false` first", g.Key)
}
