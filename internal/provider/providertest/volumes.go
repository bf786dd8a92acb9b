package providertest

import (
	"errors"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

// volumeInUse has an instance without a record on a volume that is listed as another's.
func volumeInUse(t *testing.T, r *Rig) {
	first, successor := r.Record(), r.Record()
	r.Up(first)
	retained := r.Volume(first, "data")
	r.config.Volumes.Mark(t, retained)
	r.Down(first)
	successor.Volumes["data"], successor.On, successor.Host = first.Volumes["data"], first.On, first.Host
	r.Up(successor)
	r.Forget(successor)
	r.Reopen()
	refused := func(when string) {
		t.Helper()
		for _, err := range []error{r.Provider.(model.VolumeChecker).CanDeleteVolume(t.Context(), retained), r.DeleteVolume(retained)} {
			if _, ok := errors.AsType[*model.RefusedError](err); !ok || !strings.Contains(err.Error(), "in use") {
				t.Fatalf("deleting the volume of an instance that %s: %v", when, err)
			}
		}
		expectVolume(t, r, retained, true)
	}
	refused("runs")
	if r.Spec.Traits.CanStop {
		r.Must(r.Provider.Stop, successor)
		refused("is stopped")
	}
	r.Down(successor)
	if err := r.DeleteVolume(retained); err != nil {
		t.Fatal(err)
	}
	expectVolume(t, r, retained, false)
}

// volumeMissing has a record that names a volume which is gone.
func volumeMissing(t *testing.T, r *Rig) {
	other, s := r.Record(), r.Record()
	s.On, s.Host = other.On, other.Host
	r.Up(other)
	r.Down(other)
	gone := r.Volume(other, "data")
	if err := r.DeleteVolume(gone); err != nil {
		t.Fatal(err)
	}
	r.Up(s)
	r.Must(r.Provider.Stop, s)
	own := s.Volumes["data"]
	defer func() { s.Volumes["data"] = own }()
	s.Volumes["data"] = other.Volumes["data"]
	for _, s.Revive = range []bool{false, true} {
		s.Units[0].Revives = true
		if err := r.Call(r.Provider.Start, s); err == nil || !strings.Contains(err.Error(), "volume data of "+s.Name+" is missing") {
			t.Fatalf("starting without the volume: %v", err)
		}
		if err := stopped(r.Find(s)); err != nil {
			t.Fatal(err)
		}
	}
	expectVolume(t, r, gone, false)
}
