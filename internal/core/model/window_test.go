package model_test

import (
	"encoding/json"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestAWindowKeepsToItsZoneAfterItIsStored(t *testing.T) {
	var w model.Window
	if err := json.Unmarshal([]byte(`{"cron": "0 2 * * SAT", "for": "4h", "zone": "Europe/Berlin"}`), &w); err != nil {
		t.Fatal(err)
	}
	for at, closed := range map[string]bool{
		"2027-01-02T00:59:59Z": true, "2027-01-02T01:00:00Z": false, "2027-01-02T04:59:59Z": false, "2027-01-02T05:00:00Z": true,
		"2027-01-03T02:00:00Z": true, "2027-07-03T00:00:00Z": false, "2027-07-03T04:00:00Z": true,
	} {
		if now, err := time.Parse(time.RFC3339, at); err != nil || w.Closed(now) != closed {
			t.Errorf("at %s it should be closed: %t (%v)", at, closed, err)
		}
	}
}

func TestWindowsThatOverlapCloseTogether(t *testing.T) {
	now := time.Date(2027, 1, 2, 7, 6, 0, 0, time.UTC)
	for cron, want := range map[string]time.Time{"0 6-8 * * *": now.Add(174 * time.Minute), "0 12 * * *": now.Add(414 * time.Minute), "0 * * * *": {}} {
		w := model.Window{Cron: cron, For: model.Duration(2 * time.Hour)}
		if err := w.Compile(); err != nil || !w.Closing(now).Equal(want) {
			t.Errorf("%s closes at %s, want %s (%v)", cron, w.Closing(now), want, err)
		}
	}
}
