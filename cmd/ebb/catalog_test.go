package main

import (
	"fmt"
	"reflect"
	"testing"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
)

// A method with the wrong signature, or without the other methods of its interface, compiles and is
// never called.
func TestFlavorsImplementWholeInterfaces(t *testing.T) {
	optional := []reflect.Type{
		reflect.TypeFor[model.Enroller](), reflect.TypeFor[model.LeaderMover](), reflect.TypeFor[model.Drainer](),
		reflect.TypeFor[model.Quiescer](), reflect.TypeFor[model.Tender](), reflect.TypeFor[model.DataKeeper](),
		reflect.TypeFor[model.StartGuard](), reflect.TypeFor[model.UpdateChecker](), reflect.TypeFor[model.StrayRemover](),
		reflect.TypeFor[model.Recognizer](), reflect.TypeFor[model.Forgetter](), reflect.TypeFor[origin.Explorer](),
	}
	for name, settings := range catalog().Flavors {
		flavor, err := settings().Open(adapter.Env{})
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
		"cockroach": "[join canLeave drain undrain leave hasLeft quiesce rejoin]",
		"ebb":       "[join canLeave handoff leave hasLeft]",
		"etcd":      "[enroll join canLeave handoff leave hasLeft tend snapshot restore recover]",
		"swarm":     "[enroll join canLeave drain undrain leave hasLeft quiesce rejoin]",
		"valkey":    "[join canLeave handoff drain undrain leave hasLeft quiesce rejoin tend snapshot recover]",
	}
	for name, settings := range catalog().Flavors {
		var g model.GroupSpec
		if problems := adapter.DescribeFlavor(settings(), &g).Problems; len(problems) > 0 {
			t.Fatalf("%s refuses its defaults: %+v", name, problems)
		}
		if got := fmt.Sprint(g.Traits.Ops); got != stored[name] {
			t.Errorf("%s has the steps %s, want %s", name, got, stored[name])
		}
	}
}
