package adopt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// strays returns what the provider lists for the group under an ID of ebb's. It fails if all of a
// group with data could be on hosts that do not answer.
func (s *search) strays(ctx context.Context, g *Group) ([]model.Listed, error) {
	if g.Group.Spec.Traits.Inert {
		return nil, nil
	}
	listed, err := s.World.List(ctx, s.scene(g))
	if err != nil {
		return nil, fmt.Errorf("cannot list the instances of %s: %w", g.Group.Key, err)
	}
	silent := slices.DeleteFunc(slices.Clone(listed), func(l model.Listed) bool { return l.ID != "" || l.Presence != model.Unreachable })
	if len(silent) > 0 && s.couldHideOn(g, len(silent)) {
		return nil, refusef("cannot list the instances of %s on %s: %s", g.Group.Key, model.Count(len(silent), "host"), silent[0].Detail)
	}
	slices.SortStableFunc(listed, func(a, b model.Listed) int { return strings.Compare(a.ID, b.ID) })
	// Two hosts can share a folder, and then both list an instance.
	listed = slices.CompactFunc(listed, func(a, b model.Listed) bool { return a.ID == b.ID })
	return slices.DeleteFunc(listed, func(l model.Listed) bool { return !model.IsID(l.ID) }), nil
}

// couldHideOn reports whether a group with data fits on so many hosts. Its instances spread over all
// that they may have, so with fewer silent ones an instance would show on another.
func (s *search) couldHideOn(g *Group, silent int) bool {
	spec := g.Group.Spec
	hosts, _ := s.scene(g).Sibling(spec.Hosts)
	return (len(spec.Volumes) > 0 || spec.Flavored()) && spec.Size > 0 && silent >= min(spec.Size, hosts.Group.Spec.Size)
}

func describe(l model.Listed) string {
	return fmt.Sprintf("%s (%s)", cmp.Or(l.Name, l.ID), l.Presence)
}

// recall makes records from a listing. It returns apart those that were made and never started,
// which, where services are claimed, is how an adoption that was cut short leaves one.
func (s *search) recall(ctx context.Context, g *Group, claims bool) (unstarted []*model.Instance, err error) {
	strays, err := s.strays(ctx, g)
	if err != nil {
		return nil, err
	}
	spec := g.Group.Spec
	for _, l := range strays {
		in, err := s.recallOne(g, l)
		switch {
		case err != nil:
			return nil, refusef("cannot adopt %s/%s: %v", g.Group.Key, cmp.Or(l.Name, l.ID), err)
		case spec.Traits.RunsUnits && l.Presence == model.Off && len(l.Units) == 0 && (claims || unplaced(in)):
			unstarted = append(unstarted, in)
			continue
		case l.Presence == model.Running || l.Presence == model.Starting:
			g.running[in.ID] = true
		}
		if err := fits(in, spec); err != nil {
			return nil, refusef("cannot adopt %s/%s: %v", g.Group.Key, cmp.Or(l.Name, l.ID), err)
		}
		switch {
		case l.Revision == "" || l.Revision == spec.Revision:
		case !g.running[in.ID]:
			s.notef("%s last ran with another spec, and gets this one at its start", in.Path())
		default:
			s.notef("%s was started from another spec, and runs on as it is; to give it this one: ebb restart %[1]s", in.Path())
		}
		g.Instances = append(g.Instances, in)
	}
	g.name()
	return unstarted, nil
}

// unplaced reports whether the manifest dates from before the instance's volumes were made.
func unplaced(in *model.Instance) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(in.Volumes)), func(v model.Attachment) bool { return v.Path == "" })
}

