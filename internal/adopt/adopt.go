// Package adopt makes records for what runs without any: instances that were released or whose state
// was lost, which their provider still lists, and clusters that a person started under systemd. It
// also corrects the records of a group that has some, as after a restore.
package adopt

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

// World is how adoption reaches providers and flavors. Only Do changes anything.
type World interface {
	List(ctx context.Context, scene *model.Scene) ([]model.Listed, error)
	WithFlavor(ctx context.Context, scene *model.Scene, use func(model.Flavor, *model.Cluster) error) error
	Do(ctx context.Context, call *model.Call) model.Result
}

// Search is a look for what runs without a record.
type Search struct {
	World World
	// Stack is the spec of the groups to look for. Without it, only those under Reconcile are looked at.
	Stack *model.StackSpec
	// Managed holds the groups of the stack that have a record, and Reconcile names those of them to
	// compare with what runs.
	Managed   []model.Roster
	Reconcile []string
	// Lost holds the IDs of instances that listings have left out for longer than they may lag.
	Lost map[string]bool
	Now  time.Time
	// Credentials holds those of the groups that have no record.
	Credentials map[model.GroupKey]model.Credentials
}

// Result is what can be adopted.
type Result struct {
	// Groups are in the order of their dependencies. One of which nothing was found is left out.
	Groups []*Group
	// Reconciled holds the groups whose records have to change.
	Reconciled map[model.GroupKey]*model.Reconciliation
	Notes      []string
}

// Group is a group with the instances that were found for it.
type Group struct {
	model.Roster
	// running holds the IDs of the instances that run.
	running map[string]bool
	// asleep says that a flavor's cluster is stopped as a whole, so it cannot say who its members are.
	asleep bool
}

// Refusal says that what was found cannot be adopted as it is. Nothing has changed.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

func refusef(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// search is one run of a Search.
type search struct {
	Search
	Result
}

// Find says what Take would adopt, and changes nothing.
func (s Search) Find(ctx context.Context) (*Result, error) {
	run, err := s.find(ctx)
	return &run.Result, err
}

func (s Search) find(ctx context.Context) (*search, error) {
	run := &search{Search: s, Result: Result{Reconciled: map[model.GroupKey]*model.Reconciliation{}}}
	reviews, err := run.reviewAll(ctx)
	if err != nil {
		return run, err
	}
	for _, g := range s.unmanaged() {
		if err := run.look(ctx, g); err != nil {
			return run, err
		}
		run.Groups = append(run.Groups, g)
	}
	for _, g := range slices.Backward(run.Groups) {
		if err := run.trimMachines(g); err != nil {
			return run, err
		}
	}
	for _, r := range reviews {
		run.conclude(r)
	}
	var absent []string
	run.Groups = slices.DeleteFunc(run.Groups, func(g *Group) bool {
		if len(g.Instances) == 0 {
			absent = append(absent, string(g.Group.Key))
		} else {
			run.notef("%s takes over %s: %s", g.Group.Key, model.Count(len(g.Instances), "instance"), names(g.Instances))
		}
		return len(g.Instances) == 0
	})
	switch {
	case len(absent) > 0 && len(run.Groups)+len(run.Reconciled) == 0:
		return run, refusef("nothing of %s runs without a record, so there is nothing to adopt; to make it: ebb apply", strings.Join(absent, ", "))
	case len(absent) > 0:
		run.notef("nothing was found of %s, which is made afresh", strings.Join(absent, ", "))
	}
	return run, nil
}

// Take is Find that also starts a stopped cluster, and returns records that are ready to be stored. If
// it fails or they are not stored, a second Take finds the same again.
func (s Search) Take(ctx context.Context) (*Result, error) {
	run, err := s.find(ctx)
	if err != nil {
		return nil, err
	}
	for _, g := range run.Groups {
		for _, in := range g.Instances {
			if in.Service != "" { // the planner takes it over
				in.Phase, in.Mode = model.Joining, model.Adopt
			}
		}
		if g.asleep {
			if err := run.wake(ctx, g); err != nil {
				return nil, err
			}
		}
	}
	return &run.Result, nil
}

// Guard refuses a stack whose new groups would be made beside instances that already exist.
func (s Search) Guard(ctx context.Context) error {
	run := &search{Search: s}
	for _, g := range s.unmanaged() {
		existing, err := run.existing(ctx, g)
		if err != nil {
			return err
		}
		if existing != nil {
			return refusef("the spec says that %s already runs at %s, and ebb has no record of it.\n"+
				"  Take it over: ebb adopt    To make a new cluster instead, remove flavor.existing.", g.Group.Key, existing.Endpoint)
		}
		if run.Groups = append(run.Groups, g); g.Group.Spec.Traits.Borrowed {
			run.borrow(g)
			continue
		}
		strays, err := run.strays(ctx, g)
		if err != nil {
			return refusef("%v\n  It may have instances already, so nothing was changed.", err)
		}
		if len(strays) > 0 {
			return refusef("%s has %s that ebb made and has no record of, such as %s. Making the group would start a second one beside them.\n"+
				"  Take them over: ebb adopt", g.Group.Key, model.Count(len(strays), "instance"), describe(strays[0]))
		}
	}
	return nil
}

// unmanaged returns the groups without a record, each after those that it depends on.
func (s Search) unmanaged() []*Group {
	if s.Stack == nil {
		return nil
	}
	var groups []*Group
	seen := map[string]bool{}
	for _, r := range s.Managed {
		seen[r.Group.Key.Name()] = true
	}
	var visit func(name string)
	visit = func(name string) {
		spec := s.Stack.Groups[name]
		if seen[name] || spec == nil {
			return
		}
		seen[name] = true
		for _, needed := range spec.DependsOn() {
			visit(needed)
		}
		key := model.KeyOf(s.Stack.Name, name)
		record := &model.Group{Key: key, Life: model.Alive, Spec: spec, Credentials: s.Credentials[key]}
		groups = append(groups, &Group{Roster: model.Roster{Group: record}, running: map[string]bool{}})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Stack.Groups)) {
		visit(name)
	}
	return groups
}

