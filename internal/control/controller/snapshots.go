package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

func snapshotsView(g *model.Group) *api.SnapshotState {
	policy, s := g.Spec.Snapshots, g.Snapshots
	if policy == nil {
		return nil
	}
	return &api.SnapshotState{
		To: policy.To, EverySeconds: int64(policy.Every.Std().Seconds()), Last: s.Last, LastAt: s.LastAt, Taking: s.Due != "", Failure: s.Failure,
	}
}

// withSnapshots returns the scenes of the target's groups that have a place for snapshots.
func (c *Controller) withSnapshots(target string) (scenes []*model.Scene, err error) {
	err = c.read(func() error {
		t, err := c.target(target)
		for _, g := range t.Groups {
			if g.Group.Spec.Snapshots != nil {
				scenes = append(scenes, g.Scene())
			}
		}
		return err
	})
	return scenes, err
}

// Snapshots lists those of the target's groups, as they are stored.
func (c *Controller) Snapshots(ctx context.Context, target string) (*api.Snapshots, error) {
	scenes, err := c.withSnapshots(target)
	if err != nil {
		return nil, err
	}
	list := &api.Snapshots{Snapshots: []*model.Snapshot{}}
	for _, scene := range scenes {
		found, unreadable, err := c.listSnapshots(ctx, scene, scene.Group.Spec.Snapshots.Location, string(scene.Group.Key))
		if err != nil && len(scenes) == 1 {
			return nil, err
		} else if err != nil {
			unreadable = []string{err.Error()}
		}
		list.Snapshots, list.Unreadable = append(list.Snapshots, found...), append(list.Unreadable, unreadable...)
	}
	return list, nil
}

func (c *Controller) listSnapshots(ctx context.Context, scene *model.Scene, at model.Location, below string) ([]*model.Snapshot, []string, error) {
	store, err := c.driver.Snapshots(scene.Group.Spec, at)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open %s: %w", at.To, err)
	}
	return store.List(ctx, below)
}

// VerifySnapshot loads a stored snapshot into a throwaway server again.
func (c *Controller) VerifySnapshot(ctx context.Context, in *api.Verification, who Caller) (*model.Snapshot, error) {
	scenes, err := c.withSnapshots(who.Limit(""))
	for _, scene := range scenes {
		at := scene.Group.Spec.Snapshots.Location
		found, _, unlisted := c.listSnapshots(ctx, scene, at, string(scene.Group.Key))
		if i := slices.IndexFunc(found, func(m *model.Snapshot) bool { return m.ID == in.ID }); i >= 0 {
			return found[i], c.driver.VerifySnapshot(ctx, scene, model.Source{Snapshot: found[i], From: at, Identity: in.Identity})
		}
		err = errors.Join(err, unlisted)
	}
	if err != nil {
		return nil, err
	}
	return nil, api.Errorf(api.NotFound, "no group has a snapshot %q; `ebb snapshot list` lists them", in.ID)
}

