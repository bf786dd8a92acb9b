package server

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/driver"
)

// adminRoutes are those about the controllers themselves.
func (s *server) adminRoutes(routes huma.API) {
	type named struct {
		Name string `path:"name"`
	}
	done := func(err error) (*api.Nothing, error) { return &api.Nothing{}, err }
	handle(routes, "GET /v1/controller", "Show the controller that is asked", func(context.Context, *api.Nothing) (*api.Controller, error) {
		return s.describe(), nil
	})
	handle(routes, "GET /v1/caller", "Show who asks, and with which role", func(ctx context.Context, _ *api.Nothing) (*api.Caller, error) {
		return new(api.Caller(askerOf(ctx))), nil
	})
	handle(routes, "POST /v1/controller/lacks", "Show which of these the controller that is asked does not have", func(_ context.Context, in *carrying[api.Needs]) (*api.Needs, error) {
		files, variables := driver.Lacks(in.Body.Files, in.Body.Variables)
		return &api.Needs{Files: files, Variables: variables}, nil
	})
	handle(routes, "POST /v1/shutdown", "Stop the controller that is asked, and leave instances running", func(context.Context, *api.Nothing) (*api.Controller, error) {
		defer s.stop(errStopped)
		return s.describe(), nil
	})
	handle(routes, "GET /v1/controllers", "List the controllers", func(ctx context.Context, _ *api.Nothing) (*api.Controllers, error) {
		return s.listControllers(ctx)
	})
	handle(routes, "POST /v1/controllers", "Admit a controller to the embedded store", func(ctx context.Context, in *carrying[api.Join]) (*api.Admission, error) {
		return s.admit(ctx, in.Body)
	})
	handle(routes, "DELETE /v1/controllers/{name}", "Remove a controller from the embedded store", func(ctx context.Context, in *named) (*api.Nothing, error) {
		return done(s.expel(ctx, in.Name))
	})
	handle(routes, "POST /v1/controllers/{name}/lead", "Hand the lead to a controller", func(ctx context.Context, in *named) (*api.Nothing, error) {
		return done(s.transferLeadership(ctx, leadershipOf(ctx), in.Name))
	})
	handle(routes, "GET /v1/admin/tokens", "List tokens", func(ctx context.Context, _ *api.Nothing) (*api.Tokens, error) {
		return s.listTokens(ctx)
	})
	handle(routes, "POST /v1/admin/tokens", "Make a token", func(ctx context.Context, in *carrying[api.Token]) (*api.Token, error) {
		return s.createToken(ctx, in.Body)
	})
	handle(routes, "DELETE /v1/admin/tokens/{name}", "Revoke a token", func(ctx context.Context, in *named) (*api.Nothing, error) {
		return done(s.revokeToken(ctx, in.Name))
	})
	huma.Register(routes, operation("GET /v1/admin/backup", "Write a backup"), func(context.Context, *api.Nothing) (*huma.StreamResponse, error) {
		return stream("application/gzip", s.store.Backup), nil
	})
	huma.Register(routes, operation("POST /v1/admin/handover/{name}", "Take the records of controllers that are being destroyed"), func(ctx context.Context, in *named) (*huma.StreamResponse, error) {
		if err := s.appoint(ctx, in.Name); err != nil {
			return nil, asAPIError(err)
		}
		return stream("application/gzip", s.store.Backup), nil
	})
	restore := operation("POST /v1/admin/restore", "Put a backup in place of the state")
	restore.MaxBodyBytes = maxBackup
	huma.Register(routes, restore, func(ctx context.Context, in *restoreRequest) (*api.Nothing, error) {
		if err := s.restore(ctx, in); err != nil {
			return nil, asAPIError(err)
		}
		return nil, nil
	})
}
