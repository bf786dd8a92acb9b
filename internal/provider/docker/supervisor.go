package docker

import (
	"context"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/core/model"
)

// SupervisionLimit names what a restart policy cannot do.
func (p *provider) SupervisionLimit(spec *model.GroupSpec, guarded bool) string {
	switch {
	case guarded:
		return "Docker cannot run the check that must precede the start of a " + spec.Flavor.Type + " member"
	case len(spec.Units) > 1:
		return "Docker would leave the other units in the network of a main unit that has ended"
	}
	return ""
}

// Supervise sets the restart policy. Docker cannot run a guard.
func (p *provider) Supervise(ctx context.Context, s *model.Subject, _ string) error {
	return p.setPolicy(ctx, s, container.RestartPolicyUnlessStopped)
}

func (p *provider) Unsupervise(ctx context.Context, s *model.Subject) error {
	return p.setPolicy(ctx, s, container.RestartPolicyDisabled)
}

func (p *provider) setPolicy(ctx context.Context, s *model.Subject, policy container.RestartPolicyMode) error {
	d, err := p.daemonOf(s)
	if err != nil {
		return err
	}
	defer d.changed(s.Group, s.ID)
	boxes, err := d.boxes(ctx, labelID, s.ID)
	if err != nil {
		return err
	}
	return d.setPolicy(ctx, boxes, policy)
}

func (d *daemon) setPolicy(ctx context.Context, boxes []box, policy container.RestartPolicyMode) error {
	for _, b := range boxes {
		_, err := d.ContainerUpdate(ctx, b.ID, client.ContainerUpdateOptions{RestartPolicy: &container.RestartPolicy{Name: policy}})
		if err == nil && b.State == container.StateRestarting && policy == container.RestartPolicyDisabled {
			_, err = d.ContainerStop(ctx, b.ID, client.ContainerStopOptions{}) // its next start is due already
		}
		if err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("cannot set the restart policy of unit %s: %w", b.unit(), err)
		}
	}
	return nil
}

func supervisionOf(b box, found *container.InspectResponse) model.Supervision {
	supervision := model.Supervision{Possible: true, On: found.HostConfig.RestartPolicy.IsUnlessStopped()}
	if b.up() {
		supervision.Run = found.State.StartedAt
	}
	return supervision
}
