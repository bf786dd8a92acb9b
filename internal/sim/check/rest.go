package check

import (
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Report is what ebb tells its users about a group.
type Report struct {
	Key    model.GroupKey
	State  model.State
	Reason string
	Waits  []model.Wait
	// Outcome is how the changes that wait for the group end, if they do.
	Outcome model.ChangeState
	// Observed is when the observation began that it rests on.
	Observed time.Time
}

// Shown checks that a group which is not settled says why, and what to do.
func (c *Checker) Shown(r Report) {
	g := c.store.Groups[r.Key]
	if g == nil || g.Released {
		return
	}
	if r.Outcome != "" {
		c.leftAlone(g, r)
	}
	if r.State == model.Settled {
		c.usable(g, r.Observed)
	}
	if !slices.ContainsFunc(r.Waits, func(w model.Wait) bool { return w.Kind == model.WaitConsent }) {
		c.ended(g, r.Outcome)
	}
	if r.State == model.Settled {
		return
	}
	if r.Reason == "" || len(r.Waits) == 0 {
		c.Fail(NoSilentWait, "%s is %s, and does not say why", r.Key, r.State)
	}
	for _, w := range r.Waits {
		if w.Subject == "" || w.For == "" || w.Since.IsZero() || len(w.Remedies) == 0 {
			c.Fail(NoSilentWait, "a wait of %s lacks a subject, a reason, a start or a remedy: %+v", r.Key, w)
		}
	}
	if r.State != model.Working || g.Halt != nil {
		return
	}
	for _, in := range c.store.Of(r.Key) {
		if in.Phase != model.Serving && in.Phase != model.Stopped && in.Phase != model.Cleaning {
			c.underWay(in, r.Waits)
		}
	}
}

// usable checks that a cluster which is called settled could serve a new client when it was observed,
// and had no member without a record.
func (c *Checker) usable(g *model.Group, observed time.Time) {
	if !g.Spec.Flavored() || g.Spec.Size == 0 {
		return
	}
	for _, in := range c.store.Of(g.Key) {
		if n := c.w.Node(in.ID); n != nil && in.Phase == model.Serving {
			c.secured(g, n)
		}
	}
	cluster := c.w.ClusterOf(g)
	if !cluster.Alarm.IsZero() && cluster.Alarm.Before(observed) {
		c.Fail(StatusIsTrue, "%s is called settled, and its cluster refuses writes", g.Key)
	}
	for _, n := range cluster.Nodes {
		if n.Group == "" && n.Admitted.Before(observed) {
			c.Fail(StatusIsTrue, "%s is called settled, and its cluster has a member %s that was added by hand", g.Key, n.Name)
		}
	}
}

// ended checks that a change is not called over while ebb is still at it.
func (c *Checker) ended(g *model.Group, outcome model.ChangeState) {
	inStack := func(is func(*model.Group) bool) bool {
		for key, other := range c.store.Groups {
			if key.Stack() == g.Key.Stack() && is(other) {
				return true
			}
		}
		return false
	}
	moves := func(in *model.Instance) bool {
		return in.Phase != model.Serving && in.Phase != model.Stopped && in.Phase != model.Cleaning
	}
	switch {
	case outcome == model.ChangeDone && !g.Stopped && slices.ContainsFunc(c.store.Of(g.Key), moves),
		outcome == model.ChangeDone && g.Rollout.RolledBack != "",
		outcome == model.ChangeHalted && !inStack(func(g *model.Group) bool { return g.Halt != nil }),
		outcome == model.ChangePaused && !inStack(func(g *model.Group) bool { return g.Paused != "" || g.Stopped || len(g.DependsOn()) > 0 }):
		c.Fail(NoSilentWait, "a change to %s is called %s, and it is not", g.Key, outcome)
	}
}

// underWay checks that the step of an instance has a deadline, or waits for a person or another group.
func (c *Checker) underWay(in *model.Instance, waits []model.Wait) {
	var open *model.Wait
	for i, w := range waits {
		switch {
		case w.Subject != in.Name || w.Kind == model.WaitCleanup:
		case !w.Deadline.IsZero() || w.On != "" || w.Kind == model.WaitPerson || w.Kind == model.WaitOutside:
			return
		case w.Since.Equal(in.StepAt):
			open = &waits[i]
		}
	}
	if open != nil {
		c.Fail(NoSilentWait, "%s waits for %s, and has no deadline", open.Subject, open.For)
	}
}

// Settled checks that a group which is called settled, in a world that has stopped changing, is so.
func (c *Checker) Settled(key model.GroupKey) {
	g, instances := c.store.Groups[key], c.store.Of(key)
	if len(instances) != g.Spec.Size {
		c.Fail(ItFinishes, "%s is called settled with %d of %d instances", key, len(instances), g.Spec.Size)
	}
	for _, in := range instances {
		n := c.w.Node(in.ID)
		switch {
		case in.Phase != model.Serving || in.Revision != g.Spec.Revision:
			c.Fail(ItFinishes, "%s is called settled, and %s is %s at revision %s", key, in.Name, in.Phase, in.Revision)
		case g.Spec.Traits.Inert:
		case n == nil || !n.Healthy() || n.Revision != g.Spec.Revision:
			c.Fail(ItFinishes, "%s is called settled, and %s does not really serve revision %s", key, in.Name, g.Spec.Revision)
		case n.Supervisable && n.Supervised != g.Spec.WantsSupervision():
			c.Fail(RunsWithoutEbb, "%s is called settled, and the supervisor of %s is not as the spec says", key, in.Name)
		case n.Drained && g.Spec.Does(model.OpUndrain):
			c.Fail(ItFinishes, "%s is called settled, and %s is left half-drained", key, in.Name)
		case n.Announced && g.Spec.Does(model.OpAfterStart):
			c.Fail(ItFinishes, "%s is called settled, and afterStart has not followed the beforeStop of %s", key, in.Name)
		case g.Spec.HasFiles():
			c.linked(g, n)
		}
	}
}

// linked checks that a node's files name just those instances of the groups it needs that serve.
func (c *Checker) linked(g *model.Group, n *world.Node) {
	for _, name := range g.Spec.Needs {
		for _, peer := range c.store.Of(g.Key.Sibling(name)) {
			if slices.Contains(n.Links, peer.ID) != (peer.Phase == model.Serving) {
				c.Fail(ItFinishes, "%s is called settled, and the files of %s are out of date about %s", g.Key, n.Name, peer.Name)
			}
		}
	}
}

// Accounted checks that all which ebb has made and which still exists is recorded, released, or
// reported as a possible leak.
func (c *Checker) Accounted() {
	for _, n := range c.w.Nodes {
		if n.Exists && !n.Traits.Inert && c.known[n.ID] && !c.let[n.ID] && !c.reported(n) {
			if in := c.store.Instances[n.ID]; in == nil || in.Phase == model.Cleaning {
				c.Fail(RecordThenAct, "%s/%s has leaked: it exists, and ebb has forgotten it without a word", n.Group, n.Name)
			}
		}
	}
	for _, d := range c.w.Disks {
		n := d.Owner
		if d.Exists && c.store.Volumes[d.ID] == nil && !n.Traits.Inert && c.known[n.ID] && !c.let[d.ID] && !c.named(d.ID) && !c.reported(n) {
			c.Fail(RecordThenAct, "volume %s of %s/%s has leaked", d.Name, n.Group, n.Name)
		}
	}
}

// reported reports whether an event names the node, or a host beneath it, as possibly left behind,
// or whether it will go with its host.
func (c *Checker) reported(n *world.Node) bool {
	return c.named(n.ID) || n.Host != nil && (c.reported(n.Host) || c.going(n.Host))
}

// Quiet checks a step of a controller all of whose groups have settled. Only volumes may expire.
func (c *Checker) Quiet(w *model.Writes, calls []*model.Call) {
	if n := w.Groups.Len() + w.Instances.Len() + w.Actions.Len() + w.Changes.Len(); n > 0 || len(w.Events) > 0 && w.Volumes.Len() == 0 {
		c.Fail(QuietAtRest, "all groups are settled, and ebb writes to its store")
	}
	for _, call := range calls {
		if call.Op != model.OpObserve && call.Op != model.OpDeleteVolume {
			c.Fail(QuietAtRest, "all groups are settled, and ebb calls %s for %s", call.Op, call.Scene.Group.Key)
		}
	}
}

// going reports whether a host will be destroyed, whatever a user says short of releasing it.
func (c *Checker) going(host *world.Node) bool {
	in := c.store.Instances[host.ID]
	return c.let[host.ID] || in != nil && (c.pasts[in.ID].givenUp || in.Phase.Life() != model.Alive || c.store.Groups[in.Group].Life != model.Alive)
}

// named reports whether a warning has the ID in it.
func (c *Checker) named(id string) bool {
	return slices.ContainsFunc(c.store.Events, func(e model.Event) bool { return e.Kind == model.EventWarning && strings.Contains(e.Text, id) })
}
