package driver

import (
	"context"
	"encoding/json"
	"maps"

	"example.com/ebb/internal/core/model"
)

// equipped returns an instance with its units, ready to run.
func (j *job) equipped(in *model.Instance) (*model.Subject, error) {
	provider, s, err := j.locate(in)
	if err != nil {
		return nil, err
	}
	return s, j.equip(provider, s)
}

// updated returns an instance as it will be at the group's present revision. A port that is still to
// be picked is 0, and a volume that is still to be made has no ID.
func updated(g *model.Group, in *model.Instance) *model.Instance {
	next := *in
	next.Revision, next.Ports, next.Volumes = g.Spec.Revision, maps.Clone(g.Spec.Ports), map[string]model.Attachment{}
	for name, port := range g.Spec.Ports {
		if port == 0 && g.SpecOf(in).Ports[name] == 0 {
			next.Ports[name] = in.Ports[name]
		}
	}
	for name := range g.Spec.Volumes {
		if attached, has := in.Volumes[name]; has {
			next.Volumes[name] = attached
		} else {
			next.Volumes[name] = model.Attachment{Path: "/new-volume/" + name}
		}
	}
	return &next
}

func (j *job) checkUpdate(ctx context.Context) error {
	return withFlavor(j, func(checker model.UpdateChecker) error {
		now, err := j.equipped(j.Instance)
		if err != nil {
			return err
		}
		next, err := j.equipped(updated(j.group, j.Instance))
		if err != nil {
			return err
		}
		inPlace := j.group.Spec.Strategy() == model.Restart && now.Spec.SameSite(next.Spec)
		return checker.CheckUpdate(ctx, j.cluster(), launch(now), launch(next), inPlace)
	})
}

func (j *job) checkpoint(ctx context.Context) (note json.RawMessage, err error) {
	in := j.Instance
	if in.Reason == model.ForUpdate {
		if err := j.checkUpdate(ctx); err != nil {
			return nil, err
		}
		in = updated(j.group, in)
	}
	err = withFlavor(j, func(keeper model.DataKeeper) error {
		next, err := j.equipped(in)
		if err == nil {
			note, err = keeper.Checkpoint(ctx, j.cluster(), j.Instance.Info(), launch(next))
		}
		return err
	})
	return note, err
}

func (j *job) prepareStart(ctx context.Context) error {
	return withFlavor(j, func(guard model.StartGuard) error {
		s, err := j.equipped(j.Instance)
		if err != nil {
			return err
		}
		s.Revive = j.Instance.Step != model.OpPrepareStart
		return guard.PrepareStart(ctx, j.cluster(), launch(s))
	})
}

func (j *job) verify(ctx context.Context) error {
	return withFlavor(j, func(keeper model.DataKeeper) error { return keeper.Verify(ctx, j.cluster(), j.Instance.Info()) })
}
