package controller

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// A saved plan is applied only if its request, the records of its stack and its steps are all as they were.

func digest[T any](value T) string {
	data, _ := json.Marshal(value) // plain data
	return digestOf(data)
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// requestDigest leaves out how the request is agreed to. The revisions show an ebb that reads the spec otherwise.
func requestDigest(in api.Request, stack *model.StackSpec) string {
	in.Yes, in.Confirm, in.Seal, in.Key, in.InWindow = false, "", nil, "", false
	revisions := map[string]string{}
	for name, g := range stack.Groups {
		revisions[name] = g.Revision
	}
	return digest([]string{digest(in), digest(revisions)})
}

// groupState changes with each request, and whenever an instance comes, goes or takes a revision.
func groupState(g *plan.Group) string {
	text := fmt.Appendln(nil, g.Group.ID, g.Group.Edited.UTC().Format(time.RFC3339Nano), g.Group.Halt != nil)
	text = slices.Grow(text, len(g.Instances)*2*model.IDLength)
	for _, in := range g.Instances {
		if in.Phase.Life() == model.Alive {
			text = append(append(text, in.ID...), in.Revision...)
		}
	}
	return digestOf(text)
}

// stackStates needs mu.
func (c *Controller) stackStates(stack string) map[model.GroupKey]api.GroupSeal {
	states := map[model.GroupKey]api.GroupSeal{}
	for _, g := range c.engine.Stack(stack) {
		states[g.Group.Key] = api.GroupSeal{State: groupState(g)}
	}
	return states
}

// seal completes the plan of a spec.
func (d *draft) seal(in *api.Request) {
	if d.req.Stack == nil {
		return
	}
	for _, g := range d.plan.Groups {
		d.states[g.Group] = api.GroupSeal{State: d.states[g.Group].State, FewestAlive: g.FewestAlive}
	}
	d.plan.Seal = &api.Seal{Request: requestDigest(*in, d.req.Stack), Groups: d.states, Consent: d.plan.Consent}
}

func stale(format string, args ...any) error {
	return api.Errorf(api.Unsafe, "the plan is stale: %s\nNothing was changed. Make a new plan: ebb plan --out FILE", fmt.Sprintf(format, args...))
}

// checkStates refuses a saved plan whose stack has changed. The caller holds mu.
func (c *Controller) checkStates(d *draft) error {
	if d.saved == nil {
		return nil
	}
	var changed []string
	keys := slices.AppendSeq(slices.Collect(maps.Keys(d.states)), maps.Keys(d.saved.Groups))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if key.Stack() != d.req.Stack.Name || d.states[key].State == d.saved.Groups[key].State {
			continue
		}
		text := string(key) + " has changed since it was made"
		for _, change := range slices.Backward(c.engine.Changes()) {
			if slices.Contains(change.Groups, key) {
				text += "; its last request was " + describeChange(change)
				break
			}
		}
		changed = append(changed, text)
	}
	if len(changed) > 0 {
		return stale("%s", strings.Join(changed[:min(len(changed), maxDifferences)], "\n"))
	}
	return nil
}

// checkSteps refuses a saved plan that would now do more than it showed.
func (d *draft) checkSteps() error {
	for _, g := range d.plan.Groups {
		if promised := d.saved.Groups[g.Group].FewestAlive; g.FewestAlive < promised {
			return stale("it keeps %d of %s alive, and as things stand that would be %d", promised, g.Group, g.FewestAlive)
		}
	}
	unseen := slices.DeleteFunc(slices.Concat(d.plan.Grave, d.outlook.Unagreed()), func(text string) bool { return agreesTo(d.saved.Consent, text) })
	if len(unseen) > 0 {
		return stale("as things stand it would do this, which it did not show and which cannot be undone:\n%s", strings.Join(unseen[:min(len(unseen), maxDifferences)], "\n"))
	}
	return nil
}

func describeChange(change *model.Change) string {
	what := strings.TrimSuffix(change.Kind+" "+change.Target+", "+change.Summary, ", ")
	return fmt.Sprintf("change %d (%s) by %s at %s", change.ID, what, cmp.Or(change.By, "ebb"), change.Began.UTC().Format("2006-01-02 15:04:05 UTC"))
}
