// Package inventory is the provider whose instances are machines that exist already. ebb uses them
// and gives them back, and never destroys one.
package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

type settings struct {
	Machines []model.Machine `json:"machines"`
}

// New returns the provider's settings.
func New() adapter.ProviderSettings { return &settings{} }

func (s *settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.Borrowed, g.Traits.Exact, g.Traits.Pool = true, true, s.Machines
	const key = "provider.machines"
	seen := map[string]bool{}
	for i, m := range s.Machines {
		switch {
		case m.Address == "":
			d.Refuse(key, fmt.Sprintf("machine %d has no address", i+1), "write it as `{address: 10.0.0.1, zone: a}`")
		case strings.HasPrefix(m.Address, "-") || strings.ContainsAny(m.Address, " @/") || strings.Count(m.Address, ":") == 1:
			d.Refuse(key, fmt.Sprintf("%q is not a host name or an IP address", m.Address), "put a user in `ssh.user`, and a port in `ssh.port` or the machine's `sshAddress`")
		case seen[m.Address]:
			d.Refuse(key, "machine "+m.Address+" is listed twice", "list each machine once")
		case m.HostKey != "" && len(strings.Fields(m.HostKey)) < 2:
			d.Refuse(key, "the hostKey of "+m.Address+" is not a public key", "copy the line from the machine's /etc/ssh/ssh_host_ed25519_key.pub")
		}
		seen[m.Address] = true
	}
	if g.Size > len(s.Machines) {
		d.Refuse("size", fmt.Sprintf("the size is %d, and the inventory has %s", g.Size, model.Count(len(s.Machines), "machine")), "add machines, or lower the size")
	}
	const guests = "put it in another group, with `hosts` naming this one"
	if len(g.Units) > 0 {
		d.Refuse("units", "the inventory provider runs no units", guests)
	}
	if len(g.Volumes) > 0 {
		d.Refuse("volumes", "the inventory provider makes no volumes", guests)
	}
	if g.Hosts != "" {
		d.Refuse("hosts", "the machines of an inventory do not run on another group", "drop `hosts`; for a jump host, use ProxyJump in the SSH configuration")
	}
	if len(g.Properties) > 0 {
		d.Refuse("provider.properties", "the inventory provider takes no properties", "drop them")
	}
	return d
}

func (*settings) Open(env adapter.Env) (model.Provider, error) {
	return &provider{env: env}, nil
}

type provider struct{ env adapter.Env }

func (p *provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	return model.Placement{Machine: s.Machine}, p.reach(ctx, s)
}

func (p *provider) reach(ctx context.Context, s *model.Subject) error {
	if !assigned(s) {
		return fmt.Errorf("%s has been given no machine", s.Name)
	}
	out, err := p.env.Runner.RunScript(ctx, command.Script{Host: s.Self, Text: "true"})
	if err != nil {
		return err
	}
	return command.Failure("true", out)
}

func assigned(s *model.Subject) bool { return s.Self != nil && s.Self.Address != "" }

func (*provider) Start(_ context.Context, s *model.Subject) error {
	return model.Refusef("cannot start %s: ebb does not switch the machines of an inventory", s.Name)
}

func (*provider) Stop(_ context.Context, s *model.Subject) error {
	return model.Refusef("cannot stop %s: ebb does not switch the machines of an inventory", s.Name)
}

// Destroy gives the machine back, which takes no call.
func (*provider) Destroy(context.Context, *model.Subject) error { return nil }

func (*provider) DeleteVolume(_ context.Context, v *model.Volume) error {
	return model.Refusef("cannot delete volume %s: the inventory provider makes none", v.ID)
}

// List asks each member whether it is there. Nothing marks a machine, so it finds no others.
func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	ctx, cancel := context.WithTimeout(ctx, unitdir.AnswerWithin)
	defer cancel()
	held := slices.DeleteFunc(slices.Clone(scope.Members), func(s *model.Subject) bool {
		givenBack := s.Phase == model.Cleaning || s.Step == model.GateDestroyed
		return givenBack || !assigned(s)
	})
	listed := layout.Each(held, func(s *model.Subject) model.Listed {
		l := model.Listed{ID: s.ID, Name: s.Name, Address: s.Address, Presence: model.Running}
		reach := func(ctx context.Context) ([]model.Listed, error) { return nil, p.reach(ctx, s) }
		if _, err := p.env.Runner.Look(ctx, s.Self, scope, true, reach); err != nil {
			l.Presence, l.Detail = model.Unreachable, err.Error()
		}
		return l
	})
	return listed, nil
}
