package exec

import (
	"context"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/unitdir"
)

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	list := func(ctx context.Context, host *model.Host) ([]model.Listed, error) {
		req := command.Request{Exec: model.Exec{Env: scope.Env, Stdin: scope.Input()}, Dir: scope.Dir, Host: host}
		stdout, err := p.run(ctx, "list", p.commands.List, req, scope.Spec.Bundle.Paths)
		if err != nil {
			return nil, err
		}
		return parseListing(stdout)
	}
	if p.commands.List != nil && p.commands.List.Where == model.OnHost {
		return unitdir.ListHosts(ctx, p.env.Runner, scope, list), nil
	}
	return list(ctx, nil)
}
