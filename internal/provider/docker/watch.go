package docker

import (
	"context"
	"log/slog"
	"sync"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

// watch follows a daemon's events about one group. It is never retried: when the stream ends, the
// next listing opens another. While it lasts, a listing need not inspect each container again.
type watch struct {
	cancel context.CancelFunc

	mu sync.Mutex
	// states maps the ID of an instance, then of a container, to what was last inspected.
	states map[string]map[string]*container.InspectResponse
	// changes tells an inspection that an event overtook it.
	changes int
}

// watch returns the group's watch, opening it first if need be. Only the opening is bound by ctx.
func (d *daemon) watch(ctx context.Context, group model.GroupKey, notify func(model.GroupKey, ...string)) *watch {
	d.mu.Lock()
	if w := d.watches[group]; w != nil {
		d.mu.Unlock()
		return w
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	w := &watch{cancel: cancel, states: map[string]map[string]*container.InspectResponse{}}
	d.watches[group] = w
	d.mu.Unlock()

	unbind := context.AfterFunc(ctx, cancel)
	defer unbind()
	filters := labelled(labelGroup, string(group)).Add("type", "container").Add("event", "start", "die", "destroy", "update")
	events := d.Events(life, client.EventsListOptions{Filters: filters})
	panics.Go(func() {
		defer func() { // the next listing opens another
			cancel()
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.watches[group] == w {
				delete(d.watches, group)
			}
		}()
		for {
			select {
			case event := <-events.Messages:
				w.changed(event.Actor.Attributes[labelID])
				notify(group, event.Actor.Attributes[labelID])
			case err := <-events.Err:
				slog.Debug("the events of Docker have ended", "group", group, "error", err)
				return
			}
		}
	})
	return w
}

// unwatch ends the watches of the groups that match, and reports whether there were any.
func (d *daemon) unwatch(match func(model.GroupKey) bool) (found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for group, w := range d.watches {
		if match(group) {
			w.cancel()
			delete(d.watches, group)
			found = true
		}
	}
	return found
}

// changed is for calls, whose events may arrive after the next listing.
func (d *daemon) changed(group model.GroupKey, instanceID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := d.watches[group]; w != nil {
		w.changed(instanceID)
	}
}

func (w *watch) changed(instanceID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.states, instanceID)
	w.changes++
}

// inspect returns a container's state and restart policy, or nil on an error.
func (w *watch) inspect(ctx context.Context, d *daemon, b box) *container.InspectResponse {
	instanceID := b.Labels[labelID]
	w.mu.Lock()
	known, changes := w.states[instanceID][b.ID], w.changes
	w.mu.Unlock()
	if known != nil && known.State.Status == b.State {
		return known
	}
	found, err := d.ContainerInspect(ctx, b.ID, client.ContainerInspectOptions{})
	if err != nil || found.Container.State == nil || found.Container.HostConfig == nil {
		return nil
	}
	known = &container.InspectResponse{State: found.Container.State, HostConfig: &container.HostConfig{RestartPolicy: found.Container.HostConfig.RestartPolicy}}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changes == changes {
		if w.states[instanceID] == nil {
			w.states[instanceID] = map[string]*container.InspectResponse{}
		}
		w.states[instanceID][b.ID] = known
	}
	return known
}
