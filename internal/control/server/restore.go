package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
	"example.com/ebb/internal/control/store"
	"example.com/ebb/internal/core/model"
)

const maxBackup = 1 << 30

type restoreRequest struct {
	Replace  bool   `query:"replace" doc:"Go on even though the store has groups."`
	Handover bool   `query:"handover" doc:"The records are current, and their last controller has stopped for good: pause nothing."`
	RawBody  []byte `contentType:"application/gzip"`
}

// restore puts a backup in place of the state.
func (s *server) restore(ctx context.Context, in *restoreRequest) error {
	snapshot, err := s.prepareRestore(ctx, in)
	if snapshot == nil {
		return err
	}
	r := leadershipOf(ctx)
	if r.controller != nil && !in.Replace && !r.controller.Empty() {
		return errOccupied()
	}
	return r.between(ctx, func(ctx context.Context, term *store.Term) error { return restoreInto(ctx, term, snapshot, in.Replace) })
}

func errOccupied() error {
	return api.Errorf(api.Unsafe, "the store has groups or volumes, which a restore would forget; restore into an empty home, or add --replace")
}

func restoreInto(ctx context.Context, term *store.Term, snapshot *store.Snapshot, replace bool) error {
	now, err := term.Load(ctx)
	switch {
	case replace && err != nil: // a state that cannot be read is one reason to replace it
	case replace:
		keepNumbers(now.Groups, snapshot.Records.Groups)
		blobs, err := controller.CarryCredentials(ctx, term.Blobs(), now.Groups, &snapshot.Records)
		if err != nil {
			return err
		}
		for key, data := range blobs {
			snapshot.SetBlob(key, data)
		}
	case err != nil:
		return err
	case len(now.Groups)+len(now.Volumes) > 0:
		return errOccupied()
	}
	slog.Info("restoring", "groups", len(snapshot.Records.Groups))
	return term.Restore(ctx, snapshot)
}

// keepNumbers keeps the names that were given since the backup from being given again.
func keepNumbers(replaced, restored []*model.Group) {
	numbered := map[model.GroupKey]int{}
	for _, g := range replaced {
		numbered[g.Key] = g.Numbered
	}
	for _, g := range restored {
		g.Numbered = max(g.Numbered, numbered[g.Key])
	}
}

// prepareRestore returns what a backup makes of the store, or nil for a handover that has been taken.
// Unless it is a handover the world may have moved on since, so every group comes back paused.
func (s *server) prepareRestore(ctx context.Context, in *restoreRequest) (*store.Snapshot, error) {
	snapshot, err := store.ReadBackup(bytes.NewReader(in.RawBody))
	if err != nil {
		return nil, api.Errorf(api.Invalid, "%v", err)
	}
	if in.Handover {
		last, err := s.store.Setting(ctx, handoverSetting)
		if err != nil || last != nil && bytes.Equal(last, snapshot.Setting(handoverSetting)) {
			return nil, err
		}
	} else {
		pauseAll(&snapshot.Records, askerOf(ctx).Name)
		snapshot.Set(sharedSetting, nil)
		err = s.keepTokens(ctx, snapshot)
	}
	snapshot.Set(retiredSetting, nil)
	snapshot.Set(successorSetting, nil)
	if err := errors.Join(err, s.keepAuthority(ctx, snapshot)); err != nil {
		return nil, err
	}
	return snapshot, nil
}

// keepTokens keeps a restore from bringing revoked tokens back, in a store that has had any.
func (s *server) keepTokens(ctx context.Context, snapshot *store.Snapshot) error {
	if used, err := s.store.Setting(ctx, tokensUsedSetting); used == nil {
		return err
	}
	tokens, err := s.tokens(ctx)
	snapshot.Clear(tokenSetting)
	snapshot.Set(tokensUsedSetting, []byte("true"))
	for _, token := range tokens {
		value, _ := json.Marshal(token) // plain data
		snapshot.Set(tokenSetting+token.Name, value)
	}
	return err
}

// keepAuthority keeps the authority that this controller's peers trust. One that has none takes the
// backup's, so that the tokens in it work again.
func (s *server) keepAuthority(ctx context.Context, snapshot *store.Snapshot) error {
	own, err := s.store.Setting(ctx, authoritySetting)
	if own == nil {
		var unread error
		if own, unread = os.ReadFile(s.Home.Path(authorityFile)); !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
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
		g.Paused, g.FromBackup = model.ByUser, true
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
