package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// survey is the word of all members at one time.
type survey struct {
	f      *flavor
	c      *model.Cluster
	probes []*probe
	// witness is the member whose roster counts, or nil if none can serve.
	witness *probe
	strays  []*stray
	// alone is a member that lists no other and is not believed, and origin says why.
	alone  *probe
	origin history
}

func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	return f.surveyWith(ctx, c, f.client)
}

func (f *flavor) surveyWith(ctx context.Context, c *model.Cluster, connect connector) (*survey, error) {
	s := &survey{f: f, c: c}
	var failure error
	type result struct {
		*probe
		err error
	}
	for _, r := range layout.Each(c.Members, func(in *model.InstanceInfo) result {
		p, err := f.probeWith(ctx, c, in, connect)
		return result{p, err}
	}) {
		s.probes, failure = append(s.probes, r.probe), cmp.Or(failure, r.err)
	}
	if err := errors.Join(failure, ctx.Err()); err != nil {
		return nil, err
	}
	s.explainAlone(ctx)
	for _, p := range s.probes {
		if p.roster != nil && p != s.alone && (s.witness == nil || p.leads()) {
			s.witness = p
		}
	}
	if c.ID != "" {
		s.findStrays(ctx)
	}
	return s, nil
}

// informant returns the witness. Without one it returns the member that has come furthest, or nil.
func (s *survey) informant() *probe {
	best := s.witness
	for _, p := range s.probes {
		if s.witness == nil && p.lastRoster != nil && (best == nil || p.status.GetRaftAppliedIndex() > best.status.GetRaftAppliedIndex()) {
			best = p
		}
	}
	return best
}

// roster returns the membership as far as it is known. No step may rest on it without a witness.
func (s *survey) roster() []*pb.Member {
	switch p := s.informant(); {
	case p == nil:
		return nil
	case p.roster != nil:
		return p.roster
	default:
		return p.lastRoster
	}
}

func (s *survey) leader() uint64 {
	if s.witness == nil {
		return 0
	}
	return s.witness.status.Leader
}

// of returns the instance's probe.
func (s *survey) of(in *model.InstanceInfo) *probe {
	for _, p := range s.probes {
		if p.in.ID == in.ID {
			return p
		}
	}
	return &probe{in: in, trouble: kit.NotStarted}
}

// member returns the instance's entry in a membership that was read with a quorum, or nil.
func (s *survey) member(in *model.InstanceInfo) *pb.Member {
	if s.witness == nil {
		return nil
	}
	return s.entry(in)
}

// entry returns the instance's entry in the roster, or nil. An instance whose enrolment was not
// recorded is known by its peer URL.
func (s *survey) entry(in *model.InstanceInfo) *pb.Member {
	for _, m := range s.roster() {
		unrecorded := in.Member == "" && (m.Name == "" || m.Name == in.Name) && slices.Contains(m.PeerURLs, s.f.peerURL(in))
		if unrecorded || in.Member == hexID(m.ID) {
			return m
		}
	}
	return nil
}

// probeOf returns the probe of a member, or nil if it is not an instance of the group.
func (s *survey) probeOf(m *pb.Member) *probe {
	for _, p := range s.probes {
		if s.member(p.in) == m {
			return p
		}
	}
	return nil
}
