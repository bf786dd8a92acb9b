package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/layout"
	"example.com/ebb/internal/model"
)

// survey is the word of all members at one time.
type survey struct {
	probes []*probe
	// witness is the member whose roster counts, or nil if none can serve.
	witness *probe
	peerURL func(*model.Instance) string
}

func (f *flavor) survey(ctx context.Context, c *model.Cluster) (*survey, error) {
	type result struct {
		*probe
		err error
	}
	s := &survey{peerURL: f.peerURL}
	for _, r := range layout.Each(c.Members, func(in *model.Instance) result {
		p, err := f.probe(ctx, c, in)
		return result{p, err}
	}) {
		if err := errors.Join(r.err, ctx.Err()); err != nil {
			return nil, err
		}
		s.probes = append(s.probes, r.probe)
	}
	for _, p := range s.probes {
		if s.credible(p) && (s.witness == nil || p.leads()) {
			s.witness = p
		}
	}
	return s, nil
}

// credible rules out a founder that lost its data and was started with its first settings by
// something other than ebb. It then has the IDs of the real cluster, and knows none of its members.
func (s *survey) credible(p *probe) bool {
	if len(p.roster) != 1 {
		return p.roster != nil
	}
	return !slices.ContainsFunc(s.probes, func(other *probe) bool {
		return other != p && other.in.Member != "" && other.in.Phase == model.Serving
	})
}

func (s *survey) leader() uint64 {
	if s.witness == nil {
		return 0
	}
	return s.witness.status.Leader
}

// of returns the instance's probe.
func (s *survey) of(in *model.Instance) *probe {
	for _, p := range s.probes {
		if p.in.ID == in.ID {
			return p
		}
	}
	return &probe{in: in, trouble: "not started"}
}

// member returns the instance's entry in the membership, or nil. An instance whose enrolment was
// not recorded is known by its peer URL.
func (s *survey) member(in *model.Instance) *pb.Member {
	if s.witness == nil {
		return nil
	}
	for _, m := range s.witness.roster {
		unrecorded := in.Member == "" && (m.Name == "" || m.Name == in.Name) && slices.Contains(m.PeerURLs, s.peerURL(in))
		if unrecorded || in.Member == hexID(m.ID) {
			return m
		}
	}
	return nil
}

// probeOf returns the probe of a member, or nil if it is no instance of the group.
func (s *survey) probeOf(m *pb.Member) *probe {
	for _, p := range s.probes {
		if s.member(p.in) == m {
			return p
		}
	}
	return nil
}

// fault says why the instance is not a working voter, or nothing.
func (s *survey) fault(p *probe) string {
	switch m := s.member(p.in); {
	case s.witness != nil && m == nil && p.in.Member != "":
		return "it is not a member of the cluster"
	case p.trouble != "":
		return p.trouble
	case !s.credible(p):
		return "it runs a cluster of its own, so it has lost its data"
	case m == nil || m.IsLearner:
		return "it is not a voter yet"
	}
	return ""
}

// outage says why the cluster cannot change its membership, or nothing.
func (s *survey) outage() string {
	if s.witness != nil {
		return ""
	}
	var faults []string
	lost := "quorum is lost"
	for _, p := range s.probes {
		if p.in.Member != "" {
			faults = append(faults, p.in.Name+": "+s.fault(p))
		}
		if p.up && p.status == nil {
			lost = "no member can be asked"
		}
	}
	return fmt.Sprintf("%s (%s)", lost, strings.Join(faults, "; "))
}

// unsettled says why the data is not safe to rely on, or nothing. Every voter holds all of it, so
// a member that is down leaves none short of copies while there is a quorum.
func (s *survey) unsettled() string {
	if alarms := s.witness.alarms(); strings.Contains(alarms, pb.AlarmType_CORRUPT.String()) {
		return "the cluster has an alarm: " + alarms
	}
	return ""
}

// votes counts the voters that would remain without those that go, and how many of them work.
// A voter that is no instance of the group cannot be asked, and counts as down.
func (s *survey) votes(goes func(*model.Instance) bool) (voters, working int) {
	for _, m := range s.witness.roster {
		p := s.probeOf(m)
		if m.IsLearner || p != nil && goes(p.in) {
			continue
		}
		voters++
		if p != nil && s.fault(p) == "" {
			working++
		}
	}
	return voters, working
}
