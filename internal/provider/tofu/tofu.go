// Package tofu makes each instance from one use of an OpenTofu or Terraform module.
//
// An instance, a volume and what a group shares each have a state of their own, so that no run can
// touch another's resources. A record in ebb's store precedes every run, and a listing reads those
// records, so a group at rest runs nothing but an occasional check for drift.
package tofu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

type provider struct {
	settings
	env adapter.Env
	// slots bounds the runs under way.
	slots chan struct{}
	drift drift
}

func (p *provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	var placed model.Placement
	d, err := p.open(ctx, instanceKey(s.Group, s.ID), s.Dir)
	if err != nil {
		return placed, err
	}
	defer d.close()
	if !d.found {
		// From here on the record keeps the shared resources from being destroyed.
		d.Group, d.Name, d.Revision = s.Group, s.Name, s.Revision
		if err := d.save(ctx); err != nil {
			return placed, err
		}
	}
	in, paths, err := p.prepare(ctx, s)
	if err != nil {
		return placed, err
	}
	if !d.Applied {
		imports, err := p.claimImports(ctx, d, s)
		if err != nil {
			return placed, err
		}
		if err := d.apply(ctx, in, change{imports: imports}); err != nil {
			return placed, err
		}
	}
	placed.Volumes = paths
	if placed.Machine, err = machineOf(d.Outputs); err != nil {
		return placed, err
	}
	made := *s.Instance
	made.Machine = placed.Machine
	if manifest := made.PlacedManifest(placed); manifest != d.Manifest {
		d.Manifest = manifest
		err = d.save(ctx)
	}
	return placed, err
}

// prepare makes what the instance's module depends on, and returns its input and the volumes' paths.
func (p *provider) prepare(ctx context.Context, s *model.Subject) (input, map[string]string, error) {
	// The provider has the group's newest settings, and the instance may be of an older revision.
	var own struct{ Contents contents }
	if err := json.Unmarshal(s.Spec.Provider.Settings, &own); err != nil {
		return input{}, nil, fmt.Errorf("cannot read the stored module: %w", err)
	}
	shared, err := p.applyShared(ctx, s, own.Contents.Shared)
	if err != nil {
		return input{}, nil, err
	}
	volumes, paths := map[string]values{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Volumes)) {
		if volumes[name], err = p.applyVolume(ctx, s, name, own.Contents.Volume, shared); err != nil {
			return input{}, nil, fmt.Errorf("cannot make volume %s: %w", name, err)
		}
		path, err := volumes[name].text("path")
		if err != nil {
			return input{}, nil, err
		}
		paths[name] = cmp.Or(path, s.Spec.Volumes[name].Path, s.Volumes[name].ID)
	}
	in, err := p.inputFor(own.Contents.Instance, s, map[string]any{
		"ebb_id": s.ID, "ebb_name": s.Name, "ebb_number": s.Number, "ebb_revision": s.Revision,
		"ebb_shared": shared, "ebb_volumes": volumes, varInit: firstBoot(s, own.Contents.Init), varRunning: true,
	})
	return in, paths, err
}

func machineOf(outputs values) (m model.Machine, err error) {
	var errs [4]error
	m.Address, errs[0] = outputs.text("address")
	m.Zone, errs[1] = outputs.text("zone")
	m.SSHAddress, errs[2] = outputs.text("ssh_address")
	m.HostKey, errs[3] = outputs.text("host_key")
	return m, errors.Join(errs[:]...)
}

