package controller

import (
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func put(id string, phase model.Phase, remaining int64) model.Delta[model.Instance] {
	in := &model.Instance{ID: id, Name: id, Phase: phase}
	if remaining >= 0 {
		in.Remaining = &remaining
	}
	return model.Delta[model.Instance]{Put: []*model.Instance{in}}
}

func TestLongDrainKeepsSamplesFromAllOfIt(t *testing.T) {
	const seconds = 10_000
	var d drains
	began := time.Unix(0, 0)
	for i := range int64(seconds) {
		d.note(put("a", model.Draining, seconds-i), began.Add(time.Duration(i)*time.Second))
	}
	d.note(put("a", model.Leaving, 0), began.Add(seconds*time.Second))
	samples := d.all[0].Samples
	if len(samples) != keptSamples || samples[0].Remaining != seconds || samples[keptSamples-1].Remaining != 0 || d.all[0].Ended.IsZero() {
		t.Fatalf("%d samples, from %v to %v, ended %v", len(samples), samples[0], samples[len(samples)-1], d.all[0].Ended)
	}
	for i := 1; i < len(samples); i++ {
		if gap := samples[i].At.Sub(samples[i-1].At); gap > 3*seconds*time.Second/keptSamples {
			t.Fatalf("a gap of %v before sample %d", gap, i)
		}
	}
}

func TestUndoneDrainEndsAndTheNextIsAnother(t *testing.T) {
	var d drains
	now := time.Unix(1, 0)
	d.note(put("empty", model.Draining, 0), now)
	d.note(put("a", model.Draining, 9), now)
	d.note(put("a", model.Draining, 9), now)
	d.note(put("a", model.Serving, -1), now)
	d.note(put("a", model.Draining, 12), now)
	if len(d.all) != 2 || len(d.all[0].Samples) != 1 || d.all[0].Ended.IsZero() || !d.all[1].Ended.IsZero() {
		t.Fatalf("got %+v", d.all)
	}
}

func TestDrainsAreBoundedAndEndedOnesGoFirst(t *testing.T) {
	var d drains
	now := time.Unix(1, 0)
	for i := range 2 * keptDrains {
		d.note(put(strconv.Itoa(i), model.Draining, 5), now)
		if i > 0 {
			d.note(put(strconv.Itoa(i), model.Leaving, 0), now)
		}
	}
	if len(d.all) != keptDrains || len(d.open) != 1 || d.all[0].Instance != "0" || d.all[keptDrains-1].Instance != strconv.Itoa(2*keptDrains-1) {
		t.Fatalf("%d drains, %d open, the first of %s", len(d.all), len(d.open), d.all[0].Instance)
	}
}
