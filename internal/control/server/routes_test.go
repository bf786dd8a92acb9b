package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"example.com/ebb/internal/api"
)

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.owner.change(applyTwo)
	state := func() string {
		return r.owner.want(200, "", "GET /v1/changes", "") + r.owner.want(200, "", "GET /v1/admin/tokens", "")
	}
	before := state()
	type bad struct {
		body   string
		status int
		words  string
	}
	requests := []bad{
		{`{"kind": "scale", "target": "db", "yes": true}`, 400, "scale needs a size"},
		{`{"kind": "scale", "target": "db", "size": null, "yes": true}`, 400, "scale needs a size"},
		{`{"kind": "scale", "target": "db", "size": -1}`, 400, "a size is from 0"},
		{`{"kind": "scale", "target": "db", "size": "1"}`, 422, "body.size"},
		{`{"kind": "scale", "target": "db", "sise": 1}`, 422, "body.sise"},
		{`{"kind": "scale", "target": "nothing", "size": 1}`, 404, "there is no group"},
		{`{"kind": "run", "target": "db"}`, 400, "run needs a command"},
		{`{"kind": "run", "target": "db", "command": [""]}`, 400, "run needs a command"},
		{`{"kind": "update", "spec": {"text": "x"}}`, 400, "update needs a target"},
		{`{"kind": "apply", "spec": {}, "prune": true, "yes": true}`, 400, ""},
		{`{"kind": "remove", "all": true, "yes": true}`, 400, "all goes only with destroy"},
		{`{"kind": "destroy", "target": "db", "all": true, "yes": true}`, 400, "in place of a target"},
		{`{"kind": "destroy", "target": "db"}`, 409, `"code":"unconfirmed"`},
		{`{"kind": "shrink", "target": "db"}`, 422, "body.kind"},
		{`{"target": "db"}`, 422, "kind"},
		{`{"kind": "pause"`, 400, ""},
		{`[]`, 422, ""},
		{`null`, 422, ""},
	}
	field, _ := reflect.TypeFor[api.Request]().FieldByName("Kind")
	for kind := range strings.SplitSeq(field.Tag.Get("enum"), ",") {
		requests = append(requests, bad{`{"kind": "` + kind + `", "yes": true}`, 400, kind + " needs a"})
	}
	for _, c := range requests {
		if r.owner.want(c.status, c.words, "POST /v1/changes", c.body); c.status != http.StatusConflict {
			r.owner.want(c.status, c.words, "POST /v1/plan", c.body)
		}
	}
	for route, cases := range map[string][]bad{
		"POST /v1/admin/tokens": {
			{`{"name": "a"}`, 422, "role"}, {`{"role": "admin"}`, 422, "name"}, {`{"name": "a", "role": "root"}`, 422, "body.role"},
			{`{"name": "", "role": "admin"}`, 400, "a token's name"}, {`{"name": "a/b", "role": "admin"}`, 400, "a token's name"},
			{`{"name": "` + strings.Repeat("a", maxRequest) + `"}`, 413, ""},
		},
		"POST /v1/controllers": {
			{`{"name": "a"}`, 422, "peer"}, {`{"peer": "127.0.0.1:1"}`, 422, "name"}, {`{"name": "a", "peer": "127.0.0.1:1"}`, 409, "cannot be joined"},
		},
		"GET /v1/logs":                {{"", 422, "query.target"}},
		"GET /v1/logs?target=db":      {{"", 400, "name one instance"}},
		"GET /v1/logs?target=db-1":    {{"", 409, "keeps no output"}},
		"GET /v1/status?limit=many":   {{"", 422, "query.limit"}},
		"GET /v1/status?target=no":    {{"", 404, "there is no"}},
		"GET /v1/events?wait=61":      {{"", 422, "query.wait"}},
		"GET /v1/progress?change=999": {{"", 404, "999"}},
		"GET /v1/actions?change=999":  {{"", 404, "999"}},
	} {
		for _, c := range cases {
			r.owner.want(c.status, c.words, route, c.body)
		}
	}
	if after := state(); after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}

	r.owner.change(`{"kind": "scale", "target": "db", "size": 0, "yes": true}`)
	if g := r.owner.group(); g.Size != 0 || len(g.Instances) != 0 {
		t.Errorf("after a scale to 0 the group is %+v", g)
	}
}

func TestARequestWithAKnownKeyChangesNothingMore(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.owner.change(applyTwo)
	const grow = `{"kind": "scale", "target": "db", "size": 3, "key": "once"}`
	first := r.owner.change(grow)
	r.owner.change(`{"kind": "scale", "target": "db", "size": 4}`)
	if again := r.owner.change(grow); again.ID != first.ID || r.owner.group().Size != 4 {
		t.Errorf("change %d was made again as %d", first.ID, again.ID)
	}
}

func TestAStreamThatFailsNeverPassesForWhole(t *testing.T) {
	for _, part := range []string{"", "a part"} {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stream("text/plain", func(_ context.Context, out io.Writer) error {
				if part != "" {
					_, _ = io.WriteString(out, part)
				}
				return errors.New("the disk is gone")
			}).Body(humago.NewContext(nil, r, w))
		}))
		resp, err := web.Client().Get(web.URL)
		if err != nil {
			t.Fatal(err)
		}
		text, err := io.ReadAll(resp.Body)
		if told := resp.StatusCode == http.StatusInternalServerError && strings.Contains(string(text), "the disk is gone"); part == "" && !told || part != "" && err == nil {
			t.Errorf("after %q: %s, %q, %v", part, resp.Status, text, err)
		}
		resp.Body.Close()
		web.Close()
	}
}
