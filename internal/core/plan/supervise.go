package plan

import (
	"slices"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// anyRun is the value of Supervised while the instance's next run is no news.
const anyRun = "any"

// supervised reports whether something other than ebb may start the instance.
func (m *member) supervised() bool {
	return m.Supervised != "" || m.fact.Supervisor.State == facts.SwitchedOn
}

// wantsSupervisor reports whether an instance in service is to come back with no controller (17). One
// that has yet to prove itself is not, so that ebb sees each of its crashes.
func (s *snapshot) wantsSupervisor(m *member) bool {
	return m.fact.Supervisor.Possible && !m.Proving && s.g.SpecOf(m.Instance).WantsSupervision()
}

// supervisorRests reports whether the supervisor of a serving instance is as it should be, and on record.
func (s *snapshot) supervisorRests(m *member) bool {
	if found := &m.fact.Supervisor; s.wantsSupervisor(m) {
		return found.State == facts.SwitchedOn && m.Supervised == found.Run
	}
	return !m.supervised()
}

// supervise keeps the supervisor of a serving instance on or off, and makes up for a start that it made.
func (p *pass) supervise(m *member) {
	switch found := &m.fact.Supervisor; {
	case !m.fact.Present():
	case !p.wantsSupervisor(m):
		p.unsupervise(m)
	case found.Run == "":
	case found.State != facts.SwitchedOn:
		p.hold(p.beside(m, model.OpSupervise, fixCause))
	case m.Supervised != found.Run:
		if m.Supervised != "" && m.Supervised != anyRun {
			p.noteCrash(m, "was started again by its supervisor")
		}
		p.edit(m).Supervised = found.Run
	}
}

// unsupervise switches the supervisor off outside of a route.
func (p *pass) unsupervise(m *member) {
	switch {
	case !m.supervised():
	case m.fact.Supervisor.State == facts.SwitchedOff:
		p.edit(m).Supervised = ""
	default:
		p.hold(p.beside(m, model.OpUnsupervise, fixCause))
	}
}

// pauseSupervisors leaves the instances of a paused group to the person who paused it. Records from a
// backup may be another controller's too, so nothing is switched for them.
func (p *pass) pauseSupervisors() {
	for _, m := range p.members {
		if !p.g.FromBackup && m.MayExist() && m.supervised() && p.takeRoom() {
			p.unsupervise(m)
		}
	}
}

// stopsAtOnce reports whether a restart goes from its permit straight to its stop, which switches the supervisor off too.
func (r router) stopsAtOnce(m *member) bool {
	prepares := func(op model.Op) bool { return r.applies(m, op) }
	return m.Phase == model.Restarting && r.applies(m, model.OpStop) &&
		!slices.ContainsFunc([]model.Op{model.OpHandoff, model.OpQuiesce, model.OpCheckpoint, model.OpBeforeStop, model.GateCleared}, prepares)
}

// switchOff takes the step that precedes a drain or a stop. Nothing waits for the machine of an instance
// that is lost already, or whose whole cluster goes: its stop switches the supervisor off too.
func (r router) switchOff(m *member) *hold {
	try := m.try()
	failed := m.fact.Presence == model.Unreachable && m.busy() == nil || try != nil && !try.Running && try.Failures > 0
	if failed && (m.wasFree() || m.Mode == model.Teardown || m.goesByForce()) {
		return nil
	}
	return r.perform(m)
}

// finishSwitchingOff makes up for that step once the machine of a leaver answers again, in a halt too.
func (p *pass) finishSwitchingOff(m *member) {
	passed := m.Phase == model.Leaving || m.Phase == model.Stopping || m.draining() && m.past(model.OpUnsupervise)
	if passed && m.fact.Present() && !m.Forced {
		p.unsupervise(m)
	}
}
