package forecast_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/forecast"
	"example.com/ebb/internal/sim/world"
)

// The stories of package sim check the steps of forecasts on clusters, hosts and volumes.

func apply(size int, revision string, traits model.Traits) engine.Request {
	return engine.Request{Kind: engine.Apply, Stack: &model.StackSpec{Name: "s", Groups: map[string]*model.GroupSpec{"web": {
		Size: size, Revision: revision, Traits: traits, Repair: model.RepairPolicy{After: model.Forever},
		Update:   model.UpdatePolicy{MaxGrowth: model.Amount{N: 1}, ReadyFor: model.Duration(30 * time.Second)},
		Deadline: model.Duration(10 * time.Minute), Poll: model.Duration(10 * time.Second),
	}}}}
}

func processes() model.Traits {
	return model.Traits{Exact: true, RunsUnits: true, CanStop: true, CanStart: true}
}

// settled returns an engine that has carried a request out.
func settled(tb testing.TB, req engine.Request) *engine.Engine {
	w := world.New(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	e := engine.New(model.Records{}, w.Now, [32]byte{})
	change, _, err := e.Submit(req, w.Now)
	if err != nil {
		tb.Fatal(err)
	}
	for e.Change(change.ID).State == model.ChangeRunning {
		w.Advance(e.Wake())
		for _, call := range e.Step(w.Now).Calls {
			e.Finish(call.Seq, w.Do(call), w.Now)
		}
	}
	return e
}

func foresee(tb testing.TB, e *engine.Engine, req engine.Request) forecast.Outlook {
	ed, err := e.Prepare(req)
	if err != nil {
		tb.Fatal(err)
	}
	return forecast.New(e, ed).Run()
}

func TestShrinkNamesItsLeaversAndChangesNothing(t *testing.T) {
	e := settled(t, apply(4, "one", processes()))
	g := e.Group("s/web")
	record, instances, facts := *g.Group, slices.Clone(g.Instances), g.Facts.Known()
	got := foresee(t, e, engine.Request{Kind: engine.Scale, Target: "web", Size: 2})
	leavers := []string{instances[3].ID, instances[2].ID}
	want := forecast.Outlook{
		Steps: []forecast.Step{
			{Group: "s/web", Instance: "web-4", Count: 1, Do: "remove", Text: "destroy web-4", Grave: true},
			{Group: "s/web", Instance: "web-3", Count: 1, Do: "remove", Text: "destroy web-3", Grave: true},
		},
		Groups: []forecast.Group{{Key: "s/web", FewestAlive: 2, MostExisting: 4, End: model.ChangeDone, Leavers: leavers, Removed: leavers}},
	}
	if agreed := got.Agreed["s/web"]; agreed.Floor != 2 || agreed.Numbered != 4 || !slices.Equal(agreed.Remove, model.NumbersOf(3, 4)) {
		t.Errorf("it binds %+v", agreed)
	}
	if !reflect.DeepEqual(got.Steps, want.Steps) || !reflect.DeepEqual(got.Groups, want.Groups) || got.Truncated {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if !reflect.DeepEqual(record, *g.Group) || !slices.Equal(instances, g.Instances) || instances[3].Phase != model.Serving || !reflect.DeepEqual(facts, g.Facts.Known()) {
		t.Error("the forecast has changed the engine")
	}
}

func TestManyStepsAreFolded(t *testing.T) {
	got := foresee(t, settled(t, apply(20, "one", processes())), apply(20, "two", processes()))
	want := []forecast.Step{
		{Group: "s/web", Count: 20, Do: "create", Text: "create 20 instances at revision two"},
		{Group: "s/web", Count: 20, Do: "remove", Text: "destroy 20 instances", Grave: true},
	}
	if !slices.Equal(got.Steps, want) || got.Truncated {
		t.Errorf("got %+v", got)
	}
}

func TestTruncatedForecastCountsEveryGraveStep(t *testing.T) {
	const size = 3000
	inert := model.Traits{Inert: true, Exact: true}
	got := foresee(t, settled(t, apply(size, "one", inert)), apply(size, "two", inert))
	counts := map[string]int{}
	for _, step := range got.Steps {
		if step.Grave == (step.Do == "remove") {
			counts[step.Do] += step.Count
		}
	}
	if !got.Truncated || got.Groups[0].End != model.ChangeRunning || counts["create"] != size || counts["remove"] != size {
		t.Errorf("got %+v", got)
	}
}

func BenchmarkRollingUpdate(b *testing.B) {
	for name, size := range map[string]int{"3": 3, "100": 100, "1000": 1000} {
		b.Run(name, func(b *testing.B) {
			e := settled(b, apply(size, "one", processes()))
			for b.Loop() {
				foresee(b, e, apply(size, "two", processes()))
			}
		})
	}
}
