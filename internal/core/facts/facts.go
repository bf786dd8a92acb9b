// Package facts holds what a controller has found out since it started: what its observations show, and
// how its calls have gone. None of it is stored. The engine feeds it, and the planner reads it.
package facts

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// RecentFor is how long after its end an observation may justify taking an instance out.
	RecentFor = time.Second
	// FlapLimit is how many crashes make a unit unhealthy until it has stayed up for stableAfter.
	FlapLimit   = 3
	stableAfter = 10 * time.Second
	// oldAfter is how long an observation may be overdue before the last one counts as old.
	oldAfter = 10 * time.Second
	flapping = "it runs again, but keeps crashing: "
)

// Health is what the evidence says about an instance.
type Health int8

// The kinds of health. An Unknown instance neither counts as alive nor is free to be taken out.
const (
	Unknown Health = iota
	Healthy
	Unhealthy
)

// Group is what is known about one group.
type Group struct {
	// Began and Ended bound the last observation of the whole group, and Err is why its listing failed.
	Began, Ended time.Time
	Err          string
	// View is the cluster's own word. Without one, the group counts as available and settled.
	View model.ClusterView
	// Strays are listed instances that carry an ID of ebb's and have no record.
	Strays []model.Listed
	// Moved is when a record of the group last changed.
	Moved time.Time

	// Leader is the ID of the instance that led at the last observation.
	Leader string
	// WholeSince is when the group began to be healthy and replicated without a break.
	WholeSince time.Time
	// ChoreSince is when the view began to name its present chore.
	ChoreSince time.Time
	// Tries holds the attempts at the group's own calls, and Running counts all of its calls under way.
	Tries   Tries
	Running int

	seen map[string]*Instance
	// took is how long the last observation with a listing took.
	took time.Duration
	late bool
	// stale says that something has happened since the last observation began.
	stale bool
	// doubted says that it was stale when the observation under way began.
	doubted bool
}

// Instance is what is known about one instance.
type Instance struct {
	// At is when the observation began that the rest comes from.
	At       time.Time
	Presence model.Presence
	Units    []model.UnitState
	Health   Health
	// Since is when Health became what it is.
	Since time.Time
	// Detail says why it is not healthy.
	Detail string
	// Up says that it runs and answers, healthy or not. Dead says that its provider is sure that it
	// does not run.
	Up, Dead bool
	// Failing says that it is unhealthy by itself: not for want of quorum, and not by a probe that is
	// meant for another revision. Only then does taking it out cost nothing.
	Failing bool
	Member  model.MemberView
	// Ended is when that observation ended.
	Ended time.Time
	// SilentSince is when it stopped answering, and LastSilent the last time that it did not.
	SilentSince, LastSilent time.Time
	// Crashes counts the starts after a crash since it was last stable, and RevivedAt is the last of them.
	Crashes   int
	RevivedAt time.Time
	Tries     Tries
	// Supervisor is what may start it with no controller.
	Supervisor Supervisor

	missingSince time.Time
}

// New returns facts that know nothing yet.
func New() *Group { return &Group{seen: map[string]*Instance{}} }

// Of returns what is known about an instance.
func (f *Group) Of(id string) Instance {
	if fact := f.seen[id]; fact != nil {
		return *fact
	}
	return Instance{}
}

// Lookup is Of without the copy. It returns nil for an instance of which nothing is known.
func (f *Group) Lookup(id string) *Instance { return f.seen[id] }

// Stale reports whether something has happened since the last observation began.
func (f *Group) Stale() bool { return f.stale }

// Recent reports whether the last observation is fit to base a step on.
func (f *Group) Recent(now time.Time) bool {
	return !f.stale && !f.doubted && now.Sub(f.Ended) <= RecentFor
}

// Known returns a copy of the observations, without the calls.
func (f *Group) Known() *Group {
	known := &Group{Began: f.Began, Ended: f.Ended, Err: f.Err, View: f.View, Strays: f.Strays, Leader: f.Leader, seen: maps.Clone(f.seen)}
	for id, fact := range f.seen {
		copied := *fact
		copied.Tries, copied.Supervisor.switching = nil, false
		known.seen[id] = &copied
	}
	return known
}

// Old reports whether the last observation is too old to say how the group stands now.
func (f *Group) Old(spec *model.GroupSpec, now time.Time) bool {
	return !f.Ended.IsZero() && now.Sub(f.Ended)-spec.Poll.Std() > max(oldAfter, 3*f.took)
}

