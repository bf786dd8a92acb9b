package etcd

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/builtin"
	"example.com/ebb/internal/flavor/kit"
)

// CanLeave refuses if the voters that stay would have no quorum.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, err := f.quorate(ctx, c)
	if err != nil {
		return err
	}
	if reason := s.needs(in, func(other *model.InstanceInfo) bool { return other.ID == in.ID || kit.Going(c, other) }); reason != "" {
		return model.Refusef("%s", reason)
	}
	return nil
}

// needs says why the cluster cannot do without the instance and the others that go, or nothing.
func (s *survey) needs(in *model.InstanceInfo, goes func(*model.InstanceInfo) bool) string {
	if m := s.member(in); m == nil || m.IsLearner {
		return ""
	}
	switch voters, working := s.votes(goes); {
	case voters == 0:
		return in.Name + " is the last voter"
	case working <= voters/2:
		return fmt.Sprintf("without %s only %d of %d voters would work, which is not a quorum", in.Name, working, voters)
	}
	return ""
}

// Handoff moves leadership to a working voter that stays.
func (f *flavor) Handoff(ctx context.Context, c *model.Cluster, in, successor *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return err
	}
	return s.depose(ctx, c, s.of(in), successor)
}

func (s *survey) depose(ctx context.Context, c *model.Cluster, leader *probe, successor *model.InstanceInfo) error {
	if !leader.leads() || s.leader() != leader.id {
		return nil
	}
	next := s.nextLeader(c, leader, successor)
	if next == nil {
		if voters, _ := s.votes(func(in *model.InstanceInfo) bool { return in == leader.in }); voters == 0 {
			return nil
		}
		return model.Pendingf("no other member can lead in place of %s", leader.in.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	// Raft drops the writes that reach a leader while it hands over, so members hold them back.
	working := slices.DeleteFunc(slices.Clone(s.probes), func(p *probe) bool { return s.fault(p) != "" })
	layout.Each(working, func(p *probe) error { return p.order(ctx, builtin.Hold) })
	_, err := pb.NewMaintenanceClient(leader.client).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: next.id})
	if err != nil && !is(err, rpctypes.ErrNotLeader) {
		return changeError("move leadership to "+next.in.Name, err)
	}
	return nil
}

// nextLeader prefers the given successor, then the newest member that stays: in a rolling change that
// one will not have to hand over again.
func (s *survey) nextLeader(c *model.Cluster, leader *probe, successor *model.InstanceInfo) *probe {
	var next *probe
	for _, p := range s.probes {
		switch {
		case p == leader || s.fault(p) != "" || p.in.Phase.Life() != model.Alive:
		case successor != nil && p.in.ID == successor.ID && !kit.Going(c, p.in):
			return p
		case next == nil || !kit.Going(c, p.in):
			next = p
		}
	}
	return next
}

// order asks the built-in server to spare its clients a change. Any other etcd sees a request for
// its status. Safety never rests on it, so callers go on whatever the answer.
func (p *probe) order(ctx context.Context, order string) error {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, builtin.Order, order), promptTime)
	defer cancel()
	_, err := pb.NewMaintenanceClient(p.client).Status(ctx, &pb.StatusRequest{})
	return err
}

// Leave removes the member, after a last check of the quorum that is left.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	s, err := f.quorate(ctx, c)
	if err != nil {
		return err
	}
	m, p := s.member(in), s.of(in)
	if m == nil {
		return nil
	}
	if reason := s.needs(in, func(other *model.InstanceInfo) bool { return other.ID == in.ID }); reason != "" {
		return model.Pendingf("%s", reason)
	}
	if s.leader() == m.ID {
		if err := s.depose(ctx, c, p, nil); err != nil {
			return err
		}
		return model.Pendingf("%s was the leader, and is handing over", in.Name)
	}
	survivor := s.witness
	if survivor == p {
		survivor = s.nextLeader(c, p, nil)
	}
	if survivor == nil {
		return model.Pendingf("no member that stays can remove %s", in.Name)
	}
	if p.status != nil {
		_ = p.order(ctx, builtin.Shed)
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_, err = pb.NewClusterClient(survivor.client).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: m.ID})
	if err != nil && !is(err, rpctypes.ErrMemberNotFound) {
		return changeError("remove "+in.Name, err)
	}
	return nil
}

// HasLeft believes only a membership that a survivor read with a quorum.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if c.ID == "" {
		return nil
	}
	survivors := *c
	survivors.Members = slices.DeleteFunc(slices.Clone(c.Members), func(other *model.InstanceInfo) bool { return other.ID == in.ID })
	s, err := f.quorate(ctx, &survivors)
	if err != nil {
		return err
	}
	if s.member(in) != nil {
		return model.Pendingf("the cluster still lists %s", in.Name)
	}
	return nil
}