func (p *provider) applyVolume(ctx context.Context, s *model.Subject, name string, m module, shared values) (values, error) {
	v := s.Volumes[name]
	d, err := p.open(ctx, volumeKey(v.ID), s.Dir)
	if err != nil {
		return nil, err
	}
	defer d.close()
	switch {
	case d.Applied:
		return d.Outputs, nil
	case v.Path != "":
		return nil, volumeguard.Missing(s, name, "its state in ebb's store")
	}
	in, err := p.inputFor(m, s, map[string]any{
		"ebb_id": v.ID, "ebb_name": s.Name + "-" + name, "ebb_number": s.Number, "ebb_shared": shared,
		"ebb_volume": name, "ebb_size": s.Spec.Volumes[name].Size, "ebb_path": s.Spec.Volumes[name].Path,
	})
	if err != nil {
		return nil, err
	}
	d.Group, d.Name = s.Group, "volume "+name+" of "+s.Name
	err = d.apply(ctx, in, change{})
	return d.Outputs, err
}

// Start applies the instance's revision, which a restart in place may have changed.
func (p *provider) Start(ctx context.Context, s *model.Subject) error {
	d, err := p.open(ctx, instanceKey(s.Group, s.ID), s.Dir)
	if err != nil {
		return err
	}
	defer d.close()
	switch {
	case !d.Applied:
		return fmt.Errorf("%s has not been made", s.Name)
	case !d.Off && d.Revision == s.Revision && d.Digest != "":
		return nil
	}
	in, _, err := p.prepare(ctx, s)
	if err != nil {
		return err
	}
	var guard change
	if d.Revision != s.Revision {
		guard = change{forbid: []string{"replace", "delete"}, remedy: "roll back, and apply the change with update.strategy: replace"}
	}
	if err := d.apply(ctx, in, guard); err != nil {
		return err
	}
	d.Off, d.Revision, d.Manifest = false, s.Revision, s.Manifest()
	return d.save(ctx)
}

func (p *provider) Stop(ctx context.Context, s *model.Subject) error {
	d, err := p.open(ctx, instanceKey(s.Group, s.ID), s.Dir)
	if err != nil {
		return err
	}
	defer d.close()
	if !d.Applied || d.Off {
		return nil
	}
	in, err := d.storedInput(ctx)
	if err != nil {
		return err
	}
	// An apply would make again what somebody has deleted.
	if !p.drift.of(s.Group, s.ID).deleted {
		in.Variables[varRunning] = json.RawMessage("false")
		if err := d.apply(ctx, in, change{}); err != nil {
			return err
		}
	}
	d.Off = true
	return d.save(ctx)
}

func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	d, err := p.open(ctx, instanceKey(s.Group, s.ID), s.Dir)
	if err != nil {
		return err
	}
	defer d.close()
	if s.Reached < model.Served {
		if err := p.returnImports(ctx, d); err != nil {
			return err
		}
	}
	if err := d.destroy(ctx, p.Contents.Instance); err != nil {
		return err
	}
	return p.destroySharedIfUnused(ctx, s.Group, s.Dir)
}

func (p *provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	d, err := p.open(ctx, volumeKey(v.ID), v.Dir)
	if err != nil {
		return err
	}
	defer d.close()
	if err := p.CanDeleteVolume(ctx, v); err != nil {
		return err
	}
	group := cmp.Or(d.Group, v.Group)
	if err := d.destroy(ctx, p.Contents.Volume); err != nil {
		return err
	}
	return p.destroySharedIfUnused(ctx, group, v.Dir)
}

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	prefix := instanceKey(scope.Group, "")
	records, err := p.records(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var all []model.Listed
	var running []string
	for _, key := range slices.Sorted(maps.Keys(records)) {
		r := records[key]
		l := model.Listed{ID: key[len(prefix):], Name: r.Name, Revision: r.Revision, Manifest: r.Manifest, Presence: model.Off}
		l.Address, _ = r.Outputs.text("address")
		switch seen := p.drift.of(scope.Group, l.ID); {
		case !r.Applied:
			l.Detail = "its apply has not finished"
		case r.Off:
		case seen.deleted:
			l.Detail = seen.detail
		default:
			l.Presence, l.Detail = model.Running, seen.detail
		}
		if r.Applied && !r.Off {
			running = append(running, l.ID)
		}
		all = append(all, l)
	}
	p.checkDrift(scope.Group, scope.Dir, running)
	return all, nil
}
