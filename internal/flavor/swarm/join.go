package swarm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"example.com/ebb/internal/core/model"
)

// Join founds the swarm, or joins it as a worker. A manager is promoted only once it is ready, so
// that one that cannot start never has a vote, and is done only once the others can reach it.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	if in.Bootstrap && c.ID == "" {
		return found(ctx, &daemon{c: c, in: in})
	}
	s, d, err := visit(ctx, c, in)
	if err != nil {
		return model.Membership{}, err
	}
	manager := notesOf(c, in).Manager
	switch n := s.nodeOf(d); {
	case !d.up:
		return model.Membership{}, model.Pendingf("%s does not answer yet: %s", in.Name, d.trouble)
	case !d.inSwarm():
		return model.Membership{}, then(s.admit(ctx, d), in.Name+" is joining")
	case n == nil && d.LocalNodeState == "active":
		return model.Membership{}, fmt.Errorf("%s is in another swarm: take it out with docker swarm leave", in.Name)
	case n == nil || !n.ready():
		return model.Membership{}, model.Pendingf("%s is not ready yet: %s", in.Name, s.fault(d))
	case manager && n.Spec.Role != managerRole:
		return model.Membership{}, then(s.update(ctx, d, n, "--role="+managerRole), in.Name+" is being promoted")
	case s.fault(d) != "":
		return model.Membership{}, model.Pendingf("%s is being promoted: %s", in.Name, s.fault(d))
	default:
		return model.Membership{Member: n.ID}, nil
	}
}

// then is the result of a call that has taken one step of several.
func then(err error, next string) error {
	if err != nil {
		return err
	}
	return &model.PendingError{Reason: next}
}

func (s *state) admit(ctx context.Context, d *daemon) error {
	token, err := s.witness.ask(ctx, "swarm", "join-token", "--quiet", workerRole)
	if err != nil {
		return err
	}
	var managers []string
	for _, n := range s.nodes {
		if n.reachable() {
			managers = append(managers, n.ManagerStatus.Addr)
		}
	}
	return d.join(ctx, strings.TrimSpace(string(token)), managers)
}

// update changes a node, and labels it with its instance.
func (s *state) update(ctx context.Context, d *daemon, n *node, flags ...string) error {
	return s.witness.change(ctx, append([]string{"node", "update", n.ID, "--label-add=" + instanceLabel + "=" + d.in.ID}, flags...)...)
}

func found(ctx context.Context, d *daemon) (model.Membership, error) {
	if err := d.probe(ctx); err != nil {
		return model.Membership{}, err
	}
	switch {
	case !d.up:
		return model.Membership{}, model.Pendingf("%s does not answer yet: %s", d.in.Name, d.trouble)
	case !d.inSwarm():
		listen, advertise := addresses(d.c, d.in)
		return model.Membership{}, then(d.change(ctx, "swarm", "init", "--listen-addr="+listen, "--advertise-addr="+advertise), "the swarm is being founded")
	case d.unfit("") != nil:
		return model.Membership{}, fmt.Errorf("%s is in a swarm already, and %w", d.in.Name, d.unfit(""))
	}
	nodes, err := d.nodes(ctx)
	if len(nodes) > 1 {
		err = fmt.Errorf("%s is already one of %d nodes of swarm %s: take that over with ebb adopt", d.in.Name, len(nodes), d.Cluster.ID)
	}
	return model.Membership{ClusterID: d.Cluster.ID, Member: d.NodeID}, err
}

// Recognize goes by each daemon's own word, and for one that is down by its node's label.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	s, err := survey(ctx, c, c.Members...)
	if err != nil {
		return model.Census{}, err
	}
	if s.witness == nil {
		return model.Census{}, errors.New(s.outage)
	}
	own := notesFor(c.Spec)
	census, known := model.Census{ClusterID: s.witness.Cluster.ID, Members: map[string]model.Membership{}}, map[*node]bool{}
	for _, d := range s.daemons {
		switch n := s.nodeOf(d); {
		case n != nil:
			census.Members[d.in.ID], known[n] = model.Membership{Member: n.ID, Notes: own.raw()}, true
		case d.LocalNodeState == "active":
			return model.Census{}, fmt.Errorf("%s and %s belong to different swarms", d.in.Name, s.witness.in.Name)
		}
	}
	for _, n := range s.nodes {
		// Another worker may be another group's.
		if own.Manager && n.votes() && !known[n] {
			census.Strangers = append(census.Strangers, "manager "+n.ID+" at "+n.ManagerStatus.Addr)
		}
	}
	return census, nil
}
