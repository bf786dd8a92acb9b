package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// firstLookTimeout is how long a question waits for a controller that has just started to look around.
const firstLookTimeout = 2 * time.Second

// target resolves what a user has named. Nothing at all is every group. The caller holds mu.
func (c *Controller) target(text string) (engine.Target, error) {
	if text == "" {
		return engine.Target{Level: engine.AtStack, Groups: c.engine.Groups()}, nil
	}
	if stack, name := engine.CutLimit(text); name == stack && len(c.engine.Stack(stack)) == 0 {
		return engine.Target{Level: engine.AtStack, Path: stack}, nil // all that the caller may see is nothing
	}
	return c.engine.Resolve(text, engine.AtAny)
}

// current returns a group as it may be shown. If its last observation is old, or the controller
// cannot take in a new one, nothing is known of its health. The caller holds mu.
func (c *Controller) current(g *plan.Group) *plan.Group {
	if !g.Observable() || c.trouble == nil && !g.Facts.Old(g.Group.Spec, c.clock.now()) {
		return g
	}
	w := model.Wait{
		Kind: model.WaitProvider, Subject: string(g.Group.Key), For: "a fresh look at its instances", Since: cmp.Or(g.Facts.Ended, c.engine.Now()),
		Detail: "the last one is overdue", Remedies: model.Remedies{model.Advice("Check the provider and the health probes.")},
	}
	if c.trouble != nil {
		w.Detail, w.Remedies = c.trouble.Error(), model.Remedies{model.Advice("Make room on the controller's disk.")}
	}
	unseen := *g
	unseen.Facts = facts.New()
	if unseen.Status.Waits = append(slices.Clone(g.Status.Waits), w); slices.Contains([]model.State{model.Settled, model.Degraded, model.InMaintenance, model.Waiting}, g.Status.State) {
		unseen.Status.State, unseen.Status.Reason, unseen.Status.Waits = model.Degraded, "its health is unknown: "+w.Detail, []model.Wait{w}
	}
	return &unseen
}

// awaitFirstLook waits until the target's groups have been planned and observed in this term.
func (c *Controller) awaitFirstLook(ctx context.Context, text string) error {
	return c.await(ctx, firstLookTimeout, func() (bool, error) {
		t, err := c.target(text)
		unseen := slices.ContainsFunc(t.Groups, func(g *plan.Group) bool {
			unplanned := g.Status.State == model.Working && len(g.Status.Waits) == 0 && g.Status.Reason == ""
			return unplanned || g.Facts.Began.IsZero() && g.Observable()
		})
		return !unseen || c.trouble != nil, err
	})
}

// Status returns how a target stands. Each page has all of its groups, and some of their instances.
func (c *Controller) Status(ctx context.Context, text string, page Page) (*api.Status, error) {
	if err := c.awaitFirstLook(ctx, text); err != nil {
		return nil, err
	}
	status := &api.Status{Stacks: []api.Stack{}, Trouble: c.Trouble()}
	return status, c.read(func() error {
		t, err := c.target(text)
		pager := newInstancePager(page, &status.Paging)
		for _, g := range t.Groups {
			g = c.current(g)
			view, hosts := c.groupView(g), hostNames(g)
			for i := 0; i < len(g.Instances) && page.Limit >= 0; i++ {
				if in := g.Instances[i]; (t.Instance == nil || in == t.Instance) && pager.lists(g, in, hosts[in.Host]) {
					view.Instances = append(view.Instances, instanceView(g, in, hosts[in.Host]))
				}
			}
			if n := len(status.Stacks); n == 0 || status.Stacks[n-1].Name != g.Group.Key.Stack() {
				status.Stacks = append(status.Stacks, api.Stack{Name: g.Group.Key.Stack(), Life: model.Dying})
			}
			stack := &status.Stacks[len(status.Stacks)-1]
			if stack.Groups = append(stack.Groups, view); view.Life == model.Alive {
				stack.Life = model.Alive
			}
		}
		return err
	})
}

func (c *Controller) groupView(g *plan.Group) api.Group {
	spec := g.Group.Spec
	view := api.Group{
		Name: g.Group.Key.Name(), Life: g.Group.Life, Size: g.Group.Size(), Revision: spec.Revision, State: g.Status.State, Reason: g.Status.Reason,
		Provider: spec.Provider.Type, Flavor: spec.Flavor.Type, Hosts: spec.Hosts, Cluster: spec.Cluster, Needs: spec.Needs,
		Counts: counts(g), Snapshots: snapshotsView(g.Group), Instances: []api.Instance{},
	}
	if source := g.Group.Source; source != nil {
		view.Restoring = source.Describe()
	}
	view.Remedies, view.Warnings = c.remediesOf(g), slices.Concat(crashWarnings(g, view.Counts.Crashing), g.Status.Warnings, staleLinks(g), c.driver.FailingHooks(g.Group))
	view.Remedy, view.Versions = view.Remedies.String(), versions(g)
	view.CanRollBack = view.State != model.Settled && c.engine.CanRollBack(g)
	if expiry := g.Facts.View.Expiry; !expiry.At.IsZero() {
		view.Certificates = &api.Certificates{Expires: expiry.At, LifeSeconds: int64(expiry.Life.Seconds()), Issued: spec.Traits.Access.Issues()}
	}
	if r := &g.Group.Credentials.Rotation; r.What != "" {
		view.Rotation = &api.Rotation{What: r.What, Stage: r.Stage, Since: r.Since}
	}
	if w, now := spec.Window, c.clock.now(); w != nil {
		waits := slices.DeleteFunc(slices.Clone(g.Status.Waits), func(wait model.Wait) bool { return wait.Kind != model.WaitWindow })
		view.Window = &api.Window{Schedule: w.String(), Open: !w.Closed(now), Opens: w.Opening(now), Closes: w.Closing(now), Waits: waits}
	}
	for _, l := range g.Facts.Strays[:min(len(g.Facts.Strays), 20)] {
		view.Strays = append(view.Strays, strayName(l))
	}
	return view
}

