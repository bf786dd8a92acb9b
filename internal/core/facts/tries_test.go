package facts

import (
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestOnlyTheLastActionOfAnInstanceIsKeptInMemory(t *testing.T) {
	known, in := New(), &model.Instance{ID: "a"}
	begin := func(n int) *model.Call {
		call := &model.Call{Seq: uint64(n), Op: model.OpAction, Name: strconv.Itoa(n), Instance: in}
		known.Begin(call)
		return call
	}
	cancelled := begin(1) // it has yet to return
	for n := 2; n <= 100; n++ {
		known.End(begin(n), model.Result{Outcome: model.Done, Output: "output " + strconv.Itoa(n)}, time.Time{})
	}
	kept := known.Of(in.ID).Tries
	if len(kept) != 2 || kept[0].Seq != cancelled.Seq || kept[1].Result.Output != "output 100" {
		t.Fatalf("%d attempts are kept, and the last is %+v", len(kept), kept[len(kept)-1])
	}
}

func TestAStepKeepsItsPaceAcrossATakeover(t *testing.T) {
	began := time.Unix(1000, 0)
	for _, c := range []struct {
		op                  model.Op
		age, timeout, pause time.Duration
	}{
		{model.OpJoin, 0, time.Minute, 20 * time.Millisecond},
		{model.OpJoin, 12 * time.Second, time.Minute, time.Second},
		{model.OpJoin, time.Hour, time.Minute, 2 * time.Second},
		{model.OpJoin, time.Hour, 3 * time.Second, 250 * time.Millisecond},
		{model.OpCanLeave, time.Hour, time.Minute, 20 * time.Millisecond}, // it is not the step
	} {
		known, now := New(), began.Add(c.age)
		call := &model.Call{Op: c.op, Began: now, Timeout: c.timeout, Instance: &model.Instance{ID: "a", Step: model.OpJoin, StepAt: began}}
		known.Begin(call)
		known.End(call, model.Result{Outcome: model.Pending}, now)
		if pause := known.Of("a").Tries.Find(c.op, "").Due().Sub(now); pause != c.pause {
			t.Errorf("%s, %s into a join, is asked again after %s and not %s", c.op, c.age, pause, c.pause)
		}
	}
}

func TestAFailedStartIsForgottenWithTheFirstSyncAfterListLag(t *testing.T) {
	known, began, in := New(), time.Unix(1000, 0), &model.Instance{ID: "a"}
	scene := &model.Scene{Roster: model.Roster{Group: &model.Group{Spec: &model.GroupSpec{ListLag: model.Duration(time.Minute)}}}}
	remembers := func(op model.Op, after time.Duration, outcome model.Outcome) bool {
		call := &model.Call{Op: op, Began: began.Add(after), Instance: in, Scene: scene}
		known.Begin(call)
		known.End(call, model.Result{Outcome: outcome}, call.Began)
		return known.Of(in.ID).LateStart != nil
	}
	if !remembers(model.OpStart, 0, model.Failed) || !remembers(model.OpSync, 59*time.Second, model.Done) {
		t.Fatal("a start is forgotten while it may yet take effect")
	}
	if remembers(model.OpSync, time.Minute, model.Done) {
		t.Fatal("a start is remembered after the files have been written again")
	}
	if scene.Group.Spec.Traits.Exact = true; remembers(model.OpStart, time.Hour, model.Failed) {
		t.Fatal("a start is remembered though its provider makes none late")
	}
}

func TestAViewFromBeforeAForcedDestroyIsStale(t *testing.T) {
	scene := &model.Scene{Roster: model.Roster{Group: &model.Group{Spec: &model.GroupSpec{Traits: model.Traits{Quorum: true}}}}}
	for _, forced := range []bool{false, true} {
		known, call := New(), &model.Call{Op: model.OpDestroy, Instance: &model.Instance{ID: "a", Forced: forced}, Scene: scene}
		known.Begin(call)
		if known.End(call, model.Result{Outcome: model.Done}, time.Time{}); known.Stale() != forced {
			t.Errorf("with force %v, stale is %v", forced, known.Stale())
		}
	}
}
