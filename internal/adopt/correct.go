package adopt

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

func (r *review) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// foundf notes that a record is wrong or missing.
func (r *review) foundf(format string, args ...any) {
	r.differs = true
	r.notef(format, args...)
}

// correct gives each entry the record that the evidence calls for, and drops those that are gone.
func (r *review) correct(now time.Time) error {
	holders := map[string]*entry{}
	for _, e := range r.entries {
		if !e.exists() {
			continue
		}
		for _, attached := range e.Volumes {
			if other := holders[attached.ID]; other != nil {
				return fmt.Errorf("%s (%s) and %s (%s) both have volume %s; stop and delete one of them at its provider", other.Name, other.ID, e.Name, e.ID, attached.ID)
			}
			holders[attached.ID] = e
		}
	}
	r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool { return !e.exists() && r.dropsRecord(e, holders) })
	for _, e := range r.entries {
		before := e.Phase
		if r.correctPhase(e); e.Phase != before || r.Group.FromBackup {
			e.Since, e.StepAt = now, now
		}
	}
	return nil
}

// membership returns how an instance stands in its cluster. One that is gone is not taken for a
// member that only has its address.
func (r *review) membership(e *entry) (m model.Membership, member bool) {
	if r.census != nil {
		m, member = r.census.Members[e.ID]
	}
	return m, member && (e.exists() || m.Member == e.Member)
}

// dropsRecord decides about an instance that its provider does not have.
func (r *review) dropsRecord(e *entry, holders map[string]*entry) bool {
	if e.Phase == model.Cleaning {
		return false // its volumes have been released, and its cleanups are still to run
	}
	taken := false
	for _, name := range slices.Sorted(maps.Keys(e.Volumes)) {
		if holder := holders[e.Volumes[name].ID]; holder != nil {
			taken = true
			r.notef("volume %s of %s moves to %s, which has it", name, e.Path(), holder.Name)
		}
	}
	_, member := r.membership(e)
	underWay := !r.Group.FromBackup && (e.Phase == model.Creating || e.Phase == model.Destroying)
	switch {
	case !taken && member:
		r.notef("%s is gone, and is still a member of its cluster: ebb replace %[1]s", e.Path())
		return false
	case !taken && underWay:
		return false
	case len(e.Volumes) > 0 && !taken:
		r.foundf("%s is gone: its record is dropped, and its volumes are retained until purged", e.Path())
	default:
		r.foundf("%s is gone: its record is dropped", e.Path())
	}
	return true
}

// correctPhase keeps in service whatever may be sound. It lets go only of an instance that does not
// run and certainly is not a member.
func (r *review) correctPhase(e *entry) {
	m, member := r.membership(e)
	if member && e.Member != m.Member {
		r.differs = r.differs || e.stored != nil && e.Reached == model.Served
		e.Member, e.Notes = m.Member, m.Notes
	}
	// With strangers in the cluster, it could be one of those under an address that ebb does not know.
	left := r.census != nil && !member && len(r.census.Strangers) == 0
	sound := e.runs() && (member || r.census == nil && r.Group.FromBackup)
	alive := e.Phase.Life() == model.Alive
	switch {
	case e.spare:
	case e.neverStarted(r.spec), left && !e.runs() && e.exists() && alive && e.Reached == model.Served:
		e.Phase, e.Step, e.Exit = model.Destroying, "", model.Exit{Reason: model.ForShrink}
		r.foundf("%s does not run and is not a member: it is cleared away, and its volumes are retained until purged", e.Path())
	case e.stored == nil && !e.runs() && !member:
		e.Phase, e.Asked, e.Reason = model.Stopped, model.ForStop, model.ForStop
	case e.stored == nil:
	case sound && (!alive || e.Phase == model.Draining):
		e.Phase, e.Step, e.Reached = model.Draining, "", model.Served
		e.Exit = model.Exit{Reason: e.Reason, Mode: model.Undo, Begun: append([]model.Op{model.OpDrain}, e.Begun...)}
		e.returns = true
	case sound && r.Group.FromBackup && e.Phase == model.Restarting:
		e.Step, e.Checkpoint, e.Exit = "", nil, model.Exit{Reason: e.Reason, Mode: model.Undo, Begun: e.Begun}
	case sound && r.Group.FromBackup:
		e.Phase, e.Step, e.Reached, e.Checkpoint, e.Exit = model.Serving, "", model.Served, nil, model.Exit{}
		e.Listed, e.Proving, e.DiedDraining = true, false, false
		if e.MadeAt.IsZero() {
			e.MadeAt = e.Since
		}
	}
	if r.census != nil && !member && e.runs() && e.Phase == model.Serving && !e.spare {
		r.notef("%s runs and is not a member of its cluster; to swap it for one: ebb replace %[1]s", e.Path())
	}
	if e.Phase.Life() == model.Alive {
		e.returns = e.returns || e.Asked == model.ForShrink || e.Asked == model.ForReplace || e.stored != nil && e.Number <= r.Group.Rollout.ReplaceUpTo
		maintained := e.HoldsMachine() && e.Phase == model.Stopped
		e.Asked, e.Maintenance, e.Forced, e.DestroyData, e.GivenUp, e.RestartRound = "", nil, false, false, false, r.Group.RestartRound
		if maintained {
			e.Asked = model.ForMaintain
		} else if e.Phase == model.Stopped && !e.runs() {
			e.Asked = model.ForStop
		}
	}
}

