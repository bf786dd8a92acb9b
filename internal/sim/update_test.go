package sim

import (
	"fmt"
	"testing"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// TestEveryAcceptedUpdateEndsWithinItsLimits draws a size from 1 to 12, both limits and a strategy.
// An update is refused just if no step is possible. Otherwise it ends, never passes a limit, uses
// both in full, and goes as its forecast said.
func TestEveryAcceptedUpdateEndsWithinItsLimits(t *testing.T) {
	t.Parallel()
	accepted := 0
	const draws = 1200
	for seed := range uint64(draws) {
		ended, err := tryUpdate(seed)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if ended {
			accepted++
		}
	}
	if accepted < draws/2 || accepted == draws {
		t.Errorf("%d of %d updates were accepted", accepted, draws)
	}
	t.Logf("%d of %d updates were accepted", accepted, draws)
}

func tryUpdate(seed uint64) (accepted bool, err error) {
	st := newSim(seed)
	d := st.diceFor("update")
	size, strategy := 1+int(seed%12), pick(d, model.Replace, model.Restart)
	// draw returns a count or a percentage, and the count that it comes to.
	draw := func() (model.Amount, int) {
		if percent := d.rng.IntN(101); d.chance(0.5) {
			return model.Amount{N: percent, Percent: true}, (percent*size + 99) / 100
		}
		n := pick(d, 0, 1, d.rng.IntN(size+2))
		return model.Amount{N: n}, n
	}
	maxGrowth, growth := draw()
	minAlive, floor := draw()
	g := &model.GroupSpec{
		Size: size, Revision: "old", Health: &model.HealthSpec{TCP: "x"}, Deadline: seconds(60), Poll: seconds(10), ListLag: seconds(5),
		Update: model.UpdatePolicy{Strategy: strategy, MaxGrowth: maxGrowth, MinAlive: &minAlive, ReadyFor: seconds(d.rng.IntN(2))},
		Repair: model.RepairPolicy{After: model.Forever},
	}
	provide(g, pick(d, "process", "container", "cloud"))
	grows := strategy == model.Replace && growth > 0
	if floor = min(floor, size); d.chance(0.2) {
		if g.Update.MinAlive, floor = nil, size; !grows {
			floor = max(size-1, 1)
		}
	}
	if !grows {
		growth = 0
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("size %d, %s, maxGrowth %s, minAlive %v: %w", size, strategy, maxGrowth, g.Update.MinAlive, err)
		}
	}()

	apply := func(g *model.GroupSpec) engine.Request {
		return engine.Request{Kind: engine.Apply, Stack: &model.StackSpec{Name: "shop", Groups: map[string]*model.GroupSpec{"db": g}}}
	}
	if _, err := st.ask(apply(g)); err != nil || !st.rest(st.timeout()) {
		return false, fmt.Errorf("it cannot be created: %w", err)
	}
	next := *g
	next.Revision = "new"
	outlook, refusal := st.foresee(apply(&next))
	if possible := grows || floor < size; possible != (refusal == nil) {
		return false, fmt.Errorf("a step is possible: %v, yet the refusal is: %w", possible, refusal)
	} else if !possible {
		return false, nil
	}
	st.moved = st.measure
	st.measure()
	change, err := st.ask(apply(&next))
	if err != nil {
		return false, err
	}
	st.rest(st.timeout())
	if st.check.Settled("shop/db"); st.check.Violation() != nil {
		return false, st.check.Violation()
	}
	seen, foreseen := *st.extremes["shop/db"], outlook.Groups[0]
	switch end := st.store.Changes[change.ID].State; {
	case end != model.ChangeDone || foreseen.End != end:
		return false, fmt.Errorf("it ends as %s, and was forecast to end as %s", end, foreseen.End)
	case seen.fewest < floor || seen.most > size+growth:
		return false, fmt.Errorf("%d were healthy and %d ran, and the limits are %d and %d", seen.fewest, seen.most, floor, size+growth)
	case foreseen.FewestAlive != floor || foreseen.MostExisting > size+growth || foreseen.MostExisting < min(size+growth, floor+size):
		return false, fmt.Errorf("the forecast has %d alive and %d existing, and the limits are %d and %d", foreseen.FewestAlive, foreseen.MostExisting, floor, size+growth)
	}
	return true, nil
}
