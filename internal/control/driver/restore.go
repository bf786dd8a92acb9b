package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"filippo.io/age"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// openSource returns the store and the keys of a source's snapshot, if it has one.
func (j *job) openSource(source model.Source) (store *snapshot.Store, identities []age.Identity, err error) {
	if source.Snapshot == nil {
		return nil, nil, nil
	}
	if source.Identity != "" && source.Snapshot.Encrypted {
		file, err := os.Open(source.Identity)
		if err != nil {
			return nil, nil, model.Refusef("the controller cannot read the identity: %v", err)
		}
		defer file.Close()
		if identities, err = age.ParseIdentities(file); err != nil {
			return nil, nil, model.Refusef("%s holds no private key of age, as `age-keygen` writes it", source.Identity)
		}
	}
	store, err = j.Snapshots(j.group.Spec, source.From)
	return store, identities, err
}

func (j *job) withOrigin(source model.Source, store *snapshot.Store, identities []age.Identity, use func(*model.Origin) error) error {
	parent := filepath.Join(j.env.Home, model.ScratchFolder)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	return use(&model.Origin{
		Source: source, Scratch: scratch, Exec: j.execAt,
		Read: func(ctx context.Context, part model.Part, use func(io.Reader) error) error {
			return store.Read(ctx, source.Snapshot, part, identities, use)
		},
	})
}

func (j *job) withSource(source model.Source, use func(*model.Origin) error) error {
	store, identities, err := j.openSource(source)
	if err != nil {
		return err
	}
	return j.withOrigin(source, store, identities, use)
}

func (j *job) execAt(ctx context.Context, at model.Remains, e model.Exec) (model.Output, error) {
	host, err := j.hostOfRemains(at)
	if err != nil {
		return model.Output{}, err
	}
	return j.Runner.Run(ctx, command.Request{Exec: e, Host: host})
}

// hostOfRemains returns nil for the controller's machine.
func (j *job) hostOfRemains(at model.Remains) (*model.Host, error) {
	if at.Host == nil {
		return nil, j.place.sees(j.group.Spec.Machine)
	}
	host := new(*at.Host)
	j.folders.settle(host, j.dir)
	return host, nil
}

// load gives the data of the group's source to its founder, or to its whole cluster.
func (j *job) load(ctx context.Context) error {
	return j.withSource(*j.group.Source, func(from *model.Origin) error {
		switch {
		case j.Op == model.OpFill:
			return withFlavor(j, func(f model.Filler) error { return f.Fill(ctx, j.cluster(), from) })
		case from.Snapshot != nil && from.Snapshot.Flavor == byHooks:
			return from.Read(ctx, from.Snapshot.Parts[0], func(r io.Reader) error { return j.dataHook(ctx, model.OpRestore, r, nil) })
		}
		s, err := j.equipped(j.Instance)
		if err != nil {
			return err
		}
		return withFlavor(j, func(f model.Seeder) error { return f.Seed(ctx, j.cluster(), launch(s), from) })
	})
}

// checkSeeding refuses a group whose founder must get files, where its volumes are not folders on a machine.
func (j *job) checkSeeding() error {
	spec := j.group.Spec
	provider, err := j.providerAt(spec)
	if _, enclosed := provider.(model.Executor); enclosed && spec.Seeds() && !spec.HasHook(model.OpRestore) {
		return model.Refusef("with provider %s, ebb cannot reach a volume while its instance is stopped. Restore a snapshot into a group with provider process or systemd", spec.Provider.Type)
	}
	return err
}

// CheckRestore is Refused if the group could not load the snapshot. It returns the notes of the source.
func (d *Driver) CheckRestore(ctx context.Context, scene *model.Scene, m *model.Snapshot) (notes json.RawMessage, err error) {
	err = panics.Catch(func() error {
		j := d.job(ctx, &model.Call{Scene: scene})
		if err := cmp.Or(j.checkFlavor(m), j.checkSeeding()); err != nil || m.Flavor == byHooks {
			return err
		}
		return withFlavor(j, func(f model.Snapshotter) (err error) {
			notes, err = f.CheckRestore(ctx, j.cluster(), m)
			return err
		})
	})
	return notes, d.secrets.maskError(err)
}

// ReadSource reads all of a source's snapshot. It is Refused if that is damaged.
func (d *Driver) ReadSource(ctx context.Context, scene *model.Scene, source model.Source) error {
	return d.secrets.maskError(d.job(ctx, &model.Call{Scene: scene}).withSource(source, func(from *model.Origin) (err error) {
		for _, part := range source.Snapshot.Parts {
			err = errors.Join(err, from.Read(ctx, part, func(io.Reader) error { return nil }))
		}
		return err
	}))
}

// Assess asks the flavor how the group would be recovered.
func (d *Driver) Assess(ctx context.Context, scene *model.Scene, candidates []model.Remains) (found model.Assessment, err error) {
	err = panics.Catch(func() error {
		j := d.job(ctx, &model.Call{Scene: scene})
		if err := j.checkSeeding(); err != nil {
			return err
		}
		return j.withSource(model.Source{Remains: candidates}, func(from *model.Origin) error {
			return withFlavor(j, func(f model.Recoverer) (err error) {
				found, err = f.Assess(ctx, j.cluster(), from)
				return err
			})
		})
	})
	for i, text := range found.Findings {
		found.Findings[i] = d.secrets.mask(text)
	}
	return found, d.secrets.maskError(err)
}

func (j *job) checkVersion(ctx context.Context) (upgrade model.Upgrade, err error) {
	err = withFlavor(j, func(checker model.VersionChecker) error {
		next, err := j.equipped(updated(j.group, j.Instance))
		if err != nil {
			return fmt.Errorf("cannot tell what it would run: %w", err)
		}
		upgrade, err = checker.CheckVersion(ctx, j.cluster(), launch(next))
		return err
	})
	return upgrade, err
}
