package controller

import (
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// Caller is who has sent a request.
type Caller struct {
	Name string
	Role api.Role
	// Stack, if set, is the only one that the caller may see or change.
	Stack string
}

// trusted reports whether what the caller supplies may be run, or may name a file of the controller's.
func (who Caller) trusted() bool { return who.Role == api.Admin }

// Limit returns a target that can name nothing outside the caller's stack.
func (who Caller) Limit(target string) string {
	if who.Stack == "" {
		return target
	}
	return engine.Limit(who.Stack, target)
}

// admit refuses a request that the caller may not make, and keeps the targets of any other within its stack.
func (who Caller) admit(req *engine.Request) error {
	plannable := []engine.Kind{
		engine.Apply, engine.Update, engine.Scale, engine.Remove, engine.Replace, engine.Restart, engine.Stop, engine.Start,
		engine.Pause, engine.Resume, engine.Rollback, engine.Destroy, engine.Release,
	}
	switch {
	case !who.trusted() && !slices.Contains(plannable, req.Kind):
		return api.Errorf(api.Forbidden, "%s has the role %s, which cannot plan %s", who.Name, who.Role, req.Kind)
	case who.Stack == "":
	case req.All:
		return api.Errorf(api.Forbidden, "%s is limited to stack %s, so it cannot use --all", who.Name, who.Stack)
	case req.Stack != nil:
		return who.mayTouch(req.Stack.Name)
	case !namesID(req.Kind):
		req.Target, req.More = who.Limit(req.Target), slices.Clone(req.More)
		for i, target := range req.More {
			req.More[i] = who.Limit(target)
		}
	}
	return nil
}

func namesID(kind engine.Kind) bool {
	return kind == engine.PurgeVolume || kind == engine.RestoreVolume || kind == engine.CancelAction
}

// checkID refuses the ID of another stack's volume or action as it would an unknown one. The caller holds mu.
func (c *Controller) checkID(req engine.Request, who Caller) error {
	if who.Stack == "" || !namesID(req.Kind) {
		return nil
	}
	if v := c.engine.Volumes().Get(req.Target); v != nil && v.Group.Stack() == who.Stack {
		return nil
	}
	for _, g := range c.engine.Stack(who.Stack) {
		if slices.ContainsFunc(g.Actions, func(a *model.Action) bool { return a.ID == req.Target }) {
			return nil
		}
	}
	return api.Errorf(api.NotFound, "stack %s has no volume or action %q", who.Stack, req.Target)
}

func (who Caller) mayTouch(stacks ...string) error {
	if others := slices.DeleteFunc(stacks, func(stack string) bool { return stack == who.Stack }); who.Stack != "" && len(others) > 0 {
		return api.Errorf(api.Forbidden, "%s is limited to stack %s, and this concerns %s", who.Name, who.Stack, strings.Join(others, " and "))
	}
	return nil
}

// visible reports whether the answer about a target may show a group.
func visible(target string, key model.GroupKey) bool {
	stack, _ := engine.CutLimit(target)
	return stack == "" || key.Stack() == stack
}

// change returns the change that a question names, if the answer about its target may show it. The caller holds mu.
func (c *Controller) change(w Watch) (*model.Change, error) {
	stack, _ := engine.CutLimit(w.Target)
	if change := c.engine.Change(w.Change); change != nil && change.Within(stack) {
		return change, nil
	}
	return nil, api.Errorf(api.NotFound, "there is no change %d", w.Change)
}

// noteUnasked says what the plan for a caller who is not trusted leaves out. Only the new program can tell
// its version, so the plan asks for agreement to any.
func (d *draft) noteUnasked() {
	if !d.plan.Changes {
		return
	}
	for _, ge := range d.edit.Groups {
		if scene := d.scenes[ge.After.Key]; ge.Before != nil && scene != nil && ge.After.Spec.Flavored() && len(outdated(scene)) > 0 && ge.After.Size() > 0 {
			d.plan.Grave = append(d.plan.Grave, anyVersion(ge.After.Key))
		}
	}
	d.askConsent()
	d.plan.Notes = append(d.plan.Notes, "the role plan runs nothing of the spec's and reads no secret. Hooks, versions, secrets and what flavors add are checked when it is applied, which may refuse it")
}

func anyVersion(key model.GroupKey) string {
	return fmt.Sprintf("upgrade %s, if its new revision has a newer version of the program", key)
}
