package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
	"example.com/ebb/internal/core/model"
)

// The bounds of a request's body: of one that may carry a spec with what it includes, and of any other.
const (
	maxSpecRequest = 64 << 20
	maxRequest     = 64 << 10
)

// The parts that requests are made of. Their names are exported because huma reads them by reflection.
type (
	// Targeted is a question about a target.
	Targeted struct {
		Target string `query:"target" doc:"A stack, group or instance. Without one, all."`
	}
	// Paged is a question whose answer has pages.
	Paged struct {
		Targeted
		Limit  int    `query:"limit" default:"1000" minimum:"-1" maximum:"20000" doc:"How many instances or volumes to list. -1 is none."`
		Cursor string `query:"cursor" doc:"The field next or previous of another page."`
	}
	// Followed is a question that may wait for news.
	Followed struct {
		Targeted
		After uint64 `query:"after" doc:"The number of the last event that is known."`
		Wait  int    `query:"wait" minimum:"0" maximum:"60" doc:"Seconds to wait for news."`
	}
	carrying[T any] struct{ Body T }
)

// Resolve is called by huma once the question has been read. It keeps the target within the asker's stack.
func (t *Targeted) Resolve(ctx huma.Context) []error {
	t.Target = askerOf(ctx.Context()).Limit(t.Target)
	return nil
}

func (f *Followed) watch() controller.Watch {
	return controller.Watch{Target: f.Target, After: f.After, Timeout: time.Duration(f.Wait) * time.Second}
}

// routes returns the whole API. Who may ask has been settled before a request comes here.
func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	config := huma.DefaultConfig("ebb", s.Version)
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	routes := humago.New(mux, config)
	groupRoutes(routes)
	s.adminRoutes(routes)
	mux.Handle("GET /metrics", s.metrics.handler())
	return mux
}

func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if path.Base(t.PkgPath()) == "model" && (name == "Group" || name == "Instance" || name == "Volume" || name == "Cleanup" || name == "Snapshots") {
		return name + "Record"
	}
	return name
}

// operation describes a route given as "METHOD /path".
func operation(route, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	id := strings.ToLower(method) + strings.NewReplacer("/v1", "", "/", "-", "{", "", "}", "").Replace(path)
	op := huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: maxRequest, BodyReadTimeout: time.Minute}
	if path == "/v1/changes" || path == "/v1/plan" || path == "/v1/check" || path == "/v1/controller/lacks" {
		op.MaxBodyBytes = maxSpecRequest
	}
	return op
}

// handle registers a route whose answer is JSON.
func handle[In, Out any](routes huma.API, route, summary string, do func(context.Context, *In) (*Out, error)) {
	huma.Register(routes, operation(route, summary), func(ctx context.Context, in *In) (*carrying[*Out], error) {
		out, err := do(ctx, in)
		if errors.Is(err, context.Canceled) {
			err = cmp.Or(context.Cause(ctx), err)
		}
		if err != nil {
			return nil, asAPIError(err)
		}
		return &carrying[*Out]{out}, nil
	})
}

func asAPIError(err error) *api.Error {
	if known := (*api.Error)(nil); errors.As(err, &known) {
		return known
	}
	return &api.Error{Code: api.Failed, Message: err.Error()}
}

func leadershipOf(ctx context.Context) *leadership { return ctx.Value(leadershipKey{}).(*leadership) }

func controllerOf(ctx context.Context) (*controller.Controller, error) {
	if c := leadershipOf(ctx).controller; c != nil {
		return c, nil
	}
	return nil, api.Errorf(api.Outside, "the controllers are being destroyed, and one outside has to finish that; run the destroy again, on a machine that stays")
}

// ask registers a route that the leading controller answers.
func ask[In, Out any](routes huma.API, route, summary string, do func(context.Context, *controller.Controller, *In) (*Out, error)) {
	handle(routes, route, summary, func(ctx context.Context, in *In) (*Out, error) {
		c, err := controllerOf(ctx)
		if err != nil {
			return nil, err
		}
		return do(ctx, c, in)
	})
}

