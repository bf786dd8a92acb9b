package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// adoptService submits the adoption of one service that a person started.
func adoptService(t *testing.T, e *engine.Engine) {
	stack := inertStack(1, 1, "one")
	spec := stack.Groups["g0"]
	spec.Traits, spec.Units = model.Traits{Exact: true, RunsUnits: true, CanStop: true, CanStart: true}, []model.UnitSpec{{Name: "main"}}
	in := &model.Instance{
		ID: "a", Group: "s/g0", Name: "g0-1", Number: 1, Revision: spec.Revision, Phase: model.Joining, Reached: model.Served,
		Since: e.Now(), Exit: model.Exit{Mode: model.Adopt, Service: "db.service"},
	}
	found := map[string]engine.Adoption{"g0": {Instances: []*model.Instance{in}}}
	if _, _, err := e.Submit(engine.Request{Kind: engine.Adopt, Stack: stack, Found: found}, e.Now()); err != nil {
		t.Fatal(err)
	}
}

func TestAClaimIsRecordedFirstAndOutlivesItsController(t *testing.T) {
	e := newEngine()
	adoptService(t, e)
	batch := e.Step(e.Now())
	stored := batch.Writes.Instances.Put
	if len(stored) != 1 || stored[0].Step != model.OpClaim || batch.Calls[0].Op != model.OpClaim {
		t.Fatalf("it stores %+v, and calls %+v", stored, batch.Calls)
	}

	e = engine.New(model.Records{Groups: batch.Writes.Groups.Put, Instances: stored, Changes: batch.Writes.Changes.Put}, e.Now(), [32]byte{1})
	claim := e.Step(e.Now()).Calls[0]
	if claim.Op != model.OpClaim || claim.Instance.Service != "db.service" {
		t.Fatalf("the next controller calls %+v", claim)
	}
	e.Finish(claim.Seq, model.Result{Outcome: model.Done, Placement: model.Placement{Handle: "folder"}}, e.Now())
	e.Step(e.Now())
	if in := e.Group("s/g0").Instances[0]; in.Phase != model.Serving || in.Handle != "folder" || in.Service != "" {
		t.Errorf("it ends as %+v", in)
	}
}

func TestAServiceThatIsNotClaimedIsNeitherStartedNorStopped(t *testing.T) {
	for _, req := range []engine.Request{{Kind: engine.Resume}, {Kind: engine.Destroy, Force: true, DestroyData: true}} {
		e := newEngine()
		adoptService(t, e)
		req.Target = "s/g0"
		if _, _, err := e.Submit(req, e.Now()); err != nil {
			t.Fatal(err)
		}
		g := e.Group("s/g0")
		off := &model.Observation{Listed: []model.Listed{{ID: "a", Presence: model.Off}}}
		for end := e.Now().Add(2 * g.Group.Spec.Deadline.Std()); e.Now().Before(end); {
			for _, call := range e.Step(e.Now().Add(time.Second)).Calls {
				if call.Op != model.OpClaim && call.Op != model.OpObserve {
					t.Fatalf("after %s, it calls %s", req.Kind, call.Op)
				}
				e.Finish(call.Seq, model.Result{Outcome: model.Failed, Message: "no", Observation: off}, e.Now())
			}
		}
		var commands []string
		for _, remedy := range e.Waits(g)[0].Remedies {
			commands = append(commands, strings.Join(remedy.Command, " "))
		}
		if g.Status.State != model.Halted || !slices.Contains(commands, "ebb release s/g0") || strings.Contains(strings.Join(commands, " "), "--force") {
			t.Errorf("after %s, it is %s, and suggests %q", req.Kind, g.Status.State, commands)
		}
	}
}