func listVolumes(in *model.Instance) string {
	if len(in.Volumes) == 0 {
		return ""
	}
	return ", with its volumes: " + strings.Join(slices.Sorted(maps.Keys(in.Volumes)), ", ")
}

// corrected returns the group with the records that its entries are to have.
func (r *review) corrected() model.Roster {
	roster := model.Roster{Group: r.Group}
	for _, e := range r.entries {
		roster.Instances = append(roster.Instances, e.Instance)
	}
	return roster
}

// conclude turns a review into new records. A group whose records are right is left as it is, with
// its halt and whatever change it has under way.
func (s *search) conclude(r *review) {
	key := r.Group.Key
	r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool { return e.spare && e.Member == "" && !s.hasGuests(e.ID) })
	r.number()
	for _, e := range r.entries {
		switch {
		case e.spare:
			r.foundf("%s at %s is in use, and gets a record", e.Path(), e.Address)
		case e.stored == nil && e.Phase == model.Stopped:
			r.foundf("%s gets a record and stays stopped; to start it: ebb start %[1]s", e.Path())
		case e.stored == nil && e.Phase == model.Serving:
			r.foundf("%s gets a record%s", e.Path(), listVolumes(e.Instance))
		}
	}
	if !r.differs && !r.Group.FromBackup {
		s.notef("the records of %s agree with what runs, so it is left as it is", key)
		s.Notes = append(s.Notes, r.notes...)
		return
	}
	for _, e := range r.entries {
		if e.returns {
			r.notef("%s was to be removed, and stays in service", e.Path())
		}
	}
	spec := *r.spec
	spec.Size, spec.Names = 0, nil
	result := &model.Reconciliation{Before: r.Instances, Spec: &spec, Instances: r.corrected().Instances, ClusterID: r.clusterID()}
	known := s.knownSpecs(&review{Roster: r.Roster, spec: r.Group.Spec})
	for _, in := range result.Instances {
		if in.Revision != spec.Revision {
			if result.Older == nil {
				result.Older = map[string]*model.GroupSpec{}
			}
			result.Older[in.Revision] = known[in.Revision]
		}
		if withdrawn := in.Phase == model.Draining && in.Reached < model.Served; in.Phase.Life() == model.Alive && !withdrawn {
			if spec.Size++; len(r.spec.Names) > 0 {
				spec.Names = append(spec.Names, in.Name)
			}
		}
	}
	if len(spec.Names) == len(r.spec.Names) && !slices.ContainsFunc(spec.Names, func(name string) bool { return !slices.Contains(r.spec.Names, name) }) {
		spec.Names = r.spec.Names // in the order that they were written
	}
	if r.census != nil && len(r.census.Strangers) > 0 {
		r.notef("the cluster of %s also has members that are not instances: %s", key, strings.Join(r.census.Strangers, ", "))
	}
	s.Notes, s.Reconciled[key] = append(s.Notes, r.notes...), result
}

func (s *search) hasGuests(id string) bool {
	on := func(in *model.Instance) bool { return in.Host == id }
	return slices.ContainsFunc(s.Managed, func(r model.Roster) bool { return slices.ContainsFunc(r.Instances, on) }) ||
		slices.ContainsFunc(s.Groups, func(g *Group) bool { return slices.ContainsFunc(g.Instances, on) })
}

// number gives a number and a name of its own to each instance that lacks one or shares it, and sorts them.
func (r *review) number() {
	last, numbers, names := r.Group.Numbered, map[int]bool{}, map[string]bool{}
	for _, e := range r.entries {
		last = max(last, e.Number)
	}
	for _, e := range r.entries { // those with a record come first
		if e.stored == nil && (e.Number <= 0 || numbers[e.Number]) {
			last++
			e.Number = last
		}
		if alive := e.Phase.Life() == model.Alive; e.stored == nil && (e.Name == "" || names[e.Name] && alive) {
			was := e.Name
			if e.Name = fmt.Sprintf("%s-%d", r.Group.Key.Name(), e.Number); was != "" {
				r.notef("two instances are named %s, so the one with ID %s becomes %s", was, e.ID, e.Name)
			}
		}
		numbers[e.Number], names[e.Name] = true, names[e.Name] || e.Phase.Life() == model.Alive
	}
	slices.SortFunc(r.entries, func(a, b *entry) int { return a.Number - b.Number })
}

// clusterID keeps the recorded one while a recorded member vouches for it.
func (r *review) clusterID() string {
	vouches := func(e *entry) bool {
		_, member := r.membership(e)
		return member && e.stored != nil && e.stored.Member == e.Member
	}
	if r.census == nil || r.spec.Cluster != "" || r.Group.ClusterID != "" && slices.ContainsFunc(r.entries, vouches) {
		return r.Group.ClusterID
	}
	return r.census.ClusterID
}
