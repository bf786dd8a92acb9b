package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// takeSnapshot orders one. Whoever asked follows it in the group's status.
func (ed *Edit) takeSnapshot(req Request) error {
	t, err := ed.resolve(req.Target, AtGroup)
	if err != nil {
		return err
	}
	g := t.Groups[0]
	switch record := g.Group; {
	case record.Released:
		return living(record)
	case record.Spec.Snapshots == nil:
		return errorf(Invalid, "%s has no place for snapshots; add `snapshots: {to: FOLDER}` to the group, and apply", t.Path)
	case record.Loading():
		return refuse(Unsafe, model.Remedies{model.Ebb("Wait for it", "wait", t.Path)}, "%s is yet to get the data of %s", t.Path, record.Source.Describe())
	case len(g.Serving()) == 0:
		return errorf(Unsafe, "%s has no member in service", t.Path)
	}
	// One that is under way may lack the last writes, so this one follows it.
	ge := ed.group(g)
	ge.After.Snapshots.Due, ge.After.Snapshots.Since, ed.instant = model.OnRequest, ed.e.now, true
	return nil
}

// Candidates returns the volumes that a recovery may start from: those of the former member that
// req.Volume belongs to, or else those of each member that has served.
func (e *Engine) Candidates(g *plan.Group, req Request) (all []model.Remains, err error) {
	if req.Volume != "" {
		named := e.volumes.Get(req.Volume)
		if named == nil || named.Group != g.Group.Key || named.State != model.Retained {
			return nil, errorf(NotFound, "%s has no retained volume %q; `ebb volumes %[1]s` lists them", g.Group.Key, req.Volume)
		}
		remains := model.Remains{Name: named.Owner, Host: named.Host}
		for _, v := range e.volumes.OfGroup(named.Group) {
			if v.Instance == named.Instance && v.State == model.Retained && v.Name != model.Leftover {
				remains.Volumes = append(remains.Volumes, model.Attachment{ID: v.ID, Path: v.Path})
			}
		}
		return []model.Remains{remains}, nil
	}
	if source := g.Group.Source; source != nil {
		all = slices.Clone(source.Remains)
	}
	scene := g.Scene()
	for _, in := range g.Instances {
		remains := model.Remains{Name: in.Name, Host: scene.HostOf(in)}
		for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
			remains.Volumes = append(remains.Volumes, in.Volumes[name])
		}
		if in.Reached == model.Served && len(remains.Volumes) > 0 && !g.Group.Source.Needs(remains.Volumes[0].ID) && !in.DestroyData {
			all = append(all, remains)
		}
	}
	return all, nil
}

// Restoring returns the group that a request to restore or recover concerns.
func (e *Engine) Restoring(req Request) (*plan.Group, error) {
	t, err := e.Resolve(req.Target, AtGroup)
	if err != nil {
		return nil, err
	}
	g := t.Groups[0]
	spec := g.Group.Spec
	switch {
	case living(g.Group) != nil:
		return nil, living(g.Group)
	case req.Kind == Recover && !spec.Does(model.OpRecover):
		return nil, errorf(Invalid, "%s has no flavor that knows how to recover; restore a snapshot in its place", t.Path)
	case !spec.Does(model.OpSnapshot):
		return nil, errorf(Invalid, "%s has no flavor or hooks for snapshots", t.Path)
	case spec.Size == 0:
		return nil, errorf(Unsafe, "%s has size 0; scale it first", t.Path)
	case len(e.selfFor(g).Own) > 0:
		return nil, errorf(Unsafe, "the controller runs on an instance of %s, and never stops itself", t.Path)
	}
	return g, nil
}

// loadFrom orders the group's cluster to get the data of req.Source. That answers a halt or a pause.
func (ed *Edit) loadFrom(req Request) error {
	g, err := ed.e.Restoring(req)
	if err != nil {
		return err
	}
	if req.Source == nil {
		return errorf(Invalid, "the request names no source of data")
	}
	old, source := g.Group, *req.Source
	ge := ed.group(g)
	resume(ge)
	after := ge.After
	ed.Target, ed.Summary, source.At = string(old.Key), "from "+source.Describe(), ed.e.now
	after.Source, after.Stopped, after.RemoveMember, after.Rollout.RolledBack, ge.changed, ge.supersedes = &source, false, "", "", true, true
	if source.Slots != nil {
		ed.replaceShards(g, req)
		return nil
	}
	works := g.Facts.View.Available && len(g.Serving()) > 0 && !old.Loading()
	if old.Spec.Protect && (works || req.Kind != Recover) {
		return refuseProtected(old)
	}
	if old.Stopped && old.Spec.Snapshots != nil && req.Kind != Recover && !req.Force {
		return errorf(Unsafe, "%s is stopped, so no snapshot can be taken of what it has now. Start it: ebb start %[1]s. Or go without one, with --force", old.Key)
	}
	if !works && len(g.Instances) > 0 && !old.Loading() && req.Kind != Recover {
		ed.Notes = append(ed.Notes, "no snapshot is taken of what "+string(old.Key)+" has now, since it is not available")
	}
	if source.Begun = !works || old.Spec.Snapshots == nil || req.Force; source.Begun {
		after.ClearUpTo = old.Numbered
	}
	ed.Grave = append(ed.Grave, fmt.Sprintf("end the cluster of %s, and found a new one with the data of %s", old.Key, describeSource(&source)))
	for _, in := range g.Instances {
		if g.Facts.Of(in.ID).Presence == model.Unreachable && in.Phase != model.Cleaning && !in.Forced && !source.Needs(firstVolume(in)) {
			ed.force(g, ge.instance(in))
			ed.Notes = append(ed.Notes, in.Path()+" cannot be reached. If it still runs, it may serve the old data until ebb can reach it and stop it")
		}
	}
	if old.Spec.Seeds() && old.Spec.Flavored() {
		ed.Notes = append(ed.Notes, "restart the clients of "+string(old.Key)+" afterwards: their watches and logins are of the old cluster")
	} else if !old.Spec.Seeds() {
		ed.Notes = append(ed.Notes, "keep clients away from "+string(old.Key)+" until this has ended: it serves while its keys are loaded")
	}
	return nil
}

func firstVolume(in *model.Instance) string {
	for _, attached := range in.Volumes {
		return attached.ID
	}
	return ""
}

func describeSource(source *model.Source) string {
	s := source.Snapshot
	if s == nil {
		return "its best survivor"
	}
	text := fmt.Sprintf("snapshot %s of %s, taken at %s", s.ID, s.Group, s.Began.UTC().Format(time.DateTime+" MST"))
	if s.Keys != nil {
		text += ", with " + model.Count(int(*s.Keys), "key")
	}
	return text
}

// replaceShards gives up the members that had some slots, whose keys then come from a snapshot.
func (ed *Edit) replaceShards(g *plan.Group, req Request) {
	ge := ed.group(g)
	source := ge.After.Source
	source.Begun = true
	if earlier := g.Group.Source; g.Group.Loading() { // what that was to load is still missing
		if source.Slots = source.Slots.With(earlier.Slots); earlier.Slots == nil {
			*source = *earlier
		}
	}
	for _, in := range g.Instances {
		if slices.Contains(req.Lost, in.ID) && !in.Forced {
			marked := ge.instance(in)
			marked.Asked = model.ForReplace
			ed.force(g, marked)
		}
	}
	ed.Grave = append(ed.Grave, fmt.Sprintf("give the lost slots of %s their keys from %s; later writes to them are lost", g.Group.Key, describeSource(source)))
}
