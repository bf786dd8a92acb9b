package adopt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
)

const (
	// wakeWithin is how long a cluster that was stopped gets to answer.
	wakeWithin = 2 * time.Minute
	wakePace   = 250 * time.Millisecond
)

// existing returns where the spec says that the group's cluster already runs, or nil.
func (s *search) existing(ctx context.Context, g *Group) (existing *origin.Existing, err error) {
	if !g.Group.Spec.Flavored() {
		return nil, nil
	}
	err = s.World.WithFlavor(ctx, s.scene(g), func(flavor model.Flavor, _ *model.Cluster) error {
		if explorer, ok := flavor.(origin.Explorer); ok {
			existing = explorer.Origin()
		}
		return nil
	})
	return existing, err
}

// explore adds the members that a person started. One for which an earlier adoption made an instance
// and got no further gets that instance's ID again.
func (s *search) explore(ctx context.Context, g *Group, unstarted []*model.Instance) error {
	spec, scene := g.Group.Spec, s.scene(g)
	var provider struct{ Manager string }
	_ = json.Unmarshal(spec.Provider.Settings, &provider) // it may have no settings
	var found []origin.Found
	err := s.World.WithFlavor(ctx, scene, func(flavor model.Flavor, c *model.Cluster) (err error) {
		place := func(in *model.InstanceInfo) error { return place(scene, in) }
		found, err = origin.Survey(ctx, flavor.(origin.Explorer), c, provider.Manager, place)
		return err
	})
	if err != nil {
		return refusef("cannot adopt %s: %v", g.Group.Key, err)
	}
	for _, f := range found {
		same := func(in *model.Instance) bool { return in.Address == f.Address && maps.Equal(in.Ports, f.Ports) }
		if slices.ContainsFunc(g.Instances, same) {
			continue
		}
		in := s.newInstance(g, newID())
		if i := slices.IndexFunc(unstarted, same); i >= 0 {
			in.ID = unstarted[i].ID
		}
		in.Machine, in.Host, in.Ports, in.Volumes = model.Machine{Address: f.Address, Zone: f.Zone}, f.Host, f.Ports, map[string]model.Attachment{}
		for name, path := range f.Setup.Volumes {
			in.Volumes[name] = model.Attachment{ID: newID(), Path: path}
		}
		if err := fits(in, spec); err != nil {
			return refusef("the spec of %s does not describe the member at %s; write it again with ebb discover (%v)", g.Group.Key, f.Name, err)
		}
		g.Instances, in.Service, g.running[in.ID] = append(g.Instances, in), f.Service.Name, true
	}
	g.name()
	for _, in := range g.Instances {
		if in.Service != "" {
			s.notef("%s at %s becomes %s; it keeps running, and from now on ebb starts it in place of systemd", in.Service, in.Address, in.Path())
		}
	}
	return nil
}

// place finds the host of a member by its address.
func place(scene *model.Scene, in *model.InstanceInfo) error {
	in.Group = scene.Group.Key
	hosts, ok := scene.Sibling(scene.Group.Spec.Hosts)
	if !ok {
		return nil
	}
	for _, host := range hosts.Serving() {
		if host.Address == in.Address {
			in.Host, in.Zone = host.ID, host.Zone
			return nil
		}
	}
	return fmt.Errorf("no instance of %s has its address", hosts.Group.Key)
}

// sift keeps the instances that are members of their cluster, and checks that those make up the group.
func (s *search) sift(ctx context.Context, g *Group) error {
	census, err := s.census(ctx, g)
	if err != nil {
		return refusef("cannot adopt %s: %v", g.Group.Key, err)
	}
	return s.enlist(g, census)
}

// census asks the flavor. Without one that can tell, a group that has too many instances is taken to
// be those that run: the others may be leavers that were stopped.
func (s *search) census(ctx context.Context, g *Group) (census model.Census, err error) {
	census.Members = map[string]model.Membership{}
	for _, in := range g.Instances {
		if g.running[in.ID] || len(g.running) != g.Group.Spec.Size {
			census.Members[in.ID] = model.Membership{}
		}
	}
	if !g.Group.Spec.Flavored() {
		return census, nil
	}
	err = s.World.WithFlavor(ctx, s.scene(g), func(flavor model.Flavor, c *model.Cluster) (err error) {
		recognizer, ok := flavor.(model.Recognizer)
		if !ok {
			return errors.New("its flavor cannot recognize its members")
		}
		census, err = recognizer.Recognize(ctx, c)
		return err
	})
	return census, err
}

func (s *search) enlist(g *Group, census model.Census) error {
	var members []*model.Instance
	for _, in := range g.Instances {
		if m, ok := census.Members[in.ID]; ok {
			in.Member, in.Notes = m.Member, m.Notes
			members = append(members, in)
		} else if !g.Group.Spec.Traits.Borrowed {
			s.notef("%s (%s) is not a working member, and is left alone with its data", in.Path(), in.ID)
		}
	}
	if len(members) != g.Group.Spec.Size {
		return wrongSize(g, members)
	}
	if len(census.Strangers) > 0 {
		s.notef("the cluster of %s also has members that are not instances, which ebb leaves alone: %s", g.Group.Key, strings.Join(census.Strangers, ", "))
	}
	if g.Instances = members; g.Group.Spec.Cluster == "" {
		g.Group.ClusterID = census.ClusterID
	}
	return nil
}

// wake starts a stopped cluster on its own data, and waits until it can say who its members are.
func (s *search) wake(ctx context.Context, g *Group) error {
	ctx, cancel := context.WithTimeout(ctx, wakeWithin)
	defer cancel()
	scene := s.scene(g)
	for _, in := range scene.Instances {
		// The spec may not be the one that it last ran with.
		planned := *in
		planned.Step = model.OpPrepareStart
		if result := s.World.Do(ctx, &model.Call{Op: planned.Step, Timeout: wakeWithin, Scene: scene, Instance: &planned}); result.Outcome != model.Done {
			return refusef("cannot start %s safely: %s", in.Path(), result.Message)
		}
	}
	for _, in := range scene.Instances {
		if result := s.World.Do(ctx, &model.Call{Op: model.OpStart, Timeout: wakeWithin, Scene: scene, Instance: in}); result.Outcome == model.Failed {
			return fmt.Errorf("cannot start %s: %s", in.Path(), result.Message)
		}
	}
	for {
		census, err := s.census(ctx, g)
		if err == nil && len(census.Members) >= g.Group.Spec.Size {
			return s.enlist(g, census)
		}
		if sleep.For(ctx, wakePace) != nil {
			return errors.Join(fmt.Errorf("the instances of %s were started and have not formed a cluster of %d; once they have, adopt again", g.Group.Key, g.Group.Spec.Size), err)
		}
	}
}
