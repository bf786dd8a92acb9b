package cockroach

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// CanLeave refuses to go below three nodes or any zone's replication factor, and where the cluster
// itself finds no place for the leavers' replicas.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.working(ctx, c)
	if err != nil {
		return err
	}
	return s.canSpare(ctx, func(_ *entry, n *node) bool { return n != nil && (n.in.ID == in.ID || kit.Going(c, n.in)) })
}

// canSpare checks that the nodes that stay can hold the replicas of those that go.
func (s *survey) canSpare(ctx context.Context, goes func(*entry, *node) bool) error {
	var going []string
	var staying, live int
	for _, e := range s.entries {
		switch n := s.nodeOf(e); {
		case e.membership == decommissioned:
		case goes(e, n):
			going = append(going, e.id)
		case e.membership == active:
			if staying++; e.live {
				live++
			}
		}
	}
	zone, factor, err := s.witness.replicationFactor(ctx)
	if err != nil {
		return err
	}
	need := fmt.Sprintf("CockroachDB needs %d", minNodes)
	if factor > minNodes {
		need = fmt.Sprintf("%s has num_replicas = %d", zone, factor)
	}
	switch factor = max(factor, minNodes); {
	case staying < factor:
		return model.Refusef("%s would be left, and %s", model.Count(staying, "node"), need)
	case live < factor:
		return model.Pendingf("%s would be left, and %s", model.Count(live, "live node"), need)
	case len(going) == 0:
		return nil
	}
	reason, err := s.witness.blockage(ctx, going)
	if reason != "" {
		return model.Refusef("%s", reason)
	}
	return err
}

// leaver returns the cluster's word on a leaver. That is nil for one that never joined.
func (f *flavor) leaver(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*survey, *entry, error) {
	if c.ID == "" {
		return nil, nil, nil
	}
	s, err := f.working(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	e := s.entry(in)
	if e == nil && in.Member != "" {
		return nil, nil, fmt.Errorf("the cluster does not list node %s, which is %s", in.Member, in.Name)
	}
	return s, e, nil
}

// Drain marks the node as decommissioning, and counts its replicas. It stops short of the final
// step, so that the node can be recommissioned.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	s, e, err := f.leaver(ctx, c, in)
	if e == nil || e.membership == decommissioned {
		return 0, err
	}
	left, err := s.witness.replicas(ctx, e.id)
	if err != nil || left == 0 || e.membership == decommissioning {
		return left, err
	}
	return s.witness.decommission(ctx, e.id)
}

// Undrain recommissions the node, dead or alive. It does not wait for unavailable ranges, which may
// need this very node.
func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.survey(ctx, c)
	switch {
	case err != nil:
		return err
	case s.witness == nil:
		return model.Pendingf("%s", s.outage())
	}
	// One that is decommissioned cannot come back, and shows as unhealthy.
	if e := s.entry(in); e != nil && e.membership == decommissioning {
		_, err = s.witness.run(ctx, changeTimeout, "node recommission", e.id, "--format=csv")
	}
	return err
}

// Leave takes the final step, which the cluster allows only at 0 replicas.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, e, err := f.leaver(ctx, c, in)
	if e == nil || e.membership == decommissioned {
		return err
	}
	left, err := s.witness.decommission(ctx, e.id)
	if err == nil && left > 0 {
		return model.Pendingf("%s still has %s", in.Name, model.Count(int(left), "replica"))
	}
	return err
}

// HasLeft is done once the survivors call the node decommissioned, confirmAfter after its leave.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	due := in.StepAt.Add(f.ConfirmAfter.Std())
	early := time.Now().Before(due)
	_, e, err := f.leaver(ctx, c, in)
	switch {
	case e == nil:
		return err
	case e.membership != decommissioned:
		return model.Pendingf("the cluster calls %s %s", in.Name, e.membership)
	case early:
		return model.Pendingf("%s is decommissioned, and that is checked again at %s", in.Name, due.UTC().Format("15:04:05 MST"))
	}
	return nil
}

// RemoveStray decommissions a node that is not an instance, which first moves its replicas to the others.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, id string) error {
	s, err := f.working(ctx, c)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.id == id && e.membership != decommissioned })
	if i < 0 {
		return nil
	}
	if n := s.nodeOf(s.entries[i]); n != nil {
		return kit.RefuseInstance("node "+id, n.in)
	}
	if err := s.canSpare(ctx, func(e *entry, _ *node) bool { return e.id == id }); err != nil {
		return err
	}
	left, err := s.witness.decommission(ctx, id)
	if err == nil && left > 0 {
		return model.Pendingf("node %s still has %s", id, model.Count(int(left), "replica"))
	}
	return err
}
