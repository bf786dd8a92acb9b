package forecast

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// foldAbove is the number of alike steps in a group that are still listed one by one.
const foldAbove = 12

// entry is a step before folding. Its text is the verb, whom it concerns, the rest and the data.
type entry struct {
	group          model.GroupKey
	instance       string
	do, verb, rest string
	// place says where a new instance is made. Steps that differ only in that are alike.
	place string
	// data says what becomes of its volumes.
	data string
	// grave, blocked and agreed are as in Step.
	grave, blocked, agreed bool
	// more is how many instances it stands for, if it is an estimate.
	more int
}

func (l *ledger) add(e entry) { l.entries = append(l.entries, e) }

// addAlike is add for an entry that is not looked up again. One that would be folded with those before it is only counted.
func (l *ledger) addAlike(e entry) {
	kind, last := e.kind(), l.entries[max(0, len(l.entries)-foldAbove):]
	if len(last) == foldAbove && !slices.ContainsFunc(last, func(other entry) bool { return other.kind() != kind }) {
		last[foldAbove-1].more = max(1, last[foldAbove-1].more) + 1
	} else {
		l.add(e)
	}
}

// kind is the same for entries that are alike.
func (e entry) kind() entry {
	e.instance, e.place, e.more = "", "", 0
	return e
}

func (l *ledger) describe(a *account, move model.Move) {
	in, g := move.Instance, a.g.Group
	e := entry{group: a.Key, instance: in.Name}
	switch {
	case move.To == model.Creating:
		e.do, e.verb, e.place = "create", "create", placeOf(a.g, in)
		if len(g.Older) > 0 {
			e.rest = " at revision " + in.Revision
		}
		if in.Bootstrap && g.Spec.Flavored() {
			e.rest += ", which founds the cluster"
		}
		if g.Loading() && g.Spec.Seeds() && (in.Bootstrap || !g.Spec.Joins()) {
			e.rest += ", with the data of " + g.Source.Describe()
		}
		if in.Bootstrap {
			l.warnOfFounding(g, in.Number)
		}
	case move.Reason == model.ForMaintain && move.To == model.Stopped:
		e = maintenance(e, nil)
	case move.Reason == model.ForMaintain && move.To == model.Restarting && move.From == model.Stopped:
		e.do, e.verb, e.rest = "maintain", "take", " out of maintenance"
	case move.Reason == model.ForMaintain && move.To == model.Restarting:
		return // its guests stop first
	case move.To == model.Restarting && move.From == model.Stopped:
		if e.do, e.verb = "start", "start"; move.Reason == model.ForUpdate {
			e.rest = " at revision " + g.Spec.Revision
		}
		if move.Reason == model.ForUpdate && g.Size() > 1 {
			l.warn("the stopped members of %s start together at revision %s, and none has proved healthy on it. To update them in turn: roll back, start, and apply again.", a.Key, g.Spec.Revision)
		}
	case move.To == model.Restarting && move.Reason == model.ForRestart && a.g.MaintainedHost(in) != nil, move.To == model.Restarting && move.Reason == model.ForStop:
		e.do, e.verb = "stop", "stop"
	case move.To == model.Restarting:
		if before := a.before[in.ID]; move.From == model.Restarting && before != nil && before.Checkpoint != nil {
			l.warn("%s has not been verified since its last start, so ebb does not save its data again: it keeps only what it writes to disk itself.", in.Path())
		}
		e = restart(e, g, a.before[in.ID], move.Reason)
	case move.From == model.Draining && move.To == model.Serving:
		e.do, e.verb, e.rest = "undrain", "take", " back into service"
	case move.To == model.Leaving:
		e = l.removal(a, e, in)
	case move.To == model.Cleaning && l.latest[in.ID] == 0:
		e.do, e.verb, e.data = "remove", "finish removing", dataFate(g, in)
	default:
		return
	}
	if move.To != model.Creating && e.do != "undrain" && a.agreed != nil && a.agreed.Failing.Has(in.Number) && a.ailing[in.ID] && a.before[in.ID].Phase == model.Serving {
		e.rest += ", which is failing already"
	}
	if move.To == model.Leaving && (in.DestroyData || g.DestroyData || in.Reached < model.Served) {
		for _, attached := range in.Volumes {
			l.doomed[attached.ID] = true
		}
	}
	l.add(e)
	l.latest[in.ID] = len(l.entries)
}

// noteStage adds the stage of a rotation that the group has just begun.
func (l *ledger) noteStage(a *account, g *model.Group) {
	r := g.Credentials.Rotation
	if r.Stage == a.stage || r.What == "" {
		return
	}
	what := string(r.What)
	text := map[model.Stage]string{
		model.AcceptBoth: "have the members accept the new " + what,
		model.HandOut:    "hand the new " + what + " to linked groups and to `ebb connect`",
		model.UseNew:     "have the members use the new " + what,
		model.DropOld:    "have the members refuse the old " + what,
	}[r.Stage]
	if r.Stage == model.HandOut && r.Overlap > 0 {
		text += ", and wait " + r.Overlap.String()
	}
	a.stage = r.Stage
	l.add(entry{group: a.Key, do: "rotate", verb: text})
}

