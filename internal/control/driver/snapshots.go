package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/core/model"
)

// byHooks stands for the flavor in the manifest of a snapshot that a hook wrote.
const byHooks = "hooks"

func snapshotFlavor(spec *model.GroupSpec) string {
	if spec.HasHook(model.OpSnapshot) {
		return byHooks
	}
	return spec.Flavor.Type
}

// ClearScratch deletes what an earlier controller was working on. It comes before any call.
func (d *Driver) ClearScratch() error {
	return os.RemoveAll(filepath.Join(d.env.Home, model.ScratchFolder))
}

// Snapshots returns the store at a location that a spec names, or that a person does for it.
func (d *Driver) Snapshots(spec *model.GroupSpec, at model.Location) (*snapshot.Store, error) {
	return snapshot.Open(at, spec.Dir, func(v model.Value) (string, error) { return d.resolve(spec.Dir, v) })
}

// takeSnapshot stores a snapshot, verifies it by reading it back, and then applies the retention.
func (j *job) takeSnapshot(ctx context.Context) (id string, err error) {
	policy := j.group.Spec.Snapshots
	store, err := j.Snapshots(j.group.Spec, policy.Location)
	if err != nil {
		return "", err
	}
	recipients, identities, err := encryption(policy)
	if err != nil {
		return "", err
	}
	m := snapshot.New(j.group, snapshotFlavor(j.group.Spec))
	m.Encrypted = len(recipients) > 0
	var adding sync.Mutex
	m.Contents, err = j.writeSnapshot(ctx, func(name string, write func(io.Writer) error) error {
		part, err := store.Write(ctx, m, name, recipients, write)
		adding.Lock()
		defer adding.Unlock()
		m.Parts = append(m.Parts, part)
		return err
	})
	slices.SortFunc(m.Parts, func(a, b model.Part) int { return strings.Compare(a.Name, b.Name) })
	if m.Stored = time.Now().UTC(); err == nil {
		err = store.Save(ctx, m)
	}
	if err != nil {
		if len(m.Parts) > 1 || len(m.Parts) == 1 && m.Parts[0].Size > 0 {
			_ = store.Delete(ctx, m) // what is left goes with a later retention
		}
		return "", err
	}
	if err = j.verifySnapshot(ctx, store, m, identities); err != nil {
		err = fmt.Errorf("snapshot %s is stored, and does not count, since it could not be verified: %v", m.ID, err) //nolint:errorlint // it is not Pending, whatever the cause
	}
	inUse := ""
	if source := j.group.Source; source != nil && source.Snapshot != nil {
		inUse = source.Snapshot.ID
	}
	if unpruned := store.Prune(ctx, j.group, policy.Keep, inUse); unpruned != nil && ctx.Err() == nil {
		j.env.Warn(j.group.Key, "cannot delete old snapshots: "+unpruned.Error())
	}
	return m.ID, err
}

// encryption adds a key to the user's that is never stored, with which the snapshot is read back once.
func encryption(policy *model.SnapshotPolicy) ([]age.Recipient, []age.Identity, error) {
	recipients, err := snapshot.Recipients(policy.EncryptTo)
	if len(recipients) == 0 {
		return nil, nil, err
	}
	if _, hybrid := recipients[0].(*age.HybridRecipient); hybrid { // age mixes these with no other kind
		once, err := age.GenerateHybridIdentity()
		if err != nil {
			return nil, nil, err
		}
		return append(recipients, once.Recipient()), []age.Identity{once}, nil
	}
	once, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, nil, err
	}
	return append(recipients, once.Recipient()), []age.Identity{once}, nil
}

func (j *job) writeSnapshot(ctx context.Context, store func(string, func(io.Writer) error) error) (contents model.Contents, err error) {
	if j.group.Spec.HasHook(model.OpSnapshot) {
		return contents, store("data", func(w io.Writer) error { return j.dataHook(ctx, model.OpSnapshot, nil, w) })
	}
	err = withFlavor(j, func(f model.Snapshotter) error {
		contents, err = f.Snapshot(ctx, j.cluster(), store)
		return err
	})
	return contents, err
}

// dataHook runs a hook that writes or reads a snapshot: for the call's instance, or else the leader or the oldest in service.
func (j *job) dataHook(ctx context.Context, op model.Op, feed io.Reader, stream io.Writer) error {
	in := cmp.Or(j.Instance, j.Scene.Find(j.Scene.Leader))
	if serving := j.Scene.Serving(); in == nil && len(serving) > 0 {
		in = serving[0]
	}
	if in == nil {
		return fmt.Errorf("no instance serves, so the %s hook has none to run for", op)
	}
	s, err := j.subject(in)
	if err != nil {
		return err
	}
	c := j.hookInvocation(op, s)
	c.feed, c.stream, c.question = feed, stream, false
	_, err = j.ask(ctx, c)
	return err
}

func (j *job) verifySnapshot(ctx context.Context, store *snapshot.Store, m *model.Snapshot, identities []age.Identity) error {
	err := j.withOrigin(model.Source{Snapshot: m}, store, identities, func(from *model.Origin) error {
		if m.Flavor == byHooks {
			return from.Read(ctx, m.Parts[0], func(r io.Reader) error { return j.dataHook(ctx, model.OpVerifySnapshot, r, nil) })
		}
		return withFlavor(j, func(f model.Snapshotter) error {
			keys, err := f.VerifySnapshot(ctx, j.cluster(), from)
			m.Keys = &keys
			return err
		})
	})
	if err != nil {
		return err
	}
	m.Verified = time.Now().UTC()
	return store.Save(ctx, m)
}

// VerifySnapshot verifies a stored snapshot again. One that turns out to be damaged no longer counts.
func (d *Driver) VerifySnapshot(ctx context.Context, scene *model.Scene, source model.Source) error {
	return d.secrets.maskError(panics.Catch(func() error {
		j, m := d.job(ctx, &model.Call{Scene: scene}), source.Snapshot
		store, identities, err := j.openSource(source)
		if err = cmp.Or(err, j.checkFlavor(m)); err != nil {
			return err
		}
		was := *m
		if err = j.verifySnapshot(ctx, store, m, identities); errors.Is(err, snapshot.ErrDamaged) {
			was.Verified = time.Time{}
			return errors.Join(err, store.Save(ctx, &was))
		}
		return err
	}))
}

func (j *job) checkFlavor(m *model.Snapshot) error {
	if own := snapshotFlavor(j.group.Spec); m.Flavor != own {
		return model.Refusef("snapshot %s was written by %s, and %s needs one by %s", m.ID, m.Flavor, j.group.Key, own)
	}
	return nil
}