// Late reports whether the last observation took far longer than usual, as across a freeze of the controller.
func (f *Group) Late() bool { return f.late }

// Hint says that the group has changed, so that it is observed again at once.
func (f *Group) Hint() { f.stale = true }

// Forget drops what is known about an instance whose record is gone.
func (f *Group) Forget(id string) { delete(f.seen, id) }

func (f *Group) fact(id string) *Instance {
	fact := f.seen[id]
	if fact == nil {
		fact = &Instance{}
		f.seen[id] = fact
	}
	return fact
}

// absorb takes in an observation of the whole group. It vouches only for instances that existed when it began.
func (f *Group) absorb(call *model.Call, obs *model.Observation, now time.Time) {
	g := call.Scene.Group
	f.late = false
	if took := now.Sub(call.Began); obs.ListErr == "" {
		f.late, f.took = took > 2*max(f.took, RecentFor), took
		f.stale = f.stale || f.late
	}
	f.Began, f.Ended, f.Err, f.Leader, f.doubted = call.Began, now, obs.ListErr, "", false
	view := obs.View
	switch {
	case !g.Spec.HasView():
		view = model.ClusterView{Available: true, Settled: true}
	case obs.ViewErr != "":
		view = model.ClusterView{Available: !g.Spec.Flavored(), Reason: obs.ViewErr}
	}
	if view.Chore != f.View.Chore {
		f.ChoreSince = call.Began
	}
	if i := slices.IndexFunc(obs.Listed, func(l model.Listed) bool { return l.Supervision.Warning != "" }); i >= 0 && g.Spec.WantsSupervision() {
		view.Warnings = append(slices.Clip(view.Warnings), obs.Listed[i].Supervision.Warning)
	}
	f.View = view

	unrecorded := f.absorbEach(call, call.Scene.Instances, obs, now)
	whole, serving := view.Settled && view.Available, 0
	for _, in := range call.Scene.Instances {
		fact := f.seen[in.ID]
		if !in.MayExist() || fact == nil {
			continue
		}
		if fact.Member.Leader && f.Leader == "" {
			f.Leader = in.ID
		}
		if in.Phase == model.Serving {
			serving, whole = serving+1, whole && fact.Health == Healthy
		}
	}
	switch {
	case !whole || serving == 0 && g.Size() > 0 && g.Spec.HasView():
		f.WholeSince = time.Time{}
	case f.WholeSince.IsZero():
		f.WholeSince = call.Began
	}
	f.Strays = nil
	for _, l := range obs.Listed {
		if _, stray := unrecorded[l.ID]; stray && model.IsID(l.ID) && obs.ListErr == "" {
			f.Strays = append(f.Strays, l)
		}
	}
}

// absorbEach takes in what an observation says of some instances, and returns the rest of its listing.
func (f *Group) absorbEach(call *model.Call, instances []*model.Instance, obs *model.Observation, now time.Time) map[string]model.Listed {
	listed := make(map[string]model.Listed, len(obs.Listed))
	for _, l := range obs.Listed {
		listed[l.ID] = l
	}
	for _, in := range instances {
		l, found := listed[in.ID]
		delete(listed, in.ID)
		fact := f.seen[in.ID]
		switch {
		case !in.MayExist() || fact == nil:
			continue
		case obs.ListErr != "":
			l = model.Listed{Presence: model.Unreachable, Detail: obs.ListErr}
		case !found:
			l = model.Listed{Presence: model.Missing, Detail: "the provider does not list it"}
		}
		if call.Only == nil { // or it has no view
			fact.Member = obs.View.Members[in.ID]
		}
		fact.absorb(call.Began, call.Scene.Group, in, l, obs)
		if fact.Ended = now; in.Phase == model.Serving && fact.Health != Healthy {
			f.WholeSince = time.Time{}
		}
	}
	return listed
}

