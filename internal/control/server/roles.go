package server

import (
	"net/http"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
)

// authorize returns why a caller may not use a route.
func authorize(who controller.Caller, r *http.Request) *api.Error {
	switch {
	case !allowed(who.Role, r):
		return api.Errorf(api.Forbidden, "%s has the role %s, which does not allow this", who.Name, who.Role)
	case who.Stack != "" && !keepsToStack(r):
		return api.Errorf(api.Forbidden, "%s is limited to stack %s, and this concerns all stacks", who.Name, who.Stack)
	}
	return nil
}

// allowed says what a role may ask. What holds a secret, as a backup does, is under /v1/admin/.
func allowed(role api.Role, r *http.Request) bool {
	reads := r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/admin/")
	switch role {
	case api.Admin:
		return true
	case api.Joiner:
		return r.Method == http.MethodPost && r.URL.Path == "/v1/controllers"
	case api.Planner:
		return reads || r.Method == http.MethodPost && r.URL.Path == "/v1/plan"
	case api.ReadOnly:
		return reads
	}
	return false
}

// keepsToStack reports whether a route holds a caller to its stack, or shows nothing of any.
func keepsToStack(r *http.Request) bool {
	return slices.Contains([]string{
		"GET /v1/status", "GET /v1/why", "GET /v1/progress", "GET /v1/hosts", "GET /v1/volumes", "GET /v1/snapshots", "GET /v1/drains",
		"GET /v1/cleanups", "GET /v1/changes", "GET /v1/events", "GET /v1/actions", "GET /v1/logs", "GET /v1/admin/connect",
		"POST /v1/plan", "POST /v1/changes", "POST /v1/check", "POST /v1/snapshots/verify", "POST /v1/admin/hooks",
		"GET /v1/controller", "GET /v1/controllers", "GET /v1/caller", "GET /openapi.json",
	}, r.Method+" "+r.URL.Path)
}
