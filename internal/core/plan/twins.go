package plan

import (
	"iter"
	"slices"

	"example.com/ebb/internal/core/model"
)

// Several inventories may list one machine. Their records of it are twins, and go into maintenance together.

// Twins yields the records that other inventories have of an instance's machine.
func (g *Group) Twins(in *model.Instance) iter.Seq2[*model.Instance, *Group] {
	return func(yield func(*model.Instance, *Group) bool) {
		for _, other := range g.Sharers {
			for _, twin := range other.Instances {
				if twin.Address == in.Address && twin.Phase.Life() == model.Alive && !yield(twin, other) {
					return
				}
			}
		}
	}
}

// sharedMachines returns the addresses at which another inventory has such an instance.
func (g *Group) sharedMachines(such func(*model.Instance) bool) (addresses map[string]bool) {
	for _, other := range g.Sharers {
		for _, in := range other.Instances {
			if !such(in) {
				continue
			}
			if addresses == nil {
				addresses = map[string]bool{}
			}
			addresses[in.Address] = true
		}
	}
	return addresses
}

// TwinsComingBack reports whether another inventory's record of one of the group's machines, or a guest
// of it, has yet to return from maintenance.
func (g *Group) TwinsComingBack() bool {
	return slices.ContainsFunc(g.Sharers, func(other *Group) bool {
		return other.GuestsComingBack() || !other.Group.Suspended() && slices.ContainsFunc(other.Instances, func(in *model.Instance) bool {
			return in.InMaintenance() && !other.keptDown(in)
		})
	})
}

// awaitTwins holds a machine's maintenance until the guests of other inventories have stopped too.
func (r router) awaitTwins(m *member) *hold {
	if twin, _ := r.leavingTwin(m); twin != nil {
		return &hold{detour: undo} // its removal may be waiting for a guest that has stopped here
	}
	for twin, other := range r.in.Group.Twins(m.Instance) {
		if !m.HoldsMachine() || twin.Phase == model.Stopped || twin.Reached < model.Served || other.Group.Released {
			continue
		}
		return r.waitFor(m, other, twin.Path(), "the guests of "+twin.Path()+", on the same machine, to stop")
	}
	return nil
}

// leavingTwin returns a record of a machine that is due for maintenance, which stops no guest because it is
// being removed, or its inventory destroyed.
func (s *snapshot) leavingTwin(m *member) (*model.Instance, *Group) {
	for twin, other := range s.in.Group.Twins(m.Instance) {
		leaving := twin.Phase == model.Draining || twin.Phase == model.Serving && other.Group.Life != model.Alive
		if m.Asked == model.ForMaintain && leaving && !other.Group.Released {
			return twin, other
		}
	}
	return nil, nil
}

// awaitMachine holds the removal of a twin while its machine is in maintenance, since its guests would
// have to run there to move.
func (c chooser) awaitMachine(m *member) *hold {
	for twin, other := range c.in.Group.Twins(m.Instance) {
		if twin.HoldsMachine() {
			h := c.waitOn(m, other, "the maintenance of "+twin.Path()+", on the same machine, to end").advise(offer(endMaintenance("End it", twin)))
			if twin.Phase == model.Stopped { // only a person ends it
				h.Kind = model.WaitMaintenance
			}
			return h
		}
	}
	return nil
}
