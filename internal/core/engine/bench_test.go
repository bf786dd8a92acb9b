package engine_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// inertStack returns groups whose provider keeps records only, and that roll a tenth at a time.
func inertStack(groups, size int, revision string) *model.StackSpec {
	stack := &model.StackSpec{Name: "s", Groups: map[string]*model.GroupSpec{}}
	for i := range groups {
		stack.Groups[fmt.Sprint("g", i)] = &model.GroupSpec{
			Size: size, Revision: revision, Provider: model.Adapter{Type: "none"},
			Traits:   model.Traits{Inert: true, Exact: true, CanStop: true, CanStart: true},
			Update:   model.UpdatePolicy{MaxGrowth: model.Amount{N: 10, Percent: true}},
			Repair:   model.RepairPolicy{After: model.Duration(time.Minute)},
			Deadline: model.Duration(10 * time.Minute), Poll: model.Duration(10 * time.Second),
		}
	}
	return stack
}

// carryOut makes a request and steps until the engine has nothing more to do. It returns the commits.
func carryOut(tb testing.TB, e *engine.Engine, req engine.Request) (commits int) {
	tb.Helper()
	change, _, err := e.Submit(req, e.Now())
	if err != nil {
		tb.Fatal(err)
	}
	for wake := e.Wake(); !wake.IsZero(); wake = e.Wake() {
		if batch := e.Step(wake); batch.Writes.Len() > 0 {
			commits++
		}
	}
	if end := e.Change(change.ID); end.State != model.ChangeDone {
		tb.Fatalf("%s ended as %s: %s", req.Kind, end.State, end.Reason)
	}
	return commits
}

func newEngine() *engine.Engine {
	return engine.New(model.Records{}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), [32]byte{1})
}

// BenchmarkLife measures the engine and the planner alone, without a store.
func BenchmarkLife(b *testing.B) {
	for _, shape := range []struct{ groups, size int }{{1, 1000}, {1, 10_000}, {1, 100_000}, {100, 100}, {1000, 100}} {
		requests := []engine.Request{
			{Kind: engine.Apply, Stack: inertStack(shape.groups, shape.size, "one")},
			{Kind: engine.Apply, Stack: inertStack(shape.groups, shape.size, "two")},
			{Kind: engine.Destroy, Target: "s"},
		}
		for i, name := range []string{"create", "roll", "destroy"} {
			b.Run(fmt.Sprintf("%s/%dx%d", name, shape.groups, shape.size), func(b *testing.B) {
				b.ReportAllocs()
				commits := 0
				for b.Loop() {
					b.StopTimer()
					e := newEngine()
					if i > 0 {
						carryOut(b, e, requests[0])
					}
					b.StartTimer()
					commits = carryOut(b, e, requests[i])
				}
				b.ReportMetric(float64(commits), "commits")
			})
		}
	}
}

// BenchmarkSmallChange scales one small group beside others that rest.
func BenchmarkSmallChange(b *testing.B) {
	for _, others := range []int{0, 1000} {
		b.Run(fmt.Sprintf("beside %d groups", others), func(b *testing.B) {
			e := newEngine()
			carryOut(b, e, engine.Request{Kind: engine.Apply, Stack: inertStack(others+1, 100, "one")})
			for size := 100; b.Loop(); {
				size = 201 - size
				carryOut(b, e, engine.Request{Kind: engine.Scale, Target: "s/g0", Size: size})
			}
		})
	}
}
