// Package forecast says what a request would do, by running the real engine against a fake world.
package forecast

import (
	"slices"
	"time"

	"example.com/ebb/internal/engine"
	"example.com/ebb/internal/model"
	"example.com/ebb/internal/plan"
	"example.com/ebb/internal/sim/world"
)

// Outlook is what a request would do if every call succeeded.
type Outlook struct {
	Steps  []Step  `json:"steps"`
	Groups []Group `json:"groups"`
	// Truncated says that the forecast stopped before the end. Its last steps are then estimates.
	Truncated bool `json:"truncated,omitempty"`
}

// Step is one line of a plan, in order. Many alike are folded into one with Count > 1 and no Instance.
type Step struct {
	Group    model.GroupKey `json:"group"`
	Instance string         `json:"instance,omitempty"`
	Count    int            `json:"count"`
	// Do is create, restart, stop, start, undrain, remove or deleteVolume.
	Do   string `json:"do"`
	Text string `json:"text"`
	// Grave says that it cannot be undone.
	Grave bool `json:"grave,omitempty"`
}

// Group is how one group fares.
type Group struct {
	Key          model.GroupKey `json:"key"`
	FewestAlive  int            `json:"fewestAlive"`
	MostExisting int            `json:"mostExisting"`
	// End is ChangeRunning where the forecast was truncated.
	End    model.ChangeState `json:"end"`
	Reason string            `json:"reason,omitempty"`
	// Blocked is the kind of wait that it halts on, if the request makes it halt.
	Blocked model.WaitKind `json:"blocked,omitempty"`
	// Leavers holds the IDs of the existing instances that a shrink or a named removal takes.
	Leavers []string `json:"leavers,omitempty"`
}

const (
	// maxWork bounds a forecast, in instances planned. A pass costs passWork beside them, and a
	// record that it writes or a call that it makes, changeWork.
	maxWork    = 120_000
	passWork   = 15
	changeWork = 8
)

// Of runs a fork against a world that starts as last observed and in which every call succeeds.
// The caller takes the fork on the engine's goroutine; Of may run on another.
func Of(fork *engine.Engine, ed *engine.Edit) Outlook {
	w := observed(fork)
	log := newLedger(fork, w, ed)
	longest := time.Hour
	for _, g := range fork.Groups() {
		longest = min(longest, g.Group.Spec.Deadline.Std()/4)
	}
	var stride time.Duration
	for work := 0; work < maxWork; {
		batch := fork.Step(w.Now)
		w.Advance(fork.Now())
		log.note(&batch)
		work += batch.Visited + passWork + changeWork*(batch.Writes.Len()+len(batch.Calls))
		if batch.Writes.Len() > 0 {
			stride = 0
		}
		for _, call := range batch.Calls {
			fork.Finish(call.Seq, succeed(w, call), w.Now)
		}
		wake := fork.Wake()
		if !wake.IsZero() && !wake.After(fork.Now()) {
			continue
		}
		if wake.IsZero() || log.ended() {
			return log.outlook(false)
		}
		// While nothing happens, each look comes later than the engine would take it.
		stride = min(max(4*stride, 50*time.Millisecond), longest)
		w.Advance(wake)
		w.Advance(fork.Now().Add(stride))
	}
	return log.outlook(true)
}

// succeed has the world take a call. One that a dead machine or a lost quorum fails is done all the
// same, since the forecast speaks only of what ebb itself would refuse.
func succeed(w *world.World, call *model.Call) model.Result {
	result := w.Do(call)
	if result.Outcome == model.Failed && call.Op == model.OpDestroy && w.Node(call.Instance.ID) != nil {
		n := w.Node(call.Instance.ID)
		n.Cut = false
		w.Lose(n)
	}
	if result.Outcome == model.Failed {
		return model.Result{Outcome: model.Done}
	}
	return result
}

// passingFor is how long an instance may have been down for the forecast to expect it back.
const passingFor = time.Second

// observed returns a world that is as the fork last saw it. What is on its way up gets there.
func observed(fork *engine.Engine) *world.World {
	w := world.New(fork.Now())
	added := map[*plan.Group]bool{}
	var add func(g *plan.Group)
	add = func(g *plan.Group) {
		if added[g] || plan.Blind(g.Group) && len(g.Group.Spec.Hooks) == 0 {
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
	return w
}

func addNode(w *world.World, g *plan.Group, in *model.Instance) {
	n, fact := w.Add(g.Group, in), g.Facts.Of(in.ID)
	if in.Reached >= model.Joined && !in.Phase.Departed() && (g.Group.Spec.HasView() || g.Group.Spec.HasRemovalHooks()) {
		w.Admit(g.Group, n, world.Member)
		if fact.Member.Leader {
			n.Cluster.Leader = n
		}
	}
	ailing := fact.Health == plan.Unhealthy && (in.Phase == model.Serving || in.Phase == model.Draining)
	switch {
	case in.Phase == model.Stopped || in.Phase.Departed():
	case ailing && fact.Dead:
		n.Wrecked = w.Now.Sub(fact.Since) > passingFor || !slices.Contains([]model.Presence{model.Off, model.Vanished}, fact.Presence)
		n.Exists = fact.Presence != model.Missing
	default:
		w.SwitchOn(n)
		n.Sick, n.Hung = ailing && fact.Up, ailing && !fact.Up
		n.Probed = n.Probed || ailing
	}
}
