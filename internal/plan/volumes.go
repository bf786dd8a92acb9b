package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// Volumes indexes the records of all volumes, and holds the attempts at deleting them.
type Volumes struct {
	byID map[string]*model.Volume
	// loose holds those that no instance has, byGroup and byHost the same by their last place.
	loose   map[string]*model.Volume
	byGroup map[model.GroupKey]map[string]*model.Volume
	byHost  map[string]map[string]*model.Volume
	tries   map[string]*tries
	running int
}

// NewVolumes returns an empty index.
func NewVolumes() *Volumes {
	return &Volumes{
		byID: map[string]*model.Volume{}, loose: map[string]*model.Volume{}, tries: map[string]*tries{},
		byGroup: map[model.GroupKey]map[string]*model.Volume{}, byHost: map[string]map[string]*model.Volume{},
	}
}

// Put adds or replaces a record.
func (vs *Volumes) Put(v *model.Volume) {
	vs.unindex(v.ID)
	vs.byID[v.ID] = v
	if v.State != model.Attached {
		vs.loose[v.ID] = v
		index(vs.byGroup, v.Group, v)
		if v.Host != nil {
			index(vs.byHost, v.Host.ID, v)
		}
	}
}

// Drop removes a record.
func (vs *Volumes) Drop(id string) {
	vs.unindex(id)
	delete(vs.byID, id)
	delete(vs.tries, id)
}

func (vs *Volumes) unindex(id string) {
	if v := vs.loose[id]; v != nil {
		delete(vs.loose, id)
		unindex(vs.byGroup, v.Group, id)
		if v.Host != nil {
			unindex(vs.byHost, v.Host.ID, id)
		}
	}
}

func index[K comparable](by map[K]map[string]*model.Volume, key K, v *model.Volume) {
	if by[key] == nil {
		by[key] = map[string]*model.Volume{}
	}
	by[key][v.ID] = v
}

func unindex[K comparable](by map[K]map[string]*model.Volume, key K, id string) {
	if delete(by[key], id); len(by[key]) == 0 {
		delete(by, key)
	}
}

// Get returns a record, or nil.
func (vs *Volumes) Get(id string) *model.Volume { return vs.byID[id] }

// All returns every record, and Loose those that no instance has.
func (vs *Volumes) All() []*model.Volume { return sorted(vs.byID) }

// Loose returns the records that no instance has.
func (vs *Volumes) Loose() []*model.Volume { return sorted(vs.loose) }

// OfGroup returns the loose volumes that a group of this key once had.
func (vs *Volumes) OfGroup(key model.GroupKey) []*model.Volume { return sorted(vs.byGroup[key]) }

// OnHost returns the loose volumes on a host.
func (vs *Volumes) OnHost(id string) []*model.Volume { return sorted(vs.byHost[id]) }

func sorted(set map[string]*model.Volume) []*model.Volume {
	if len(set) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(set), func(a, b *model.Volume) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), len(a.Owner)-len(b.Owner), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}

// Try returns the attempts at deleting a volume.
func (vs *Volumes) Try(id string) Try {
	if ts := vs.tries[id]; ts != nil {
		return *(*ts)[0]
	}
	return Try{}
}

// Begin notes that a volume's deletion is about to be called.
func (vs *Volumes) Begin(call *model.Call) {
	if vs.tries[call.Volume.ID] == nil {
		vs.tries[call.Volume.ID] = &tries{}
	}
	vs.running++
	vs.tries[call.Volume.ID].begin(call, time.Time{})
}

// End takes in the result of that call.
func (vs *Volumes) End(call *model.Call, result model.Result, now time.Time) {
	vs.running--
	if ts := vs.tries[call.Volume.ID]; ts != nil {
		(*ts)[0].end(result, now)
	}
}

// deleteTimeout bounds one attempt at deleting a volume, which has no spec to give it a deadline.
const deleteTimeout = 10 * time.Minute

