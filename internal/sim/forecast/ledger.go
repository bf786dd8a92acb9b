package forecast

import (
	"maps"
	"slices"
	"strings"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/world"
)

// ledger notes what a fork does.
type ledger struct {
	fork     *engine.Engine
	warnings []string
	accounts map[model.GroupKey]*account
	entries  []entry
	// latest holds the position of each instance's latest entry, counted from 1.
	latest map[string]int
	// doomed holds the volumes whose deletion needs no step of its own any more.
	doomed map[string]bool
	// later says that the steps which waited for a window have been let go.
	later bool
}

// account is one group's part of a ledger.
type account struct {
	Group
	g               *plan.Group
	alive, existing int
	// before holds the instances as they were at the start, and ailing those that did not count.
	before map[string]*model.Instance
	ailing map[string]bool
	// first is its record at the start.
	first *model.Group
	// agreed is what would bind it, if the request does, and stored what did until now.
	agreed, stored *model.Agreement
	// removed holds the numbers of the instances that are removed. unsure counts those that the fake
	// world takes for healthy, and that are not known to be.
	removed []int
	unsure  int
	// stop is the wait at which it has halted, and stopped the instances that were then to go. Guests
	// among them no longer have to once the halt has taken their host back into service.
	stop    model.Wait
	stopped []*model.Instance
	// stage is the last stage of a rotation that has an entry.
	stage model.Stage
	// shown says that the request names the group or has an effect on it.
	shown bool
	// moved says that one of its instances has changed its phase.
	moved bool
}

func newLedger(f *Forecast, fork *engine.Engine, w *world.World) *ledger {
	l := &ledger{fork: fork, accounts: map[model.GroupKey]*account{}, latest: map[string]int{}, doomed: map[string]bool{}}
	for _, g := range fork.Groups() {
		a := &account{g: g, first: g.Group, before: make(map[string]*model.Instance, len(g.Instances)), ailing: map[string]bool{}}
		for _, in := range g.Instances {
			a.before[in.ID] = in
			if n := w.Node(in.ID); in.Phase == model.Serving && n != nil && !n.Healthy() {
				a.ailing[in.ID] = true
			} else if in.Phase == model.Serving {
				a.alive++
				if !g.Group.Unobservable() && g.Facts.Of(in.ID).Health != facts.Healthy {
					a.unsure++
				}
			}
			if !in.Phase.Departed() {
				a.existing++
			}
		}
		a.Group = Group{Key: g.Group.Key, FewestAlive: a.alive, MostExisting: a.existing}
		l.accounts[a.Key] = a
	}
	for _, ge := range f.ed.Groups {
		l.accounts[ge.After.Key].shown = true
	}
	for _, key := range f.scope {
		a := l.accounts[key]
		a.agreed, a.stored = &model.Agreement{}, f.stored[key]
		if open := a.g.Group.Agreed; open != nil {
			*a.agreed = *open
		}
		a.agreed.Numbered = a.g.Group.Numbered
		l.noteStage(a, a.g.Group)
	}
	// What is being deleted already is not the request's doing.
	for _, v := range fork.Volumes().Loose() {
		l.doomed[v.ID] = v.State == model.Deleting
	}
	return l
}

func (l *ledger) note(batch *engine.Batch) {
	for _, move := range batch.Moves {
		a := l.accounts[move.Instance.Group]
		a.count(move)
		l.describe(a, move)
	}
	for _, in := range batch.Writes.Instances.Put {
		a := l.accounts[in.Group]
		if was := a.before[in.ID]; was != nil && was.Phase == model.Restarting && was.Revision != in.Revision && l.latest[in.ID] == 0 {
			l.add(restart(entry{group: a.Key, instance: in.Name}, a.g.Group, was, model.ForUpdate)) // it changes no phase for that
			l.latest[in.ID] = len(l.entries)
		}
	}
	for _, call := range batch.Calls {
		if in := call.Instance; call.Op == model.OpMaintain {
			l.add(maintenance(entry{group: in.Group, instance: in.Name}, in.Maintenance))
		}
		l.noteData(call)
	}
	for _, g := range batch.Writes.Groups.Put {
		a := l.accounts[g.Key]
		if l.noteStage(a, g); g.Halt != nil && g.Halt != a.first.Halt && a.stop.For == "" {
			a.stop, a.stopped, a.Later = l.fork.Waits(a.g)[0], slices.Collect(l.fork.Remaining(a.g).Remove), l.later
		}
	}
	for _, v := range batch.Writes.Volumes.Put {
		if expired := !v.Until.IsZero() && !v.Since.Before(v.Until); v.State == model.Deleting && !expired && !l.doomed[v.ID] {
			l.doomed[v.ID] = true
			l.add(entry{group: v.Group, instance: v.Owner, do: "deleteVolume", grave: true, verb: "delete volume " + v.Name + " of"})
		}
	}
	for _, v := range batch.Writes.Volumes.Drop {
		if v.State == model.Retained && v.Host != nil && !l.doomed[v.ID] {
			if at := l.latest[v.Instance]; at > 0 {
				l.entries[at-1].data = "" // it is not kept after all
			}
			l.add(entry{group: v.Group, instance: v.Owner, do: "deleteVolume", grave: true, verb: "lose volume " + v.Name + " of", rest: ", which goes with its host"})
		}
	}
}

