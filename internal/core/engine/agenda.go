package engine

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

// sweepKey stands in the agenda for the volumes that no instance has.
const sweepKey model.GroupKey = ""

// agenda says which groups to plan: first come, first served, so that none can starve another. A
// group that a person is waiting for goes ahead, for a few passes.
type agenda struct {
	queue, ahead []model.GroupKey
	// hurried counts the passes for which a group still goes ahead.
	hurried map[model.GroupKey]int
	queued  map[model.GroupKey]bool
	alarms  alarms
}

func newAgenda() agenda {
	return agenda{hurried: map[model.GroupKey]int{}, queued: map[model.GroupKey]bool{}, alarms: alarms{at: map[model.GroupKey]int{}}}
}

func (a *agenda) mark(key model.GroupKey) {
	if a.queued[key] {
		return
	}
	if a.queued[key] = true; a.hurried[key] > 0 {
		a.ahead = append(a.ahead, key)
	} else {
		a.queue = append(a.queue, key)
	}
}

// hurriedPasses is enough for a small change that needs no call, and soon used up by any other.
const hurriedPasses = 8

// hurry lets a group go ahead.
func (a *agenda) hurry(key model.GroupKey) {
	a.hurried[key] = hurriedPasses
	if i := slices.Index(a.queue, key); i >= 0 {
		a.queue, a.ahead = slices.Delete(a.queue, i, i+1), append(a.ahead, key)
	}
}

func (a *agenda) waiting() int { return len(a.queue) + len(a.ahead) }

// round returns how many groups the next step may plan. Those that go ahead have it to themselves.
func (a *agenda) round() int { return cmp.Or(len(a.ahead), len(a.queue)) }

func (a *agenda) next() model.GroupKey {
	from := &a.queue
	if len(a.ahead) > 0 {
		from = &a.ahead
	}
	key := (*from)[0]
	*from = (*from)[1:]
	delete(a.queued, key)
	if a.hurried[key]--; a.hurried[key] <= 0 {
		delete(a.hurried, key)
	}
	return key
}

// setDue replaces the group's alarm. A zero time removes it.
func (a *agenda) setDue(key model.GroupKey, due time.Time) {
	switch i, set := a.alarms.at[key]; {
	case set && due.IsZero():
		heap.Remove(&a.alarms, i)
	case set:
		a.alarms.list[i].due = due
		heap.Fix(&a.alarms, i)
	case !due.IsZero():
		heap.Push(&a.alarms, alarm{key, due})
	}
}

func (a *agenda) firstDue() time.Time {
	if len(a.alarms.list) == 0 {
		return time.Time{}
	}
	return a.alarms.list[0].due
}

func (a *agenda) markDue(now time.Time) {
	for len(a.alarms.list) > 0 && !a.firstDue().After(now) {
		a.mark(heap.Pop(&a.alarms).(alarm).key)
	}
}

type alarm struct {
	key model.GroupKey
	due time.Time
}

// alarms is a heap with at most one entry for each key.
type alarms struct {
	list []alarm
	at   map[model.GroupKey]int
}

func (h *alarms) Len() int           { return len(h.list) }
func (h *alarms) Less(i, j int) bool { return h.list[i].due.Before(h.list[j].due) }

func (h *alarms) Swap(i, j int) {
	h.list[i], h.list[j] = h.list[j], h.list[i]
	h.at[h.list[i].key], h.at[h.list[j].key] = i, j
}

func (h *alarms) Push(x any) {
	h.at[x.(alarm).key] = len(h.list)
	h.list = append(h.list, x.(alarm))
}

func (h *alarms) Pop() any {
	last := h.list[len(h.list)-1]
	h.list = h.list[:len(h.list)-1]
	delete(h.at, last.key)
	return last
}