// Sweep decides about the volumes that no instance has. groupOf returns the living group of a key.
func Sweep(vs *Volumes, groupOf func(model.GroupKey) *Group, now time.Time) Output {
	p := &planner{now: now}
	w := &p.out.Writes
	under, due := map[string]bool{}, map[string]*model.Volume{}
	for _, v := range vs.loose {
		switch under[v.Within] = true; {
		case keptLonger(v, groupOf(v.Group)):
			due[v.ID] = v
		case v.State == model.Retained && (v.Until.IsZero() || v.Proof == ""):
		case v.State == model.Retained && v.Until.After(now):
			p.wakeAt(v.Until)
		default:
			due[v.ID] = v
		}
	}
	for _, v := range sorted(due) {
		if w.Len() >= maxEdits {
			break
		}
		note := func(text string) {
			w.Events = append(w.Events, model.Event{At: now, Group: v.Group, Instance: v.Owner, Kind: model.EventVolume, Text: "volume " + v.Name + " " + text})
		}
		try := vs.Try(v.ID)
		switch g := groupOf(v.Group); {
		case keptLonger(v, g):
			kept := *v
			kept.Until = Expiry(v, g.Group.Spec)
			w.Volumes.Put = append(w.Volumes.Put, &kept)
		case v.State == model.Retained && Held(v, g) == "":
			expired := *v
			expired.State, expired.Since = model.Deleting, now
			w.Volumes.Put = append(w.Volumes.Put, &expired)
		case v.State == model.Retained, under[v.ID], try.Running:
		case try.done():
			w.Volumes.Drop = append(w.Volumes.Drop, v)
			note("is deleted")
		case v.Forced && try.Failures >= forceAttempts:
			w.Volumes.Drop = append(w.Volumes.Drop, v)
			note("(" + v.ID + ") is forgotten by force, and may remain at " + cmp.Or(v.Path, "its provider") + ": " + try.Result.Message)
			w.Events[len(w.Events)-1].Kind = model.EventWarning
		case InUse(v, g) != "":
		case try.Count > 0 && try.due().After(now):
			p.wakeAt(try.due())
		case vs.running+len(p.out.Calls) < maxCalls:
			p.out.Calls = append(p.out.Calls, model.Call{Op: model.OpDeleteVolume, Volume: v, Timeout: deleteTimeout})
		}
	}
	return p.out
}

// Expiry returns when a retained volume is due to be deleted under a spec. Zero is never.
func Expiry(v *model.Volume, spec *model.GroupSpec) time.Time {
	if v.Proof == "" || spec.Removal.KeepData == model.Forever {
		return time.Time{}
	}
	return v.Since.Add(spec.Removal.KeepData.Std())
}

// keptLonger reports whether the present spec of a volume's group keeps it for longer than its record
// says. A shorter time needs consent, so only a request sets that.
func keptLonger(v *model.Volume, g *Group) bool {
	if v.State != model.Retained || v.Until.IsZero() || g == nil || g.Group.ID != v.GroupID {
		return false
	}
	until := Expiry(v, g.Group.Spec)
	return until.IsZero() || until.After(v.Until)
}

// InUse says which instance without a record is known to have the volume, if one is.
func InUse(v *model.Volume, g *Group) string {
	if g != nil {
		if stray, sure := g.Facts.StrayOn(v); sure {
			return cmp.Or(stray.Name, stray.ID) + " has it, and ebb has no record of that instance"
		}
	}
	return ""
}

// Held returns why an expired volume is still kept, if it is: its group is in doubt.
func Held(v *model.Volume, g *Group) string {
	switch {
	case g == nil || g.Group.ID != v.GroupID || g.Group.Released:
		return ""
	case slices.Contains(g.Group.Restore, v.ID):
		return "it is being restored"
	case g.Group.Halt != nil || g.Group.Paused != "" || g.Status.State != model.Settled:
		return "its group has not settled"
	}
	if stray, _ := g.Facts.StrayOn(v); stray != nil {
		return cmp.Or(InUse(v, g), cmp.Or(stray.Name, stray.ID)+" may have it, and ebb has no record of that instance")
	}
	return ""
}

