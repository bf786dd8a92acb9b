package cockroach

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// Join initialises the cluster through its founder. Any other node joins by itself.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	self, n := cli{f, c, in}, &node{in: in}
	if err := f.probe(ctx, c, n); err != nil {
		return model.Membership{}, err
	}
	founds := in.Bootstrap && c.ID == ""
	if founds && n.up && !n.ready {
		if _, err := self.run(ctx, changeTimeout, "init"); err != nil && !said(err, "already been initialized") {
			return model.Membership{}, err
		}
	}
	if !n.ready {
		return model.Membership{}, model.Pendingf("%s does not serve yet: %s", in.Name, n.trouble)
	}
	cluster, id, err := self.identity(ctx)
	if err != nil {
		return model.Membership{}, err
	}
	if !founds && cluster != c.ID {
		return model.Membership{}, fmt.Errorf("%s belongs to cluster %s, not to %s", in.Name, cluster, c.ID)
	}
	// This also refuses a version that is too old, before it holds any data.
	entries, err := self.status(ctx)
	if err != nil {
		return model.Membership{}, err
	}
	if founds && len(entries) > 1 {
		return model.Membership{}, fmt.Errorf("%s is already one of %d nodes of cluster %s: take that over with ebb adopt", in.Name, len(entries), cluster)
	}
	return f.membership(cluster, id), nil
}

func (f *flavor) membership(cluster, id string) model.Membership {
	notes, _ := json.Marshal(access.ModeOf(f.TLS)) // plain data
	return model.Membership{ClusterID: cluster, Member: id, Notes: notes}
}

// Recognize matches instances with nodes by their addresses.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Census{}, err
	}
	if s.witness == nil {
		return model.Census{}, errors.New(s.outage())
	}
	census := model.Census{ClusterID: s.cluster, Members: map[string]model.Membership{}}
	for _, e := range s.entries {
		if n := s.nodeOf(e); n != nil {
			census.Members[n.in.ID] = f.membership(s.cluster, e.id)
		} else if e.membership != decommissioned {
			census.Strangers = append(census.Strangers, "node "+e.id)
		}
	}
	for _, n := range s.nodes {
		if n.ready && s.entry(n.in) == nil {
			return model.Census{}, kit.DifferentClusters(n.in, s.witness.in)
		}
	}
	return census, nil
}

// Quiesce sheds the node's clients and leases. Its replicas stay for its return.
func (f *flavor) Quiesce(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	// Without a working cluster there is nobody to hand them to.
	if e := s.entry(in); e == nil || !e.live || !s.nodeOf(e).up || s.outage() != "" {
		return nil
	}
	return cli{f, c, in}.drain(ctx)
}

// Rejoin ends a node whose restart was called off after its drain, because only a new start undoes
// a drain. Where the version cannot do that, the node shows as drained until it is restarted.
func (f *flavor) Rejoin(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if in.Mode != model.Undo {
		return nil
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	if e := s.entry(in); e != nil && e.draining && s.nodeOf(e).up {
		if err := (cli{f, c, in}).drain(ctx, "--shutdown"); !tooOld(err) {
			return err
		}
	}
	return nil
}
