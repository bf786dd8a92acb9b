package process_test

import (
	"testing"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/providertest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestGroupsThatShareALookAtAHostEachGetTheirOwn(t *testing.T) {
	testbed.RequireHostTools(t)
	r := providertest.NewRig(t, providertest.Config{Type: "process", New: process.New, Hosts: testbed.FakeSSH(t, 1).Hosts, Units: providertest.Sleepers()})
	var scopes []*model.Scope
	for _, group := range []model.GroupKey{"a/web", "a/web2", "b/web"} {
		r.Up(r.RecordIn(group))
		scope := r.Scope(group)
		scope.Patience, scopes = model.Brief, append(scopes, scope)
	}
	found := layout.Each(scopes, func(scope *model.Scope) []model.Listed {
		listed, _ := r.Provider.List(t.Context(), scope) // a failure lists nothing
		return listed
	})
	for i, listed := range found {
		if len(listed) != 1 || listed[0].ID != scopes[i].Members[0].ID || listed[0].Presence != model.Running || len(listed[0].Units) != 2 {
			t.Errorf("%s got %+v", scopes[i].Group, listed)
		}
	}
}
