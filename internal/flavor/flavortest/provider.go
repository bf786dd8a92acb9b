package flavortest

import (
	"context"
	"os"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// adapterType names both the provider and the flavor in the suite's spec.
const adapterType = "rig"

// provider runs the driver's instances as the rig's processes. It is called on the test's goroutine.
type provider struct {
	rig *Rig
	// names holds the name of each instance that exists, by its ID.
	names map[string]string
}

// openedFlavor stands for the settings of a flavor that the rig has described and opened.
type openedFlavor struct {
	adapter.Describer
	rig *Rig
}

func (f *openedFlavor) Open(adapter.Env) (model.Flavor, error) { return f.rig.Flavor, nil }

func catalog(r *Rig) adapter.Catalog {
	p := &provider{rig: r, names: map[string]string{}}
	return adapter.Catalog{
		Providers: map[string]func() adapter.ProviderSettings{adapterType: func() adapter.ProviderSettings { return p }},
		Flavors:   map[string]func() adapter.FlavorSettings{adapterType: func() adapter.FlavorSettings { return &openedFlavor{rig: r} }},
	}
}

func (*provider) Describe(g *model.GroupSpec) adapter.Description {
	g.Traits.Exact, g.Traits.RunsUnits, g.Traits.CanStop, g.Traits.CanStart = true, true, true, true
	return adapter.Description{}
}

func (p *provider) Open(adapter.Env) (model.Provider, error) { return p, nil }

func (p *provider) FilesDir(s *model.Subject) string { return p.rig.folder(s.Name, "files") }

func (p *provider) Create(_ context.Context, s *model.Subject) (model.Placement, error) {
	in := *s.Instance
	if in.Address = "127.0.0.1"; p.rig.Place != nil {
		p.rig.Place(&in)
	}
	placed := model.Placement{Machine: in.Machine, Volumes: map[string]string{}}
	for name := range s.Spec.Volumes {
		placed.Volumes[name] = p.rig.folder(s.Name, name)
	}
	p.names[s.ID] = s.Name
	return placed, nil
}

func (p *provider) Start(_ context.Context, s *model.Subject) error {
	if u := s.Units[0]; !p.rig.Runs(s.Instance) {
		u.Env = append(u.Env, "PATH="+os.Getenv("PATH"))
		p.rig.StartUnit(s.Instance, u)
	}
	return nil
}

func (p *provider) Refresh(_ context.Context, s *model.Subject) error {
	p.rig.writeFiles(s.Instance, s.Units[0])
	return nil
}

func (p *provider) Stop(_ context.Context, s *model.Subject) error {
	if s.Phase == model.Stopping {
		p.rig.stopLeaver(s.Instance)
	} else {
		p.rig.Stop(s.Instance)
	}
	return nil
}

func (p *provider) Destroy(_ context.Context, s *model.Subject) error {
	p.rig.Kill(s.Instance)
	delete(p.names, s.ID)
	return nil
}

func (*provider) DeleteVolume(_ context.Context, v *model.Volume) error { return os.RemoveAll(v.Path) }

func (p *provider) List(_ context.Context, scope *model.Scope) (listed []model.Listed, _ error) {
	for id, name := range p.names {
		presence := model.Off
		if p.rig.processes[name].runs() {
			presence = model.Running
		}
		listed = append(listed, model.Listed{
			ID: id, Name: name, Presence: presence, Units: []model.UnitState{{Name: scope.Spec.Units[0].Name, State: presence}},
		})
	}
	return listed, nil
}
