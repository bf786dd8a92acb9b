package swarm

import (
	"context"
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// CanLeave refuses if the managers that stay would have no quorum.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return err
	}
	going := slices.DeleteFunc(slices.Clone(c.Members), func(other *model.InstanceInfo) bool { return !kit.Going(c, other) })
	if reason := s.needs(d, going); reason != "" {
		return model.Refusef("%s", reason)
	}
	return nil
}

// needs says why the managers cannot do without the daemon and the others that go, or nothing.
func (s *state) needs(d *daemon, going []*model.InstanceInfo) string {
	return s.needsNode(s.nodeOf(d), d.in.Name, going)
}

func (s *state) needsNode(leaver *node, name string, going []*model.InstanceInfo) string {
	if !leaver.votes() {
		return ""
	}
	var voters, reachable int
	for _, n := range s.nodes {
		if n.votes() && n != leaver && !slices.ContainsFunc(going, func(in *model.InstanceInfo) bool { return is(n, in) }) {
			if voters++; n.reachable() {
				reachable++
			}
		}
	}
	switch {
	case voters == 0:
		return name + " is the last manager"
	case reachable < model.Quorum(voters):
		return fmt.Sprintf("without %s only %d of %d managers would be reachable, which is not a quorum", name, reachable, voters)
	}
	return ""
}

// Leave demotes a manager, has the daemon leave, and removes its node. A leader hands over by itself
// when it is demoted.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return err
	}
	n := s.nodeOf(d)
	switch {
	case n == nil && d.LocalNodeState == "pending":
		return then(d.change(ctx, "swarm", "leave"), in.Name+" is giving up its join")
	case n == nil:
		return nil
	case n.Spec.Role == managerRole:
		if reason := s.needs(d, nil); reason != "" {
			return model.Pendingf("%s", reason)
		}
		return then(s.update(ctx, d, n, "--role="+workerRole), in.Name+" is being demoted")
	case n.votes():
		return model.Pendingf("%s is being demoted", in.Name)
	case !is(n, in):
		// Once it has left, only the label will tell which node it was.
		return then(s.update(ctx, d, n), in.Name+" is leaving")
	case d.NodeID == n.ID:
		// The managers have let it go, whether or not it has heard.
		if err := d.change(ctx, "swarm", "leave", "--force"); err != nil {
			return err
		}
	}
	// Without force they would first wait for it to miss its heartbeats.
	return s.witness.change(ctx, "node", "rm", "--force", n.ID)
}

// HasLeft is done when the managers no longer list the node.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, d, err := visit(ctx, c, in)
	if err == nil && s.nodeOf(d) != nil {
		return model.Pendingf("the managers still list %s", in.Name)
	}
	return err
}
