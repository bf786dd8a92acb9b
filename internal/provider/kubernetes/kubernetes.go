// Package kubernetes runs each instance as a Pod that ebb owns directly, with no StatefulSet between.
//
// An instance is the headless Service that gives it its DNS name: Create makes it, and Destroy
// removes it last. Its Pod comes and goes beside it, so one that somebody deletes can be made again.
// A claim is named after its volume's ID and has no owner, so nothing but ebb deletes or reuses it.
package kubernetes

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

type provider struct {
	settings
	env adapter.Env

	// creating is shared by creates, and excludes forgetting where a group lives.
	creating sync.RWMutex

	mu      sync.Mutex
	watches map[model.GroupKey]*podWatch
}

func (p *provider) Create(ctx context.Context, s *model.Subject) (placed model.Placement, err error) {
	p.creating.RLock()
	defer p.creating.RUnlock()
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return placed, err
	}
	// A place that does not answer is not stored, so that the user can still switch to the right one.
	if _, err := get[object](ctx, c, services, nameOf(s.Instance)); err != nil {
		return placed, err
	}
	if err := p.pin(ctx, c, s.Group); err != nil {
		return placed, err
	}
	placed.Address, placed.Volumes = nameOf(s.Instance)+"."+c.Namespace+".svc", map[string]string{}
	for name := range s.Volumes {
		if placed.Volumes[name] = mountedAt(s, name); s.Spec.Volumes[name].Path != "" {
			placed.Volumes[name] = mountPoint(s.Spec, name)
		}
	}
	if err := c.register(ctx, s.Instance, map[string]string{noteManifest: s.PlacedManifest(placed)}); err != nil {
		return placed, err
	}
	names := slices.Sorted(maps.Keys(s.Volumes))
	for _, name := range names {
		if err := p.claim(ctx, c, s, name); err != nil {
			return placed, err
		}
	}
	for _, name := range names {
		if err := briefly(ctx, func() error { return p.awaitBinding(ctx, c, s, name) }); err != nil {
			return placed, err
		}
	}
	return placed, nil
}

func (c *cluster) podOf(ctx context.Context, in *model.Instance) (*pod, error) {
	found, err := get[pod](ctx, c, pods, nameOf(in))
	if found == nil || err != nil {
		return nil, err
	}
	return found, found.own(pods, labelID, in.ID)
}

// Start makes the Pod. One whose main unit has ended is made anew.
func (p *provider) Start(ctx context.Context, s *model.Subject) error {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	old, err := c.podOf(ctx, s.Instance)
	if err != nil || old != nil && !old.going() && !old.ended() {
		return err
	}
	if old != nil {
		if err := c.removePod(ctx, s, old); err != nil {
			return err
		}
	}
	if s.Revive && !s.Units[0].Revives {
		return nil
	}
	for name := range s.Volumes {
		if _, err := c.claimOf(ctx, s, name); err != nil {
			return err
		}
	}
	meta, spec, err := podFor(s)
	if err != nil {
		return err
	}
	if err := c.storeSecret(ctx, s); err != nil {
		return err
	}
	if err := c.register(ctx, s.Instance, map[string]string{noteManifest: s.Manifest(), noteUnits: meta.Annotations[noteUnits]}); err != nil {
		return err
	}
	return c.create(ctx, pods, meta, fields{"spec": spec})
}

// register gives the instance its DNS name and its disruption budget, and keeps the Service's account
// of it true through a restart to a new revision.
func (c *cluster) register(ctx context.Context, in *model.Instance, notes map[string]string) error {
	service, err := get[object](ctx, c, services, nameOf(in))
	selector := map[string]string{labelID: in.ID}
	switch {
	case err != nil:
	case service == nil:
		meta := metaOf(in)
		meta.Annotations = notes
		// Members must find each other before they are ready.
		err = c.create(ctx, services, meta, fields{"spec": fields{"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector}})
	case service.Metadata.Labels[labelID] != in.ID:
		err = service.own(services, labelID, in.ID)
	default:
		err = c.patch(ctx, services, service, fields{"labels": fields{labelRevision: in.Revision}, "annotations": notes}, fields{})
	}
	if err != nil {
		return err
	}
	// An eviction would take the instance out behind the back of the group's own budget.
	return c.create(ctx, budgets, metaOf(in), fields{"spec": fields{"minAvailable": 1, "selector": fields{"matchLabels": selector}}})
}

func (p *provider) Stop(ctx context.Context, s *model.Subject) error {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	return c.stop(ctx, s)
}

func (c *cluster) stop(ctx context.Context, s *model.Subject) error {
	old, err := c.podOf(ctx, s.Instance)
	if old == nil || err != nil {
		return err
	}
	return c.removePod(ctx, s, old)
}

// removePod is done once the kubelet has confirmed the stop. A grace period of 0 would drop the Pod
// without that word, while its programs may still write to the volumes.
func (c *cluster) removePod(ctx context.Context, s *model.Subject, old *pod) error {
	grace := graceOf(s)
	if given := old.Metadata.DeletionGracePeriodSeconds; given == nil || *given > grace {
		if err := c.remove(ctx, pods, &old.object, &grace); err != nil {
			return err
		}
	}
	return briefly(ctx, func() error {
		now, err := get[pod](ctx, c, pods, old.Metadata.Name)
		if err != nil || now == nil || now.Metadata.UID != old.Metadata.UID {
			return err
		}
		if len(now.Metadata.Finalizers) > 0 {
			return model.Pendingf("Pod %s is being deleted, and has the finalizers %v", old.Metadata.Name, now.Metadata.Finalizers)
		}
		return model.Pendingf("node %s has not confirmed that Pod %s has stopped", now.Spec.NodeName, old.Metadata.Name)
	})
}

func graceOf(s *model.Subject) int64 { return max(int64(math.Ceil(s.StopTimeout.Seconds())), 1) }

func (p *provider) Destroy(ctx context.Context, s *model.Subject) error {
	c, err := p.connect(ctx, s.Group, s.Dir)
	if err != nil {
		return err
	}
	if err := c.stop(ctx, s); err != nil {
		return err
	}
	for _, k := range []kind{secrets, budgets, services} {
		found, err := get[object](ctx, c, k, nameOf(s.Instance))
		if found != nil && err == nil {
			if err = found.own(k, labelID, s.ID); err == nil {
				err = c.remove(ctx, k, found, nil)
			}
		}
		if err != nil {
			return err
		}
	}
	return p.unpinIfEmpty(ctx, c, s.Group)
}

// briefly repeats a pending check for a moment. What it waits for mostly takes less than the pause
// before the controller's next call.
func briefly(ctx context.Context, check func() error) error {
	for pause := 20 * time.Millisecond; ; pause += pause / 2 {
		err := check()
		if _, pending := errors.AsType[*model.PendingError](err); !pending || pause > time.Second {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