// remediesOf returns what to do about a group that does not get on by itself.
func (c *Controller) remediesOf(g *plan.Group) model.Remedies {
	if s := g.Status; len(s.Waits) > 0 && s.State != model.Settled && s.State != model.Working {
		return c.engine.Waits(g)[0].Remedies
	}
	return nil
}

func strayName(l model.Listed) string {
	if l.Name == "" {
		return l.ID
	}
	return l.Name + " (" + l.ID + ")"
}

// Summary is the whole state in numbers.
type Summary struct {
	Groups             map[model.GroupKey]api.Group
	Retained, Cleanups int
}

// Summary returns it.
func (c *Controller) Summary() (*Summary, error) {
	sum := &Summary{Groups: map[model.GroupKey]api.Group{}}
	return sum, c.read(func() error {
		sum.Retained = len(c.engine.Volumes().Loose())
		for _, g := range c.engine.Groups() {
			sum.Groups[g.Group.Key] = c.groupView(c.current(g))
			for _, in := range g.Instances {
				sum.Cleanups += len(in.Cleanups)
			}
		}
		return nil
	})
}

// Empty reports whether there are neither groups nor volumes.
func (c *Controller) Empty() bool {
	sum, err := c.Summary()
	return err == nil && len(sum.Groups)+sum.Retained == 0
}

func counts(g *plan.Group) api.Counts {
	n, unobservable := api.Counts{Instances: len(g.Instances), Phases: map[model.Phase]int{}}, g.Group.Unobservable()
	serving := 0
	for _, in := range g.Instances {
		if in.Revision != g.Group.Spec.Revision {
			n.Outdated++
		}
		if !unobservable && crashing(g, in) {
			n.Crashing++
		}
		if in.Phase != model.Serving {
			n.Phases[in.Phase]++
		} else if serving++; unobservable || g.Facts.Of(in.ID).Health == facts.Healthy {
			n.Healthy++
		}
	}
	if serving > 0 {
		n.Phases[model.Serving] = serving
	}
	return n
}

func versions(g *plan.Group) map[string]int {
	counts := map[string]int{}
	for i := 0; i < len(g.Instances) && g.Group.Spec.Flavored(); i++ {
		if version := g.Facts.Of(g.Instances[i].ID).Member.Version; version != "" && g.Instances[i].Phase.Life() == model.Alive {
			counts[version]++
		}
	}
	return counts
}

func hostNames(g *plan.Group) map[string]string {
	names := map[string]string{}
	for _, other := range g.Needs {
		for _, in := range other.Instances {
			names[in.ID] = in.Name
		}
	}
	return names
}

func instanceView(g *plan.Group, in *model.Instance, host string) api.Instance {
	fact := g.Facts.Of(in.ID)
	view := api.Instance{
		Name: in.Name, ID: in.ID, Life: in.Phase.Life(), Phase: in.Phase, Since: in.Since, Revision: in.Revision,
		Address: in.Address, Zone: in.Zone, Host: host, Ports: in.Ports, Units: fact.Units, Health: "unknown", Detail: fact.Detail,
		Leader: fact.Member.Leader && in.Phase.Life() == model.Alive, Reason: in.Reason, Remaining: in.Remaining,
		CertificateExpires: fact.Member.Expires, Version: fact.Member.Version, Crashes: fact.Crashes,
	}
	switch off := in.Phase.Departed() || in.Phase == model.Stopped && !in.InMaintenance(); {
	case off:
		view.Health, view.Detail, view.Leader, view.Units = "unhealthy", "", false, nil
		for _, u := range fact.Units {
			view.Units = append(view.Units, model.UnitState{Name: u.Name, State: model.Off, Exit: u.Exit})
		}
	case fact.Health == facts.Healthy || g.Group.Unobservable():
		view.Health, view.Healthy = "healthy", true
	case fact.Health == facts.Unhealthy:
		view.Health = "unhealthy"
	}
	if view.Ports == nil {
		view.Ports = map[string]int{}
	}
	if view.Units == nil {
		view.Units = []model.UnitState{}
	}
	for name, v := range in.Volumes {
		if view.Volumes == nil {
			view.Volumes = map[string]string{}
		}
		view.Volumes[name] = v.Path
	}
	return view
}
