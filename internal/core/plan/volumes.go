package plan

import (
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
)

// editVolume returns a volume's record for changing.
func (p *pass) editVolume(id string) *model.Volume {
	if v := p.volumes[id]; v != nil {
		return v
	}
	changed := *p.in.Volumes.Get(id)
	return p.putVolume(&changed)
}

func (p *pass) putVolume(v *model.Volume) *model.Volume {
	if p.volumes == nil {
		p.volumes = map[string]*model.Volume{}
	}
	p.volumes[v.ID], p.out.Writes.Volumes.Put = v, append(p.out.Writes.Volumes.Put, v)
	return v
}

// attachVolumes gives the instance the volumes of the spec that it lacks: fresh ones, unless it had
// them before or a person has asked for retained ones. It reports whether there were any.
func (p *pass) attachVolumes(m *member) bool {
	added := false
	for _, name := range sortedKeys(p.spec.Volumes) {
		if _, has := m.Volumes[name]; has {
			continue
		}
		v := p.takeRestored(m, name)
		if v == nil {
			v = p.takeBack(m, name)
		}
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

func (p *pass) takeRestored(m *member, name string) *model.Volume {
	for _, v := range p.toRestore() {
		if v.Name == name && m.Phase == model.Creating {
			p.editGroup().Restore = slices.DeleteFunc(slices.Clone(p.g.Restore), func(id string) bool { return id == v.ID })
			taken := p.editVolume(v.ID)
			taken.Restored = true
			return taken
		}
	}
	return nil
}

// takeBack returns the instance's own volume, if a change that has not settled took it away.
func (p *pass) takeBack(m *member, name string) *model.Volume {
	if p.g.Good == nil || m.newcomer() || !slices.Contains(sortedKeys(p.g.Good.Volumes), name) {
		return nil
	}
	var newest *model.Volume
	for _, v := range p.in.Volumes.OfGroup(p.g.Key) {
		if v.Instance == m.ID && v.Name == name && v.State == model.Retained && (newest == nil || v.Since.After(newest.Since)) {
			newest = v
		}
	}
	if newest == nil {
		return nil
	}
	p.event(model.EventVolume, m.Name, "gets its volume "+name+" back")
	return p.editVolume(newest.ID)
}

// toRestore returns the retained volumes that the next new instance takes. They had one owner, and so have one host.
func (s *snapshot) toRestore() (volumes []*model.Volume) {
	for _, id := range s.g.Restore {
		if v := s.in.Volumes.Get(id); v != nil && v.State == model.Retained && v.Fits(s.spec) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// releaseVolumes retains the volumes of a destroyed instance, and forgets those that went with it. One
// that force has left on a borrowed machine, or to a supervisor, is ended once its machine answers.
func (p *pass) releaseVolumes(m *member) {
	for _, name := range sortedKeys(m.Volumes) {
		p.detach(m, m.Volumes[name].ID, m.Proof)
	}
	traits := p.traitsOf(m)
	if slices.Contains(m.Skipped, model.OpDestroy) && (m.Supervised != "" || traits.Exact && m.Handle != "" && m.host != nil && m.hosts.Reach(m.host).Borrowed) {
		p.putVolume(&model.Volume{ID: m.ID, Name: model.Leftover, Path: m.Handle, Group: p.g.Key, GroupID: p.g.ID, Instance: m.ID, Owner: m.Name, Supervised: m.Supervised != ""})
		p.detach(m, m.ID, "")
	}
	for _, v := range p.in.Volumes.OnHost(m.ID) {
		switch {
		case v.Name == model.Leftover && !traits.Borrowed:
		case v.Name == model.Leftover && !v.Supervised: // or a boot would start it, so ebb keeps trying
			end := model.Remedy{Label: "a guest may still run; to end it, run there", Command: []string{"sh", v.Path + "/remove"}}
			p.event(model.EventWarning, m.Name, "("+m.Address+") is given back without being cleaned, and "+end.String())
		case traits.Borrowed:
			continue
		default:
			p.event(model.EventVolume, m.Name, "took volume "+v.Name+" of "+string(v.Group)+"/"+v.Owner+" with it")
		}
		p.out.Writes.Volumes.Drop = append(p.out.Writes.Volumes.Drop, v)
	}
}

func (p *pass) detach(m *member, id string, proof model.Proof) {
	v, site := p.editVolume(id), p.g.SiteOf(m.Instance)
	if v.Restored && m.newcomer() {
		proof = "" // its data has been nowhere else
	}
	v.State, v.Since, v.Proof, v.Handle, v.WithHost = model.Retained, p.now, proof, m.Handle, m.goesWithHost()
	v.Provider, v.Properties, v.Dir, v.Bundle, v.Machine = site.Provider, p.g.SpecOf(m.Instance).Properties, site.Dir, site.Bundle, site.Machine
	if m.host != nil {
		v.Host = m.hosts.Reach(m.host)
	}
	if m.DestroyData || p.g.DestroyData || v.Name == model.Leftover || m.Reached < model.Made && !v.Restored {
		v.State = model.Deleting
	} else if v.Until = Expiry(v, p.spec); !v.Until.IsZero() && m.alive() {
		v.Until = model.Latest(v.Until, m.Doubt.Add(site.ListLag.Std())) // a late create would make it again
	}
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