// noteData adds a snapshot that a step waits for, or the loading of one. Each is shown once.
func (l *ledger) noteData(call *model.Call) {
	if call.Op != model.OpSnapshot && call.Op != model.OpFill {
		return
	}
	g := call.Scene.Group
	e := entry{group: g.Key, do: "snapshot", verb: "take a snapshot"}
	if call.Op == model.OpFill {
		e.do, e.verb = "load", "load the keys of "+g.Source.Describe()
	} else if due := g.Snapshots.Due; due != model.BeforeChange && due != model.BeforeRestore {
		return
	}
	if !slices.Contains(l.entries, e) {
		l.add(e)
	}
}

// placeOf names the host or the machine of a new instance.
func placeOf(g *plan.Group, in *model.Instance) string {
	if host, _ := g.HostOf(in); host != nil {
		return " on " + host.Name
	}
	if g.Group.Spec.Traits.Borrowed {
		return " at " + in.Address
	}
	return ""
}

func maintenance(e entry, order *model.Maintenance) entry {
	if e.do, e.verb, e.rest = "maintain", "take", " into maintenance"; order != nil {
		e.verb, e.rest = "run the command on", ""
	}
	return e
}

// warnOfFounding warns if the instance of that number founds a cluster where there has been one.
func (l *ledger) warnOfFounding(g *model.Group, number int) {
	if g.Spec.SharesData() && g.Source == nil && (g.Good != nil && number > 1 || len(l.fork.Volumes().OfGroup(g.Key)) > 0) {
		l.warn("%s gets a new, EMPTY cluster: the data of its earlier one is not loaded. `ebb volumes %[1]s` lists what is retained of that.", g.Key)
	}
}

func restart(e entry, g *model.Group, in *model.Instance, reason model.Reason) entry {
	e.do, e.verb, e.rest = "restart", "restart", " in place"
	if reason != model.ForUpdate {
		return e
	}
	e.rest += " at revision " + g.Spec.Revision
	if in == nil {
		return e
	}
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		if _, kept := g.Spec.Volumes[name]; !kept {
			e.rest += "; volume " + name + " is detached and " + keeping(g.Spec)
			e.grave = true
		}
	}
	return e
}

func (l *ledger) removal(a *account, e entry, in *model.Instance) entry {
	g := a.g.Group
	if before := a.before[in.ID]; before != nil {
		a.removed, a.Removed = append(a.removed, in.Number), append(a.Removed, in.ID)
		if before.AwaitsItsData() && in.Mode != model.Teardown {
			l.warn("%s has not shown that it came back from its restart with its data. It cannot hand over what it lacks, and the cluster LOSES that unless another member has a copy.", in.Path())
		}
	}
	if in.Mode == model.Teardown && in.Reached == model.Served && g.Life == model.Alive && g.Spec.SharesData() && g.Source == nil {
		l.warn("this ENDS the cluster of %s: no member is left to hold its data, and growing it again founds an empty one.", a.Key)
	}
	e.do, e.grave = "remove", in.Reached == model.Served
	end := "destroy"
	if g.SiteOf(in).Traits.Borrowed {
		end = "give back"
	}
	var verbs []string
	if g.Spec.Takes(model.OpDrain, in) && !in.Forced {
		verbs = append(verbs, "drain")
	}
	if g.Spec.Takes(model.OpLeave, in) {
		verbs = append(verbs, "remove from the cluster")
	}
	if e.verb = end; len(verbs) > 0 {
		e.verb = strings.Join(verbs, ", ") + " and " + end
	}
	if in.Forced {
		e.rest = " by force"
	}
	if l.fork.HoldsVoter(in.ID) {
		e.rest += ", after taking its controller out of ebb's store"
	}
	e.data = dataFate(g, in)
	return e
}

func dataFate(g *model.Group, in *model.Instance) string {
	if len(in.Volumes) == 0 {
		return ""
	}
	subject := "; volume "
	verb := " is "
	if len(in.Volumes) > 1 {
		subject, verb = "; volumes ", " are "
	}
	subject += strings.Join(slices.Sorted(maps.Keys(in.Volumes)), ", ") + verb
	switch {
	case in.DestroyData || g.DestroyData:
		return subject + "deleted"
	case in.Forced, g.Source != nil && in.Mode == model.Teardown, in.Phase.Life() == model.Dead && in.Proof == "":
		return subject + "kept until purged"
	}
	return subject + keeping(g.Spec)
}

