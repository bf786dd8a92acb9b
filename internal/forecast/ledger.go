package forecast

import (
	"maps"
	"slices"

	"example.com/ebb/internal/engine"
	"example.com/ebb/internal/model"
	"example.com/ebb/internal/plan"
	"example.com/ebb/internal/sim/world"
)

// ledger notes what a fork does.
type ledger struct {
	fork     *engine.Engine
	accounts map[model.GroupKey]*account
	entries  []entry
	// latest holds the position of each instance's latest entry, counted from 1.
	latest map[string]int
	// doomed holds the volumes whose deletion needs no step of its own any more.
	doomed map[string]bool
}

// account is one group's part of a ledger.
type account struct {
	Group
	g               *plan.Group
	alive, existing int
	// before holds the instances as they were at the start, and ailing those that did not count.
	before map[string]*model.Instance
	ailing map[string]bool
	// halt is the one that it had at the start.
	halt *model.Halt
	// shown says that the request names the group or has an effect on it.
	shown bool
}

func newLedger(fork *engine.Engine, w *world.World, ed *engine.Edit) *ledger {
	l := &ledger{fork: fork, accounts: map[model.GroupKey]*account{}, latest: map[string]int{}, doomed: map[string]bool{}}
	for _, g := range fork.Groups() {
		a := &account{g: g, halt: g.Group.Halt, before: make(map[string]*model.Instance, len(g.Instances)), ailing: map[string]bool{}}
		for _, in := range g.Instances {
			a.before[in.ID] = in
			if n := w.Node(in.ID); in.Phase == model.Serving && n != nil && !n.Healthy() {
				a.ailing[in.ID] = true
			} else if in.Phase == model.Serving {
				a.alive++
			}
			if !in.Phase.Departed() {
				a.existing++
			}
		}
		a.Group = Group{Key: g.Group.Key, FewestAlive: a.alive, MostExisting: a.existing}
		l.accounts[a.Key] = a
	}
	for _, ge := range ed.Groups {
		l.accounts[ge.After.Key].shown = true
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
	a.shown = true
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
	out := Outlook{Groups: []Group{}, Truncated: truncated}
	for _, key := range slices.Sorted(maps.Keys(l.accounts)) {
		a := l.accounts[key]
		if a.End = a.g.Status.Outcome; a.End == "" {
			a.End = model.ChangeRunning
			l.estimate(a)
		} else {
			a.Reason = a.g.Status.Reason
		}
		if halt := a.g.Group.Halt; halt != nil && halt != a.halt {
			a.End, a.Reason, a.Blocked, a.shown = model.ChangeHalted, halt.Reason, halt.Kind, true
		}
		if a.shown {
			out.Groups = append(out.Groups, a.Group)
		}
	}
	out.Steps = fold(l.entries)
	return out
}
