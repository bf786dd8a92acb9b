package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 10 * time.Second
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

	// digest and peers are what a start or a sync was shown.
	digest string
	peers  []model.LinkPeer
}

type tries []*Try

func (ts tries) find(op model.Op, name string) *Try {
	for _, t := range ts {
		if t.Op == op && t.Name == name {
			return t
		}
	}
	return nil
}

// since returns the attempt at op if it began at or after t. An earlier one vouches for nothing.
func (ts tries) since(op model.Op, t time.Time) *Try {
	if try := ts.find(op, ""); try != nil && !try.Began.Before(t) {
		return try
	}
	return nil
}

// busy returns the call under way that keeps others off its subject.
func (ts tries) busy() *Try {
	for _, t := range ts {
		if t.Running && t.Name == "" && t.Op != model.OpObserve {
			return t
		}
	}
	return nil
}

func (ts *tries) begin(call *model.Call, stepAt time.Time) {
	try := ts.find(call.Op, call.Name)
	if try == nil {
		try = &Try{}
		*ts = append(*ts, try)
	}
	if try.Count == 0 || try.Began.Before(stepAt) {
		*try = Try{Op: call.Op, Name: call.Name, First: call.Began}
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

func (t *Try) done() bool { return t != nil && !t.Running && t.Result.Outcome == model.Done }

// due returns when to try again: with backoff after a failure, and else at a pace that slows as the
// step ages.
func (t *Try) due() time.Time {
	if t.Failures > 0 {
		return t.Ended.Add(backoff(t.Failures))
	}
	return t.Ended.Add(min(max(t.Ended.Sub(t.First)/12, 20*time.Millisecond), 2*time.Second))
}

func backoff(failures int) time.Duration {
	return min(firstBackoff<<min(failures-1, 10), maxBackoff)
}

// Begin notes that a call is about to be made.
func (f *Facts) Begin(call *model.Call) {
	f.running++
	if call.Instance == nil {
		f.tries.begin(call, call.Scene.Group.StepAt)
		if call.Op == model.OpObserve {
			if call.Only == nil {
				f.stale, f.doubted = false, f.stale
			}
			for _, in := range call.Scene.Instances {
				if in.MayExist() {
					f.fact(in.ID)
				}
			}
		}
		return
	}
	fact := f.fact(call.Instance.ID)
	if call.Op == model.OpAction { // an instance's actions run in turn, so those that ended are in their records
		fact.tries = slices.DeleteFunc(slices.Clone(fact.tries), func(t *Try) bool { return t.Op == model.OpAction && !t.Running })
	}
	fact.tries.begin(call, call.Instance.StepAt)
	switch call.Op {
	case model.OpRevive:
		fact.crashes++
		fact.revivedAt = call.Began
	case model.OpStart:
		fact.crashes = 0 // those were of what ran before the restart
	default:
	}
}

// End takes in the result of a call.
func (f *Facts) End(call *model.Call, result model.Result, now time.Time) {
	f.running--
	ts := f.tries
	if call.Instance != nil {
		ts = f.Of(call.Instance.ID).tries
	}
	try := ts.find(call.Op, call.Name)
	if try == nil || try.Seq != call.Seq {
		return
	}
	obs := result.Observation
	result.Observation = nil
	try.end(result, now)
	switch call.Op {
	case model.OpObserve:
		if obs == nil {
			obs = &model.Observation{ListErr: result.Message, ViewErr: result.Message}
		}
		if call.Only == nil {
			f.absorb(call, obs, now)
		} else {
			f.absorbEach(call, call.Only, obs, now)
		}
	case model.OpStart, model.OpSync:
		try.digest, try.peers = call.Scene.Digest(), call.Scene.LinkPeers()
	}
}

// Cleanup returns the attempts at a cleanup of an instance.
func (f *Facts) Cleanup(id, name string) Try {
	if try := f.Of(id).tries.find(model.OpCleanup, name); try != nil {
		return *try
	}
	return Try{}
}
