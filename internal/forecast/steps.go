package forecast

import (
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/model"
)

// foldAbove is the number of alike steps in a group that are still listed one by one.
const foldAbove = 12

// entry is a step before folding. Its text is the verb, whom it concerns, the rest and the data.
type entry struct {
	group          model.GroupKey
	instance       string
	do, verb, rest string
	// data says what becomes of its volumes.
	data  string
	grave bool
	// more is how many instances it stands for, if it is an estimate.
	more int
}

func (l *ledger) add(e entry) { l.entries = append(l.entries, e) }

func (l *ledger) describe(a *account, move model.Move) {
	in, g := move.Instance, a.g.Group
	e := entry{group: a.Key, instance: in.Name}
	switch {
	case move.To == model.Creating:
		e.do, e.verb = "create", "create"
		if len(g.Older) > 0 {
			e.rest = " at revision " + in.Revision
		}
		if in.Bootstrap && g.Spec.Flavored() {
			e.rest += ", which founds the cluster"
		}
	case move.To == model.Restarting && move.From == model.Stopped:
		e.do, e.verb = "start", "start"
	case move.To == model.Restarting && move.Reason == model.ForStop:
		e.do, e.verb = "stop", "stop"
	case move.To == model.Restarting:
		e = restart(e, g, a.before[in.ID], move.Reason)
	case move.From == model.Draining && move.To == model.Serving:
		e.do, e.verb, e.rest = "undrain", "take", " back into service"
	case move.To == model.Leaving:
		e = removal(e, g, in)
	case move.To == model.Cleaning && l.latest[in.ID] == 0:
		e.do, e.verb, e.data = "remove", "finish removing", dataFate(g, in)
	default:
		return
	}
	if move.To == model.Leaving && (in.DestroyData || g.DestroyData || in.Reached < model.Served) {
		for _, attached := range in.Volumes {
			l.doomed[attached.ID] = true
		}
	}
	l.add(e)
	l.latest[in.ID] = len(l.entries)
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

func removal(e entry, g *model.Group, in *model.Instance) entry {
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
	case in.Forced:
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

// estimate adds what the records say is left to do in a group that was not run to its end, so that
// no grave step goes unmentioned.
func (l *ledger) estimate(a *account) {
	g := a.g.Group
	var kept, itchy int
	var going []*model.Instance
	for _, in := range a.g.Instances {
		outdated := in.Revision != g.Spec.Revision
		switch {
		case in.Phase.Life() != model.Alive:
		case kept == g.Size(), in.Phase == model.Draining && !in.Undo, in.Number <= g.ReplaceUpTo,
			in.Asked == model.ForShrink, in.Asked == model.ForReplace,
			outdated && (g.Spec.Strategy() == model.Replace || !g.SpecOf(in).SameSite(g.Spec)):
			going = append(going, in)
		default:
			if kept++; in.Phase == model.Serving && (outdated || in.RestartRound < g.RestartRound || g.Stopped) {
				itchy++
			}
		}
	}
	if n := g.Size() - kept; n > 0 {
		l.add(entry{group: a.Key, do: "create", verb: "create", more: n})
	}
	if itchy > 0 && g.Stopped {
		l.add(entry{group: a.Key, do: "stop", verb: "stop", more: itchy})
	} else if itchy > 0 {
		l.add(entry{group: a.Key, do: "restart", verb: "restart", rest: " in place", more: itchy})
	}
	if len(going) > 0 {
		in := *going[0]
		in.Whole, in.Forced = g.Size() == 0, g.Forced
		e := removal(entry{group: a.Key, more: len(going)}, g, &in)
		e.grave = true
		l.add(e)
	}
}

// fold turns entries into steps. Many of one kind become one step, where the first of them was.
func fold(entries []entry) []Step {
	kindOf := func(e entry) entry {
		e.instance, e.more = "", 0
		return e
	}
	counts, estimated := map[entry]int{}, map[entry]bool{}
	for _, e := range entries {
		counts[kindOf(e)] += max(1, e.more)
		estimated[kindOf(e)] = estimated[kindOf(e)] || e.more > 0
	}
	steps := []Step{}
	for _, e := range entries {
		kind := kindOf(e)
		step := Step{Group: e.group, Count: 1, Do: e.do, Grave: e.grave}
		switch n := counts[kind]; {
		case n == 0:
			continue
		case n > foldAbove || estimated[kind]:
			step.Count, step.Text, counts[kind] = n, e.verb+" "+model.Count(n, "instance")+e.rest+e.data, 0
		default:
			step.Instance, step.Text = e.instance, e.verb+" "+e.instance+e.rest+e.data
		}
		steps = append(steps, step)
	}
	return steps
}
