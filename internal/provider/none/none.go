// Package none is the provider whose instances are records only.
package none

import (
	"context"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

type provider struct{}

// New returns the provider's settings. It has none.
func New() adapter.ProviderSettings { return &provider{} }

func (*provider) Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.Inert, g.Traits.Exact, g.Traits.CanStop, g.Traits.CanStart = true, true, true, true
	if len(g.Units) > 0 {
		d.Refuse("units", "the none provider keeps records only, and runs no units", "use `provider: process`, or drop the units")
	}
	return d
}

func (p *provider) Open(adapter.Env) (model.Provider, error) { return p, nil }

func (*provider) Create(context.Context, *model.Subject) (model.Placement, error) {
	return model.Placement{}, nil
}

func (*provider) Start(context.Context, *model.Subject) error       { return nil }
func (*provider) Stop(context.Context, *model.Subject) error        { return nil }
func (*provider) Destroy(context.Context, *model.Subject) error     { return nil }
func (*provider) DeleteVolume(context.Context, *model.Volume) error { return nil }

// List repeats what the records say.
func (*provider) List(_ context.Context, scope *model.Scope) ([]model.Listed, error) {
	listed := make([]model.Listed, 0, len(scope.Members))
	for _, s := range scope.Members {
		listed = append(listed, model.Listed{ID: s.ID, Name: s.Name, Revision: s.Revision, Presence: presence(s.Instance)})
	}
	return listed, nil
}

func presence(in *model.Instance) model.Presence {
	pastStop := in.Step == model.GateStopped || in.Phase == model.Restarting && in.Step == model.GateRevised
	if in.Phase == model.Stopped || in.Phase.Departed() || pastStop {
		return model.Off
	}
	return model.Running
}
