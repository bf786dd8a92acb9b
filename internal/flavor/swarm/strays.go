package swarm

import (
	"context"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// strays returns the nodes that are not an instance of any group of the swarm.
func (s *state) strays(c *model.Cluster) (found []model.Stray) {
	// Every node joins as a worker, and gets its label afterwards.
	joining := slices.ContainsFunc(slices.Concat(c.Members, c.Others), func(in *model.InstanceInfo) bool { return in.Member == "" })
	for _, n := range s.nodes {
		switch {
		case instanceOf(c, n) != nil:
		case n.votes():
			found = append(found, model.Stray{ID: n.ID, Detail: "a manager at " + n.ManagerStatus.Addr, Voter: true, Working: n.reachable()})
		case !joining:
			found = append(found, model.Stray{ID: n.ID, Detail: "a worker at " + n.Status.Addr, Working: n.ready()})
		}
	}
	return found
}

func instanceOf(c *model.Cluster, n *node) *model.InstanceInfo {
	for _, in := range slices.Concat(c.Members, c.Others) {
		if is(n, in) {
			return in
		}
	}
	return nil
}

// RemoveStray demotes and removes a node that is not an instance. One that runs tasks must be drained first.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, id string) error {
	s, err := survey(ctx, c)
	switch {
	case err != nil:
		return err
	case s.witness == nil:
		return model.Pendingf("%s", s.outage)
	}
	i := slices.IndexFunc(s.nodes, func(n *node) bool { return n.ID == id })
	if i < 0 {
		return nil
	}
	n := s.nodes[i]
	if in := instanceOf(c, n); in != nil {
		return kit.RefuseInstance("node "+id, in)
	}
	if n.ready() {
		tasks, err := s.witness.tasks(ctx, "node", id)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(tasks, func(t task) bool { return !t.ended() }) {
			return model.Refusef("node %s runs tasks: move them with `docker node update --availability=drain %[1]s` first", id)
		}
	}
	switch {
	case n.Spec.Role == managerRole:
		if reason := s.needsNode(n, "node "+id, nil); reason != "" {
			return model.Refusef("%s", reason)
		}
		return then(s.witness.change(ctx, "node", "demote", id), "node "+id+" is being demoted")
	case n.votes():
		return model.Pendingf("node %s is being demoted", id)
	}
	return s.witness.change(ctx, "node", "rm", "--force", id)
}
