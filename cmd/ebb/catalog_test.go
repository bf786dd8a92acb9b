package main

import (
	"fmt"
	"reflect"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/flavor/postgres"
)

// sampleFlavors returns the settings of each flavor in the catalog, with what has no default.
func sampleFlavors() map[string]adapter.FlavorSettings {
	all := map[string]adapter.FlavorSettings{}
	for name, fresh := range catalog().Flavors {
		switch all[name] = fresh(); settings := all[name].(type) {
		case *folder.Settings:
			settings.SetFolder(&model.Folder{Program: model.Program{Steps: model.FolderSteps()}, Guard: "true"})
		case *postgres.Settings:
			settings.Store = "kv"
		}
	}
	all["folder that only observes"] = &folder.Settings{Folder: &model.Folder{Program: model.Program{Steps: []model.Op{model.OpObserve}}}}
	return all
}

// A method with the wrong signature, or without the other methods of its interface, compiles and is
// never called.
func TestFlavorsImplementWholeInterfaces(t *testing.T) {
	optional := []reflect.Type{
		reflect.TypeFor[model.Enroller](), reflect.TypeFor[model.LeaderMover](), reflect.TypeFor[model.Drainer](),
		reflect.TypeFor[model.Quiescer](), reflect.TypeFor[model.Tender](), reflect.TypeFor[model.DataKeeper](),
		reflect.TypeFor[model.StartGuard](), reflect.TypeFor[model.UpdateChecker](), reflect.TypeFor[model.StrayRemover](),
		reflect.TypeFor[model.Recognizer](), reflect.TypeFor[model.Forgetter](), reflect.TypeFor[origin.Explorer](),
		reflect.TypeFor[model.FileReloader](), reflect.TypeFor[model.Scripted](), reflect.TypeFor[model.RestartGuard](),
		reflect.TypeFor[model.VersionChecker](), reflect.TypeFor[model.Snapshotter](), reflect.TypeFor[model.Secured](),
	}
	for name, settings := range sampleFlavors() {
		flavor, err := settings.Open(adapter.Env{})
		if err != nil {
			t.Fatalf("cannot open %s: %v", name, err)
		}
		typ := reflect.TypeOf(flavor)
		for _, step := range optional {
			for method := range step.Methods() {
				if _, has := typ.MethodByName(method.Name); has && !typ.Implements(step) {
					t.Errorf("%s has %s, and does not implement %s", name, method.Name, step)
				}
			}
		}
	}
}

func TestStepsOfFlavors(t *testing.T) {
	stored := map[string]string{
		"cockroach":  "[join canLeave drain undrain leave hasLeft quiesce rejoin]",
		"ebb":        "[join canLeave handoff leave hasLeft]",
		"etcd":       "[enroll join canLeave handoff leave hasLeft tend snapshot restore recover]",
		"folder":     "[enroll join canLeave handoff drain undrain leave hasLeft quiesce rejoin tend snapshot restore recover]",
		"opensearch": "[join canLeave drain undrain leave hasLeft quiesce rejoin tend]",
		"postgres":   "[enroll join canLeave handoff drain undrain leave hasLeft quiesce rejoin tend snapshot restore]",
		"swarm":      "[enroll join canLeave drain undrain leave hasLeft quiesce rejoin]",
		"valkey":     "[join canLeave handoff drain undrain leave hasLeft quiesce rejoin tend snapshot recover]",

		"folder that only observes": "[join canLeave leave hasLeft]",
	}
	for name, settings := range sampleFlavors() {
		var g model.GroupSpec
		if problems := adapter.DescribeFlavor(settings, &g).Problems; len(problems) > 0 {
			t.Fatalf("%s refuses its defaults: %+v", name, problems)
		}
		if got := fmt.Sprint(g.Traits.Ops); got != stored[name] {
			t.Errorf("%s has the steps %s, want %s", name, got, stored[name])
		}
	}
}
