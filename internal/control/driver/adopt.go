package driver

import (
	"context"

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

// claim makes an instance around a service that already runs.
func (j *job) claim(ctx context.Context) (model.Placement, error) {
	in := *j.Instance
	provider, s, err := j.locate(&in)
	if err != nil {
		return model.Placement{}, err
	}
	claimer, ok := provider.(model.Claimer)
	if !ok {
		return model.Placement{}, model.Refusef("the %s provider cannot take over a service", s.Spec.Provider.Type)
	}
	placed, err := provider.Create(ctx, s)
	if err != nil {
		return model.Placement{}, err
	}
	in.Handle = placed.Handle
	return model.Placement{Handle: placed.Handle}, claimer.Claim(ctx, s, in.Service)
}
