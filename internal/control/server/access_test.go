package server

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"example.com/ebb/internal/api"
)

// A new route fails this test until the table says who may use it.
func TestEachRouteAdmitsOnlyItsRoles(t *testing.T) {
	t.Parallel()
	// The role that may ask besides admins, and what a request without a body or a target then gets.
	routes := map[string]struct {
		role   api.Role
		status int
	}{
		"GET /v1/status": {api.ReadOnly, 200}, "GET /v1/why": {api.ReadOnly, 200}, "GET /v1/progress": {api.ReadOnly, 200},
		"GET /v1/volumes": {api.ReadOnly, 200}, "GET /v1/drains": {api.ReadOnly, 200}, "GET /v1/cleanups": {api.ReadOnly, 200},
		"GET /v1/changes": {api.ReadOnly, 200}, "GET /v1/events": {api.ReadOnly, 200}, "GET /v1/actions": {api.ReadOnly, 200},
		"GET /v1/logs": {api.ReadOnly, 422}, "GET /v1/controller": {api.ReadOnly, 200}, "GET /v1/controllers": {api.ReadOnly, 200},
		"GET /v1/downloads": {api.ReadOnly, 200}, "GET /metrics": {api.ReadOnly, 200}, "GET /openapi.json": {api.ReadOnly, 200},
		"GET /v1/hosts": {api.ReadOnly, 200}, "GET /v1/snapshots": {api.ReadOnly, 200},

		"POST /v1/controllers": {api.Joiner, 400},

		"POST /v1/plan": {"", 400}, "POST /v1/check": {"", 400}, "POST /v1/changes": {"", 400}, "POST /v1/controller/lacks": {"", 400}, "POST /v1/shutdown": {"", 200},
		"DELETE /v1/controllers/{name}": {"", 404}, "POST /v1/controllers/{name}/lead": {"", 409},
		"GET /v1/admin/tokens": {"", 200}, "POST /v1/admin/tokens": {"", 400}, "DELETE /v1/admin/tokens/{name}": {"", 404},
		"GET /v1/admin/connect": {"", 422}, "POST /v1/snapshots/verify": {"", 400}, "POST /v1/admin/hooks": {"", 400},
		"GET /v1/admin/backup": {"", 200}, "POST /v1/admin/restore": {"", 400}, "POST /v1/admin/handover/{name}": {"", 409},
	}
	r := start(t, "")
	type document struct {
		Paths map[string]map[string]json.RawMessage
	}
	for path, methods := range answer[document](r.owner, "GET /openapi.json", "").Paths {
		for method := range methods {
			if route := strings.ToUpper(method) + " " + path; routes[route].status == 0 {
				t.Errorf("the table lacks %s", route)
			}
		}
	}
	nobody, admin := r.remote(""), r.remote(r.token("admin", api.Admin))
	others := map[api.Role]caller{api.ReadOnly: r.remote(r.token("reader", api.ReadOnly)), api.Joiner: r.remote(r.token("joiner", api.Joiner))}
	for route, want := range routes {
		route = strings.ReplaceAll(route, "{name}", "nobody")
		nobody.want(http.StatusUnauthorized, "needs a token", route, "")
		for role, c := range others {
			if role == want.role {
				c.want(want.status, "", route, "")
			} else {
				c.want(http.StatusForbidden, "has the role "+string(role), route, "")
			}
		}
		if route != "POST /v1/shutdown" {
			admin.want(want.status, "", route, "")
		}
	}
	admin.want(http.StatusOK, "", "POST /v1/shutdown", "")
}

func TestATokenWorksFromItsCreationToItsRevocation(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	secret := r.token("ci", api.Admin)
	ci := r.remote(secret)
	if change := ci.change(applyTwo); change.By != "token ci" {
		t.Errorf("the change is by %q", change.By)
	}
	r.owner.want(http.StatusBadRequest, "already", "POST /v1/admin/tokens", `{"name": "ci", "role": "read-only"}`)
	if list := ci.want(http.StatusOK, `"name":"ci","role":"admin"`, "GET /v1/admin/tokens", ""); strings.Contains(list, secret) || strings.Contains(list, "hash") {
		t.Errorf("the list shows too much: %s", list)
	}
	ci.want(http.StatusOK, "", "DELETE /v1/admin/tokens/ci", "")
	ci.want(http.StatusUnauthorized, "revoked", "GET /v1/status", "")
	r.owner.want(http.StatusOK, "token ci revoked the token ci", "GET /v1/events", "")
}

func TestAValidTokenIsServedBesideWrongOnesFromItsAddress(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	valid, stale := r.remote(r.token("valid", api.ReadOnly)), r.remote(r.token("stale", api.ReadOnly))
	r.owner.want(http.StatusOK, "", "DELETE /v1/admin/tokens/stale", "")
	for sent, limited := 0, 0; limited < 10; sent++ {
		switch status, text := stale.ask("GET /v1/status", ""); {
		case status == http.StatusTooManyRequests:
			limited++
			valid.want(http.StatusOK, "", "GET /v1/status", "")
		case status != http.StatusUnauthorized || sent > 1000:
			t.Fatalf("wrong token %d got %d %s", sent, status, text)
		}
	}
}

func TestALimiterKeepsKeysApartAndFewOfThem(t *testing.T) {
	l := &limiter{burst: 1}
	if !l.of("a").Allow() || l.of("a").Allow() || !l.of("b").Allow() {
		t.Error("each key should get its own burst, once")
	}
	for i := range 25_000 {
		l.of(strconv.Itoa(i))
	}
	if len(l.byKey) > 10_000 {
		t.Errorf("it holds %d keys", len(l.byKey))
	}
}
