package sim

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// mishap is what goes wrong with one call.
type mishap struct {
	kind    mishapKind
	message string
}

type mishapKind int

const (
	none mishapKind = iota
	// fails: it has no effect, and says so. refuses: likewise, with a definite no.
	fails
	refuses
	// landsYetFails: it takes effect, and reports a failure.
	landsYetFails
	// hangs: it has no effect, and no answer comes. landsYetHangs: it has.
	hangs
	landsYetHangs
	// comesLate: it reports a failure, and takes effect afterwards.
	comesLate
	comesTwice
	// isIgnored: it reports success, and has no effect. A drain's count stays where it is.
	isIgnored
	// isSlow: it works, and takes long.
	isSlow
	// The rest spoil one part of an observation.
	listFails
	viewFails
	probesFail
)

// flight is a call under way.
type flight struct {
	dice
	call   *model.Call
	mishap mishap
	// landed says that it has had its effect, and over that it has been answered or abandoned.
	landed, over bool
}

// slowest bounds a slow observation, so that it is younger than check.Blur when it is acted on.
const slowest = 1500 * time.Millisecond

func (s *sim) launch(call *model.Call) {
	s.check.Call(call, s.seat)
	f := &flight{dice: s.diceFor(subjectOf(call)), call: call, mishap: s.mishap(call)}
	s.flights = append(s.flights, f)
	delay := s.latency/4 + f.upTo(s.latency/2)
	if f.mishap.kind == isSlow {
		delay += f.upTo(min(slowest, call.Timeout/4))
		if call.Op != model.OpObserve && f.chance(0.5) {
			delay += f.upTo(call.Timeout / 2)
		}
	}
	s.after(delay, func() { s.land(f) })
}

// land gives a call its effect, and sends its answer on its way.
func (s *sim) land(f *flight) {
	if f.over {
		return
	}
	call := f.call
	result := model.Result{Outcome: model.Failed, Message: cmp.Or(f.mishap.message, "a fault of the simulator's making")}
	delay := f.upTo(s.latency / 4)
	f.landed = true
	switch f.mishap.kind {
	case fails:
	case refuses:
		result.Outcome = model.Refused
	case landsYetFails:
		s.carryOut(call)
	case landsYetHangs:
		s.carryOut(call)
		fallthrough
	case hangs:
		result.Message, delay = "no answer within "+model.Duration(call.Timeout).String(), call.Began.Add(call.Timeout).Sub(s.world.Now)
	case comesLate:
		s.landLate(f)
	case isIgnored:
		result = model.Result{Outcome: model.Done}
		if n := s.world.Node(call.Instance.ID); n != nil {
			s.world.TakePart(call.Scene.Group, call.Instance, n)
			result.Remaining, n.Unlisted = n.Shards, false
		}
	case comesTwice:
		s.carryOut(call)
		result = s.carryOut(call)
	default:
		result = s.carryOut(call)
		spoil(result.Observation, f.mishap)
	}
	s.noteCall(call, f.mishap, result)
	if !call.Op.Asks() && s.crashes() {
		s.crash()
		return
	}
	s.after(delay, func() { s.answer(f, result) })
}

// affect has a call take effect once the checker has seen it.
func (s *sim) affect(call *model.Call) model.Result {
	s.check.Effect(call)
	return s.world.Do(call)
}

func spoil(obs *model.Observation, m mishap) {
	why := cmp.Or(m.message, "a fault of the simulator's making")
	switch m.kind {
	case listFails:
		obs.Listed, obs.ListErr = nil, why
	case viewFails:
		obs.View, obs.ViewErr = model.ClusterView{}, why
	case probesFail:
		for id := range obs.Probes {
			obs.Probes[id] = model.Probe{Verdict: model.Inconclusive, Detail: why}
		}
	default:
	}
}

func (s *sim) answer(f *flight, result model.Result) {
	switch {
	case f.over:
	case !s.awake():
		s.after(s.thaw.Sub(s.world.Now), func() { s.answer(f, result) })
	default:
		f.over = true
		s.flights = slices.DeleteFunc(s.flights, func(other *flight) bool { return other == f })
		s.check.Answered(f.call, result)
		s.engine.Finish(f.call.Seq, result, s.world.Now)
	}
}

// cancel ends a call that the engine no longer wants.
func (s *sim) cancel(seq uint64) {
	if i := slices.IndexFunc(s.flights, func(f *flight) bool { return f.call.Seq == seq }); i >= 0 {
		f := s.flights[i]
		s.orphan(f)
		s.flights = slices.Delete(s.flights, i, i+1)
		s.engine.Finish(seq, model.Result{Outcome: model.Failed, Message: "cancelled"}, s.world.Now)
	}
}

// orphan gives up a call under way. It may land all the same: now, or late where a provider can be.
func (s *sim) orphan(f *flight) {
	f.over = true
	switch {
	case f.landed || !s.untidy || f.call.Op.Asks() || f.chance(0.4):
	case mayComeLate(f.call) && f.chance(0.5):
		s.landLate(f)
	default:
		s.noteCall(f.call, mishap{kind: landsYetHangs}, s.carryOut(f.call))
	}
}

// mayComeLate reports whether a call can take effect after it has ended. Only an inexact provider's can.
func mayComeLate(call *model.Call) bool {
	return call.Instance != nil && world.Provides(call.Op) && !call.Scene.Group.SiteOf(call.Instance).Traits.Exact
}

func starts(op model.Op) bool { return op == model.OpStart || op == model.OpRevive }

// landLate has a call take effect later, and show in listings within listLag of its beginning. It
// leaves out the late starts that docs/guarantees.md does not answer for.
func (s *sim) landLate(f *flight) {
	call := f.call
	lag := call.Scene.Group.SiteOf(call.Instance).ListLag.Std()
	s.late++
	s.after(f.upTo(max(0, call.Began.Add(lag).Sub(s.world.Now))), func() {
		s.late--
		in, n := s.store.Instances[call.Instance.ID], s.world.Node(call.Instance.ID)
		stoppedToUpdate := in != nil && n != nil && n.Stopped && in.Phase == model.Restarting && s.store.Groups[in.Group].Spec.Revision != call.Instance.Revision
		if in != nil && starts(call.Op) && (midDrain(in) || in.Revision != call.Instance.Revision || stoppedToUpdate) {
			return
		}
		if n != nil && n.Stopped {
			defer func() { n.Stopped = true }() // a start from before its stop is not what ebb means
		}
		s.noteCall(call, mishap{kind: comesLate}, s.world.Do(call))
	})
}
