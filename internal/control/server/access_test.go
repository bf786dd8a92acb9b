package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/api"
)

// A new route fails this test until the table says who may use it.
func TestEachRouteAdmitsOnlyItsRoles(t *testing.T) {
	t.Parallel()
	const reads, plans, joins, admins = "read-only plan admin", "plan admin", "join admin", "admin"
	// The roles that may ask, what a request without a body or a target then gets, and whether a token
	// that is limited to a stack may.
	routes := map[string]struct {
		roles   string
		status  int
		limited bool
	}{
		"GET /v1/status": {reads, 200, true}, "GET /v1/why": {reads, 200, true}, "GET /v1/progress": {reads, 200, true},
		"GET /v1/volumes": {reads, 200, true}, "GET /v1/drains": {reads, 200, true}, "GET /v1/cleanups": {reads, 200, true},
		"GET /v1/changes": {reads, 200, true}, "GET /v1/events": {reads, 200, true}, "GET /v1/actions": {reads, 200, true},
		"GET /v1/logs": {reads, 422, true}, "GET /v1/controller": {reads, 200, true}, "GET /v1/controllers": {reads, 200, true},
		"GET /v1/hosts": {reads, 200, true}, "GET /v1/snapshots": {reads, 200, true}, "GET /v1/caller": {reads, 200, true},
		"GET /openapi.json": {reads, 200, true}, "GET /v1/downloads": {reads, 200, false}, "GET /metrics": {reads, 200, false},

		"POST /v1/controllers": {joins, 400, false},
		"POST /v1/plan":        {plans, 400, true},

		"POST /v1/check": {admins, 400, true}, "POST /v1/changes": {admins, 400, true}, "GET /v1/admin/connect": {admins, 422, true},
		"POST /v1/snapshots/verify": {admins, 400, true}, "POST /v1/admin/hooks": {admins, 400, true},

		"POST /v1/controller/lacks": {admins, 400, false}, "POST /v1/shutdown": {admins, 200, false},
		"DELETE /v1/controllers/{name}": {admins, 404, false}, "POST /v1/controllers/{name}/lead": {admins, 409, false},
		"GET /v1/admin/tokens": {admins, 200, false}, "POST /v1/admin/tokens": {admins, 400, false}, "DELETE /v1/admin/tokens/{name}": {admins, 404, false},
		"GET /v1/admin/backup": {admins, 200, false}, "POST /v1/admin/restore": {admins, 400, false}, "POST /v1/admin/handover/{name}": {admins, 409, false},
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
	for _, role := range []api.Role{api.ReadOnly, api.Planner, api.Joiner, api.Admin} {
		for _, stack := range []string{"", "shop"} {
			if role == api.Joiner && stack != "" {
				continue
			}
			c := r.remote(r.limited(string(role)+stack, role, stack))
			for route, want := range routes {
				switch route = strings.ReplaceAll(route, "{name}", "nobody"); {
				case !slices.Contains(strings.Fields(want.roles), string(role)):
					c.want(http.StatusForbidden, "has the role "+string(role), route, "")
				case stack != "" && !want.limited:
					c.want(http.StatusForbidden, "is limited to stack shop", route, "")
				case route != "POST /v1/shutdown":
					c.want(want.status, "", route, "")
				}
			}
		}
	}
	nobody := r.remote("")
	for route := range routes {
		nobody.want(http.StatusUnauthorized, "needs a token", strings.ReplaceAll(route, "{name}", "nobody"), "")
	}
	r.remote(r.token("last", api.Admin)).want(http.StatusOK, "", "POST /v1/shutdown", "")
}

func TestATokenOfOneStackSeesAndChangesNoOther(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	// The other stack has groups that are named like this stack and like its group.
	const other = `{"kind": "apply", "spec": {"text": "{version: 1, stack: bank, groups: {db: {size: 1, provider: none, ssh: {}}, shop: {size: 1, provider: none, hosts: db}}}"}}`
	theirs := r.owner.change(other)
	c := r.remote(r.limited("team", api.Admin, "shop"))
	lists := []string{"status", "why", "progress", "hosts", "volumes", "drains", "cleanups", "changes", "events", "actions", "snapshots"}
	blind := func() {
		t.Helper()
		for _, list := range lists {
			for _, target := range []string{"", "db", "shop", "db-1", "shop-1", "shop/shop-1", "bank", "bank/db", "bank//bank", "//bank"} {
				_, text := c.ask("GET /v1/"+list+"?target="+target, "")
				if text = strings.ReplaceAll(text, `\"`+target+`\"`, ""); strings.Contains(text, "bank") {
					t.Errorf("%s of %q shows %s", list, target, text)
				}
			}
		}
	}
	blind()
	c.change(applyTwo)
	blind()
	c.change(`{"kind": "scale", "target": "db", "size": 3}`) // to anyone else, db could be either
	for _, list := range []string{"progress", "events", "actions"} {
		c.want(http.StatusNotFound, "no change", fmt.Sprintf("GET /v1/%s?change=%d", list, theirs.ID), "")
	}
	c.want(http.StatusNotFound, "stack shop has no", "GET /v1/logs?target=bank/db/db-1", "")
	c.want(http.StatusNotFound, "stack shop has no", "GET /v1/admin/connect?target=bank/db", "")
	c.want(http.StatusNotFound, "stack shop has no", "POST /v1/admin/hooks", `{"target": "bank/db/db-1", "hook": "drain"}`)
	action := answer[api.Accepted](r.owner, "POST /v1/changes", `{"kind": "run", "target": "bank/db", "command": ["true"]}`).Actions[0]
	c.want(http.StatusNotFound, "stack shop has no", "POST /v1/changes", `{"kind": "cancel", "target": "`+action+`"}`)
	c.want(http.StatusForbidden, "concerns bank", "POST /v1/check", `{"text": "{version: 1, stack: bank, groups: {db: {size: 1, provider: none}}}"}`)
	before := r.owner.want(http.StatusOK, "", "GET /v1/changes?target=bank", "")
	for _, route := range []string{"POST /v1/plan", "POST /v1/changes"} {
		c.want(http.StatusForbidden, "concerns bank", route, other)
		c.want(http.StatusForbidden, "cannot use --all", route, `{"kind": "destroy", "all": true, "yes": true}`)
		c.want(http.StatusNotFound, "stack shop has no", route, `{"kind": "destroy", "target": "bank", "yes": true}`)
		c.want(http.StatusNotFound, "stack shop has no", route, `{"kind": "replace", "target": "db-1", "more": ["shop-1"], "yes": true}`)
		c.want(http.StatusNotFound, "stack shop has no", route, `{"kind": "cordon", "target": "bank/db/db-1"}`)
	}
	if after := r.owner.want(http.StatusOK, "", "GET /v1/changes?target=bank", ""); after != before {
		t.Errorf("the other stack has had a change: %s", after)
	}
}

func TestATokenEndsAtItsExpiry(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	until := func(end time.Time) string {
		return fmt.Sprintf(`{"name": "t%d", "role": "read-only", "expires": %q}`, end.Unix(), end.Format(time.RFC3339Nano))
	}
	r.owner.want(http.StatusBadRequest, "expired already", "POST /v1/admin/tokens", until(time.Now().Add(-time.Hour)))
	r.owner.want(http.StatusBadRequest, "cannot be limited", "POST /v1/admin/tokens", `{"name": "a", "role": "join", "stack": "shop"}`)
	r.owner.want(http.StatusBadRequest, "name of a stack", "POST /v1/admin/tokens", `{"name": "a", "role": "plan", "stack": "shop/db"}`)
	r.remote(answer[api.Token](r.owner, "POST /v1/admin/tokens", until(time.Now().Add(time.Hour))).Secret).want(http.StatusOK, "", "GET /v1/status", "")

	brief := r.remote(answer[api.Token](r.owner, "POST /v1/admin/tokens", until(time.Now().Add(3*time.Second))).Secret)
	// No event comes, so only the token's end can end this before the client gives up.
	brief.want(http.StatusUnauthorized, "expired at", "GET /v1/events?after=1000&wait=60", "")
	brief.want(http.StatusUnauthorized, "expired at", "GET /v1/status", "")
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
