package controller

import (
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/forecast"
)

// checkVersions refuses an update or a rollback to a version that the cluster cannot take, and marks the
// step after which there is no way back.
func (c *Controller) checkVersions(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if scene == nil || !d.edit.Changes() || scene.Group.Size() == 0 || !scene.Group.Spec.Flavored() {
		return nil
	}
	var agreed *model.AgreedUpgrade
	var closed bool
	if err := c.read(func() error { agreed, closed = c.engine.Upgrading(g.Key); return nil }); err != nil {
		return err
	}
	// A request that sets no revision may still give it to members: ahead of a window, or with a program that has changed since.
	setsRevision := d.req.Stack != nil || d.req.Kind == engine.Rollback
	waits := scene.Group.Rollout.InWindow != nil && !d.req.InWindow && d.req.Kind != engine.Resume
	if !setsRevision && (closed || agreed != nil && !waits || !d.startsMember(g.Key)) {
		return nil
	}
	members := outdated(scene)
	var upgrade model.Upgrade
	for i, result := range c.askEach(ctx, model.Call{Op: model.OpCheckVersion, Scene: scene}, members) {
		if result.Outcome == model.Refused && setsRevision {
			return api.Errorf(api.Unsafe, "%s cannot be updated: %s\nNothing was changed.", members[i].Path(), result.Message)
		}
		if upgrade.To == "" {
			upgrade = result.Upgrade
		}
	}
	switch {
	case upgrade.Unknown && setsRevision:
		d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("ebb cannot tell yet which version %s will run. It asks the program again before each member stops", g.Key))
	case upgrade.To != "" && (!closed || upgrade.From != agreed.From):
		d.markUpgrade(g.Key, upgrade)
	}
	return nil
}

// starts lists the steps that have a member run its group's revision.
var starts = []string{"restart", "start", "create"}

func (d *draft) startsMember(key model.GroupKey) bool {
	return slices.ContainsFunc(d.plan.Steps, func(step api.Step) bool { return step.Group == key && slices.Contains(starts, step.Do) })
}

func (d *draft) markUpgrade(key model.GroupKey, upgrade model.Upgrade) {
	if agreed := d.outlook.Agreed[key]; agreed != nil {
		agreed.Upgrade = &model.AgreedUpgrade{From: upgrade.From, AtLast: upgrade.AtLast}
	}
	// The first member to run the new version, or the end of the last that runs the old.
	closing, closes := -1, starts
	if upgrade.AtLast {
		closes = []string{"restart", "start", "remove"}
	}
	for i, step := range d.plan.Steps {
		if step.Group == key && slices.Contains(closes, step.Do) && (closing < 0 || upgrade.AtLast) {
			closing = i
		}
	}
	if closing >= 0 {
		step := &d.plan.Steps[closing]
		step.Grave, step.Text = true, step.Text+"; after this there is no way back to "+upgrade.From
	}
	text := fmt.Sprintf("upgrade %s from %s to %s", key, upgrade.From, upgrade.To)
	if d.plan.Grave = append(d.plan.Grave, text); d.saved != nil && agreesTo(d.saved.Consent, anyVersion(key)) {
		d.saved.Consent += "." + consentWord(text)
	}
	d.askConsent()
}
