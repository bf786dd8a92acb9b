package engine

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

const (
	keptEvents  = 10_000
	keptChanges = 500
	// eventsPerPass bounds the events that one pass over a large group leaves.
	eventsPerPass = 40
)

// history holds the changes and the audit log. Both are bounded.
type history struct {
	changes   []*model.Change
	events    []model.Event
	signature string
	// fresh holds the events that the next commit stores.
	fresh                 []model.Event
	lastEvent, lastChange uint64
}

func (h *history) load(records model.Records) {
	h.changes = slices.SortedFunc(slices.Values(records.Changes), func(a, b *model.Change) int { return cmp.Compare(a.ID, b.ID) })
	h.events = slices.Clip(records.Events)
	if n := len(h.changes); n > 0 {
		h.lastChange = h.changes[n-1].ID
	}
	if n := len(h.events); n > 0 {
		h.lastEvent = h.events[n-1].Seq
	}
}

func (h *history) addEvents(events []model.Event) {
	routine := 0
	for _, event := range events {
		if event.Kind == model.EventVolume {
			if routine++; routine > eventsPerPass {
				continue
			}
		}
		h.add(event)
	}
	if more := routine - eventsPerPass; more > 0 {
		last := events[len(events)-1]
		h.add(model.Event{At: last.At, Group: last.Group, Kind: model.EventVolume, Text: "and likewise " + model.Count(more, "more volume")})
	}
}

func (h *history) add(event model.Event) {
	h.lastEvent++
	event.Seq, event.Controller = h.lastEvent, h.signature
	h.fresh = append(h.fresh, event)
}

// addTurns logs the instances that have turned around, which comes before where they got to, and
// returns the other events.
func (h *history) addTurns(events []model.Event) []model.Event {
	return slices.DeleteFunc(events, func(event model.Event) bool {
		if event.Kind == model.EventPhase {
			h.add(event)
		}
		return event.Kind == model.EventPhase
	})
}

// addMoves logs each change of phase, or their counts if there are many.
func (h *history) addMoves(moves []model.Move, now time.Time) {
	if len(moves) <= eventsPerPass {
		for _, move := range moves {
			text := string(move.To)
			if move.To == model.Draining || move.To == model.Restarting {
				text += " (" + string(move.Reason) + ")"
			}
			h.add(model.Event{At: now, Group: move.Instance.Group, Instance: move.Instance.Name, Kind: model.EventPhase, Text: text})
		}
		return
	}
	var order []model.Phase
	counts := map[model.Phase]int{}
	for _, move := range moves {
		if counts[move.To]++; counts[move.To] == 1 {
			order = append(order, move.To)
		}
	}
	for _, phase := range order {
		h.add(model.Event{At: now, Group: moves[0].Instance.Group, Kind: model.EventPhase, Text: model.Count(counts[phase], "instance") + " " + string(phase)})
	}
}

func (h *history) takeEvents() (fresh []model.Event, trimBelow uint64) {
	fresh, h.fresh = h.fresh, nil
	h.events = append(h.events, fresh...)
	if len(h.events) > keptEvents+keptEvents/10 {
		h.events = slices.Clone(h.events[len(h.events)-keptEvents:])
		return fresh, h.events[0].Seq
	}
	return fresh, 0
}

// Events returns the committed events numbered above seq. The slice never changes.
func (e *Engine) Events(after uint64) []model.Event {
	events := e.history.events
	i, _ := slices.BinarySearchFunc(events, after+1, func(event model.Event, seq uint64) int { return cmp.Compare(event.Seq, seq) })
	return slices.Clip(events[i:])
}

// Sign has each further event name the controller.
func (e *Engine) Sign(controller string) { e.history.signature = controller }

// LastEvent returns the number of the newest event.
func (e *Engine) LastEvent() uint64 { return e.history.lastEvent }

// Changes returns the changes that are remembered, oldest first.
func (e *Engine) Changes() []*model.Change { return slices.Clone(e.history.changes) }

// Change returns a change, or nil.
func (e *Engine) Change(id uint64) *model.Change {
	if i, found := e.history.find(id); found {
		return e.history.changes[i]
	}
	return nil
}

func (h *history) find(id uint64) (int, bool) {
	return slices.BinarySearchFunc(h.changes, id, func(c *model.Change, id uint64) int { return cmp.Compare(c.ID, id) })
}

func (e *Engine) addChange(change *model.Change) {
	h := &e.history
	h.changes = append(h.changes, change)
	w := model.Writes{Changes: model.Delta[model.Change]{Put: []*model.Change{change}}}
	ended := func(c *model.Change) bool { return c.State != model.ChangeRunning }
	if i := slices.IndexFunc(h.changes, ended); len(h.changes) > keptChanges && i >= 0 && h.changes[i] != change {
		w.Changes.Drop = []*model.Change{h.changes[i]}
		h.changes = slices.Delete(h.changes, i, i+1)
	}
	e.pending.add(&w)
}

// endChanges tells the changes that wait for a group that it has come to an end.
func (e *Engine) endChanges(g *plan.Group, gone bool) {
	outcome, reason, ending := g.Status.Outcome, g.Status.Reason, g.Group.Changes
	if g.Status.OnlyWindow {
		outcome, reason, ending = model.ChangeDone, "", e.aheadOfWindow(ending)
	}
	if outcome == "" || len(ending) == 0 || !gone && outcome == model.ChangeDone && g.GuestsComingBack() {
		return
	}
	maintains := func(id uint64) bool { return e.Change(id) != nil && Kind(e.Change(id).Kind) == Maintain }
	if !gone && outcome == model.ChangeDone && slices.ContainsFunc(ending, maintains) && g.TwinsComingBack() {
		return
	}
	for _, id := range ending {
		e.closeGroup(id, g.Group.Key, outcome, reason)
	}
	if !gone {
		record := *g.Group
		record.Changes, g.Group = slices.DeleteFunc(slices.Clone(record.Changes), func(id uint64) bool { return slices.Contains(ending, id) }), &record
		e.pending.add(&model.Writes{Groups: model.Delta[model.Group]{Put: []*model.Group{&record}}})
	}
}

// closeGroup records how a change ended for one group. It ends with the worst of its groups.
func (e *Engine) closeGroup(id uint64, key model.GroupKey, outcome model.ChangeState, reason string) {
	i, found := e.history.find(id)
	if !found {
		return
	}
	change := *e.history.changes[i]
	if kind := Kind(change.Kind); outcome == model.ChangePaused && kind == Stop && e.groups[key].Status.State == model.StateStopped {
		outcome = model.ChangeDone // what waits for the start is another change's
	} else if kind == Pause && outcome != model.ChangeSuperseded {
		outcome, reason = model.ChangeDone, ""
	}
	change.Open = slices.DeleteFunc(slices.Clone(change.Open), func(open model.GroupKey) bool { return open == key })
	if severity(outcome) > severity(change.Outcome) || change.Reason == "" && outcome == change.Outcome {
		change.Outcome, change.Reason = outcome, ""
		if reason != "" {
			change.Reason = string(key) + ": " + reason
		}
	}
	if len(change.Open) == 0 {
		change.State, change.Ended = change.Outcome, e.now
	}
	e.history.changes[i] = &change
	e.pending.add(&model.Writes{Changes: model.Delta[model.Change]{Put: []*model.Change{&change}}})
}

func severity(state model.ChangeState) int {
	return slices.Index([]model.ChangeState{
		model.ChangeDone, model.ChangePaused, model.ChangeSuperseded, model.ChangeRolledBack, model.ChangeHalted,
	}, state)
}
