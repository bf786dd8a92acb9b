package driver

import (
	"context"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

func (d *Driver) deleteVolume(ctx context.Context, v model.Volume) error {
	provider, err := d.locateVolume(ctx, &v)
	if err != nil {
		return err
	}
	return provider.DeleteVolume(ctx, &v)
}

// CanDeleteVolume asks the volume's provider, if that can tell, whether it would delete the volume.
func (d *Driver) CanDeleteVolume(ctx context.Context, v model.Volume) error {
	return panics.Catch(func() error {
		provider, err := d.locateVolume(ctx, &v)
		if checker, ok := provider.(model.VolumeChecker); ok && err == nil {
			return checker.CanDeleteVolume(ctx, &v)
		}
		return err
	})
}

// locateVolume returns the provider that has a volume, and makes the volume's paths fit this controller.
// The settings are those of the time that it was retained, since they say where it is. A provider whose
// settings can protect what it has made gets the group's present ones.
func (d *Driver) locateVolume(ctx context.Context, v *model.Volume) (model.Provider, error) {
	if err := d.place.sees(v.Machine); err != nil {
		return nil, err
	}
	v.Dir = d.folders.find(ctx, v.Dir, v.Bundle)
	if v.Host != nil {
		v.Host = new(*v.Host)
		d.folders.settle(v.Host, v.Dir)
	}
	d.mu.Lock()
	newest := d.newest[v.Group]
	d.mu.Unlock()
	provider, err := d.provider(v.Provider)
	if _, protects := provider.(model.DestroyChecker); protects && newest.Type == v.Provider.Type {
		return d.provider(newest)
	}
	return provider, err
}

func (d *Driver) trackProviders(groups model.Delta[model.Group]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range groups.Put {
		d.newest[g.Key] = g.Spec.Provider
	}
	for _, g := range groups.Drop {
		delete(d.newest, g.Key)
	}
}
