package facts

import (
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
