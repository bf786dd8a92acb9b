package driver

import (
	"encoding/json"
	"reflect"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

func sceneOfOne() *model.Scene {
	spec := &model.GroupSpec{
		Ports: map[string]int{"client": 0}, Flavor: model.Adapter{Type: "db", Settings: json.RawMessage(`{}`)},
		Units: []model.UnitSpec{{Command: []string{"db"}, Env: map[string]model.Value{"A": {}}, Files: map[string]string{"f": ""}}},
	}
	in := &model.Instance{
		ID: "a", Group: "s/db", Revision: "old", Phase: model.Serving, Handle: "handle", Ports: map[string]int{"client": 1},
		Volumes: map[string]model.Attachment{"data": {}}, Notes: json.RawMessage(`{}`), Checkpoint: json.RawMessage(`{}`),
	}
	return &model.Scene{Roster: model.Roster{Group: &model.Group{Key: "s/db", Spec: spec}, Instances: []*model.Instance{in}}}
}

func TestAFlavorCannotChangeTheRecords(t *testing.T) {
	scene := sceneOfOne()
	c := New(adapter.Catalog{}, adapter.Env{}, Place{}).job(t.Context(), &model.Call{Scene: scene, Leavers: scene.Instances}).cluster()
	for _, in := range []*model.InstanceInfo{c.Members[0], c.Leavers[0]} {
		in.Phase = model.Leaving
		clear(in.Ports)
		clear(in.Volumes)
		clear(in.Notes)
		clear(in.Checkpoint)
	}
	clear(c.Spec.Ports)
	clear(c.Spec.Settings)
	clear(c.Spec.Units[0].Command)
	clear(c.Spec.Units[0].Env)
	clear(c.Spec.Units[0].Files)
	if !reflect.DeepEqual(scene, sceneOfOne()) {
		t.Errorf("the records have changed: %+v, %+v", scene.Instances[0], scene.Group.Spec)
	}
}

func TestTheProviderGetsTheInstanceThatTheFlavorMeans(t *testing.T) {
	scene := sceneOfOne()
	j := New(adapter.Catalog{}, adapter.Env{}, Place{}).job(t.Context(), &model.Call{Scene: scene})
	scene.Group.Spec.Revision = "new"
	for name, want := range map[string]*model.Instance{
		"recorded":      scene.Instances[0],
		"updated":       updated(scene.Group, scene.Instances[0]),
		"being adopted": {ID: "b", Group: "s/db", Host: "h", Machine: model.Machine{Address: "b.invalid"}, Ports: map[string]int{"client": 2}},
	} {
		if got := j.record(want.Info()); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
