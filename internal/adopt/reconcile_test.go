package adopt_test

import (
	"fmt"
	"slices"
	"testing"

	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/core/model"
)

// recorded returns the record that belongs to a listed instance.
func recorded(l model.Listed, phase model.Phase) *model.Instance {
	m, _ := model.ParseManifest(l.Manifest)
	return &model.Instance{
		ID: l.ID, Group: "s/db", Name: m.Name, Number: m.Number, Revision: "r", Ports: m.Ports, Volumes: m.Volumes,
		Machine: model.Machine{Address: "10.0.0.1"}, Phase: phase, Reached: model.Served, Member: "m" + m.Name,
	}
}

// restored is a search for a flavored group that has these records from a backup.
func restored(listed []model.Listed, records ...*model.Instance) (adopt.Search, *world, *model.Group) {
	for i := range listed {
		listed[i].Address = "10.0.0.1"
	}
	s, w, spec := search(len(records), listed...)
	spec.Flavor.Type, spec.Traits.Exact, spec.Traits.RunsUnits = "any", true, true
	g := &model.Group{Key: "s/db", Life: model.Alive, Spec: spec, FromBackup: true, Numbered: len(records)}
	s.Stack, s.Reconcile, s.Managed = nil, []string{"db"}, []model.Roster{{Group: g, Instances: records}}
	return s, w, g
}

func wantRecords(t *testing.T, s adopt.Search, key model.GroupKey, size int, want ...string) {
	t.Helper()
	result, err := s.Find(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, in := range result.Reconciled[key].Instances {
		got = append(got, fmt.Sprint(in.Name, " ", in.Phase, map[bool]string{true: " undone"}[in.Mode == model.Undo]))
	}
	if found := result.Reconciled[key].Spec.Size; found != size || !slices.Equal(got, want) {
		t.Fatalf("got size %d and %q, want %d and %q\n%q", found, got, size, want, result.Notes)
	}
}

func TestAMemberThatABackupHasLeavingReturnsToService(t *testing.T) {
	a, b, c := stray(1, model.Running), stray(2, model.Running), stray(3, model.Running)
	s, _, _ := restored([]model.Listed{a, b, c}, recorded(a, model.Leaving), recorded(b, model.Restarting), recorded(c, model.Joining))
	wantRecords(t, s, "s/db", 3, "db-1 draining undone", "db-2 restarting undone", "db-3 serving")
}

func TestALeaverThatHasStoppedSinceABackupIsNotStartedAgain(t *testing.T) {
	a, b := stray(1, model.Running), stray(2, model.Off)
	s, w, _ := restored([]model.Listed{a, b}, recorded(a, model.Serving), recorded(b, model.Serving))
	wantRecords(t, s, "s/db", 2, "db-1 serving", "db-2 serving")
	w.outcast = "db-2"
	wantRecords(t, s, "s/db", 1, "db-1 serving", "db-2 destroying")
}

func TestARecordIsDroppedOnlyIfItsInstanceIsCertainlyGoneAndNotAMember(t *testing.T) {
	a, b := stray(1, model.Running), stray(2, model.Running)
	s, w, g := restored([]model.Listed{a}, recorded(a, model.Serving), recorded(b, model.Serving))
	wantRecords(t, s, "s/db", 2, "db-1 serving", "db-2 serving")
	w.outcast, g.Spec.Traits.Exact = "db-2", false
	_, err := s.Find(t.Context())
	wantRefusal(t, err, "too early to say that it is gone")
	s.Lost = map[string]bool{b.ID: true}
	wantRecords(t, s, "s/db", 1, "db-1 serving")
	w.on[""] = append(w.on[""], model.Listed{ID: b.ID, Presence: model.Unreachable, Detail: "no route"})
	_, err = s.Find(t.Context())
	wantRefusal(t, err, "no route")
}

func TestAChangeUnderWayIsLeftAloneWhereTheRecordsAreRight(t *testing.T) {
	a, b := stray(1, model.Running), stray(2, model.Running)
	s, _, g := restored([]model.Listed{a, b}, recorded(a, model.Serving), recorded(b, model.Draining))
	g.FromBackup = false
	if result, err := s.Find(t.Context()); err != nil || len(result.Reconciled) > 0 {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestTwoInstancesOfOneNameAreToldApartUnlessTheyShareAVolume(t *testing.T) {
	a, twin := stray(1, model.Running), stray(1, model.Running)
	twin.ID = fmt.Sprintf("%020x", 999)
	s, w, g := restored([]model.Listed{a, twin}, recorded(a, model.Serving))
	_, err := s.Find(t.Context())
	wantRefusal(t, err, "both have volume")

	own := recorded(twin, model.Serving)
	own.Volumes = recorded(stray(7, model.Running), model.Serving).Volumes
	w.on[""][1].Manifest, g.Spec.Flavor.Type = own.Manifest(), ""
	wantRecords(t, s, "s/db", 2, "db-1 serving", "db-2 serving")
}

func TestAMachineThatHasGotAGuestSinceABackupGetsARecord(t *testing.T) {
	moved := stray(2, model.Running)
	moved.Address = "c"
	s, w, g := restored(nil, recorded(stray(1, model.Running), model.Serving))
	pool := []model.Machine{{Address: "a"}, {Address: "b"}, {Address: "c"}, {Address: "d"}}
	host := &model.Instance{ID: fmt.Sprintf("%020x", 900), Group: "s/vms", Name: "vms-1", Number: 1, Phase: model.Serving, Machine: pool[0]}
	hosts := &model.Group{Key: "s/vms", Numbered: 1, Spec: &model.GroupSpec{Size: 1, Traits: model.Traits{Borrowed: true, Pool: pool}}}
	g.Spec.Hosts, g.Spec.Flavor.Type, s.Managed[0].Instances[0].Host = "vms", "", host.ID
	s.Managed, s.Reconcile = append(s.Managed, model.Roster{Group: hosts, Instances: []*model.Instance{host}}), []string{"db", "vms"}
	w.on["c"], w.silent = []model.Listed{moved}, []string{"d"}
	wantRecords(t, s, "s/vms", 2, "vms-1 serving", "vms-2 serving")
	wantRecords(t, s, "s/db", 1, "db-2 serving")
}
