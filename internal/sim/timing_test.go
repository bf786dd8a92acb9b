package sim

import (
	"fmt"
	"testing"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// TestNoTimeSettingHaltsAHealthyChange draws each setting that makes ebb wait, often longer than the
// deadline. Nothing goes wrong, so each change must be forecast to end, and must end.
func TestNoTimeSettingHaltsAHealthyChange(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		if err := tryTimes(seed); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func tryTimes(seed uint64) error {
	st := newSim(seed)
	d := st.diceFor("times")
	span := func(least int) model.Duration { return seconds(pick(d, least, least, 3, 13, 31)) }
	g := &model.GroupSpec{
		Size: 3, Revision: "old", Deadline: seconds(pick(d, 3, 10)), Poll: span(10), ListLag: span(0),
		Update:  model.UpdatePolicy{Strategy: pick(d, model.Replace, model.Restart), MaxGrowth: model.Amount{N: pick(d, 1, 2)}, ReadyFor: span(0)},
		Removal: model.RemovalPolicy{Parallel: 1, SettleFor: span(0), StopTimeout: span(1)},
		Repair:  model.RepairPolicy{After: model.Forever},
	}
	if g.Flavor.Type = pick(d, "", "", "", "raft", "shards", "ranges", "streams", "replicas"); g.Flavored() {
		flavor(g, g.Flavor.Type)
	} else if d.chance(0.5) {
		g.Health = probeAt(1)
	}
	provider := pick(d, "process", "container", "cloud")
	provide(g, provider)
	next := *g
	next.Revision = "new"
	apply := func(g *model.GroupSpec) engine.Request {
		return engine.Request{Kind: engine.Apply, Stack: &model.StackSpec{Name: "shop", Groups: map[string]*model.GroupSpec{"db": g}}}
	}
	for _, req := range []engine.Request{
		apply(g), {Kind: engine.Scale, Size: 5}, {Kind: engine.Scale, Size: 3}, apply(&next), {Kind: engine.Restart}, {Kind: engine.Replace},
		{Kind: engine.Stop}, {Kind: engine.Start}, {Kind: engine.Destroy},
	} {
		if req.Stack == nil {
			req.Target = "shop/db"
		}
		if err := st.askAndFinish(req); err != nil {
			return fmt.Errorf("%s of %s on %s, with deadline %s, poll %s, listLag %s, %+v and %+v: %w",
				req.Kind, g.Flavor.Type, provider, g.Deadline, g.Poll, g.ListLag, g.Update, g.Removal, err)
		}
	}
	return nil
}

// askAndFinish makes a request, and demands that it ends as done, in its forecast too.
func (s *sim) askAndFinish(req engine.Request) error {
	outlook, err := s.foresee(req)
	if err != nil {
		return err
	}
	if g := outlook.Groups[0]; g.End != model.ChangeDone {
		return fmt.Errorf("it is forecast to end as %s: %s", g.End, g.Reason)
	}
	change, err := s.ask(req)
	if err != nil {
		return err
	}
	if s.rest(s.timeout()); s.check.Violation() != nil {
		return s.check.Violation()
	}
	if end := s.store.Changes[change.ID]; end.State != model.ChangeDone {
		return fmt.Errorf("it ends as %s: %s", end.State, end.Reason)
	}
	return nil
}
