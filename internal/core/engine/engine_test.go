package engine_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// What the engine decides is tested by package sim. These tests cover its bookkeeping.

func codeOf(err error) engine.Code {
	var refusal *engine.Error
	if errors.As(err, &refusal) {
		return refusal.Code
	}
	return ""
}

func TestTargets(t *testing.T) {
	e := newEngine()
	other := inertStack(1, 1, "one")
	other.Name = "t"
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: inertStack(2, 2, "one")})
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: other})
	for text, want := range map[string]string{
		"s": "s", "s/g0": "s/g0", "g1": "s/g1", "g0-2": "s/g0/g0-2", "g1/g1-1": "s/g1/g1-1", "t/g0/g0-1": "t/g0/g0-1",
		e.Group("t/g0").Instances[0].ID: "t/g0/g0-1",
		"g0":                            "invalid", "g0-1": "invalid",
		"g": "notFound", "s/g": "notFound", "g1-": "notFound", "": "notFound", "s/": "notFound", "s/g0/g0-1/x": "notFound",
	} {
		if target, err := e.Resolve(text, engine.AtAny); target.Path+string(codeOf(err)) != want {
			t.Errorf("%q is %q, %v; want %s", text, target.Path, err, want)
		}
	}
}

func TestPlanThatOthersHaveOvertakenIsRefused(t *testing.T) {
	e := newEngine()
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: inertStack(2, 3, "one")})
	req := engine.Request{Kind: engine.Scale, Target: "g0", Size: 2}
	ed, err := e.Prepare(req)
	if err != nil {
		t.Fatal(err)
	}
	req.Basis = ed.Basis()
	carryOut(t, e, engine.Request{Kind: engine.Scale, Target: "g1", Size: 5})
	carryOut(t, e, req)
	if _, _, err := e.Submit(req, e.Now()); codeOf(err) != engine.Moved {
		t.Errorf("the same plan again: %v", err)
	}
}

func TestLaterChangeSupersedes(t *testing.T) {
	e := newEngine()
	first, _, err := e.Submit(engine.Request{Kind: engine.Apply, Stack: inertStack(1, 3, "one")}, e.Now())
	if err != nil {
		t.Fatal(err)
	}
	carryOut(t, e, engine.Request{Kind: engine.Scale, Target: "g0", Size: 1})
	if got := e.Change(first.ID).State; got != model.ChangeSuperseded {
		t.Errorf("the first change is %s", got)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	e := newEngine()
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: inertStack(1, 1, "one")})
	for i := range 1200 {
		carryOut(t, e, engine.Request{Kind: engine.Scale, Target: "g0", Size: 4 - i%2*3})
	}
	if changes, events := len(e.Changes()), len(e.Events(0)); changes != 500 || events < 10_000 || events > 11_000 || e.LastEvent() < 20_000 {
		t.Errorf("%d changes and %d of %d events are kept", changes, events, e.LastEvent())
	}
}

func TestHugeGroupTakesFewCommitsAndGivesWay(t *testing.T) {
	e, stack := newEngine(), inertStack(2, 1, "one")
	stack.Groups["g0"].Size = 30_000
	if commits := carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: stack}); commits > 13 {
		t.Errorf("its creation took %d commits", commits)
	}
	for _, req := range []engine.Request{{Kind: engine.Replace, Target: "g0"}, {Kind: engine.Scale, Target: "g1", Size: 2}} {
		e.Step(e.Now())
		e.Step(e.Now())
		if _, _, err := e.Submit(req, e.Now()); err != nil {
			t.Fatal(err)
		}
	}
	e.Step(e.Now())
	if n := len(e.Group("s/g1").Instances); n != 2 {
		t.Errorf("after one step, the small group has %d instances", n)
	}
	for passes := 1; e.Hurried(); passes++ {
		if e.Step(e.Now()); passes >= 8 {
			t.Fatal("the small group goes ahead for good")
		}
	}
	if planned := slices.Concat(e.Step(e.Now()).Planned, e.Step(e.Now()).Planned); !slices.Contains(planned, "s/g0") {
		t.Errorf("the huge group starves: %v", planned)
	}
}

func TestASmallChangeGoesAheadOfManyBusyGroups(t *testing.T) {
	e := newEngine()
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: inertStack(1, 1, "one")})
	busy := inertStack(300, 100, "one")
	busy.Name = "busy"
	if _, _, err := e.Submit(engine.Request{Kind: engine.Apply, Stack: busy}, e.Now()); err != nil {
		t.Fatal(err)
	}
	e.Step(e.Now())
	small, _, err := e.Submit(engine.Request{Kind: engine.Scale, Target: "s/g0", Size: 2}, e.Now())
	for err == nil && e.Hurried() {
		if planned := e.Step(e.Now()).Planned; !slices.Equal(planned, []model.GroupKey{"s/g0"}) {
			t.Fatalf("a hurried step planned %v", planned)
		}
	}
	if err != nil || e.Change(small.ID).State != model.ChangeDone {
		t.Fatalf("%v, %+v", err, e.Change(small.ID))
	}
}

func TestAPanicInPlanningOneGroupStopsNoOther(t *testing.T) {
	e := newEngine()
	var faulty []model.GroupKey
	e.Contain(func(key model.GroupKey, _ error) { faulty = append(faulty, key) })
	carryOut(t, e, engine.Request{Kind: engine.Apply, Stack: inertStack(2, 2, "one")})
	change, _, err := e.Submit(engine.Request{Kind: engine.Scale, Target: "g0", Size: 3}, e.Now())
	if err != nil {
		t.Fatal(err)
	}
	g := e.Group("s/g0")
	g.Actions = []*model.Action{nil}
	carryOut(t, e, engine.Request{Kind: engine.Scale, Target: "g1", Size: 5})
	if got := e.Change(change.ID); got.State != model.ChangeHalted || !strings.Contains(got.Reason, "a fault in ebb") {
		t.Errorf("the change is %s: %s", got.State, got.Reason)
	}
	if !slices.Contains(faulty, "s/g0") || len(g.Instances) != 2 || len(e.Group("s/g1").Instances) != 5 {
		t.Errorf("faults in %v; the groups have %d and %d", faulty, len(g.Instances), len(e.Group("s/g1").Instances))
	}
}
