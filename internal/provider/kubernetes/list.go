package kubernetes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	c, err := p.connect(ctx, scope.Group, scope.Dir)
	if err != nil {
		return nil, err
	}
	named, _, err := list[object](ctx, c, services, selectorOf(scope.Group)+","+labelID)
	if err != nil {
		return nil, err
	}
	running, version, err := list[pod](ctx, c, pods, selectorOf(scope.Group))
	if err != nil {
		return nil, err
	}
	w := p.watch(ctx, c, scope.Group, version)
	byID := map[string]*model.Listed{}
	note := func(o object) *model.Listed {
		id := o.Metadata.Labels[labelID]
		// A copy, as `kubectl debug` makes one, has the labels and another name.
		if suffix := "-" + id[:min(len(id), 10)]; id == "" || !strings.HasSuffix(o.Metadata.Name, suffix) {
			return nil
		}
		if byID[id] == nil {
			byID[id] = &model.Listed{
				ID: id, Name: o.Metadata.Labels[labelName], Revision: o.Metadata.Labels[labelRevision], Presence: model.Off,
				Address: o.Metadata.Name + "." + c.Namespace + ".svc",
			}
		}
		return byID[id]
	}
	hasPod := map[string]bool{}
	for _, one := range running {
		if l := note(one.object); l != nil {
			one.describe(l)
			hasPod[l.ID] = true
		}
	}
	for _, service := range named {
		l, notes := note(service), service.Metadata.Annotations
		if l == nil {
			continue
		}
		// Units tell an instance that is stopped from one that was never started.
		if l.Manifest = notes[noteManifest]; !hasPod[l.ID] && notes[noteUnits] != "" {
			for name := range strings.SplitSeq(notes[noteUnits], ",") {
				l.Units = append(l.Units, model.UnitState{Name: name, State: model.Off})
			}
		}
	}
	for _, m := range scope.Members {
		switch l := byID[m.ID]; {
		case l == nil:
		case l.Presence == model.Running:
			p.checkLateBindings(ctx, c, w, m)
		case !hasPod[m.ID] && m.Reached >= model.Joined:
			c.describePodless(ctx, m, l)
		}
	}
	var all []model.Listed
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, *byID[id])
	}
	return all, nil
}

// describePodless calls an instance vanished only if all its volumes remain.
func (c *cluster) describePodless(ctx context.Context, m *model.Subject, l *model.Listed) {
	l.Presence, l.Detail = model.Vanished, "it has no Pod"
	for name := range m.Volumes {
		if _, err := c.claimOf(ctx, m, name); err != nil {
			l.Presence, l.Detail = model.Off, "it has no Pod: "+err.Error()
		}
	}
}

// checkLateBindings looks once at the reclaim policy of claims, since some bind only for a Pod.
func (p *provider) checkLateBindings(ctx context.Context, c *cluster, w *podWatch, m *model.Subject) {
	for name, v := range m.Volumes {
		if _, done := w.checked.Load(v.ID); done {
			continue
		}
		bound, err := c.claimOf(ctx, m, name)
		if err != nil || bound.Spec.VolumeName == "" {
			continue
		}
		err = p.checkPolicy(ctx, c, m.Group, bound)
		if _, recycles := errors.AsType[*recycleError](err); recycles {
			p.warn(m.Group, err.Error())
		} else if err != nil {
			continue
		}
		w.checked.Store(v.ID, true)
	}
}

// podWatch follows the Pods of one group. It is never retried: when the stream ends, the next listing
// opens another.
type podWatch struct {
	cancel context.CancelFunc
	// checked holds the IDs of the volumes whose reclaim policy has been looked at.
	checked sync.Map
}

// watch returns the group's watch, opening it at a listing's version if need be.
func (p *provider) watch(ctx context.Context, c *cluster, group model.GroupKey, version string) *podWatch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watches[group]; w != nil {
		return w
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	w := &podWatch{cancel: cancel}
	p.watches[group] = w
	panics.Go(func() {
		defer p.unwatch(func(_ model.GroupKey, other *podWatch) bool { return other == w })
		stream, err := c.api(pods).Watch(life, metav1.ListOptions{LabelSelector: selectorOf(group), ResourceVersion: version})
		if err != nil {
			return // Polling goes on without it.
		}
		defer stream.Stop()
		for event := range stream.ResultChan() {
			if event.Type == watch.Error || life.Err() != nil {
				return
			}
			p.env.Notify(group)
		}
	})
	return w
}

func (p *provider) unwatch(match func(model.GroupKey, *podWatch) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for group, w := range p.watches {
		if match(group, w) {
			w.cancel()
			delete(p.watches, group)
		}
	}
}

// Forget ends the group's watch.
func (p *provider) Forget(group model.GroupKey) {
	p.unwatch(func(watched model.GroupKey, _ *podWatch) bool { return watched == group })
}

// Close ends all watches.
func (p *provider) Close() error {
	p.unwatch(func(model.GroupKey, *podWatch) bool { return true })
	return nil
}
