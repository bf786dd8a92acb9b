// Package forecast says what a request would do, by running the real engine against a fake world.
package forecast

import (
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Outlook is what a request would do if every call succeeded.
type Outlook struct {
	Steps  []Step  `json:"steps"`
	Groups []Group `json:"groups"`
	// Truncated says that the forecast stopped before the end. Its last steps are then estimates.
	Truncated bool `json:"truncated,omitempty"`
	// Warnings are consequences that a person may not expect.
	Warnings []string `json:"warnings,omitempty"`
	// Agreed is what binds each group once a person has agreed to the steps. It is nil if the request
	// only carries on what has been agreed to.
	Agreed map[model.GroupKey]*model.Agreement `json:"-"`
	// Beyond says that the request was to carry a change on, and that this takes more than was agreed to.
	Beyond bool `json:"-"`
	// taken counts the steps that are not blocked, and stuck says that a group could not finish.
	taken int
	stuck bool
}

// Step is one line of a plan, in order. Many alike are folded into one with Count > 1 and no Instance.
type Step struct {
	Group    model.GroupKey `json:"group"`
	Instance string         `json:"instance,omitempty"`
	Count    int            `json:"count"`
	// Do is create, restart, stop, start, maintain, rotate, snapshot, load, undrain, remove or deleteVolume.
	Do   string `json:"do"`
	Text string `json:"text"`
	// Grave says that it cannot be undone.
	Grave bool `json:"grave,omitempty"`
	// Blocked says that it cannot be taken as things stand, and will be once it can.
	Blocked bool `json:"blocked,omitempty"`
	// Agreed says that it is blocked, and was agreed to with an earlier request.
	Agreed bool `json:"-"`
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
	// Later says that it halts only once a window has opened.
	Later bool `json:"-"`
	// Remedies would let it finish.
	Remedies model.Remedies `json:"remedies,omitempty"`
	// Leavers holds the IDs of the existing instances that a shrink or a named removal takes.
	Leavers []string `json:"leavers,omitempty"`
	// Removed holds those of all existing instances that are removed, for whatever reason.
	Removed []string `json:"removed,omitempty"`
}

const (
	// maxWork bounds a forecast, in instances planned. A pass costs passWork beside them, and a
	// record that it writes or a call that it makes, changeWork.
	maxWork    = 120_000
	passWork   = 15
	changeWork = 8
)

// Forecast is a request that is ready to be run.
type Forecast struct {
	ed    *engine.Edit
	scope []model.GroupKey
	// free is a fork that no agreement binds, and asAgreed one that the stored ones do, if the request
	// only carries them on.
	free, asAgreed *engine.Engine
	stored         map[model.GroupKey]*model.Agreement
}

// New copies what the edit concerns. The caller is on the engine's goroutine; Run may be on another.
func New(e *engine.Engine, ed *engine.Edit) *Forecast {
	f := &Forecast{ed: ed, scope: ed.Scope(), free: ed.Fork(false), stored: map[model.GroupKey]*model.Agreement{}}
	for _, key := range f.scope {
		if g := e.Group(key); g != nil && !g.Group.FromBackup {
			f.stored[key] = g.Group.Agreed
		}
	}
	if ed.CarriesOn() {
		f.asAgreed = ed.Fork(true)
	}
	return f
}

// Scene returns a group as the edit leaves it, with the instances that it has now. It comes before Run.
func (f *Forecast) Scene(key model.GroupKey) *model.Scene {
	if g := f.free.Group(key); g != nil {
		return g.Scene()
	}
	return nil
}

// Run says what the request would do. One that carries a change on stays within what was agreed to,
// unless it would get further without.
func (f *Forecast) Run() Outlook {
	if f.asAgreed == nil {
		return f.run(f.free)
	}
	bound := f.run(f.asAgreed)
	if bound.Agreed = nil; !bound.stuck {
		return bound
	}
	free := f.run(f.free)
	if free.Beyond = free.taken > bound.taken || slices.ContainsFunc(bound.Groups, Group.lacksConsent); free.Beyond {
		return free
	}
	return bound
}

func (g Group) lacksConsent() bool { return g.Blocked == model.WaitConsent }

// Unagreed describes the steps that cannot be undone and that nobody has agreed to yet.
func (o *Outlook) Unagreed() (steps []string) {
	for _, step := range o.Steps {
		if step.Grave && !step.Agreed && o.Agreed != nil {
			steps = append(steps, string(step.Group)+" "+step.Instance+" "+step.Text)
		}
	}
	return steps
}

// Refusal returns why the request must not be stored: it would halt for want of budget, room or
// consent to lose data even if no call failed. The answers to a halt are never refused, and a
// teardown or force only where it would cost data.
func (o *Outlook) Refusal(ed *engine.Edit, req engine.Request) error {
	if !ed.Changes() || req.Kind == engine.Resume || req.Kind == engine.Rollback || req.Stack == nil && ed.AnswersHalt() {
		return nil
	}
	for _, g := range o.Groups {
		if g.Later && !req.InWindow { // what is asked for now can be done, and there is time to fix the rest
			continue
		}
		tearsDown := req.Kind == engine.Destroy && slices.ContainsFunc(ed.Groups, func(ge *engine.GroupEdit) bool {
			return ge.After.Key == g.Key && ge.After.Life != model.Alive
		})
		if g.Blocked == model.WaitData || !tearsDown && !req.Force && req.Kind != engine.Recover && (g.Blocked == model.WaitBudget || g.Blocked == model.WaitPlace) {
			message := fmt.Sprintf("%s could not finish: %s\nNothing was changed.", g.Key, g.Reason)
			if g.Blocked == model.WaitData && len(req.More) == 0 && slices.Contains([]engine.Kind{engine.Destroy, engine.Remove, engine.Replace}, req.Kind) {
				again := model.Ebb("To lose that data, add --destroy-data", string(req.Kind), ed.Target, "--destroy-data")
				if req.Force {
					again.Command = append(again.Command, "--force")
				}
				g.Remedies = model.Remedies{again}
			}
			return &engine.Error{Code: engine.Unsafe, Message: message, Remedies: g.Remedies}
		}
	}
	return nil
}

// run runs a fork against a world that starts as last observed and in which every call succeeds.
func (f *Forecast) run(fork *engine.Engine) Outlook {
	w := observed(fork)
	log := newLedger(f, fork, w)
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
			if fork.EndWindows(f.scope) { // what does not wait has come first, as it will
				log.later = true
				continue
			}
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
	if call.Op == model.OpMaintain {
		return model.Result{Outcome: model.Done} // nothing is known of what the command does
	}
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
