package store

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

// testdata/format-2.txt has one record of each kind with every field set, and may not change.
func TestEveryFieldOfFormat2IsKept(t *testing.T) {
	file, err := os.ReadFile("testdata/format-2.txt")
	if err != nil {
		t.Fatal(err)
	}
	var records model.Records
	stored := map[string]string{}
	for line := range strings.Lines(string(file)) {
		kind, value, _ := strings.Cut(line, " ")
		if err := decodeRecord(&records, recordPrefix+kind+"a", []byte(value)); err != nil {
			t.Fatal(err)
		}
		stored[kind] = strings.TrimPrefix(value, "2 ")
	}
	for kind, record := range map[string]any{
		groupKind: records.Groups[0], instanceKind: records.Instances[0], volumeKind: records.Volumes[0],
		actionKind: records.Actions[0], changeKind: records.Changes[0], eventKind: records.Events,
	} {
		written, err := json.Marshal(record)
		if err != nil {
			t.Fatal(err)
		}
		var before, after any
		if json.Unmarshal([]byte(stored[kind]), &before) != nil || json.Unmarshal(written, &after) != nil || !reflect.DeepEqual(before, after) {
			t.Errorf("the record\n%s is written back as\n%s", stored[kind], written)
		}
	}
}

func TestEveryStepOfFormat2IsInItsRoute(t *testing.T) {
	for _, route := range []struct {
		phase model.Phase
		mode  model.Mode
		steps string
	}{
		{"creating", "", "reserve create awaitPeers stage restore enroll beforeStart start"},
		{"joining", "", "awaitAnswer awaitTurn join awaitHealth afterStart"},
		{"joining", "adopt", "claim"},
		{"serving", "", "awaitHealth afterStart"},
		{"restarting", "", "awaitGuests stage awaitUnlink unsupervise handoff quiesce checkpoint beforeStop awaitBudget stop awaitStop maintain takeRevision reserve create prepareStart start rejoin verify awaitHealth afterStart"},
		{"restarting", "undo", "rejoin verify afterStart"},
		{"draining", "", "canDestroy awaitGuests awaitUnlink unsupervise handoff drain awaitSurvival beforeStop awaitBudget"},
		{"draining", "undo", "undrain afterStart"},
		{"leaving", "", "leave hasLeft"},
		{"stopping", "", "awaitVotes awaitListing removeVoter stop awaitStop leave hasLeft"},
		{"settling", "", "awaitSettling"},
		{"destroying", "", "destroy awaitDestroy"},
		{"cleaning", "", "cleanup"},
	} {
		in := model.Instance{Phase: route.phase, Exit: model.Exit{Mode: route.mode}}
		for step := range strings.FieldsSeq(route.steps) {
			if in.Route() == nil || in.Route().Index(model.Op(step)) < 0 {
				t.Errorf("an instance that was stored as %s in the mode %q cannot go on from %s", route.phase, route.mode, step)
			}
		}
	}
}