// editVolume returns a volume's record for changing.
func (p *planner) editVolume(id string) *model.Volume {
	if v := p.volumes[id]; v != nil {
		return v
	}
	changed := *p.in.Volumes.Get(id)
	return p.putVolume(&changed)
}

func (p *planner) putVolume(v *model.Volume) *model.Volume {
	if p.volumes == nil {
		p.volumes = map[string]*model.Volume{}
	}
	p.volumes[v.ID], p.out.Writes.Volumes.Put = v, append(p.out.Writes.Volumes.Put, v)
	return v
}

// attachVolumes gives the instance the volumes of the spec that it lacks: fresh ones, unless a
// person has asked for retained ones. It reports whether there were any.
func (p *planner) attachVolumes(m *member) bool {
	added := false
	for _, name := range sortedKeys(p.spec.Volumes) {
		if _, has := m.Volumes[name]; has {
			continue
		}
		v := p.takeRestored(m, name)
		if v == nil {
			v = p.putVolume(&model.Volume{ID: p.newID(), Name: name})
		}
		*v = model.Volume{
			ID: v.ID, Name: name, Path: v.Path, Restored: v.Restored, State: model.Attached,
			Group: p.g.Key, GroupID: p.g.ID, Instance: m.ID, Owner: m.Name,
		}
		if m.Volumes == nil {
			m.Volumes = map[string]model.Attachment{}
		}
		m.Volumes[name], added = model.Attachment{ID: v.ID, Path: v.Path}, true
	}
	for _, name := range sortedKeys(p.spec.Volumes) {
		if within := p.spec.Volumes[name].Within; within != "" && added {
			p.editVolume(m.Volumes[name].ID).Within = m.Volumes[within].ID
		}
	}
	return added
}

func (p *planner) takeRestored(m *member, name string) *model.Volume {
	for i, id := range p.g.Restore {
		if v := p.in.Volumes.Get(id); v != nil && v.Name == name && v.State == model.Retained && m.Phase == model.Creating {
			p.editGroup().Restore = slices.Delete(slices.Clone(p.g.Restore), i, i+1)
			taken := p.editVolume(id)
			taken.Restored = true
			return taken
		}
	}
	return nil
}

// canRestoreOn reports whether the volumes that the next instance takes are on this host.
func (p *planner) canRestoreOn(host *model.Instance) bool {
	for _, id := range p.g.Restore {
		if v := p.in.Volumes.Get(id); v != nil && v.Host != nil && v.Host.ID != host.ID {
			return false
		}
	}
	return true
}

// releaseVolumes retains the volumes of a destroyed instance, and forgets those that went with it.
func (p *planner) releaseVolumes(m *member) {
	for _, name := range sortedKeys(m.Volumes) {
		p.detach(m, m.Volumes[name].ID, m.Proof)
	}
	if p.g.SiteOf(m.Instance).Traits.Borrowed {
		return
	}
	for _, v := range p.in.Volumes.OnHost(m.ID) {
		p.out.Writes.Volumes.Drop = append(p.out.Writes.Volumes.Drop, v)
		p.event(model.EventVolume, m.Name, "took volume "+v.Name+" of "+string(v.Group)+"/"+v.Owner+" with it")
	}
}

func (p *planner) detach(m *member, id string, proof model.Proof) {
	v, site := p.editVolume(id), p.g.SiteOf(m.Instance)
	if v.Restored && m.Reached < model.Served {
		proof = "" // its data has been nowhere else
	}
	v.State, v.Since, v.Proof, v.Handle = model.Retained, p.now, proof, m.Handle
	v.Provider, v.Properties, v.Dir, v.Bundle, v.Machine = site.Provider, p.g.SpecOf(m.Instance).Properties, site.Dir, site.Bundle, site.Machine
	if host, hosts := p.hostAndGroup(m); host != nil {
		v.Host = hosts.Reach(host)
	}
	if m.DestroyData || p.g.DestroyData || m.Reached < model.Made && !v.Restored {
		v.State = model.Deleting
	} else {
		v.Until = Expiry(v, p.spec)
	}
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