func (a *account) count(move model.Move) {
	id := move.Instance.ID
	switch {
	case move.From == model.Serving && !a.ailing[id]:
		a.alive--
	case move.To == model.Serving:
		a.alive++
		delete(a.ailing, id)
	case move.To == model.Creating:
		a.existing++
	case move.To == model.Settling:
		a.existing--
	}
	a.FewestAlive, a.MostExisting = min(a.FewestAlive, a.alive), max(a.MostExisting, a.existing)
	if move.To == model.Draining && move.Reason == model.ForShrink && move.From == model.Serving && a.before[id] != nil && !move.Instance.Forced {
		a.Leavers = append(a.Leavers, id)
	}
	a.shown, a.moved = true, true
}

// hostsMove reports whether a group beneath this one takes a step.
func (l *ledger) hostsMove(a *account) bool {
	for hosts := a.g.Hosts(); hosts != nil; hosts = hosts.Hosts() {
		if l.accounts[hosts.Group.Key].moved {
			return true
		}
	}
	return false
}

// ended reports whether every group has come to an end.
func (l *ledger) ended() bool {
	for _, a := range l.accounts {
		if a.g.Status.Outcome == "" {
			return false
		}
	}
	return true
}

func (l *ledger) outlook(truncated bool) Outlook {
	out := Outlook{Groups: []Group{}, Truncated: truncated, Agreed: map[model.GroupKey]*model.Agreement{}, taken: len(l.entries)}
	keys := slices.Sorted(maps.Keys(l.accounts))
	l.addRemaining(keys)
	for _, key := range keys {
		a := l.accounts[key]
		if a.conclude(); a.first.Rollout.InWindow != nil && l.hostsMove(a) {
			// The windows decide whose steps come first, so only the group's limits can be promised.
			spec := *a.first.Spec
			spec.Size = a.first.LeastSize()
			a.FewestAlive = min(a.FewestAlive, spec.Floor(false))
		}
		if out.stuck = out.stuck || a.Blocked != ""; a.shown {
			out.Groups = append(out.Groups, a.Group)
		}
		if a.agreed != nil && len(a.before) > 0 {
			a.agreed.Remove, a.agreed.Floor = model.NumbersOf(a.removed...), a.FewestAlive
			out.Agreed[key] = a.agreed
		}
	}
	out.Steps, out.Warnings = fold(l.entries), l.warnings
	return out
}

// conclude says how the group has ended.
func (a *account) conclude() {
	status := a.g.Status
	if a.End, a.Reason = status.Outcome, status.Reason; a.End == "" {
		a.End, a.Reason = model.ChangeRunning, ""
	}
	if a.unsure > 0 {
		a.FewestAlive = max(a.FewestAlive-a.unsure, min(a.FewestAlive, a.floor()))
	}
	if len(status.Waits) > 0 && status.Waits[0].Kind == model.WaitConsent {
		a.Blocked, a.shown = model.WaitConsent, true
	}
	w := a.stop
	if w.For == "" {
		return
	}
	a.End, a.Blocked, a.shown = model.ChangeHalted, w.Kind, true
	if a.Reason = w.Subject + " " + w.For; !w.Deadline.IsZero() {
		a.Reason = w.Subject + " would wait for " + w.For
	}
	a.Reason = strings.TrimSuffix(a.Reason+": "+w.Detail, ": ")
	// The answers to a halt make no sense where there has been none.
	a.Remedies = slices.DeleteFunc(slices.Clone(w.Remedies), func(r model.Remedy) bool {
		return len(r.Command) > 1 && (r.Command[1] == "rollback" || r.Command[1] == "resume" || r.Command[1] == "destroy" && len(r.Command) == 3)
	})
}

// floor returns the fewest that the group's limits let any step leave.
func (a *account) floor() int {
	if a.g.Group.Size() == 0 {
		return 0
	}
	return a.g.Group.Spec.Floor(false)
}