// findSource gives a request to restore or recover the data that it means. It comes after a fresh observation.
func (c *Controller) findSource(ctx context.Context, in *api.Request, d *draft) error {
	if d.req.Kind != engine.RestoreSnapshot && d.req.Kind != engine.Recover {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var scene *model.Scene
	var candidates []model.Remains
	if err := c.read(func() error {
		g, err := c.engine.Restoring(d.req)
		if err == nil && d.req.Kind == engine.Recover {
			if candidates, err = c.engine.Candidates(g, d.req); err == nil {
				err = checkRecovery(g, in)
			}
		}
		if err == nil {
			scene = g.Scene()
		}
		return err
	}); err != nil {
		return err
	}
	source := &model.Source{Identity: in.Identity}
	if d.req.Source = source; d.req.Kind == engine.Recover {
		found, err := c.driver.Assess(ctx, scene, candidates)
		if err != nil {
			const ways = "To give it the data of a snapshot: ebb snapshot restore %[1]s\nOr to found an EMPTY cluster: ebb replace %[1]s --force"
			return refuseSource(err, "cannot recover %s: %v\n"+ways, scene.Group.Key, err)
		}
		source.Remains, source.Slots, source.Notes, d.req.Lost, d.found = found.Remains, found.Slots, found.Notes, found.Lost, found.Findings
		if found.Slots == nil {
			return nil
		}
	}
	err := c.chooseSnapshot(ctx, scene, in, source)
	if err != nil {
		return err
	}
	if source.Notes, err = c.driver.CheckRestore(ctx, scene, source.Snapshot); err != nil {
		return refuseSource(err, "cannot restore snapshot %s into %s: %v", source.Snapshot.ID, scene.Group.Key, err)
	}
	return nil
}

// checkRecovery refuses to found anew a cluster that works, or that is only stopped, unless a volume is named.
func checkRecovery(g *plan.Group, in *api.Request) error {
	record := g.Group
	switch anew := record.Spec.Seeds(); {
	case anew && in.Snapshot != "", !anew && in.Volume != "":
		return api.Errorf(api.Invalid, "etcd is recovered from the volume of a survivor, and Valkey from a snapshot")
	case in.Volume != "":
	case record.Stopped:
		return api.Errorf(api.Unsafe, "%s is stopped. Start it: ebb start %[1]s", record.Key)
	case anew && len(g.Instances) == 0:
		return api.Errorf(api.Unsafe, "%s has no members. Name a retained volume with --from, or restore a snapshot", record.Key)
	case anew && g.Facts.View.Available:
		return api.Errorf(api.Unsafe, "%s has its quorum, and needs no recovery. To swap a member that is lost, see: ebb why %[1]s", record.Key)
	}
	return nil
}

// refuseSource words an error, which is a refusal only if its cause is.
func refuseSource(cause error, format string, args ...any) error {
	code := api.Failed
	if _, refused := errors.AsType[*model.RefusedError](cause); refused {
		code = api.Unsafe
	}
	return api.Errorf(code, format+"\nNothing was changed.", args...)
}

// chooseSnapshot finds the named snapshot among those of all groups in the location, or else the group's newest.
func (c *Controller) chooseSnapshot(ctx context.Context, scene *model.Scene, in *api.Request, source *model.Source) error {
	key, policy := scene.Group.Key, scene.Group.Spec.Snapshots
	if policy != nil && (in.From == "" || strings.HasPrefix(in.From, "s3://")) {
		source.From = policy.Location
	}
	if in.From != "" {
		source.From.To = in.From
	}
	if source.From.To == "" {
		return api.Errorf(api.Invalid, "%s has no `snapshots` in its spec; say where they are with --from", key)
	} else if _, problem := snapshot.Check(source.From); problem != "" {
		return api.Errorf(api.Invalid, "--from: %s", problem)
	}
	below := string(key)
	if in.Snapshot != "" {
		below = ""
	}
	found, unreadable, err := c.listSnapshots(ctx, scene, source.From, below)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(found, func(m *model.Snapshot) bool { return m.ID == in.Snapshot }); i >= 0 {
		source.Snapshot = found[i]
	} else if in.Snapshot == "" {
		source.Snapshot = snapshot.Default(found)
	}
	damaged := slices.IndexFunc(unreadable, func(text string) bool { return in.Snapshot != "" && strings.Contains(text, in.Snapshot) })
	switch m := source.Snapshot; {
	case m == nil && damaged >= 0:
		return api.Errorf(api.Unsafe, "the snapshot is damaged: %s\nNothing was changed.", unreadable[damaged])
	case m == nil && in.Snapshot != "":
		return api.Errorf(api.NotFound, "%s has no snapshot %q; `ebb snapshot list --from %[1]s` lists them", source.From.To, in.Snapshot)
	case m == nil:
		return api.Errorf(api.NotFound, "%s has no verified snapshot of %s with data in it; name one of those that `ebb snapshot list --from %[1]s` lists", source.From.To, key)
	case m.Encrypted && in.Identity == "":
		return api.Errorf(api.Invalid, "snapshot %s is encrypted; name the file of its private key with --identity", m.ID)
	}
	return nil
}

// readSource refuses a damaged snapshot before anything stops. One that has never been verified must be so now.
func (c *Controller) readSource(ctx context.Context, d *draft) error {
	source := d.req.Source
	if source == nil || source.Snapshot == nil {
		return nil
	}
	read := c.driver.ReadSource
	if source.Snapshot.Verified.IsZero() && !d.req.Force {
		read = c.driver.VerifySnapshot
	}
	if err := read(ctx, d.scenes[d.edit.Groups[0].After.Key], *source); err != nil {
		return refuseSource(err, "cannot restore snapshot %s: %v", source.Snapshot.ID, err)
	}
	return nil
}