func groupRoutes(routes huma.API) {
	type C = *controller.Controller
	type progressQuery struct {
		Followed
		Change  uint64 `query:"change" doc:"A change to follow, in place of a target."`
		Version string `query:"version" doc:"The version of the last answer."`
	}
	type actionsQuery struct {
		Followed
		Change uint64 `query:"change" doc:"The change that queued them."`
	}
	type eventsQuery struct {
		Followed
		Limit  int    `query:"limit" default:"200" minimum:"1" maximum:"20000"`
		Change uint64 `query:"change" doc:"Only what happened to the groups of this change, and to their guests, while it ran."`
	}
	type statusQuery struct {
		Paged
		Only  string `query:"only" enum:"moving,ailing,outdated,creating,joining,serving,restarting,stopped,draining,leaving,stopping,settling,destroying,cleaning" doc:"Only instances that do not serve, that serve and are not healthy, that are of another revision, or that are in this phase."`
		Match string `query:"match" doc:"Only instances with this in their name, address or host, or if it has a slash, in their path. Case does not matter."`
	}
	type volumesQuery struct {
		Paged
		Only string `query:"only" enum:"loose" doc:"Only volumes that no instance has."`
	}
	ask(routes, "GET /v1/status", "Show how stacks, groups and instances stand", func(ctx context.Context, c C, in *statusQuery) (*api.Status, error) {
		return c.Status(ctx, in.Target, controller.Page{Limit: in.Limit, Cursor: in.Cursor, Only: in.Only, Match: in.Match})
	})
	ask(routes, "GET /v1/why", "Explain what a target waits for", func(ctx context.Context, c C, in *Targeted) (*api.Why, error) {
		return c.Why(ctx, in.Target)
	})
	ask(routes, "GET /v1/progress", "Follow a change or a target", func(ctx context.Context, c C, in *progressQuery) (*api.Progress, error) {
		w := in.watch()
		w.Change, w.Version = in.Change, in.Version
		return c.Progress(ctx, w)
	})
	ask(routes, "GET /v1/hosts", "List machines, with what runs on them in all stacks", func(ctx context.Context, c C, in *Targeted) (*api.Hosts, error) {
		return c.Hosts(ctx, in.Target)
	})
	ask(routes, "GET /v1/volumes", "List volumes", func(_ context.Context, c C, in *volumesQuery) (*api.Volumes, error) {
		return c.Volumes(in.Target, controller.Page{Limit: max(in.Limit, 1), Cursor: in.Cursor, Only: in.Only})
	})
	ask(routes, "GET /v1/snapshots", "List snapshots, as they are stored", func(ctx context.Context, c C, in *Targeted) (*api.Snapshots, error) {
		return c.Snapshots(ctx, in.Target)
	})
	ask(routes, "POST /v1/snapshots/verify", "Load a stored snapshot into a throwaway server", func(ctx context.Context, c C, in *carrying[api.Verification]) (*model.Snapshot, error) {
		return c.VerifySnapshot(ctx, &in.Body, askerOf(ctx))
	})
	ask(routes, "GET /v1/drains", "List recent drains, with the counts that they reported", func(_ context.Context, c C, in *Targeted) (*api.Drains, error) {
		return c.Drains(in.Target)
	})
	ask(routes, "GET /v1/cleanups", "List what is left to clean", func(_ context.Context, c C, in *Targeted) (*api.Cleanups, error) {
		return c.Cleanups(in.Target)
	})
	ask(routes, "GET /v1/changes", "List the history of requests", func(_ context.Context, c C, in *Targeted) (*api.Changes, error) {
		return c.Changes(in.Target)
	})
	ask(routes, "GET /v1/events", "Read the audit log", func(ctx context.Context, c C, in *eventsQuery) (*api.Events, error) {
		w := in.watch()
		w.Change = in.Change
		return c.Events(ctx, w, in.Limit)
	})
	ask(routes, "GET /v1/actions", "List actions", func(ctx context.Context, c C, in *actionsQuery) (*api.Actions, error) {
		w := in.watch()
		w.Change = in.Change
		return c.Actions(ctx, w)
	})
	ask(routes, "GET /v1/downloads", "Show the downloads that requests wait for", func(_ context.Context, c C, _ *struct{}) (*api.Downloads, error) {
		return c.Downloads(), nil
	})
	type connectQuery struct {
		Target string `query:"target" required:"true" doc:"A group or an instance."`
		Dir    string `query:"dir" default:"/" doc:"The folder in which the asker will put the files."`
	}
	ask(routes, "GET /v1/admin/connect", "Get the endpoints and credentials that a group's own client needs", func(ctx context.Context, c C, in *connectQuery) (*api.Connection, error) {
		return c.Connect(ctx, askerOf(ctx).Limit(in.Target), in.Dir, askerOf(ctx).Name)
	})
	ask(routes, "POST /v1/admin/hooks", "Run a hook for an instance, and show its input and output", func(ctx context.Context, c C, in *carrying[api.HookRequest]) (*model.HookRun, error) {
		in.Body.Target = askerOf(ctx).Limit(in.Body.Target)
		return c.RunHook(ctx, &in.Body, askerOf(ctx).Name)
	})
	ask(routes, "POST /v1/plan", "Show what a request would do", func(ctx context.Context, c C, in *carrying[api.Request]) (*api.Plan, error) {
		return c.Plan(ctx, &in.Body, askerOf(ctx))
	})
	ask(routes, "POST /v1/check", "Try the hosts of a spec", func(ctx context.Context, c C, in *carrying[api.Spec]) (*api.Check, error) {
		return c.Check(ctx, &in.Body, askerOf(ctx))
	})
	ask(routes, "POST /v1/changes", "Ask for a change", func(ctx context.Context, c C, in *carrying[api.Request]) (*api.Accepted, error) {
		return c.Submit(ctx, &in.Body, askerOf(ctx))
	})
	huma.Register(routes, operation("GET /v1/logs", "Read the output of a unit"), readLogs)
}

