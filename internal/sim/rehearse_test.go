package sim

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec"
)

func stackOf(t *testing.T, groups string) *model.StackSpec {
	t.Helper()
	stack, err := spec.Parse([]byte("version: 1\nstack: shop\ngroups: {"+groups+"}"), spec.Options{Dir: "/", Catalog: catalog(nil)})
	if err != nil {
		t.Fatal(err)
	}
	return stack
}

func TestRehearsalOfASoundStack(t *testing.T) {
	t.Parallel()
	r := Rehearsal{From: stackOf(t, "vms: {size: 4, provider: cloud}, kv: {size: 3, provider: cloud, flavor: raft, hosts: vms}"), Runs: 30, Seed: 7}
	report, err := Rehearse(r)
	if err != nil || len(report.Violations)+len(report.Risks) > 0 {
		t.Fatalf("%+v, %v", report, err)
	}
	kv := report.Groups[0]
	if kv.FewestAlive != 2 || kv.MostExisting != 4 || kv.FewestUnderFaults >= 2 || kv.Stalls > 0 || report.Faults < r.Runs || len(report.Changes) != 8 {
		t.Errorf("%+v", report)
	}
	if again, _ := Rehearse(r); !reflect.DeepEqual(report, again) {
		t.Errorf("the same seed gave %+v, and then %+v", report, again)
	}
}

func TestRehearsalFindsRisks(t *testing.T) {
	t.Parallel()
	const fixed = "provider: process, units: {main: {command: [x]}}, ports: {http: 80}, hosts: vms"
	for _, c := range []struct{ from, to, want string }{
		{from: "db: {size: 2, provider: cloud, volumes: [data]}", want: "db data Nothing moves a leaver's data"},
		{from: "db: {size: 2, provider: script, volumes: [data], update: {strategy: replace}}", want: "db data An update replaces each instance"},
		{from: "db: {size: 2, provider: cloud, hooks: {leave: [x]}}", want: "db data Nothing confirms a leave"},
		{from: "db: {size: 3, provider: cloud, flavor: raft, update: {minAlive: 1}}", want: "db outage update.minAlive is 1, which is below the quorum of 2"},
		{from: "vms: {size: 2, provider: cloud}, db: {size: 3, provider: cloud, flavor: raft, hosts: vms}", want: "db outage 2 of its 3 members run on vms-1"},
		{from: "db: {size: 1, provider: cloud, update: {maxGrowth: 0}}", want: "db stall Even without faults, ebb cannot update db"},
		{from: "vms: {size: 1, provider: cloud}, web: {size: 2, " + fixed + "}", want: " stall The stack cannot be created: shop/web is halted"},
		{
			from: "vms: {size: 2, provider: cloud}, web: {size: 2, " + fixed + "}", to: "vms: {size: 1, provider: cloud}, web: {size: 2, " + fixed + "}",
			want: " stall Even without faults, ebb cannot apply the new spec",
		},
	} {
		r := Rehearsal{From: stackOf(t, c.from), Runs: 2}
		if c.to != "" {
			r.To = stackOf(t, c.to)
		}
		report, err := Rehearse(r)
		found := slices.ContainsFunc(report.Risks, func(r Risk) bool { return strings.HasPrefix(fmt.Sprint(r.Group, " ", r.Kind, " ", r.Text), c.want) })
		if err != nil || !found || len(report.Violations) > 0 {
			t.Errorf("%s: %+v, %v", c.from, report, err)
		}
	}
}

func TestRehearsalRefusesOrStops(t *testing.T) {
	small := stackOf(t, "web: {size: 2, provider: cloud}")
	if _, err := Rehearse(Rehearsal{From: stackOf(t, "web: {size: 501, provider: none}")}); err == nil {
		t.Error("a huge stack is accepted")
	}
	if _, err := Rehearse(Rehearsal{From: small, To: &model.StackSpec{Name: "other"}}); err == nil {
		t.Error("two stacks are accepted")
	}
	if _, err := Rehearse(Rehearsal{From: small, Runs: 1_000_000, Cancelled: func() bool { return true }}); !errors.Is(err, CancelledError{}) {
		t.Errorf("a cancelled rehearsal returns %v", err)
	}
}
