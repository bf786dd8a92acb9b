package facts

import (
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestAnOvertakenObservationKeepsOnlyItsTrouble(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	in := &model.Instance{ID: "a", Phase: model.Serving, Reached: model.Served}
	scene := &model.Scene{Roster: model.Roster{Group: &model.Group{Spec: &model.GroupSpec{Size: 1}}, Instances: []*model.Instance{in}}}
	for _, c := range []struct{ whole, own model.Verdict }{{model.Silent, model.Pass}, {model.Pass, model.Silent}} {
		known := New()
		observe := func(seq uint64, name string) (end func(model.Verdict, time.Time)) {
			call := &model.Call{Seq: seq, Op: model.OpObserve, Name: name, Only: scene.Instances, Scene: scene, Began: at(int64(seq))}
			known.Begin(call)
			return func(verdict model.Verdict, now time.Time) {
				obs := &model.Observation{Listed: []model.Listed{{ID: "a", Presence: model.Running}}, Probes: map[string]model.Probe{"a": {Verdict: verdict}}}
				known.End(call, model.Result{Outcome: model.Done, Observation: obs}, now)
			}
		}
		endWhole := observe(1, "")
		observe(2, "on host")(c.own, at(3))
		observe(4, "on host")(model.Pass, at(5))
		endWhole(c.whole, at(6))
		if fact := known.Of("a"); fact.Health != Healthy || !fact.At.Equal(at(4)) || fact.LastSilent.IsZero() || !known.WholeSince.IsZero() {
			t.Errorf("after %+v it is %+v, and the group is whole since %v", c, fact, known.WholeSince)
		}
	}
}

func TestCrashesAreForgottenAcrossAFreezeInMidObservation(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	in := &model.Instance{ID: "a", Phase: model.Serving, Reached: model.Served}
	scene := &model.Scene{Roster: model.Roster{Group: &model.Group{Spec: &model.GroupSpec{Size: 1}}, Instances: []*model.Instance{in}}}
	for frozenFor, want := range map[int64]Health{0: Unhealthy, 45: Healthy} {
		known, seq := New(), uint64(0)
		observe := func(run, began, ended int64) {
			seq++
			call := &model.Call{Seq: seq, Op: model.OpObserve, Scene: scene, Began: at(began)}
			listed := model.Listed{ID: "a", Presence: model.Running, Supervision: model.Supervision{On: true, Run: strconv.FormatInt(run, 10)}}
			known.Begin(call)
			known.End(call, model.Result{Outcome: model.Done, Observation: &model.Observation{Listed: []model.Listed{listed}}}, at(ended))
		}
		for run := range int64(FlapLimit + 1) {
			observe(run, run, run)
		}
		thaw := FlapLimit + 1 + frozenFor
		observe(FlapLimit, FlapLimit+1, thaw)
		observe(FlapLimit+1, thaw+1, thaw+1)
		if fact := known.Of("a"); fact.Health != want {
			t.Errorf("after a freeze of %d s it is %+v", frozenFor, fact)
		}
	}
}
