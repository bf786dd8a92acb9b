package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/adopt"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/forecast"
)

const (
	// lookTimeout is how long a request waits for a fresh observation before it makes do with the last.
	lookTimeout = 4 * time.Second
	// askTimeout bounds a question that is asked before a request is stored.
	askTimeout = time.Minute
	// maxAsked bounds the leavers that are asked about beforehand. Each is asked again at its turn.
	maxAsked = 32
)

// refresh has groups observed now, and waits for that.
func (c *Controller) refresh(ctx context.Context, keys []model.GroupKey) error {
	var asked time.Time
	return c.await(ctx, lookTimeout, func() (bool, error) {
		keys = slices.DeleteFunc(keys, func(key model.GroupKey) bool {
			g := c.engine.Group(key)
			return g == nil || !g.Observable() || !asked.IsZero() && g.Facts.Began.After(asked) && !forecast.TooEarly(g, c.clock.now())
		})
		if asked.IsZero() && len(keys) > 0 {
			asked = c.engine.Now()
			for _, key := range keys {
				c.engine.Hint(key)
			}
			c.inbox.wake()
		}
		return len(keys) == 0 || c.trouble != nil, nil
	})
}

// maxDifferences bounds what a plan notes about one group.
const maxDifferences = 10

// differences says where the last observation of a group departs from its records.
func differences(g *plan.Group) (notes []string) {
	if g.Facts.Err != "" {
		return []string{fmt.Sprintf("the instances of %s cannot be listed: %s", g.Group.Key, g.Facts.Err)}
	}
	for _, l := range g.Facts.Strays {
		notes = append(notes, fmt.Sprintf("%s has no record in %s, and is left alone", strayName(l), g.Group.Key))
	}
	view := g.Facts.View
	if !view.Available && view.Reason != "" && !g.Group.Stopped {
		notes = append(notes, fmt.Sprintf("%s is not available: %s", g.Group.Key, view.Reason))
	}
	for _, problem := range view.Problems {
		notes = append(notes, fmt.Sprintf("%s: %s", g.Group.Key, problem.Reason))
	}
	for _, stray := range view.Strays {
		notes = append(notes, fmt.Sprintf("the cluster of %s has a member %s that ebb has no record of: %s", g.Group.Key, stray.ID, stray.Detail))
	}
	for _, warning := range view.Warnings {
		notes = append(notes, fmt.Sprintf("%s: %s", g.Group.Key, warning))
	}
	for i := 0; i < len(g.Instances) && !g.Group.Unobservable(); i++ {
		if in, fact := g.Instances[i], g.Facts.Of(g.Instances[i].ID); in.Phase == model.Serving && fact.Health != facts.Healthy && fact.Detail != "" {
			notes = append(notes, fmt.Sprintf("%s is not healthy: %s", in.Path(), fact.Detail))
		}
	}
	if more := len(notes) - maxDifferences; more > 0 {
		notes = append(notes[:maxDifferences], fmt.Sprintf("and %d more like that in %s", more, g.Group.Key))
	}
	return notes
}

// checkOutlook refuses a request that the fake world shows to end badly, and notes where it would halt.
func (d *draft) checkOutlook() error {
	for _, g := range d.outlook.Groups {
		if g.Blocked != "" && g.Blocked != model.WaitConsent {
			note := fmt.Sprintf("as things stand, %s would halt: %s\n%s", g.Key, g.Reason, g.Remedies.Join("\n"))
			d.plan.Notes = append(d.plan.Notes, strings.TrimSpace(note))
		}
	}
	return translate(d.outlook.Refusal(d.edit, d.req))
}

// preflight asks the real world whether a request can end well. It is all of a draft that gives the
// caller's spec to adapters and hooks, or reads the files that it names.
func (c *Controller) preflight(ctx context.Context, d *draft) error {
	if d.req.Kind == engine.PurgeVolume {
		return c.checkPurge(ctx, d.req)
	}
	c.describeAdditions(ctx, d)
	c.warnOfOwnMachine(ctx, d)
	c.noteSupervision(d)
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for _, g := range d.outlook.Groups {
		for _, check := range []func(context.Context, *draft, forecast.Group) error{c.checkDestroys, c.checkLeavers, c.checkForced, c.checkVersions, c.checkUpdates, c.checkRotation, c.checkAccount, c.checkStarts} {
			if err := check(ctx, d, g); err != nil {
				return err
			}
		}
	}
	for _, ge := range d.edit.Groups {
		if d.req.Stack == nil || ge.After.Life != model.Alive {
			continue
		}
		if err := c.driver.CheckSecrets(ge.After.Spec); err != nil {
			return api.Errorf(api.Invalid, "%s: %v\nNothing was changed.", ge.After.Key, err)
		}
	}
	if d.req.Stack == nil || d.req.Kind == engine.Adopt {
		return nil
	}
	search, err := c.search(d.req.Stack)
	search.Credentials = map[model.GroupKey]model.Credentials{}
	for _, ge := range d.edit.Groups {
		search.Credentials[ge.After.Key] = ge.After.Credentials
	}
	if err == nil {
		err = search.Guard(ctx)
	}
	if refusal := (*adopt.Refusal)(nil); errors.As(err, &refusal) {
		return api.Errorf(api.Unsafe, "%v", err)
	}
	return err
}

// search returns a look for what runs without a record.
func (c *Controller) search(stack *model.StackSpec) (search adopt.Search, err error) {
	err = c.read(func() error {
		search = adopt.Search{World: c.driver, Stack: stack, Now: c.engine.Now()}
		for _, g := range c.engine.Stack(stack.Name) {
			search.Managed = append(search.Managed, g.Roster)
		}
		return nil
	})
	return search, err
}

