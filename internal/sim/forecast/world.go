package forecast

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/world"
)

// passingFor is how long an instance may have been down for the forecast to expect it back.
const passingFor = time.Second

// TooEarly reports whether a group has yet to be observed, or has an instance that has only just been
// found dead. A plan that waits a moment knows whether that one comes back.
func TooEarly(g *plan.Group, now time.Time) bool {
	return g.Observable() && (g.Facts.Began.IsZero() || slices.ContainsFunc(g.Instances, func(in *model.Instance) bool {
		if in.Phase != model.Serving {
			return false
		}
		fact := g.Facts.Of(in.ID)
		return fact.Dead && now.Sub(fact.Since) <= passingFor
	}))
}

// observed returns a world that is as the fork last saw it. What is on its way up gets there.
func observed(fork *engine.Engine) *world.World {
	w := world.New(fork.Now())
	added := map[*plan.Group]bool{}
	var add func(g *plan.Group)
	add = func(g *plan.Group) {
		if added[g] || g.Group.Unobservable() && len(g.Group.Spec.Hooks) == 0 {
			return
		}
		added[g] = true
		for _, other := range g.Needs {
			add(other)
		}
		for _, in := range g.Instances {
			if in.MayExist() && (in.Phase != model.Creating || !in.MadeAt.IsZero()) {
				addNode(w, g, in)
			}
		}
	}
	for _, g := range fork.Groups() {
		add(g)
	}
	w.Changed()
	for _, g := range fork.Groups() {
		if g.Group.Spec.Flavored() && !g.Facts.Began.IsZero() {
			addCluster(w, g)
		}
	}
	return w
}

// addCluster gives a cluster its strays, and takes it down if it is down for a reason that the fake
// world does not know. It is taken to be back once its failing members, or else all, have restarted.
func addCluster(w *world.World, g *plan.Group) {
	view, c := g.Facts.View, w.ClusterOf(g.Group)
	for i := 0; i < len(view.Strays) && g.Group.Spec.Cluster == ""; i++ {
		w.AddStray(g.Group, view.Strays[i])
	}
	var serving, failing []*world.Node
	for _, in := range g.Serving() {
		if serving = append(serving, w.Node(in.ID)); g.Facts.Of(in.ID).Failing {
			failing = append(failing, w.Node(in.ID))
		}
	}
	if w.Changed(); len(failing) > 0 {
		serving = failing
	}
	if !view.Available && len(serving) > 0 {
		if c.Outage = view.Reason; c.Available() {
			c.DownUntilRestarted(serving)
		}
	}
	w.Changed()
}

func addNode(w *world.World, g *plan.Group, in *model.Instance) {
	n, fact := w.Add(g.Group, in), g.Facts.Of(in.ID)
	n.Listens, n.Shard = "", fact.Member.Shard
	defer func() {
		n.Supervisable, n.Supervised, n.Run = fact.Supervisor.Possible, in.Supervised != "", in.Supervised
	}()
	if in.Reached >= model.Joined && !in.Phase.Departed() && (g.Group.Spec.HasView() || g.Group.Spec.HasRemovalHooks()) {
		w.Admit(g.Group, n, world.Member)
		if fact.Member.Leader {
			n.Cluster.Leader = n
		}
	}
	ailing := fact.Failing && (in.Phase == model.Serving || in.Phase == model.Draining)
	switch {
	case in.Phase == model.Stopped && !in.InMaintenance() || in.Phase.Departed(): // maintenance switches nothing off
	case ailing && fact.Dead:
		n.Wrecked = w.Now.Sub(fact.Since) > passingFor || !slices.Contains([]model.Presence{model.Off, model.Vanished}, fact.Presence)
		n.Exists = fact.Presence != model.Missing
	default:
		w.SwitchOn(n)
		n.Sick, n.Hung = ailing && fact.Up, ailing && !fact.Up
		n.Probed = n.Probed || ailing
	}
}
