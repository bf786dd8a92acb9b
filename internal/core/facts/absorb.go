package facts

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/model"
)

// absorb takes in an observation of the whole group. It vouches only for instances that existed when it began.
func (f *Group) absorb(call *model.Call, obs *model.Observation, now time.Time) {
	g := call.Scene.Group
	f.late = false
	if took := now.Sub(call.Began); obs.ListErr == "" {
		f.late, f.took, f.covered = took > 2*max(f.took, RecentFor), took, len(call.Scene.Instances)
		f.stale = f.stale || f.late
	}
	f.Began, f.Ended, f.Err, f.doubted = call.Began, now, obs.ListErr, false
	if f.listWarning = ""; g.Spec.WantsSupervision() {
		for _, l := range obs.Listed {
			f.listWarning = cmp.Or(f.listWarning, l.Supervision.Warning)
		}
	}
	f.absorbView(call, obs)
	unrecorded := f.absorbEach(call, obs, now)
	whole, serving := f.View.Settled && f.View.Available, 0
	for _, in := range call.Scene.Instances {
		if fact := f.seen[in.ID]; in.Phase == model.Serving && fact != nil {
			serving, whole = serving+1, whole && fact.Health == Healthy
		}
	}
	switch {
	case !whole || serving == 0 && g.LeastSize() > 0 && g.Spec.HasView():
		f.WholeSince = time.Time{}
	case f.WholeSince.IsZero() && call.Began.After(f.notWhole):
		f.WholeSince = call.Began
	}
	f.Strays = nil
	for _, l := range obs.Listed {
		if _, stray := unrecorded[l.ID]; stray && model.IsID(l.ID) && obs.ListErr == "" {
			f.Strays = append(f.Strays, l)
		}
	}
}

// absorbView takes in the cluster's view, unless there is one from a later observation.
func (f *Group) absorbView(call *model.Call, obs *model.Observation) {
	spec, view := call.Scene.Group.Spec, obs.View
	switch {
	case !spec.HasView():
		view = model.ClusterView{Available: true, Settled: true}
	case obs.ViewErr != "":
		view = model.ClusterView{Available: !spec.Flavored(), Reason: obs.ViewErr}
	}
	if !view.Settled || !view.Available {
		f.breakWhole(call.Began)
	}
	if call.Began.Before(f.Viewed) {
		return
	}
	if view.Chore != f.View.Chore {
		f.ChoreSince = call.Began
	}
	if f.listWarning != "" {
		view.Warnings = append(slices.Clip(view.Warnings), f.listWarning)
	}
	f.View, f.Viewed, f.Leader = view, call.Began, ""
	for _, in := range call.Scene.Instances {
		if fact := f.seen[in.ID]; fact != nil && in.MayExist() {
			if fact.Member = obs.View.Members[in.ID]; fact.Member.Leader && f.Leader == "" {
				f.Leader = in.ID
			}
			fact.Version = cmp.Or(fact.Member.Version, fact.Version)
		}
	}
}

func (f *Group) breakWhole(at time.Time) {
	f.WholeSince, f.notWhole = time.Time{}, model.Latest(f.notWhole, at)
}

// absorbEach takes in what an observation says of its instances, and returns the rest of its listing.
func (f *Group) absorbEach(call *model.Call, obs *model.Observation, now time.Time) map[string]model.Listed {
	listed := make(map[string]model.Listed, len(obs.Listed))
	for _, l := range obs.Listed {
		listed[l.ID] = l
	}
	for _, in := range call.Observes() {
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
		if call.Began.After(f.hinted[in.ID]) {
			delete(f.hinted, in.ID)
		}
		// Of one that a later observation has overtaken, only the trouble that it saw is kept.
		told := fact
		if call.Began.Before(fact.At) {
			told = new(*fact)
		}
		told.absorb(call.Began, call.Scene.Group, in, l, obs)
		told.Ended, fact.LastSilent = now, model.Latest(fact.LastSilent, told.LastSilent)
		if in.Phase == model.Serving && told.Health != Healthy {
			f.breakWhole(call.Began)
		}
	}
	return listed
}

func (fact *Instance) absorb(at time.Time, g *model.Group, in *model.Instance, l model.Listed, obs *model.Observation) {
	spec, probe := g.SiteOf(in), obs.Probes[in.ID]
	if at.Sub(fact.At)-g.Spec.Poll.Std() > oldAfter {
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
	if l.Presence == model.Running && crashed == "" && at.Sub(fact.RevivedAt) >= StableAfter {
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
	if health != fact.Health || fact.Since.IsZero() || failing && !fact.Failing {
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
