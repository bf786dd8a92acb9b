package sim

import (
	"slices"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// A group can hold the controllers, one on each instance, of which one leads. The store lets only
// the leader commit, so to the engine a lost lease, a lost seat and a crash are all the same.

// successors returns the controllers, other than the leader, that are in service.
func (s *sim) successors() []*world.Node {
	var successors []*world.Node
	for _, in := range s.store.Of(s.home) {
		if n := s.world.Node(in.ID); n != nil && n != s.seat && n.Runs() && in.Phase == model.Serving {
			successors = append(successors, n)
		}
	}
	return successors
}

// voters returns the instances of the other controllers that have joined the store.
func (s *sim) voters() (ids []string) {
	for _, in := range s.store.Of(s.home) {
		if in.ID != s.seat.ID && in.Reached == model.Served {
			ids = append(ids, in.ID)
		}
	}
	return ids
}

// takeSeat elects a leader: the one that ran before or was named, or after faults any that runs.
func (s *sim) takeSeat() {
	if s.home == "" {
		return
	}
	running := slices.DeleteFunc(slices.Clone(s.world.Of(s.home)), func(n *world.Node) bool { return !n.Runs() || s.store.Instances[n.ID] == nil })
	switch d := s.diceFor("election"); {
	case len(running) == 0:
		s.moveOut()
		return
	case s.untidy && d.chance(0.5):
		s.seat = pick(d, running...)
	case !slices.Contains(running, s.seat):
		s.seat = running[0]
	}
	s.note("the controller on %s leads", s.seat.Name)
}

// keepSeat tells the engine where it runs, and reports whether it still does.
func (s *sim) keepSeat() bool {
	switch {
	case s.seat == nil:
	case s.seat.Runs():
		s.engine.SetSelf([]string{s.seat.ID}, len(s.successors()) > 0)
		s.engine.SetVoters(s.voters())
	default:
		s.crash()
	}
	return s.engine != nil
}

// handOver does what the engine has asked for on its own behalf.
func (s *sim) handOver(batch *engine.Batch) {
	if s.seat == nil {
		return
	}
	if successors := s.successors(); batch.Yield && len(successors) > 0 {
		s.note("the controller on %s hands over", s.seat.Name)
		s.seat = successors[len(successors)-1]
		s.crash()
	}
	outside := func(w model.Wait) bool { return w.Kind == model.WaitOutside }
	if s.engine != nil && s.engine.Group(s.home) != nil && slices.ContainsFunc(s.engine.Group(s.home).Status.Waits, outside) {
		s.moveOut()
		s.crash()
	}
}

func (s *sim) moveOut() {
	s.note("a controller outside takes the records")
	s.home, s.seat = "", nil
}
