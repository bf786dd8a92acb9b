package valkey

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// strays returns the nodes that a member lists and that are not an instance, by ID. One at the address of
// an instance whose join is not recorded yet is that instance.
func (s *survey) strays() map[string]*entry {
	strays := map[string]*entry{}
	for _, w := range s.witnesses() {
		for id, e := range w.table {
			joining := slices.ContainsFunc(s.nodes, func(n *node) bool {
				return n.in.Member == "" && n.table == nil && e.isAt(n.in)
			})
			if known := strays[id]; s.byID(id) == nil && !joining && (known == nil || e.slots.count() > known.slots.count()) {
				strays[id] = e
			}
		}
	}
	return strays
}

func (s *survey) describeStrays() (described []model.Stray) {
	strays := s.strays()
	for _, id := range slices.Sorted(maps.Keys(strays)) {
		e, failed := strays[id], s.suspected(id)
		detail := "a primary without slots"
		if e.follows != "" {
			detail = "a replica"
		} else if e.slots.count() > 0 {
			detail = "a primary with " + model.Count(e.slots.count(), "slot")
		}
		if e.host != "" {
			detail += fmt.Sprintf(" at %s:%d", e.host, e.port)
		}
		if failed {
			detail += ", which has failed"
		}
		described = append(described, model.Stray{ID: id, Detail: detail, Voter: e.slots.count() > 0, Working: !failed})
	}
	return described
}

func strayNode(e *entry) *node {
	return &node{in: &model.InstanceInfo{Name: fmt.Sprintf("node %.8s", e.id)}, entry: e}
}

// succeedStray returns the step toward a member taking over from a failed stray whose keys it has, as from
// a primary that was forced out while its replica was down. It is nil if there is no such member.
func (s *survey) succeedStray(id string) *step {
	e := s.strays()[id]
	if e == nil || e.slots.count() == 0 || !s.suspected(id) {
		return nil
	}
	gone := strayNode(e)
	if !s.stillOwns(gone) {
		return waitFor("the nodes have not all heard who took over from " + gone.in.Name)
	}
	if successors := s.successors(gone); len(successors) > 0 {
		return s.promoteStep(gone, successors)
	}
	return nil
}

// strayRemedy says how to get the slots off a stray, which ebb does not touch.
func (s *survey) strayRemedy(e *entry) string {
	member := s.witnesses()[0]
	at := fmt.Sprintf("%s:%d", member.in.Address, member.in.Ports[clientPort])
	if r := s.stoppedReplica(strayNode(e), 0); r != nil {
		return "start its replica " + r.in.Name + ", which takes over if it has failed"
	}
	if s.suspected(e.id) {
		return fmt.Sprintf("start it again, or give its keys up with `valkey-cli --cluster fix %s --cluster-fix-with-unreachable-masters`", at)
	}
	return fmt.Sprintf("move them to the members first with `valkey-cli --cluster rebalance %s --cluster-weight %s=0`", at, e.id)
}

// RemoveStray resets a stray that runs, since it would come back otherwise, and has the members forget it.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, id string) error {
	return f.workAlone(ctx, c, func(s *survey) (*step, error) {
		if n := s.byID(id); n != nil {
			return nil, kit.RefuseInstance("that node", n.in)
		}
		if len(s.witnesses()) == 0 {
			return &step{what: s.outage(), blocked: true}, nil
		}
		e := s.strays()[id]
		if e == nil {
			return nil, nil
		}
		if next := s.succeedStray(id); next != nil {
			return next, nil
		}
		if e.slots.count() > 0 {
			return nil, model.Refusef("node %.8s has %s: %s", id, model.Count(e.slots.count(), "slot"), s.strayRemedy(e))
		}
		if primary := s.byID(e.follows); primary != nil && primary.owns() && !primary.up {
			return nil, model.Refusef("node %.8s has a copy of the keys of %s, which is down: start that first", id, primary.in.Name)
		}
		if slices.ContainsFunc(s.openSlots(), func(m move) bool { return m.from == nil || m.to == nil }) {
			return nil, model.Refusef("a slot is half moved to or from a node that is not an instance: run `valkey-cli --cluster fix` first")
		}
		if next := s.detachFrom(id); next != nil {
			return next, nil
		}
		if !s.suspected(id) {
			if err := f.resetStray(ctx, c, s.witnesses()[0].in, e); err != nil {
				return nil, err
			}
		}
		return forgetStep(s.knowers(id), id, fmt.Sprintf("node %.8s", id)), nil
	})
}

// resetStray reaches the stray the way that it does a member, and acts only if the node ID is the right one.
func (f *flavor) resetStray(ctx context.Context, c *model.Cluster, member *model.InstanceInfo, e *entry) error {
	in := *member
	in.Member, in.Address, in.Ports = e.id, e.host, map[string]int{clientPort: e.port}
	s, n, err := f.visit(ctx, c, &in)
	if err != nil {
		return model.Pendingf("ebb cannot reach node %.8s to reset it, and it would come back while it runs: stop it", e.id)
	}
	defer s.close()
	if keys, _ := n.info.keys(); n.follows == "" && keys > 0 {
		return model.Refusef("node %.8s is a primary with %s: save or delete them first", e.id, model.Count(int(keys), "key"))
	}
	return n.conn.cluster(ctx, "RESET", "SOFT")
}
