package controller

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/none"
)

// memory is a term whose commits can be made to fail, and whose lease can be put in doubt.
type memory struct {
	model.Blobs
	broken, doubtful atomic.Bool
}

func (*memory) Load(context.Context) (model.Records, error)    { return model.Records{}, nil }
func (*memory) Keys(context.Context, string) ([]string, error) { return nil, nil }

type term struct{ *memory }

func (t term) Blobs() model.Blobs { return t.memory }
func (t term) Certain() bool      { return !t.doubtful.Load() }

func (t term) Commit(context.Context, *model.Writes) error {
	if t.broken.Load() {
		return errors.New("the disk is on fire")
	}
	return nil
}

type rig struct {
	*Controller
	store *memory
	calls atomic.Int64
	// stop ends the controller, and returns why it ended.
	stop func() error
}

func start(t *testing.T) *rig {
	r := &rig{store: &memory{}}
	var err error
	r.Controller, err = New(t.Context(), Config{
		Term: term{r.store}, Catalog: adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{"none": none.New}},
		Env: adapter.Env{Home: t.TempDir()}, Writable: func() error { return nil }, MaxSpec: 1 << 20,
		Committed: func(*model.Writes, time.Duration) {}, Called: func(*model.Call, model.Result, time.Duration) { r.calls.Add(1) },
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Run(ctx) }()
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func apply(group string) *api.Request {
	return &api.Request{Kind: "apply", Spec: &api.Spec{Text: "version: 1\nstack: s\ngroups: {g: {provider: none, " + group + "}}\n"}}
}

func (r *rig) finish(t *testing.T, req *api.Request) {
	t.Helper()
	accepted, err := r.Submit(t.Context(), req, Caller{Name: "test", Role: api.Admin})
	if err == nil {
		err = r.await(t.Context(), time.Minute, func() (bool, error) { return r.over(Watch{Change: accepted.Change.ID}), nil })
	}
	if err != nil {
		t.Fatal(err)
	}
}

func codeOf(err error) api.Code {
	if refusal := (*api.Error)(nil); errors.As(err, &refusal) {
		return refusal.Code
	}
	return ""
}

func TestAfterAFailedCommitNothingIsCalledOrShown(t *testing.T) {
	r := start(t)
	r.store.broken.Store(true)
	_, submitted := r.Submit(t.Context(), apply("size: 2, hooks: {join: ['true']}"), Caller{Name: "test", Role: api.Admin})
	_, shown := r.Status(t.Context(), "", Page{})
	if ended := r.stop(); codeOf(submitted) != api.Unavailable || codeOf(shown) != api.Unavailable || r.calls.Load() > 0 || !strings.Contains(ended.Error(), "on fire") {
		t.Fatalf("submit: %v; status: %v; calls: %d; ended: %v", submitted, shown, r.calls.Load(), ended)
	}
}

func TestNoCallStartsWhileTheLeaseIsInDoubt(t *testing.T) {
	r := start(t)
	r.store.doubtful.Store(true)
	if _, err := r.Submit(t.Context(), apply("size: 1, hooks: {join: ['true']}"), Caller{Name: "test", Role: api.Admin}); err != nil {
		t.Fatal(err)
	}
	refused := false
	err := r.await(t.Context(), time.Minute, func() (bool, error) {
		refused = strings.Contains(r.engine.Group("s/g").Status.Reason, "the call was not made")
		return refused, nil
	})
	if err != nil || !refused || r.calls.Load() > 0 {
		t.Fatalf("%v; refused: %t; calls: %d", err, refused, r.calls.Load())
	}
}

func TestConsentCoversOnlyThePlanThatWasShown(t *testing.T) {
	r := start(t)
	r.finish(t, apply("size: 4"))
	shrink := &api.Request{Kind: "scale", Target: "g", Size: new(3)}
	ask := func() *api.Plan {
		var refusal *api.Error
		if _, err := r.Submit(t.Context(), shrink, Caller{Name: "test", Role: api.Admin}); !errors.As(err, &refusal) || refusal.Code != api.Unconfirmed {
			t.Fatalf("got %v", err)
		}
		return refusal.Plan
	}
	shrink.Confirm = ask().Consent
	r.finish(t, &api.Request{Kind: "scale", Target: "g", Size: new(6)})
	again := ask()
	if len(again.Steps) != 3 {
		t.Fatalf("the second plan is %+v", again)
	}
	shrink.Confirm = again.Consent
	r.finish(t, shrink)
}

func TestAPlanLooksPastThePausesOfItsOwnGroupsOnly(t *testing.T) {
	r := start(t)
	r.finish(t, apply("size: 3}, web: {provider: none, size: 1, needs: [g]"))
	r.finish(t, &api.Request{Kind: "pause", Target: "g"})
	shrink := &api.Request{Kind: "scale", Target: "g", Size: new(2)}
	if _, err := r.Submit(t.Context(), shrink, Caller{Name: "test", Role: api.Admin}); codeOf(err) != api.Unconfirmed {
		t.Fatalf("a shrink of the paused group: %v", err)
	}
	shrink.Yes = true
	r.finish(t, shrink)
	r.finish(t, &api.Request{Kind: "scale", Target: "web", Size: new(2)})
}

func TestStatusPagesListEachInstanceOnce(t *testing.T) {
	r := start(t)
	r.finish(t, &api.Request{Kind: "apply", Spec: &api.Spec{Text: "version: 1\nstack: s\ngroups: {a: {size: 3, provider: none}, a-b: {size: 0, provider: none}, b: {size: 4, provider: none}}\n"}})
	var names []string
	for page := (Page{Limit: 2}); ; {
		status, err := r.Status(t.Context(), "", page)
		if err != nil {
			t.Fatal(err)
		}
		for _, g := range status.Stacks[0].Groups {
			for _, in := range g.Instances {
				names = append(names, in.Name)
			}
		}
		if page.Cursor = status.Next; status.Next == "" {
			break
		}
	}
	if got := strings.Join(names, " "); got != "a-1 a-2 a-3 b-1 b-2 b-3 b-4" {
		t.Fatal(got)
	}
}

func TestTheClockTicksOnWhenTheWallClockIsSetBack(t *testing.T) {
	var c clock
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	for _, step := range []struct{ wall, steady, want int64 }{{100, 1, 100}, {101, 2, 101}, {50, 3, 102}, {51, 4, 103}, {200, 5, 200}} {
		if got := c.advance(at(step.wall), at(step.steady)); !got.Equal(at(step.want)) {
			t.Fatalf("%+v: got %d", step, got.Unix())
		}
	}
}
