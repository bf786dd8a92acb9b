package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/forecast"
)

// needingArtifacts returns the groups whose artifacts a request must have before it is stored: those
// that get a new revision or new instances. What answers a halt is never held up, since the hosts may
// have all that it needs.
func (d *draft) needingArtifacts() (groups []*model.Group) {
	if d.req.Kind == engine.Rollback || d.req.Kind == engine.Resume || d.req.Force {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(d.scenes)) {
		scene := d.scenes[key]
		if scene == nil || len(scene.Group.Spec.Artifacts) == 0 || scene.Group.Size() == 0 {
			continue
		}
		g := scene.Group
		revised := d.req.Stack != nil && (g.Good == nil || g.Good.Revision != g.Spec.Revision)
		if revised || slices.ContainsFunc(d.outlook.Steps, func(s forecast.Step) bool { return s.Group == key && s.Do == "create" }) {
			groups = append(groups, g)
		}
	}
	return groups
}

// fetchArtifacts refuses a request whose software cannot be had, before it stops any member.
func (c *Controller) fetchArtifacts(ctx context.Context, d *draft) error {
	groups := d.needingArtifacts()
	for _, g := range groups {
		err := c.driver.FetchArtifacts(ctx, g.Spec)
		if _, refused := errors.AsType[*model.RefusedError](err); refused {
			return api.Errorf(api.Unsafe, "%s: %v\nNothing was changed.", g.Key, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w; nothing was changed", g.Key, err)
		}
	}
	if len(groups) == 0 {
		return nil
	}
	return c.read(func() error {
		c.pruneArtifacts()
		return nil
	})
}

// pruneArtifacts needs mu, or a controller that does not run yet.
func (c *Controller) pruneArtifacts() {
	if err := c.driver.Artifacts().Prune(c.storedSpecs()); err != nil {
		slog.Warn("cannot drop artifacts that no spec uses", "error", err)
	}
}

// Downloads says how far the downloads are that requests wait for.
func (c *Controller) Downloads() *api.Downloads {
	return &api.Downloads{Progress: append([]string{}, c.driver.Artifacts().Progress("")...)}
}

// addTransfers says in the wait of each instance how far its artifacts are.
func (c *Controller) addTransfers(g *plan.Group, waits []model.Wait) {
	if len(g.Group.Spec.Artifacts) == 0 {
		return
	}
	for _, in := range g.Instances {
		if in.Step != model.OpStage && in.Step != model.OpStart {
			continue
		}
		i := slices.IndexFunc(waits, func(w model.Wait) bool { return w.Subject == in.Name && w.Kind == model.WaitCall })
		if lines := c.driver.Artifacts().Progress(in.ID); i >= 0 && len(lines) > 0 {
			waits[i].Detail = strings.Join(lines, "; ")
		}
	}
}
