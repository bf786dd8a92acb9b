package sim

import (
	"slices"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// withSource gives a request to restore or recover its data, as the controller would from a store or a flavor.
func (s *sim) withSource(req engine.Request) engine.Request {
	if req.Kind != engine.RestoreSnapshot && req.Kind != engine.Recover {
		return req
	}
	g, err := s.engine.Restoring(req)
	if err != nil {
		return req // Prepare says so
	}
	req.Source = &model.Source{Snapshot: &model.Snapshot{ID: "newest", Group: g.Group.Key}}
	switch {
	case req.Kind == engine.RestoreSnapshot:
	case g.Group.Spec.Seeds():
		candidates, _ := s.engine.Candidates(g, req) // there are none without that volume
		req.Source = &model.Source{Remains: slices.DeleteFunc(candidates, func(r model.Remains) bool {
			d := s.world.Disk(r.Volumes[0].ID)
			return d == nil || !d.Exists || !d.Owner.Reachable()
		})}
		if len(req.Source.Remains) == 0 {
			req.Source = &model.Source{Snapshot: &model.Snapshot{ID: "newest", Group: g.Group.Key}} // as its refusal suggests
		}
	default:
		req.Source.Slots = model.NumbersOf(0)
		for _, in := range g.Serving() {
			if g.Facts.Of(in.ID).Dead {
				req.Lost = append(req.Lost, in.ID)
			}
		}
		if len(req.Lost) == len(g.Serving()) {
			req.Source.Slots, req.Lost = nil, nil // no shard is left
		}
	}
	return req
}

// forcedBy returns the IDs of the instances that a restore or a recovery gives up. Its plan names each.
func (s *sim) forcedBy(ed *engine.Edit) (ids []string) {
	for _, in := range s.engine.Group(ed.Groups[0].After.Key).Instances {
		if in.Forced {
			ids = append(ids, in.ID)
		}
	}
	return ids
}