// checkLeavers asks the flavor and the canLeave hook about the instances that a shrink would take.
func (c *Controller) checkLeavers(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if scene == nil || d.req.Force || d.req.Kind == engine.Resume || d.req.Kind == engine.Rollback || d.req.Kind == engine.Restart || !d.edit.Changes() ||
		scene.Group.Size() == 0 || !scene.Group.Spec.Does(model.OpCanLeave) || d.answersHalt(g.Key) {
		return nil
	}
	var leavers, asked []*model.Instance
	for _, id := range g.Leavers {
		if in := scene.Find(id); in != nil {
			leaver := *in
			leaver.Reason = model.ForShrink
			if leavers = append(leavers, &leaver); in.Phase == model.Serving {
				asked = append(asked, &leaver)
			}
		}
	}
	return c.ask(ctx, d, model.Call{Op: model.OpCanLeave, Scene: scene, Leavers: leavers}, asked, "leave")
}

// answersHalt reports whether the request clears a group's halt, and asks for no shrink beyond the one that has halted.
func (d *draft) answersHalt(key model.GroupKey) bool {
	return d.req.Kind != engine.Remove && slices.ContainsFunc(d.edit.Groups, func(ge *engine.GroupEdit) bool {
		before, spec := ge.Before, ge.After.Spec
		if ge.After.Key != key || before == nil || before.Halt == nil || ge.After.Halt != nil {
			return false
		}
		return spec == before.Good || spec.Size >= before.Spec.Size && slices.Equal(spec.Names, before.Spec.Names)
	})
}

// removed returns the instances in service that the request removes.
func removed(scene *model.Scene, g forecast.Group) (instances []*model.Instance) {
	for _, id := range g.Removed[:min(len(g.Removed), maxAsked)] {
		if in := scene.Find(id); in != nil && in.Reached == model.Served {
			instances = append(instances, in)
		}
	}
	return instances
}

// checkDestroys asks the provider about the machines that would be destroyed.
func (c *Controller) checkDestroys(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if scene == nil || d.req.Force || d.edit.CarriesOn() || !scene.Group.Spec.Traits.MakesMachines() {
		return nil
	}
	return c.ask(ctx, d, model.Call{Op: model.OpCanDestroy, Scene: scene}, removed(scene, g), "be destroyed")
}

// checkForced says in the plan what the cluster has against a removal by force.
func (c *Controller) checkForced(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if scene == nil || !d.req.Force || d.req.Source != nil || scene.Group.Size() == 0 || !scene.Group.Spec.Flavored() {
		return nil
	}
	forced := slices.DeleteFunc(removed(scene, g), func(in *model.Instance) bool {
		return !in.Forced && !slices.ContainsFunc(scene.Related, func(r model.Roster) bool { return r.Find(in.Host) != nil && r.Find(in.Host).Forced })
	})
	reason := model.ForReplace
	if d.req.Kind == engine.Remove {
		reason = model.ForShrink
	}
	for i, result := range c.askEach(ctx, model.Call{Op: model.OpCanLeave, Scene: scene, Leavers: forced, Reason: reason}, forced) {
		if result.Outcome == model.Refused {
			d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf("force overrides the objection to removing %s: %s", forced[i].Path(), result.Message))
		}
	}
	return nil
}

// checkUpdates asks the flavor about the members that get a new revision.
func (c *Controller) checkUpdates(ctx context.Context, d *draft, g forecast.Group) error {
	scene := d.scenes[g.Key]
	if scene == nil || d.req.Stack == nil || !d.edit.Changes() || scene.Group.Size() == 0 || !scene.Group.Spec.Flavored() {
		return nil
	}
	if good := scene.Group.Good; good != nil && good.Revision == scene.Group.Spec.Revision {
		return nil // only a version can close the way back
	}
	return c.ask(ctx, d, model.Call{Op: model.OpCheckUpdate, Scene: scene}, outdated(scene), "be updated")
}

func outdated(scene *model.Scene) []*model.Instance {
	return slices.DeleteFunc(slices.Clone(scene.Instances), func(in *model.Instance) bool {
		return in.Revision == scene.Group.Spec.Revision || in.Reached < model.Served || in.Phase.Life() != model.Alive
	})
}

// askEach puts a question about each of the first instances.
func (c *Controller) askEach(ctx context.Context, question model.Call, instances []*model.Instance) []model.Result {
	question.Timeout = min(question.Scene.Group.Spec.Deadline.Std(), askTimeout/2)
	return layout.Each(instances[:min(len(instances), maxAsked)], func(in *model.Instance) model.Result {
		call := question
		call.Instance = in
		return c.driver.Do(ctx, &call)
	})
}

// ask is askEach where a no refuses the request. The lack of an answer is noted in the plan.
func (c *Controller) ask(ctx context.Context, d *draft, question model.Call, instances []*model.Instance, what string) error {
	for i, result := range c.askEach(ctx, question, instances) {
		switch result.Outcome {
		case model.Refused:
			return api.Errorf(api.Unsafe, "%s cannot %s: %s\nNothing was changed.", instances[i].Path(), what, result.Message)
		case model.Failed:
			d.plan.Notes = append(d.plan.Notes, fmt.Sprintf("it is not known yet whether %s can %s: %s", instances[i].Path(), what, result.Message))
		default:
		}
	}
	return nil
}
