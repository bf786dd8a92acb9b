package adopt

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
)

// review is the comparison of one group's records with what runs.
type review struct {
	// Roster holds the records as they are stored.
	model.Roster
	// spec is the one that the group is to have, but for its size.
	spec    *model.GroupSpec
	entries []*entry
	// census is nil if no flavor can say who the members are.
	census *model.Census
	notes  []string
	// differs says that a record has turned out to be wrong or missing.
	differs bool
}

// entry is an instance that has a record, is listed, or both.
type entry struct {
	// Instance is the record that it is to have, and stored the one that it has, or nil.
	*model.Instance
	stored *model.Instance
	// listed has the presence Missing if the provider does not list it.
	listed model.Listed
	// spare marks a machine of an inventory that has no record, and gets one only if it is in use.
	spare bool
	// returns says that its record had it on its way out.
	returns bool
}

func (e *entry) exists() bool { return e.listed.Presence != model.Missing }

func (e *entry) runs() bool {
	return e.listed.Presence == model.Running || e.listed.Presence == model.Starting
}

// reviewAll compares the groups to reconcile, each after those that it depends on. Later ones see
// the corrected records of earlier ones.
func (s *search) reviewAll(ctx context.Context) (reviews []*review, err error) {
	s.Managed = slices.Clone(s.Managed)
	seen := map[string]bool{}
	var visit func(name string) error
	visit = func(name string) error {
		i := slices.IndexFunc(s.Managed, func(r model.Roster) bool { return r.Group.Key.Name() == name })
		if seen[name] || i < 0 {
			return nil
		}
		seen[name] = true
		stored := s.Managed[i]
		for _, needed := range stored.Group.DependsOn() {
			if err := visit(needed); err != nil {
				return err
			}
		}
		if !slices.Contains(s.Reconcile, name) || stored.Group.Spec.Traits.Inert {
			return nil
		}
		r := &review{Roster: stored, spec: stored.Group.Spec}
		if err := s.examine(ctx, r, reviews); err != nil {
			return refusef("cannot adopt %s: %v\nNothing was changed.", stored.Group.Key, err)
		}
		reviews, s.Managed[i] = append(reviews, r), r.corrected()
		return nil
	}
	for _, name := range s.Reconcile {
		if err := visit(name); err != nil {
			return nil, err
		}
	}
	return reviews, nil
}

func (s *search) examine(ctx context.Context, r *review, earlier []*review) error {
	if r.spec.Traits.Borrowed {
		s.listPool(r)
	} else if err := s.listEntries(ctx, r, earlier); err != nil {
		return err
	}
	if err := s.readManifests(r); err != nil {
		return err
	}
	if err := s.askCluster(ctx, r); err != nil {
		return err
	}
	return r.correct(s.Now)
}

// sceneOf returns a roster among the stack's other groups.
func (s *search) sceneOf(r model.Roster) *model.Scene {
	others := slices.DeleteFunc(slices.Clone(s.Managed), func(other model.Roster) bool { return other.Group.Key == r.Group.Key })
	return &model.Scene{Roster: r, Related: others}
}

// listEntries pairs the records with the provider's listing. It fails unless all can be seen.
func (s *search) listEntries(ctx context.Context, r *review, earlier []*review) error {
	scene := s.sceneOf(r.Roster)
	hostGone := func(in *model.Instance) bool { return in.Host != "" && scene.HostOf(in) == nil }
	scene.Instances = slices.DeleteFunc(slices.Clone(r.Instances), hostGone)
	all, err := s.World.List(ctx, scene)
	if err != nil {
		return errors.New("its instances cannot be listed: " + err.Error())
	}
	listed := map[string]model.Listed{}
	for _, l := range all {
		switch {
		case l.Presence != model.Unreachable && model.IsID(l.ID):
			listed[l.ID] = l
		case l.Presence != model.Unreachable:
		case l.ID == "" && isSpare(earlier, l.Host):
			r.notef("an unused machine does not answer, and was not searched for instances of %s: %s", r.Group.Key, l.Detail)
		default:
			return errors.New("not all of it can be seen: " + l.Detail)
		}
	}
	for _, in := range r.Instances {
		l, found := listed[in.ID]
		if delete(listed, in.ID); !found {
			if l.Presence = model.Missing; in.MayExist() && !r.Group.SiteOf(in).Traits.Exact && !s.Lost[in.ID] && !hostGone(in) {
				return errors.New(in.Name + " is not listed, and it is too early to say that it is gone; try again after the provider's listLag of " + r.spec.ListLag.String())
			}
		}
		r.entries = append(r.entries, &entry{Instance: new(*in), stored: in, listed: l})
	}
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		r.entries = append(r.entries, &entry{listed: listed[id]})
	}
	return nil
}

func isSpare(reviews []*review, id string) bool {
	return slices.ContainsFunc(reviews, func(r *review) bool {
		return slices.ContainsFunc(r.entries, func(e *entry) bool { return e.spare && e.ID == id })
	})
}

// listPool takes every machine of an inventory for an instance, so that guests are looked for on all.
func (s *search) listPool(r *review) {
	running := model.Listed{Presence: model.Running}
	for _, in := range r.Instances {
		r.entries = append(r.entries, &entry{Instance: new(*in), stored: in, listed: running})
	}
	for _, machine := range r.spec.Traits.Pool {
		if !slices.ContainsFunc(r.Instances, func(in *model.Instance) bool { return in.Address == machine.Address }) {
			in := s.newInstance(&Group{Roster: r.Roster}, newID())
			in.Machine, in.Ports = machine, maps.Clone(r.spec.Ports)
			r.entries = append(r.entries, &entry{Instance: in, listed: running, spare: true})
		}
	}
}

