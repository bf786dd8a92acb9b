package facts

import (
	"time"

	"example.com/ebb/internal/core/model"
)

// Switch is what is certain about an instance's supervisor.
type Switch int8

// A supervisor is surely on by a listing or a call, and surely off by a call alone. The zero value is neither.
const (
	SwitchedOn Switch = iota + 1
	SwitchedOff
)

// Supervisor is what is known about the supervisor of one instance.
type Supervisor struct {
	// Possible and Run are as in model.Supervision.
	Possible bool
	Run      string
	State    Switch
	// ListedOn is what the last listing said, whatever has been called since.
	ListedOn bool

	// switching says that a call which switches it is under way, and switched is when the last one ended.
	switching bool
	switched  time.Time
	// lastRun is the last run that was seen since ebb itself started the instance.
	lastRun string
}

func switches(op model.Op) bool {
	return op == model.OpSupervise || op == model.OpUnsupervise || op == model.OpStop
}

func (s *Supervisor) begin(op model.Op) {
	if switches(op) {
		s.State, s.switching = 0, true
	} else if op == model.OpStart || op == model.OpRevive {
		s.lastRun = ""
	}
}

func (s *Supervisor) end(call *model.Call, outcome model.Outcome, now time.Time) {
	op := call.Op
	if !switches(op) {
		return
	}
	switch s.switching, s.switched = false, now; {
	case outcome != model.Done:
	case op == model.OpSupervise:
		s.State = SwitchedOn
	case op == model.OpStop && !call.Scene.Group.SiteOf(call.Instance).Traits.Exact: // only a listing confirms that stop
	default:
		s.State = SwitchedOff
	}
}

// absorb takes in a listing, and reports whether the supervisor has started the instance since the last.
func (s *Supervisor) absorb(at time.Time, l model.Listed) (restarted bool) {
	found := l.Supervision
	if s.Run, s.ListedOn = found.Run, found.On; l.Presence == model.Unreachable || l.Presence == model.Missing {
		return false
	}
	if s.Possible = found.Possible; found.Run != "" {
		restarted, s.lastRun = found.On && s.lastRun != "" && s.lastRun != found.Run, found.Run
	}
	switch {
	case s.switching || at.Before(s.switched):
	case found.On:
		s.State = SwitchedOn
	case s.State == SwitchedOn:
		s.State = 0
	}
	return restarted
}
