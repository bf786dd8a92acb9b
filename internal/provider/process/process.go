// Package process runs units as plain processes, on the controller's machine or on hosts.
package process

import (
	"context"
	"errors"
	"io"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/scripted"
	"example.com/ebb/internal/provider/kit/unitdir"
)

type settings struct{}

// New returns the provider's settings. It has none.
func New() adapter.ProviderSettings { return &settings{} }

func (*settings) Describe(g *model.GroupSpec) adapter.Description {
	d := unitdir.Describe(g)
	for _, u := range g.Units {
		key := "units." + u.Name
		switch {
		case u.UnitFile != "":
			d.Refuse(key+".unitFile", "the process provider cannot run a unit file", "use `provider: systemd`")
		case u.User != "":
			d.Refuse(key+".user", "the process provider runs units as ebb's own user", "use `provider: systemd`")
		case len(u.Command) == 0 && !u.Builtin:
			d.Refuse(key+".command", "unit "+u.Name+" has no command", "add one, such as `command: [./server]`")
		}
	}
	return d
}

func (*settings) Open(env adapter.Env) (model.Provider, error) {
	return &provider{here: newLocal(env), there: scripted.New("process", detached{}, env)}, nil
}

// provider sends each call to the machine that the instance is on.
type provider struct {
	here  *local
	there *scripted.Provider
}

type site interface {
	model.Provider
	model.Refresher
	model.LogReader
	model.FileKeeper
}

func (p *provider) at(s *model.Subject) site {
	if s.On != nil || s.Host != "" {
		return p.there
	}
	return p.here
}

func (p *provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	return p.at(s).Create(ctx, s)
}

func (p *provider) Start(ctx context.Context, s *model.Subject) error { return p.at(s).Start(ctx, s) }
func (p *provider) Stop(ctx context.Context, s *model.Subject) error  { return p.at(s).Stop(ctx, s) }
func (p *provider) FilesDir(s *model.Subject) string                  { return p.at(s).FilesDir(s) }
func (p *provider) Close() error                                      { return errors.Join(p.here.Close(), p.there.Close()) }
func (p *provider) Forget(group model.GroupKey)                       { p.there.Forget(group) }

func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	return p.at(s).Destroy(ctx, s)
}

// ArtifactPath and Stage use scripts on the controller's machine too, whose folders are laid out the same.
func (p *provider) ArtifactPath(s *model.Subject, name string, a model.Artifact) string {
	return p.there.ArtifactPath(s, name, a)
}

func (p *provider) Stage(ctx context.Context, s *model.Subject, wanted map[string]model.Artifact, keep []string) error {
	return p.there.Stage(ctx, s, wanted, keep)
}

func (p *provider) Refresh(ctx context.Context, s *model.Subject) error {
	return p.at(s).Refresh(ctx, s)
}

func (p *provider) Logs(ctx context.Context, s *model.Subject, opts model.LogOptions, w io.Writer) error {
	return p.at(s).Logs(ctx, s, opts, w)
}

func (p *provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	if v.Host != nil {
		return p.there.DeleteVolume(ctx, v)
	}
	return p.here.DeleteVolume(ctx, v)
}

func (p *provider) CanDeleteVolume(ctx context.Context, v *model.Volume) error {
	if v.Host != nil {
		return p.there.CanDeleteVolume(ctx, v)
	}
	return p.here.CanDeleteVolume(ctx, v)
}

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	listed := p.there.ListHosts(ctx, scope)
	if !unitdir.Local(scope) {
		return listed, nil
	}
	here, err := p.here.List(ctx, scope)
	return append(listed, here...), err
}