type logsQuery struct {
	Target string `query:"target" required:"true" doc:"An instance."`
	Unit   string `query:"unit" doc:"Without one, the main unit."`
	Tail   int    `query:"tail" minimum:"0" doc:"How many of the last lines. 0 is all."`
	Follow bool   `query:"follow"`
}

func readLogs(ctx context.Context, in *logsQuery) (*huma.StreamResponse, error) {
	c, err := controllerOf(ctx)
	if err != nil {
		return nil, err
	}
	write, err := c.Logs(askerOf(ctx).Limit(in.Target), model.LogOptions{Unit: in.Unit, Tail: in.Tail, Follow: in.Follow})
	if err != nil {
		return nil, asAPIError(err)
	}
	return stream("text/plain; charset=utf-8", write), nil
}

// stream answers with what write writes. A failure before the first byte is an ordinary error. A
// later one breaks the connection, so that a part never passes for the whole.
func stream(contentType string, write func(context.Context, io.Writer) error) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(hc huma.Context) {
		r, w := humago.Unwrap(hc)
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		out := &flusher{w: w}
		switch err := write(r.Context(), out); {
		case (err == nil || r.Context().Err() != nil) && !errors.As(context.Cause(r.Context()), new(*api.Error)): // unless its token has ended
		case !out.began:
			refuse(w, asAPIError(cmp.Or(context.Cause(r.Context()), err)))
		default:
			panic(http.ErrAbortHandler)
		}
	}}
}

type flusher struct {
	w     http.ResponseWriter
	began bool
}

func (f *flusher) Write(p []byte) (int, error) {
	f.began = f.began || len(p) > 0
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
