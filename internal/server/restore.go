package server

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/model"
	"example.com/ebb/internal/store"
)

const maxBackup = 1 << 30

type restoreRequest struct {
	Replace  bool   `query:"replace" doc:"Go on even though the store has groups."`
	Handover bool   `query:"handover" doc:"The records are current, and their last controller has stopped for good: pause nothing."`
	RawBody  []byte `contentType:"application/gzip"`
}

// restore puts a backup in place of the state. Unless it is a handover the world may have moved on
// since, so every group comes back paused.
func (s *server) restore(ctx context.Context, in *restoreRequest) error {
	snapshot, err := store.ReadBackup(bytes.NewReader(in.RawBody))
	if err != nil {
		return api.Errorf(api.Invalid, "%v", err)
	}
	if in.Handover {
		last, err := s.store.Setting(ctx, handoverSetting)
		if err != nil || last != nil && bytes.Equal(last, snapshot.Setting(handoverSetting)) {
			return err // a repeat
		}
	} else {
		pauseAll(&snapshot.Records, askerOf(ctx).name)
		snapshot.Set(sharedSetting, nil)
	}
	snapshot.Set(retiredSetting, nil)
	snapshot.Set(heirSetting, nil)
	if err := s.keepAuthority(ctx, snapshot); err != nil {
		return err
	}
	r := reignOf(ctx)
	occupied := api.Errorf(api.Unsafe, "the store has groups or volumes, which a restore would forget; restore into an empty home, or add --replace")
	if r.controller != nil && !in.Replace && !r.controller.Empty() {
		return occupied
	}
	return r.between(ctx, func(ctx context.Context, term *store.Term) error {
		now, err := term.Load(ctx)
		switch {
		case err != nil && !in.Replace:
			return err
		case len(now.Groups)+len(now.Volumes) > 0 && !in.Replace:
			return occupied
		}
		slog.Info("restoring", "groups", len(snapshot.Records.Groups), "handover", in.Handover)
		return term.Restore(ctx, snapshot)
	})
}

// keepAuthority keeps the authority that this controller's peers trust. One that has none takes the
// backup's, so that the tokens in it work again.
func (s *server) keepAuthority(ctx context.Context, snapshot *store.Snapshot) error {
	own, err := s.store.Setting(ctx, authoritySetting)
	if own == nil {
		own, _ = os.ReadFile(s.Home.Path(authorityFile)) // there may be none
	}
	if own != nil {
		snapshot.Set(authoritySetting, own)
	} else if theirs := snapshot.Setting(authoritySetting); err == nil && theirs != nil && len(s.Etcd) == 0 {
		err = s.Home.Write(authorityFile, theirs)
	}
	return err
}

func pauseAll(records *model.Records, by string) {
	for _, g := range records.Groups {
		g.Paused = model.ByUser
	}
	// A volume that was due may have been restored to an instance since, and an action may have run.
	for _, v := range records.Volumes {
		if v.State != model.Attached {
			v.State, v.Until = model.Retained, time.Time{}
		}
	}
	now := time.Now().UTC()
	for _, a := range records.Actions {
		if a.Open() {
			a.State, a.Reason, a.Ended = model.ActionCancelled, "a backup was restored", now
		}
	}
	event := model.Event{Seq: 1, At: now, Kind: model.EventRequest, Text: by + " restored a backup; every group is paused"}
	if n := len(records.Events); n > 0 {
		event.Seq = records.Events[n-1].Seq + 1
	}
	records.Events = append(records.Events, event)
}