func keeping(spec *model.GroupSpec) string {
	switch spec.Removal.KeepData {
	case 0:
		return "deleted once the group has settled"
	case model.Forever:
		return "kept until purged"
	}
	return "kept for " + spec.Removal.KeepData.String()
}

// addRemaining adds the work that the fork has not done, because it was blocked or cut short. Agreeing
// to a request is agreeing to that too, so no step that cannot be undone goes unmentioned.
func (l *ledger) addRemaining(keys []model.GroupKey) {
	left := map[string]bool{}
	for _, key := range keys {
		a := l.accounts[key]
		cut := a.g.Status.Outcome == ""
		if l.fork.Group(key) == nil || a.agreed == nil && !cut || a.g.Status.State == model.Settled {
			continue
		}
		work, g := l.fork.Remaining(a.g), a.g.Group
		if work.Create > 0 {
			l.add(entry{group: key, do: "create", verb: "create", more: work.Create, blocked: !cut})
			a.MostExisting = max(a.MostExisting, min(a.existing+work.Create, g.Size()+g.Spec.MaxGrowth()))
		}
		if work.Founds {
			l.warnOfFounding(g, g.Numbered+1)
		}
		restarts := false
		for in := range work.Restart {
			e := entry{group: key, instance: in.Name, do: "stop", verb: "stop", blocked: !cut}
			if in.Reason == model.ForMaintain {
				e = maintenance(e, in.Maintenance)
			} else if in.Reason != model.ForStop {
				e = restart(e, g, in, in.Reason)
			}
			l.addAlike(e)
			if restarts = true; in.Reason == model.ForStop && g.Stopped {
				a.FewestAlive = 0
			}
			a.FewestAlive, a.shown = min(a.FewestAlive, a.floor()), true
		}
		if restarts {
			l.stopGuests(a.g)
		}
		for in := range work.Remove {
			l.addRemoval(a, in, !cut, left)
		}
		for _, in := range a.stopped {
			if in.Host != "" && a.before[in.ID] != nil && !slices.Contains(a.removed, in.Number) {
				l.addRemoval(a, in, !cut, left)
			}
		}
	}
}

// stopGuests allows for the guests, at any depth, that stop with a restart that is left to do.
func (l *ledger) stopGuests(hosts *plan.Group) {
	for _, guests := range hosts.Dependants {
		if a := l.accounts[guests.Group.Key]; guests.RunsOn(hosts) {
			a.FewestAlive, a.shown = min(a.FewestAlive, a.floor()), true
			l.stopGuests(guests)
		}
	}
}

// addRemoval adds a removal that is left to do, after those of the instance's guests.
func (l *ledger) addRemoval(a *account, in *model.Instance, blocked bool, added map[string]bool) {
	if added[in.ID] {
		return
	}
	added[in.ID] = true
	for _, guests := range a.g.Dependants {
		for _, guest := range guests.Instances {
			if guest.Host == in.ID && guest.Phase.Life() == model.Alive {
				l.addRemoval(l.accounts[guests.Group.Key], guest, blocked, added)
			}
		}
	}
	e := l.removal(a, entry{group: a.Key, instance: in.Name, blocked: blocked}, in)
	e.agreed = blocked && a.stored != nil && a.stored.Remove.Has(in.Number)
	if held := len(l.fork.Volumes().OnHost(in.ID)); (held > 0 || len(a.g.Dependants) > 0 && a.g.Group.Spec.SSH != nil) && !a.g.Group.SiteOf(in).Traits.Borrowed {
		e.rest += ", with the volumes that are retained on it"
	}
	l.addAlike(e)
	a.FewestAlive, a.shown = min(a.FewestAlive, a.floor()), true
}

func (l *ledger) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(l.warnings, text) {
		l.warnings = append(l.warnings, text)
	}
}

// fold turns entries into steps. Many of one kind become one step, where the first of them was.
func fold(entries []entry) []Step {
	counts, estimated := map[entry]int{}, map[entry]bool{}
	for _, e := range entries {
		counts[e.kind()] += max(1, e.more)
		estimated[e.kind()] = estimated[e.kind()] || e.more > 0
	}
	steps := []Step{}
	for _, e := range entries {
		kind := e.kind()
		step := Step{Group: e.group, Count: 1, Do: e.do, Grave: e.grave, Blocked: e.blocked, Agreed: e.agreed}
		switch n := counts[kind]; {
		case n == 0:
			continue
		case n > foldAbove || estimated[kind]:
			step.Count, step.Text, counts[kind] = n, e.verb+" "+model.Count(n, "instance")+e.rest+e.data, 0
		case e.instance == "":
			step.Text = e.verb
		default:
			step.Instance, step.Text = e.instance, e.verb+" "+e.instance+e.place+e.rest+e.data
		}
		steps = append(steps, step)
	}
	return steps
}
