package driver

import (
	"context"
	"fmt"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

// WithFlavor lends the flavor of a group that has no record yet, and masks secrets in use's error.
func (d *Driver) WithFlavor(ctx context.Context, scene *model.Scene, use func(model.Flavor, *model.Cluster) error) error {
	return d.secrets.maskError(panics.Catch(func() error {
		j := d.job(ctx, &model.Call{Scene: scene})
		flavor, err := j.flavor(j.group.Spec.Flavor)
		if err != nil {
			return err
		}
		c := j.cluster()
		if j.group.Spec.Cluster == "" {
			c.Others = nil // no dependant has been recognized yet
		}
		return use(flavor, c)
	}))
}

// Claim makes an instance around a service that already runs, and returns the provider's handle.
func (d *Driver) Claim(ctx context.Context, scene *model.Scene, in model.Instance, service string) (handle string, err error) {
	err = panics.Catch(func() error {
		provider, s, err := d.job(ctx, &model.Call{Scene: scene}).locate(&in)
		if err != nil {
			return err
		}
		claimer, ok := provider.(model.Claimer)
		if !ok {
			return fmt.Errorf("the %s provider cannot take over a service", s.Spec.Provider.Type)
		}
		placed, err := provider.Create(ctx, s)
		if err != nil {
			return err
		}
		in.Handle = placed.Handle
		return claimer.Claim(ctx, s, service)
	})
	return in.Handle, d.secrets.maskError(err)
}