// scene returns a snapshot. A flavor may hold on to it, while the search goes on changing its records.
func (s *search) scene(g *Group) *model.Scene {
	scene := &model.Scene{Roster: g.snapshot(), Related: slices.Clone(s.Managed)}
	for _, other := range s.Groups {
		if other != g {
			scene.Related = append(scene.Related, other.snapshot())
		}
	}
	return scene
}

func (g *Group) snapshot() model.Roster {
	r := model.Roster{Group: new(*g.Group)}
	for _, in := range g.Instances {
		r.Instances = append(r.Instances, new(*in))
	}
	return r
}

func (s *search) notef(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// look finds one group's instances. It accepts only as many as the spec asks for, so that adopting
// is followed by no change.
func (s *search) look(ctx context.Context, g *Group) error {
	spec := g.Group.Spec
	if spec.Traits.Borrowed {
		if s.borrow(g); spec.Flavored() {
			return s.sift(ctx, g)
		}
		return nil
	}
	existing, err := s.existing(ctx, g)
	if err != nil {
		return err
	}
	unstarted, err := s.recall(ctx, g, existing != nil)
	if err == nil && existing != nil && len(g.Instances) < spec.Size {
		err = s.explore(ctx, g, unstarted)
	}
	if err != nil || len(g.Instances) == 0 {
		return err
	}
	if g.asleep = spec.Flavored() && len(g.running) == 0; g.asleep {
		s.notef("no instance of %s runs, so they are started first: only their cluster can say which are members", g.Group.Key)
		return nil
	}
	return s.sift(ctx, g)
}

// newInstance returns the record of an instance in service.
func (s *search) newInstance(g *Group, id string) *model.Instance {
	return &model.Instance{
		ID: id, Group: g.Group.Key, Revision: g.Group.Spec.Revision, Phase: model.Serving, Reached: model.Served, Listed: true,
		Since: s.Now, StepAt: s.Now, MadeAt: s.Now,
	}
}

// name gives the next number and a free name to each instance that lacks one, and sorts them.
func (g *Group) name() {
	last, free := 0, slices.Clone(g.Group.Spec.Names)
	for _, in := range g.Instances {
		last, free = max(last, in.Number), slices.DeleteFunc(free, func(name string) bool { return name == in.Name })
	}
	for _, in := range g.Instances {
		if in.Number == 0 {
			last++
			in.Number = last
		}
		switch {
		case in.Name != "":
		case len(free) > 0:
			in.Name, free = free[0], free[1:]
		default:
			in.Name = fmt.Sprintf("%s-%d", g.Group.Key.Name(), in.Number)
		}
	}
	slices.SortFunc(g.Instances, func(a, b *model.Instance) int { return a.Number - b.Number })
}

// Volumes returns the records of the instances' volumes.
func (g *Group) Volumes() []*model.Volume {
	var volumes []*model.Volume
	for _, in := range g.Instances {
		volumes = append(volumes, in.VolumeRecords(g.Group.Spec)...)
	}
	return volumes
}

func newID() string {
	id := make([]byte, model.IDLength/2)
	_, _ = rand.Read(id) // never fails
	return hex.EncodeToString(id)
}