// readManifests takes the revision, ports and volumes of instances from their provider.
func (s *search) readManifests(r *review) error {
	known := s.knownSpecs(r)
	r.chooseSpec(known)
	for _, e := range r.entries {
		settled := e.stored == nil || r.Group.FromBackup || e.Phase == model.Serving
		if r.spec.Traits.Borrowed || !settled || e.stored != nil && !e.runs() {
			continue
		}
		found, err := s.recallOne(&Group{Roster: model.Roster{Group: &model.Group{Key: r.Group.Key, Spec: r.spec, Credentials: r.Group.Credentials}}}, e.listed)
		if err != nil {
			return err
		}
		switch {
		case e.stored == nil:
			e.Instance = found
		case e.listed.Manifest != "" && !unplaced(found):
			e.Address, e.Ports, e.Volumes, e.Handle = found.Address, found.Ports, found.Volumes, cmp.Or(found.Handle, e.Handle)
		}
		if known[e.listed.Revision] != nil {
			e.Revision = e.listed.Revision
		} else if e.listed.Revision != "" {
			e.Revision = r.spec.Revision
			r.notef("%s was started from another spec, and runs on as it is; to give it this one: ebb restart %[1]s", e.Path())
		}
		if e.stored != nil && e.Revision == e.stored.Revision && maps.Equal(e.Ports, e.stored.Ports) && maps.Equal(e.Volumes, e.stored.Volumes) {
			continue
		}
		r.differs = true
		if e.Address == "" && e.runs() && slices.ContainsFunc(r.Instances, func(in *model.Instance) bool { return in.Address != "" }) {
			return errors.New("the provider's listing does not give the address of " + cmp.Or(e.Name, e.ID))
		}
		if err := fits(e.Instance, known[e.Revision]); err != nil && !e.neverStarted(r.spec) {
			return errors.New(cmp.Or(e.Name, e.ID) + ": " + err.Error())
		}
	}
	return nil
}

func (e *entry) neverStarted(spec *model.GroupSpec) bool {
	return e.stored == nil && spec.Traits.RunsUnits && !e.runs() && unplaced(e.Instance)
}

// knownSpecs returns the specs that the group's instances may have been started from, by revision.
func (s *search) knownSpecs(r *review) map[string]*model.GroupSpec {
	known := map[string]*model.GroupSpec{}
	if s.Stack != nil {
		given := s.Stack.Groups[r.Group.Key.Name()]
		if given != nil && given.SameSite(r.spec) && given.Flavor.Type == r.spec.Flavor.Type && given.Cluster == r.spec.Cluster {
			copied := *given
			copied.Machine = r.spec.Machine
			known[given.Revision] = &copied
		}
	}
	maps.Copy(known, r.Group.Older)
	known[r.spec.Revision] = r.spec
	return known
}

// chooseSpec keeps the stored spec, unless nothing runs it and something runs another that is known.
func (r *review) chooseSpec(known map[string]*model.GroupSpec) {
	var other *model.GroupSpec
	for _, e := range r.entries {
		if e.listed.Revision == r.spec.Revision && e.runs() {
			return
		} else if spec := known[e.listed.Revision]; spec != nil && e.runs() && (other == nil || r.Group.Older[spec.Revision] == nil) {
			other = spec
		}
	}
	r.spec = cmp.Or(other, r.spec)
}

// askCluster has the flavor say who the members are. Only a group whose listing agrees with its
// records does without an answer, and it is then left as it is.
func (s *search) askCluster(ctx context.Context, r *review) error {
	if !r.spec.Flavored() || !slices.ContainsFunc(r.entries, (*entry).exists) {
		return nil
	}
	// Where two have the same address, the one that runs is the member.
	var running, others []*model.Instance
	for _, e := range r.entries {
		in := *e.Instance
		if in.Phase, in.Reached, in.Member, in.Notes = model.Serving, model.Served, "", nil; e.runs() {
			running = append(running, &in)
		} else if len(in.Ports) >= len(r.spec.Ports) && in.Address != "" {
			others = append(others, &in)
		}
	}
	group := *r.Group
	group.Spec, group.ClusterID = r.spec, ""
	scene := s.sceneOf(model.Roster{Group: &group, Instances: append(running, others...)})
	err := s.World.WithFlavor(ctx, scene, func(flavor model.Flavor, c *model.Cluster) error {
		recognizer, ok := flavor.(model.Recognizer)
		if !ok {
			return nil
		}
		census, err := recognizer.Recognize(ctx, c)
		r.census = &census
		return err
	})
	if err == nil {
		return nil
	}
	if r.differs || slices.ContainsFunc(r.entries, func(e *entry) bool { return !e.exists() }) || r.Group.FromBackup && len(running) > 0 {
		return errors.New("its cluster does not say who its members are: " + err.Error())
	}
	r.notef("the cluster of %s does not say who its members are: %v", r.Group.Key, err)
	r.census, r.Group = nil, new(*r.Group)
	r.Group.FromBackup = false
	return nil
}
