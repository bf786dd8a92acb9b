package facts

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	firstBackoff = 50 * time.Millisecond
	// MaxBackoff is the longest pause between two attempts.
	MaxBackoff = 10 * time.Second
)

// Try is the latest attempt at a call, with a count of those before it.
type Try struct {
	Seq     uint64
	Op      model.Op
	Name    string
	Running bool
	// First is when the first attempt at this step began.
	First, Began, Ended time.Time
	Count, Failures     int
	// Result is that of the last attempt that ended.
	Result model.Result

	// Digest and Peers are what a start or a sync was shown.
	Digest string
	Peers  []model.LinkPeer

	// age is how old the step was at First, as after a takeover. It is at most the call's timeout, so that a
	// short deadline still has room for several attempts.
	age time.Duration
}

// LateStart is a start or a revive that has failed, and that may take effect until a time. Digest is that of the
// files that it carried, and empty if an earlier one carried others.
type LateStart struct {
	Until  time.Time
	Digest string
}

func (fact *Instance) noteFailedStart(call *model.Call) {
	site := call.Scene.Group.SiteOf(call.Instance)
	if site.Traits.Exact {
		return
	}
	late := LateStart{call.Began.Add(site.ListLag.Std()), call.Scene.Digest()}
	if fact.LateStart != nil && fact.LateStart.Digest != late.Digest {
		late.Digest = ""
	}
	fact.LateStart = &late
}

// Tries holds the attempts at the calls on one subject.
type Tries []*Try

// Find returns the attempt at a call, or nil.
func (ts Tries) Find(op model.Op, name string) *Try {
	for _, t := range ts {
		if t.Op == op && t.Name == name {
			return t
		}
	}
	return nil
}

// Since returns the attempt at op if it began at or after t. An earlier one vouches for nothing.
func (ts Tries) Since(op model.Op, t time.Time) *Try {
	if try := ts.Find(op, ""); try != nil && !try.Began.Before(t) {
		return try
	}
	return nil
}

// Busy returns the call under way that keeps others off its subject.
func (ts Tries) Busy() *Try {
	for _, t := range ts {
		if t.Running && t.Name == "" && t.Op != model.OpObserve {
			return t
		}
	}
	return nil
}

// begin notes an attempt. step and stepAt are those in the record of its subject.
func (ts *Tries) begin(call *model.Call, step model.Op, stepAt time.Time) {
	try := ts.Find(call.Op, call.Name)
	if try == nil {
		try = &Try{}
		*ts = append(*ts, try)
	}
	if try.Count == 0 || try.Began.Before(stepAt) {
		*try = Try{Op: call.Op, Name: call.Name, First: call.Began}
		if call.Op == step {
			try.age = min(call.Began.Sub(stepAt), call.Timeout)
		}
	}
	try.Seq, try.Running, try.Began = call.Seq, true, call.Began
	try.Count++
}

func (t *Try) end(result model.Result, now time.Time) {
	t.Running, t.Ended, t.Result = false, now, result
	if result.Outcome == model.Failed || result.Outcome == model.Refused {
		t.Failures++
	} else {
		t.Failures = 0
	}
}

// Done reports whether the call has ended well. t may be nil.
func (t *Try) Done() bool { return t != nil && !t.Running && t.Result.Outcome == model.Done }

// Due returns when to try again: with backoff after a failure, and else at a pace that slows as the
// step ages.
func (t *Try) Due() time.Time {
	if t.Failures > 0 {
		return t.Ended.Add(Backoff(t.Failures))
	}
	return t.Ended.Add(min(max((t.age+t.Ended.Sub(t.First))/12, 20*time.Millisecond), 2*time.Second))
}

// Backoff returns the pause after so many failures in a row.
func Backoff(failures int) time.Duration {
	return min(firstBackoff<<min(failures-1, 10), MaxBackoff)
}

// Begin notes that a call is about to be made.
func (f *Group) Begin(call *model.Call) {
	f.Running++
	if call.Instance == nil {
		if call.Op == model.OpObserve && call.Name != "" { // there is one for each host
			f.Tries = slices.DeleteFunc(slices.Clone(f.Tries), func(t *Try) bool { return t.Op == call.Op && t.Name != "" && !t.Running })
		}
		f.Tries.begin(call, call.Scene.Group.Step, call.Scene.Group.StepAt)
		if call.Op == model.OpObserve {
			if call.Name == "" {
				f.stale, f.doubted = false, f.stale
			}
			for _, in := range call.Observes() {
				if in.MayExist() {
					f.fact(in.ID)
				}
			}
		}
		return
	}
	fact := f.fact(call.Instance.ID)
	if call.Op == model.OpAction { // an instance's actions run in turn, so those that ended are in their records
		fact.Tries = slices.DeleteFunc(slices.Clone(fact.Tries), func(t *Try) bool { return t.Op == model.OpAction && !t.Running })
	}
	fact.Tries.begin(call, call.Instance.Step, call.Instance.StepAt)
	fact.Supervisor.begin(call.Op)
	switch call.Op {
	case model.OpRevive:
		fact.Crashes++
		fact.RevivedAt = call.Began
	case model.OpStart:
		fact.Crashes = 0 // those were of what ran before the restart
	case model.OpSync:
		if fact.LateStart != nil && !call.Began.Before(fact.LateStart.Until) {
			fact.LateStart = nil
		}
	default:
	}
}

// End takes in the result of a call.
func (f *Group) End(call *model.Call, result model.Result, now time.Time) {
	f.Running--
	ts := f.Tries
	if call.Instance != nil {
		ts = f.Of(call.Instance.ID).Tries
	}
	try := ts.Find(call.Op, call.Name)
	if try == nil || try.Seq != call.Seq {
		return
	}
	obs := result.Observation
	result.Observation = nil
	try.end(result, now)
	if call.Instance != nil {
		f.fact(call.Instance.ID).Supervisor.end(call, result.Outcome, now)
	}
	if (call.Op == model.OpStart || call.Op == model.OpRevive) && result.Outcome == model.Failed {
		f.fact(call.Instance.ID).noteFailedStart(call)
	}
	switch call.Op {
	case model.OpObserve:
		if obs == nil {
			obs = &model.Observation{ListErr: result.Message, ViewErr: result.Message}
		}
		switch call.Name {
		case "":
			f.absorb(call, obs, now)
		case model.ViewOnly:
			f.absorbView(call, obs)
		default:
			f.absorbEach(call, obs, now)
		}
	case model.OpDestroy:
		// Force may have left it running and a member, and the last view may count on its vote.
		f.stale = f.stale || call.Instance.Forced && call.Scene.Group.Spec.Traits.Quorum
	case model.OpStart, model.OpSync:
		try.Digest, try.Peers = call.Scene.Digest(), call.Scene.LinkPeers()
	}
}

// Cleanup returns the attempts at a cleanup of an instance.
func (f *Group) Cleanup(id, name string) Try {
	if try := f.Of(id).Tries.Find(model.OpCleanup, name); try != nil {
		return *try
	}
	return Try{}
}