func (fact *Instance) absorb(at time.Time, g *model.Group, in *model.Instance, l model.Listed, obs *model.Observation) {
	spec, probe := g.SiteOf(in), obs.Probes[in.ID]
	if at.Sub(fact.Ended)-g.Spec.Poll.Std() > oldAfter {
		fact.Crashes = 0 // it may have been stable all the while that nobody looked
	}
	fact.At, fact.Presence, fact.Units = at, l.Presence, l.Units
	member, inView := obs.View.Members[in.ID]
	judged := spec.Flavored() && obs.ViewErr == "" && !member.Unknown
	if probe.PassesEarlier && in.Revision != g.Spec.Revision {
		probe = model.Probe{Verdict: model.Pass}
	}

	if l.Presence != model.Missing {
		fact.missingSince = time.Time{}
	} else if fact.missingSince.IsZero() {
		fact.missingSince = at
	}
	answers := probe.Verdict == model.Pass || probe.Verdict == model.Unready || probe.PassesEarlier || obs.ViewErr == "" && member.Up
	lost := l.Presence == model.Missing && !answers && missingForGood(spec, in, fact)
	fact.Dead = l.Presence == model.Off || l.Presence == model.Vanished || lost
	silent := fact.Dead || probe.Verdict == model.Silent && !probe.PassesEarlier || judged && !member.Up
	fact.Up = l.Presence == model.Running && !silent && probe.Verdict != model.Inconclusive && (judged || !spec.Flavored())
	if !silent {
		fact.SilentSince = time.Time{}
	} else if fact.LastSilent = at; fact.SilentSince.IsZero() {
		fact.SilentSince = at
	}
	if fact.Supervisor.absorb(at, l) {
		fact.Crashes, fact.RevivedAt = fact.Crashes+1, at
	}
	crashed := crashedUnit(l.Units)
	if l.Presence == model.Running && crashed == "" && at.Sub(fact.RevivedAt) >= stableAfter {
		fact.Crashes = 0
	}

	// A member that answers is to blame only while its cluster works.
	health, detail, itself := Unhealthy, "", !spec.Flavored() || judged && !member.Dependent && (obs.View.Available || inView && !member.Up)
	switch {
	case fact.Dead || l.Presence == model.Starting:
		detail, itself = cmp.Or(l.Detail, "it is "+string(l.Presence)), true
		if try := fact.Tries.Find(model.OpRevive, ""); fact.Dead && try != nil && try.Failures > 0 && !try.Done() {
			detail = "it cannot be started: " + try.Result.Message
		}
	case crashed != "":
		detail, itself = cmp.Or(l.Detail, "unit "+crashed+" does not run"), true
	case probe.Verdict == model.Unready || probe.Verdict == model.Silent:
		detail, itself = probe.Detail, itself && !probe.PassesEarlier
	case judged && !inView:
		detail = cmp.Or(obs.View.Reason, "the cluster does not know it")
	case judged && !member.Healthy:
		detail = cmp.Or(member.Detail, "the cluster calls it unhealthy")
	case l.Presence != model.Running:
		health, detail = Unknown, l.Detail
	case probe.Verdict == model.Inconclusive:
		health, detail = Unknown, probe.Detail
	case spec.Flavored() && !judged:
		health, detail = Unknown, cmp.Or(obs.ViewErr, member.Detail)
	case fact.Crashes >= FlapLimit:
		detail, itself = flapping+cmp.Or(strings.TrimPrefix(fact.Detail, flapping), "its supervisor starts it each time"), true
	default:
		health = Healthy
	}
	failing := health == Unhealthy && itself
	if health != fact.Health || failing && !fact.Failing {
		fact.Since = at
		if lost {
			fact.Since = fact.missingSince
		}
	}
	fact.Health, fact.Detail, fact.Failing = health, detail, failing
}

// missingForGood reports whether an instance has been left out of listings for long enough to
// count as lost. A listing may lag behind a create, and may be short for a while.
func missingForGood(spec *model.GroupSpec, in *model.Instance, fact *Instance) bool {
	if spec.Traits.Exact {
		return true
	}
	if !in.Listed && fact.At.Sub(model.Latest(in.MadeAt, in.Doubt, in.Since)) < spec.ListLag.Std() {
		return false
	}
	return fact.At.After(fact.missingSince) && fact.At.Sub(fact.missingSince) >= min(spec.ListLag, spec.Repair.After).Std()
}

func crashedUnit(units []model.UnitState) string {
	for _, u := range units {
		if u.State == model.Off {
			return u.Name
		}
	}
	return ""
}

// Present reports whether the provider has listed the instance as existing.
func (fact *Instance) Present() bool {
	return fact.Presence == model.Running || fact.Presence == model.Starting || fact.Presence == model.Off
}

// StrayOn returns an instance without a record that may have the volume. It is sure of that only if
// the provider keeps manifests.
func (f *Group) StrayOn(v *model.Volume) (stray *model.Listed, sure bool) {
	for i, l := range f.Strays {
		m, err := model.ParseManifest(l.Manifest)
		if err != nil && stray == nil {
			stray = &f.Strays[i]
		}
		for _, attached := range m.Volumes {
			if attached.ID == v.ID {
				return &f.Strays[i], true
			}
		}
	}
	return stray, false
}
