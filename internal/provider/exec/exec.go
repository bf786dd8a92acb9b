// Package exec is the provider that drives anything with a command line, through the user's commands.
package exec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

type settings struct {
	Create       *model.Command `json:"create,omitempty"`
	List         *model.Command `json:"list,omitempty"`
	Stop         *model.Command `json:"stop,omitempty"`
	Start        *model.Command `json:"start,omitempty"`
	Destroy      *model.Command `json:"destroy,omitempty"`
	DeleteVolume *model.Command `json:"deleteVolume,omitempty"`
}

// New returns the provider's settings.
func New() adapter.ProviderSettings { return &settings{} }

func (s *settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	g.Traits.CanStop, g.Traits.CanStart = s.Stop != nil, s.Start != nil
	for _, c := range []struct {
		name    string
		command *model.Command
		needed  bool
		purpose string
	}{
		{"create", s.Create, true, "makes the instance EBB_ID unless it exists"},
		{"list", s.List, true, "prints a line of JSON for each instance"},
		{"stop", s.Stop, false, "stops the instance EBB_ID"},
		{"start", s.Start, false, "starts the instance EBB_ID"},
		{"destroy", s.Destroy, true, "removes the instance EBB_ID and keeps its volumes"},
		{"deleteVolume", s.DeleteVolume, len(g.Volumes) > 0, "deletes the volume EBB_VOLUME_ID"},
	} {
		key := "provider." + c.name
		switch {
		case c.command == nil && !c.needed:
		case c.command == nil || len(c.command.Command) == 0:
			d.Refuse(key, "the exec provider needs a `"+c.name+"` command", "add one that "+c.purpose)
		case c.command.Where == model.OnHost && g.Hosts == "":
			d.Refuse(key+".where", "`"+c.name+"` cannot run on a host, since the group has none", "add `hosts`, or drop `where`")
		}
	}
	if len(g.Units) > 0 {
		d.Refuse("units", "the exec provider runs no units", "start the software in `create`, or run it in a group of its own with `hosts`")
	}
	return d
}

func (s *settings) Open(env adapter.Env) (model.Provider, error) {
	return &provider{commands: s, env: env}, nil
}

type provider struct {
	commands *settings
	env      adapter.Env
}

func (p *provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	stdout, err := p.runFor(ctx, "create", p.commands.Create, s)
	if err != nil {
		return model.Placement{}, err
	}
	placed := model.Placement{Volumes: map[string]string{}}
	for name, v := range s.Volumes {
		placed.Volumes[name] = v.ID
	}
	placed.Machine, err = parseCreated(stdout)
	return placed, err
}

func (p *provider) Start(ctx context.Context, s *model.Subject) error {
	_, err := p.runFor(ctx, "start", p.commands.Start, s)
	return err
}

func (p *provider) Stop(ctx context.Context, s *model.Subject) error {
	_, err := p.runFor(ctx, "stop", p.commands.Stop, s)
	return err
}

func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	_, err := p.runFor(ctx, "destroy", p.commands.Destroy, s)
	return err
}

func (p *provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	input, err := json.Marshal(struct {
		Properties json.RawMessage `json:"properties"`
	}{v.Properties})
	if err != nil {
		return err
	}
	env := []string{
		"EBB_STACK=" + v.Group.Stack(), "EBB_GROUP=" + v.Group.Name(),
		"EBB_INSTANCE=" + v.Owner, "EBB_ID=" + v.Instance, "EBB_VOLUME_ID=" + v.ID,
	}
	req := command.Request{Exec: model.Exec{Env: env, Stdin: input, Tail: true}, Dir: v.Dir, Host: v.Host, Serial: v.ID}
	_, err = p.run(ctx, "deleteVolume", p.commands.DeleteVolume, req, v.Bundle.Paths)
	return err
}

func (p *provider) runFor(ctx context.Context, name string, c *model.Command, s *model.Subject) ([]byte, error) {
	env := slices.Clone(s.Env)
	for volume, v := range s.Volumes {
		env = append(env, "EBB_VOLUME_"+model.VariableName(volume)+"="+v.ID)
	}
	return p.run(ctx, name, c, command.Request{Exec: model.Exec{Env: env, Stdin: s.Input(), Tail: true}, Dir: s.Dir, Host: s.On, Serial: s.ID}, s.Included)
}

// run completes the request with the user's command. It goes to req.Host only if the command says so.
func (p *provider) run(ctx context.Context, name string, c *model.Command, req command.Request, included []string) ([]byte, error) {
	if c == nil {
		return nil, model.Refusef("the exec provider has no `%s` command", name)
	}
	req.Args, req.Env = c.Command, slices.Clone(req.Env)
	for _, key := range slices.Sorted(maps.Keys(c.Env)) {
		value, err := p.env.Resolve(req.Dir, c.Env[key])
		if err != nil {
			return nil, fmt.Errorf("cannot run %s: %w", name, err)
		}
		req.Env = append(req.Env, key+"="+value)
	}
	if c.Where != model.OnHost || req.Host == nil {
		req.Host = nil
	} else if err := req.MoveTo(req.Host, included); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", name, err)
	}
	if c.Timeout > 0 && c.Timeout != model.Forever {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout.Std(), fmt.Errorf("its timeout of %s passed", c.Timeout))
		defer cancel()
	}
	out, err := p.env.Runner.Run(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return out.Stdout, command.Failure(name, out)
}
