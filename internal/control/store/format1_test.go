package store

import (
	"reflect"
	"testing"

	"example.com/ebb/internal/core/model"
)

func TestInstancesOfFormat1KeepTheirPlaceInAChange(t *testing.T) {
	drain, both := []model.Op{model.OpDrain}, []model.Op{model.OpDrain, model.OpBeforeStop}
	for fields, want := range map[string]model.Exit{
		`"phase":"serving","reached":4`: {},
		`"phase":"joining","reached":3`: {},
		`"phase":"draining","reached":4,"exit":{"reason":"shrink","drained":true,"remaining":7}`:                {Reason: model.ForShrink, Begun: drain, Remaining: new(int64(7))},
		`"phase":"draining","reached":4,"exit":{"undo":true,"ailing":true,"drained":true,"announced":true}`:     {Mode: model.Undo, Begun: both},
		`"phase":"draining","reached":4,"exit":{"ailing":true}`:                                                 {Mode: model.Failing},
		`"phase":"draining","reached":4,"exit":{"wasDown":true}`:                                                {Mode: model.Graceful},
		`"phase":"draining","reached":4,"exit":{"ailing":true,"wasDown":true,"condemned":true}`:                 {Mode: model.Down, GivenUp: true},
		`"phase":"leaving","reached":2,"exit":{"ailing":true}`:                                                  {Mode: model.Withdrawal},
		`"phase":"destroying","reached":4,"exit":{"whole":true,"proof":"ordered","skipped":["stop"]}`:           {Mode: model.Teardown, Proof: model.Ordered, Skipped: []model.Op{model.OpStop}},
		`"phase":"stopped","reached":4,"exit":{"reason":"stop","whole":true}`:                                   {Reason: model.ForStop, Mode: model.Together},
		`"phase":"restarting","step":"retool","reached":4,"exit":{"ailing":true,"wasDown":true,"grown":true}`:   {Mode: model.Down, NewVolumes: true},
		`"phase":"restarting","step":"rejoin","reached":4,"exit":{"reason":"update","undo":true,"ailing":true}`: {Reason: model.ForUpdate, Mode: model.Undo},
	} {
		var records model.Records
		if err := decodeRecord(&records, recordPrefix+instanceKind+"a", []byte(`1 {"id":"a",`+fields+`}`)); err != nil {
			t.Fatal(err)
		}
		in := records.Instances[0]
		if !reflect.DeepEqual(in.Exit, want) || in.Step != "" && in.Route().Index(in.Step) < 0 {
			t.Errorf("%s: got %+v at step %q", fields, in.Exit, in.Step)
		}
	}
}

func TestAGroupOfFormat1KeepsItsRollout(t *testing.T) {
	var records model.Records
	for _, value := range []string{
		`1 {"key":"s/db","replaceUpTo":3,"pastCanary":true,"prepared":true,"rolledBack":"why"}`,
		`2 {"key":"s/db","rollout":{"replaceUpTo":3,"pastCanary":true,"prepared":true,"rolledBack":"why"}}`,
	} {
		if err := decodeRecord(&records, recordPrefix+groupKind+"s/db", []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	for _, g := range records.Groups {
		if want := (model.Rollout{ReplaceUpTo: 3, PastCanary: true, Prepared: true, RolledBack: "why"}); g.Rollout != want {
			t.Errorf("got %+v", g.Rollout)
		}
	}
}

func TestWhatForceLeftInFormat1BecomesARecord(t *testing.T) {
	term := lead(t, open(t, t.TempDir()), "a")
	hosts := &model.Group{Key: "farm/vms", Spec: &model.GroupSpec{SSH: &model.SSH{User: "admin"}, Traits: model.Traits{Borrowed: true}}}
	host := &model.Instance{ID: "host", Group: hosts.Key, Machine: model.Machine{Address: "192.0.2.1"}}
	leaver := &model.Instance{ID: "leaver", Group: "farm/app", Phase: model.Destroying, Reached: model.Served}
	w := &model.Writes{}
	w.Groups.Put, w.Instances.Put = []*model.Group{hosts}, []*model.Instance{host, leaver}
	must(t, term.Commit(t.Context(), w))
	for _, id := range []string{"gone", leaver.ID} {
		must(t, term.Blobs().Put(t.Context(), "inventory/host/"+id, []byte("/ebb/instances/farm.app."+id)))
	}
	for range 2 {
		volumes := load(t, term).Volumes
		if len(volumes) != 1 {
			t.Fatalf("the records are %+v", volumes)
		}
		v := volumes[0]
		if v.ID != "gone" || v.Name != model.Leftover || v.State != model.Deleting || v.Group != "farm/app" || v.Path != "/ebb/instances/farm.app.gone" ||
			v.Host.Address != host.Address || v.Host.SSH.User != "admin" {
			t.Errorf("the record is %+v", v)
		}
	}
	if keys, err := term.Blobs().Keys(t.Context(), "inventory/"); err != nil || len(keys) > 0 {
		t.Errorf("the blobs %v are left: %v", keys, err)
	}
}