func (s *search) recallOne(g *Group, l model.Listed) (*model.Instance, error) {
	if l.Presence == model.Unreachable {
		return nil, fmt.Errorf("its provider cannot see it: %s", l.Detail)
	}
	in := s.newInstance(g, l.ID)
	in.Name, in.Host = l.Name, l.Host
	if number, ok := strings.CutPrefix(l.Name, g.Group.Key.Name()+"-"); ok {
		in.Number, _ = strconv.Atoi(number) // 0 gets the next one
	}
	if l.Manifest != "" {
		m, err := model.ParseManifest(l.Manifest)
		if err != nil {
			return nil, err
		}
		in.Name, in.Number, in.Machine, in.Ports, in.Volumes, in.Handle = m.Name, m.Number, m.Machine, m.Ports, m.Volumes, m.Handle
	}
	in.Address = cmp.Or(in.Address, l.Address)
	for name, port := range g.Group.Spec.Ports {
		if port != 0 && in.Ports[name] == 0 {
			if in.Ports == nil {
				in.Ports = map[string]int{}
			}
			in.Ports[name] = port
		}
	}
	return in, nil
}

// fits fails unless the instance has the spec's ports and volumes. A record that left a volume out
// would lose track of its data.
func fits(in *model.Instance, spec *model.GroupSpec) error {
	const remedy = "adopt it with the spec that made it"
	for _, name := range slices.Sorted(maps.Keys(spec.Ports)) {
		if in.Ports[name] == 0 {
			return fmt.Errorf("its provider does not say which port is its %s port; %s, or write the number under ports", name, remedy)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Volumes)) {
		if !model.IsID(in.Volumes[name].ID) {
			return fmt.Errorf("its provider does not say which volume is its %s volume; %s", name, remedy)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		if _, wanted := spec.Volumes[name]; !wanted {
			return fmt.Errorf("it has a volume %s, which the spec lacks; %s", name, remedy)
		}
	}
	if len(spec.Names) > 0 && in.Name != "" && !slices.Contains(spec.Names, in.Name) {
		return fmt.Errorf("its name is not under names; %s", remedy)
	}
	return nil
}

// borrow takes every machine of an inventory for an instance, so that guests are looked for on all.
func (s *search) borrow(g *Group) {
	for _, machine := range g.Group.Spec.Traits.Pool {
		in := s.newInstance(g, newID())
		in.Machine, in.Ports = machine, maps.Clone(g.Group.Spec.Ports)
		g.Instances = append(g.Instances, in)
	}
	g.name()
}

// trimMachines cuts an inventory down to its size, keeping the machines that have guests. Nothing
// marks a machine, so without any guest or flavor there is nothing to adopt.
func (s *search) trimMachines(g *Group) error {
	spec := g.Group.Spec
	if !spec.Traits.Borrowed {
		return nil
	}
	inUse := func(host *model.Instance) bool {
		return host.Member != "" || slices.ContainsFunc(s.Groups, func(guests *Group) bool {
			return slices.ContainsFunc(guests.Instances, func(in *model.Instance) bool { return in.Host == host.ID })
		})
	}
	used, idle := slices.DeleteFunc(slices.Clone(g.Instances), func(in *model.Instance) bool { return !inUse(in) }), slices.DeleteFunc(g.Instances, inUse)
	if len(used) > spec.Size {
		return wrongSize(g, used)
	}
	if g.Instances = used; len(used) > 0 {
		g.Instances = append(g.Instances, idle[:min(len(idle), spec.Size-len(used))]...)
	}
	for _, in := range g.Instances {
		in.Name, in.Number = "", 0
	}
	g.name()
	return nil
}

// names lists the first few instances.
func names(instances []*model.Instance) string {
	const most = 10
	var list []string
	for _, in := range instances[:min(len(instances), most)] {
		list = append(list, in.Name)
	}
	if len(instances) > most {
		list = append(list, "and more")
	}
	return strings.Join(list, ", ")
}

func wrongSize(g *Group, found []*model.Instance) error {
	return refusef("%s has size %d, and ebb finds %s (%s).\n  If that is all of them, set the size to %d, adopt, and then scale. If not, check that every host answers.",
		g.Group.Key, g.Group.Spec.Size, model.Count(len(found), "instance"),
		names(found), len(found))
}
