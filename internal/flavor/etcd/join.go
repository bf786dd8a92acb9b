package etcd

import (
	"context"
	"encoding/json"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/offline"
	"example.com/ebb/internal/flavor/kit/access"
)

// Enroll adds the instance as a learner, which has no vote: one that never starts costs nothing.
func (f *flavor) Enroll(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	n := notes{Mode: access.ModeOf(f.TLS)}
	if in.Bootstrap {
		return enrolled("", n)
	}
	s, err := f.quorate(ctx, c)
	if err != nil {
		return model.Membership{}, err
	}
	own := s.member(in)
	if next, err := c.Launch(in); err == nil && own == nil { // or its start says what is wrong
		if err := f.guardVersion(ctx, c, next); err != nil {
			return model.Membership{}, err
		}
	}
	for _, m := range s.witness.roster {
		if m != own && s.probeOf(m) == nil {
			for _, url := range m.PeerURLs {
				n.Strangers = append(n.Strangers, hexID(m.ID)+"="+url)
			}
		}
	}
	if own == nil {
		adding, cancel := context.WithTimeout(ctx, changeTimeout)
		defer cancel()
		f.session(c.Group).enroll(f.peerURL(in))
		added, err := pb.NewClusterClient(s.witness.client).MemberAdd(adding, &pb.MemberAddRequest{PeerURLs: []string{f.peerURL(in)}, IsLearner: true})
		if err != nil {
			return model.Membership{}, changeError("add "+in.Name, err)
		}
		own = added.Member
		// The newcomer exits if the peer that it asks has not heard of it. A read makes each catch up.
		if _, err := f.survey(ctx, c); err != nil {
			return model.Membership{}, err
		}
	}
	return enrolled(hexID(own.ID), n)
}

func enrolled(member string, n notes) (model.Membership, error) {
	data, err := json.Marshal(n)
	return model.Membership{Member: member, Notes: data}, err
}

// Join promotes the learner once it serves. etcd would promote one that only has the log, and
// that may answer no client for seconds more.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	if in.Bootstrap {
		return f.found(ctx, c, in)
	}
	s, err := f.quorate(ctx, c)
	if err != nil {
		return model.Membership{}, err
	}
	m, p := s.member(in), s.of(in)
	switch {
	case m == nil:
		return model.Membership{}, fmt.Errorf("%s is not a member of the cluster", in.Name)
	case m.IsLearner && (!p.up || p.has(badCertificate) || p.has(badClientCertificate)):
		return model.Membership{}, model.Pendingf("%s does not serve yet: %s", in.Name, p.trouble)
	case m.IsLearner && p.status != nil && s.witness.revision-p.revision >= offline.RevisionGap: // one that wants a login has the accounts
		return model.Membership{}, model.Pendingf("%s has yet to get the data that the cluster was founded with", in.Name)
	case m.IsLearner:
		ctx, cancel := context.WithTimeout(ctx, changeTimeout)
		defer cancel()
		_, err := pb.NewClusterClient(s.witness.client).MemberPromote(ctx, &pb.MemberPromoteRequest{ID: m.ID})
		if err != nil && !is(err, rpctypes.ErrMemberNotLearner) {
			return model.Membership{}, changeError("promote "+in.Name, err)
		}
	}
	return model.Membership{Member: hexID(m.ID)}, nil
}

// found learns the IDs that the first member gave itself.
func (f *flavor) found(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	p, err := f.probe(ctx, c, in)
	if err != nil {
		return model.Membership{}, err
	}
	if p.roster == nil {
		return model.Membership{}, model.Pendingf("%s does not serve yet: %s", in.Name, p.trouble)
	}
	if c.ID == "" && len(p.roster) > 1 {
		return model.Membership{}, fmt.Errorf("%s is already one of %d members of cluster %s: take that over with ebb adopt",
			in.Name, len(p.roster), hexID(p.status.Header.ClusterId))
	}
	if c.Loading && p.revision < offline.RevisionGap {
		return model.Membership{}, fmt.Errorf("%s has started without the data that ebb wrote to its data-dir, so it keeps its data elsewhere", in.Name)
	}
	if f.Auth != nil && p.open {
		if err := p.client.enableAuth(ctx); err != nil {
			return model.Membership{}, err
		}
	}
	return model.Membership{ClusterID: hexID(p.status.Header.ClusterId), Member: hexID(p.id)}, nil
}

// changeError tells a change that etcd puts off from one that failed.
func changeError(change string, err error) error {
	switch {
	case is(err, rpctypes.ErrUnhealthy):
		return model.Pendingf("etcd will not %s until its members have been connected for 5s", change)
	case is(err, rpctypes.ErrMemberLearnerNotReady, rpctypes.ErrMemberNotEnoughStarted, rpctypes.ErrTooManyLearners,
		rpctypes.ErrNotLeader, rpctypes.ErrLeaderChanged, rpctypes.ErrNoLeader):
		return model.Pendingf("etcd will not %s yet: %s", change, plain(err))
	}
	return fmt.Errorf("cannot %s: %s", change, plain(err))
}
