package server

import (
	"net/http"
	"testing"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func TestARestoreReplacesTheStateOnlyIfToldTo(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.owner.change(applyTwo)
	revoked := r.remote(r.token("revoked", api.Admin))
	backup := r.owner.want(http.StatusOK, "", "GET /v1/admin/backup", "")
	r.owner.want(http.StatusOK, "", "DELETE /v1/admin/tokens/revoked", "")
	later := r.remote(r.token("later", api.Admin))
	later.change(`{"kind": "scale", "target": "db", "size": 3}`)

	for _, broken := range []string{"no backup", backup[:len(backup)/2], backup[:len(backup)-1]} {
		later.want(http.StatusBadRequest, "", "POST /v1/admin/restore?replace=true", broken)
	}
	later.want(http.StatusConflict, "--replace", "POST /v1/admin/restore", backup)
	if g := later.group(); g.Size != 3 || g.State == model.Paused {
		t.Fatalf("after restores that were refused, the group is %+v", g)
	}

	later.want(http.StatusNoContent, "", "POST /v1/admin/restore?replace=true", backup)
	if g := later.group(); g.Size != 2 || g.State != model.Paused {
		t.Errorf("the restored group is %+v", g)
	}
	revoked.want(http.StatusUnauthorized, "revoked", "GET /v1/status", "")
	later.want(http.StatusOK, "token later restored a backup", "GET /v1/events", "")
	later.change(`{"kind": "resume", "target": "db", "yes": true}`)
	later.change(`{"kind": "scale", "target": "db", "size": 3}`)
	if newest := later.group().Instances[2]; newest.Name != "db-4" {
		t.Errorf("a name that was given after the backup is given again: %s", newest.Name)
	}
}

func TestAHandoverPausesNothing(t *testing.T) {
	t.Parallel()
	from, to := start(t, ""), start(t, "")
	from.owner.change(applyTwo)
	to.owner.want(http.StatusNoContent, "", "POST /v1/admin/restore?handover=true", from.owner.want(http.StatusOK, "", "GET /v1/admin/backup", ""))
	if was, is := from.owner.group(), to.owner.group(); is.State == model.Paused || len(is.Instances) != 2 || is.Instances[1].ID != was.Instances[1].ID {
		t.Errorf("%+v became %+v", was, is)
	}
}

func TestARestoreCallsOffWhatCannotBeUndone(t *testing.T) {
	records := &model.Records{
		Volumes: []*model.Volume{{State: model.Attached}, {State: model.Deleting}, {State: model.Retained, Until: time.Now()}},
		Actions: []*model.Action{{State: model.ActionDone}, {State: model.ActionQueued}, {State: model.ActionRunning}},
		Events:  []model.Event{{Seq: 7}},
	}
	pauseAll(records, "ann")
	for i, v := range records.Volumes {
		if (v.State == model.Attached) != (i == 0) || v.State == model.Deleting || !v.Until.IsZero() {
			t.Errorf("volume %d is %+v", i, v)
		}
	}
	for i, a := range records.Actions {
		if (a.State == model.ActionCancelled) != (i > 0) {
			t.Errorf("action %d is %+v", i, a)
		}
	}
	if len(records.Events) != 2 || records.Events[1].Seq != 8 {
		t.Errorf("the events are %+v", records.Events)
	}
}
