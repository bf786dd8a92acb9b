package sim

import (
	"fmt"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/world"
)

// trace is the story of a run. A run has one only when somebody will read it.
type trace struct {
	lines []string
	// last is the text of the newest line, which is not repeated.
	last  string
	shown map[model.GroupKey]string
}

func (s *sim) note(format string, args ...any) {
	if s.trace == nil {
		return
	}
	if text := fmt.Sprintf(format, args...); text != s.trace.last {
		s.trace.last = text
		s.trace.lines = append(s.trace.lines, fmt.Sprintf("%9.3fs  %s", s.world.Now.Sub(s.began).Round(time.Millisecond).Seconds(), text))
	}
}

func (s *sim) noteEvents(events []model.Event) {
	if s.trace == nil {
		return
	}
	for _, e := range events {
		switch {
		case e.Kind == model.EventRequest:
		case e.Instance != "":
			s.note("%s %s", e.Instance, e.Text)
		default:
			s.note("%s: %s", e.Group.Name(), e.Text)
		}
	}
}

func (s *sim) noteStatus(g *plan.Group) {
	if s.trace == nil || g.Status.Outcome == "" {
		return
	}
	if s.trace.shown == nil {
		s.trace.shown = map[model.GroupKey]string{}
	}
	if text := string(g.Status.State) + " " + g.Status.Reason; text != s.trace.shown[g.Group.Key] {
		s.trace.shown[g.Group.Key] = text
		s.note("%s is %s", g.Group.Key.Name(), text)
	}
}

func (s *sim) noteCall(call *model.Call, m mishap, result model.Result) {
	if s.trace == nil || call.Op == model.OpObserve && m.kind == none || call.Op == model.OpReserve {
		return
	}
	var subject string
	switch {
	case call.Volume != nil:
		subject = call.Volume.Name + " of " + call.Volume.Owner
	case call.Instance != nil:
		subject = call.Instance.Name
	default:
		subject = call.Scene.Group.Key.Name()
	}
	how := string(result.Outcome)
	switch {
	case m.kind != none:
		how = [...]string{
			fails: "fails", refuses: "is refused", landsYetFails: "lands, yet fails", hangs: "hangs", landsYetHangs: "lands, and no answer comes",
			comesLate: "comes late", comesTwice: "comes twice", isIgnored: "is accepted and not done", isSlow: "is slow",
			listFails: "has no listing", viewFails: "has no view", probesFail: "has no probes",
		}[m.kind] + " (" + how + ")"
	case result.Message != "":
		how += ": " + result.Message
	case call.Op == model.OpDrain:
		how = fmt.Sprint(result.Remaining, " left")
	}
	s.note("  call %s %s: %s", call.Op, subject, how)
}

// tail returns the last n lines.
func (t *trace) tail(n int) []string { return t.lines[max(0, len(t.lines)-n):] }

// noteRecords adds how each instance stands, in the store and in truth.
func (s *sim) noteRecords() {
	for _, key := range s.store.Keys() {
		g := s.store.Groups[key]
		s.note("STATE %s is %s, with size %d at revision %s", key.Name(), g.Life, g.Spec.Size, g.Spec.Revision)
		for _, in := range s.store.Of(key) {
			truth := "was never made"
			if n := s.world.Node(in.ID); n != nil {
				truth = fmt.Sprintf("exists=%v on=%v healthy=%v member=%v", n.Exists, n.On, n.Healthy(), n.Standing == world.Member)
				if n.Host != nil {
					truth += " host=" + n.Host.Name
				}
			}
			s.note("STATE   %s@%s %s %s %s asked=%s mode=%s; %s", in.Name, in.Revision, in.Phase, in.Reason, in.Step, in.Asked, in.Mode, truth)
		}
	}
}
