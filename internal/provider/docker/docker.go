// Package docker runs the units of an instance as containers that share a network namespace.
//
// An instance is the Docker volume that holds its files: Create makes it, and Destroy removes it
// last. Containers come and go beside it, so one that somebody deletes can be made again.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/kit/volumeguard"
)

// The labels of containers and volumes.
const (
	labelID       = "ebb.id"
	labelName     = "ebb.name"
	labelGroup    = "ebb.group"
	labelRevision = "ebb.revision"
	labelUnit     = "ebb.unit"
	labelOrder    = "ebb.order"
	labelConfig   = "ebb.config"
	labelVolume   = "ebb.volume"
	labelManifest = "ebb.manifest"
)

type provider struct {
	settings
	env adapter.Env

	mu sync.Mutex
	// daemons is keyed by the ID of a host, or by "" for the controller's own.
	daemons map[string]*daemon
	builtin builtinImage
}

func (p *provider) Create(ctx context.Context, s *model.Subject) (model.Placement, error) {
	d, err := p.daemonOf(s)
	if err != nil {
		return model.Placement{}, err
	}
	// A wrong image or network should show before a flavor announces the instance to its cluster.
	if err := p.checkNetwork(ctx, d); err != nil {
		return model.Placement{}, err
	}
	for _, u := range s.Spec.Units {
		if u.Image != "" && !isTemplate(u.Image) {
			if err := p.pull(ctx, d, u.Image); err != nil {
				return model.Placement{}, err
			}
		}
	}
	placed := model.Placement{Machine: model.Machine{Address: p.addressOf(d, s)}, Handle: p.handleOn(d), Volumes: map[string]string{}}
	for name, v := range s.Volumes {
		if placed.Volumes[name] = mountPoint(s.Spec, name); v.Path != "" && s.Spec.Volumes[name].Path == "" {
			placed.Volumes[name] = v.Path
		}
	}
	labels := labelsOf(s)
	labels[labelManifest] = s.PlacedManifest(placed)
	if _, err := d.VolumeCreate(ctx, client.VolumeCreateOptions{Name: filesVolume(s.ID), Labels: labels}); err != nil {
		return model.Placement{}, fmt.Errorf("cannot create the volume for the files of %s: %w", s.Name, err)
	}
	for name := range s.Volumes {
		if err := createVolume(ctx, d, s, name); err != nil {
			return model.Placement{}, err
		}
	}
	return placed, nil
}

func createVolume(ctx context.Context, d *daemon, s *model.Subject, name string) error {
	v := s.Volumes[name]
	if v.Path != "" {
		return checkVolume(ctx, d, s, name)
	}
	labels := map[string]string{labelVolume: v.ID, labelGroup: string(s.Group), labelName: s.Name + "/" + name}
	if _, err := d.VolumeCreate(ctx, client.VolumeCreateOptions{Name: dataVolume(v.ID), Labels: labels}); err != nil {
		return fmt.Errorf("cannot create volume %s of %s: %w", name, s.Name, err)
	}
	return nil
}

// checkVolume keeps Docker from putting an empty volume in the place of a lost one.
func checkVolume(ctx context.Context, d *daemon, s *model.Subject, name string) error {
	id := dataVolume(s.Volumes[name].ID)
	_, err := d.VolumeInspect(ctx, id, client.VolumeInspectOptions{})
	if errdefs.IsNotFound(err) {
		return volumeguard.Missing(s, name, "the Docker volume "+id)
	}
	return err
}

func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	return d.destroy(ctx, s.ID, s.Name)
}

func (d *daemon) destroy(ctx context.Context, id, name string) error {
	boxes, err := d.boxes(ctx, labelID, id)
	if err != nil {
		return err
	}
	for i := len(boxes) - 1; i >= 0; i-- {
		if err := d.remove(ctx, boxes[i]); err != nil {
			return err
		}
	}
	if _, err := d.VolumeRemove(ctx, filesVolume(id), client.VolumeRemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("cannot remove the files of %s: %w", name, err)
	}
	return nil
}

func (p *provider) DeleteVolume(ctx context.Context, v *model.Volume) error {
	d, err := p.daemonWith("volume "+v.ID, v.Host, v.Handle)
	if err != nil {
		return err
	}
	if v.Name == model.Leftover {
		return d.destroy(ctx, v.ID, v.Owner)
	}
	found, err := d.VolumeInspect(ctx, dataVolume(v.ID), client.VolumeInspectOptions{})
	switch {
	case errdefs.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case found.Volume.Labels[labelVolume] != v.ID:
		return model.Refusef("the Docker volume %s was not made by ebb", found.Volume.Name)
	}
	if err := p.CanDeleteVolume(ctx, v); err != nil {
		return err
	}
	if _, err := d.VolumeRemove(ctx, found.Volume.Name, client.VolumeRemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}

// CanDeleteVolume refuses a volume that any container mounts, or that an instance without containers has.
func (p *provider) CanDeleteVolume(ctx context.Context, v *model.Volume) error {
	d, err := p.daemonWith("volume "+v.ID, v.Host, v.Handle)
	if err != nil {
		return err
	}
	users, err := d.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("volume", dataVolume(v.ID))})
	if err != nil {
		return err
	}
	if len(users.Items) > 0 {
		user := users.Items[0]
		return cmp.Or(volumeguard.CheckManifest(v, user.Labels[labelManifest]), volumeguard.InUse(v, fmt.Sprintf("container %.12s", user.ID)))
	}
	instances, err := d.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labelManifest)})
	if err != nil {
		return err
	}
	for _, files := range instances.Items {
		if refusal := volumeguard.CheckManifest(v, files.Labels[labelManifest]); refusal != nil {
			// This label cannot follow a restart that drops a volume, so containers have the last word.
			if boxes, err := d.boxes(ctx, labelID, files.Labels[labelID]); len(boxes) == 0 {
				return cmp.Or(err, refusal)
			}
		}
	}
	return nil
}

// Forget ends the group's watches.
func (p *provider) Forget(group model.GroupKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.daemons {
		d.unwatch(func(watched model.GroupKey) bool { return watched == group })
	}
}

// Close ends all watches and connections.
func (p *provider) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, d := range p.daemons {
		errs = append(errs, d.close())
	}
	clear(p.daemons)
	return errors.Join(errs...)
}

func filesVolume(instanceID string) string { return "ebb-files-" + instanceID }

func dataVolume(volumeID string) string { return "ebb-" + volumeID }

func labelsOf(s *model.Subject) map[string]string {
	return map[string]string{labelID: s.ID, labelName: s.Name, labelGroup: string(s.Group), labelRevision: s.Revision, labelManifest: s.Manifest()}
}
