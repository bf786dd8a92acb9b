package swarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// maxWitnesses bounds the managers that are asked for the list of nodes.
const maxWitnesses = 2

// state is the word of some daemons, and through one manager that of the swarm.
type state struct {
	daemons []*daemon
	// witness is that manager. Without one, outage says why there is none.
	witness *daemon
	outage  string
	nodes   []*node
}

// survey asks the given instances, and as many managers as it takes to find one that has a quorum.
func survey(ctx context.Context, c *model.Cluster, instances ...*model.InstanceInfo) (*state, error) {
	s := &state{outage: "the swarm has no manager"}
	for _, in := range instances {
		s.daemons = append(s.daemons, &daemon{c: c, in: in})
	}
	if err := errors.Join(layout.Each(s.daemons, func(d *daemon) error { return d.probe(ctx) })...); err != nil {
		return nil, err
	}
	asked := 0
	for _, in := range managers(c) {
		d := &daemon{c: c, in: in}
		if i := slices.IndexFunc(s.daemons, func(d *daemon) bool { return d.in.ID == in.ID }); i >= 0 {
			d = s.daemons[i]
		} else if err := d.probe(ctx); err != nil {
			return nil, err
		}
		err := d.unfit(c.ID)
		if err == nil {
			asked++
			if s.nodes, err = d.nodes(ctx); err == nil {
				s.witness = d
				break
			}
		}
		if s.outage = fmt.Sprintf("no manager has a quorum (%s: %v)", in.Name, err); asked == maxWitnesses {
			break
		}
	}
	return s, ctx.Err()
}

// managers returns the instances that may speak for the swarm, those that stay first.
func managers(c *model.Cluster) []*model.InstanceInfo {
	all := slices.DeleteFunc(slices.Concat(c.Members, c.Others), func(in *model.InstanceInfo) bool {
		return !notesOf(c, in).Manager || in.Phase.Life() != model.Alive || in.Reached < model.Joined
	})
	slices.SortStableFunc(all, func(a, b *model.InstanceInfo) int { return kit.CompareWitnesses(c, a, b) })
	return all
}

// unfit says why the daemon cannot speak for the swarm.
func (d *daemon) unfit(cluster string) error {
	switch {
	case !d.up:
		return errors.New(d.trouble)
	case d.Cluster.ID == "":
		return errors.New(cmp.Or(d.Error, "it does not manage a swarm"))
	case cluster != "" && d.Cluster.ID != cluster:
		return fmt.Errorf("it belongs to swarm %s, not to %s", d.Cluster.ID, cluster)
	}
	return nil
}

// visit returns the swarm's state with a quorum, and the instance's daemon.
func visit(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*state, *daemon, error) {
	s, err := survey(ctx, c, in)
	switch {
	case err != nil:
		return nil, nil, err
	case s.witness == nil:
		return nil, nil, model.Pendingf("%s", s.outage)
	}
	return s, s.daemons[0], nil
}

// nodeOf returns the managers' word on the daemon, or nil.
func (s *state) nodeOf(d *daemon) *node {
	for _, n := range s.nodes {
		if is(n, d.in) || d.in.Member == "" && n.ID == d.NodeID {
			return n
		}
	}
	return nil
}

func is(n *node, in *model.InstanceInfo) bool {
	return n.ID == in.Member || in.Member == "" && n.Spec.Labels[instanceLabel] == in.ID
}

// fault says why the daemon does not do its share, or nothing.
func (s *state) fault(d *daemon) string {
	manager := notesOf(d.c, d.in).Manager
	switch n := s.nodeOf(d); {
	case !d.up:
		return d.trouble
	case d.LocalNodeState != "active":
		return "its swarm mode is " + d.LocalNodeState + wrapped(d.Error)
	case d.in.Member != "" && d.NodeID != d.in.Member:
		return "node " + d.NodeID + " answers in its place"
	case s.witness == nil && manager:
		return s.outage
	case s.witness == nil:
		return "" // its tasks run on without the managers
	case n == nil:
		return "it is not a member of the swarm"
	case !n.ready():
		return "the managers call it " + n.Status.State
	case manager && (!n.reachable() || d.Cluster.ID == ""):
		return "it is not a reachable manager" + wrapped(d.Error)
	}
	return ""
}

// standing says how a daemon stands, and whose fault that is.
func (s *state) standing(d *daemon) model.MemberView {
	detail := s.fault(d)
	v := model.MemberView{Up: d.up, Healthy: detail == "", Detail: detail, Leader: s.nodeOf(d).leads()}
	if !v.Healthy && s.witness == nil {
		// A node that starts while the managers have no quorum stays pending.
		v.Dependent = d.LocalNodeState == "pending" || d.LocalNodeState == "active" && (d.in.Member == "" || d.NodeID == d.in.Member)
		v.Unknown = d.late && s.slow()
	}
	return v
}

// slow reports whether no daemon has answered and some were waited for, so that the delay may be the controller's.
func (s *state) slow() bool {
	return !slices.ContainsFunc(s.daemons, func(d *daemon) bool { return d.up }) && slices.ContainsFunc(s.daemons, func(d *daemon) bool { return d.late })
}

func wrapped(detail string) string {
	if detail == "" {
		return ""
	}
	return " (" + detail + ")"
}
