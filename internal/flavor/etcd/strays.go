package etcd

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
)

// strayTimeout bounds a question to a member that is not an instance.
const strayTimeout = time.Second

// stray is a member that is not an instance.
type stray struct {
	model.Stray
	id uint64
	// answers says that it runs, with a leader or without.
	answers bool
}

// findStrays asks each member that is not an instance whether it works.
func (s *survey) findStrays(ctx context.Context) {
	session := s.f.session(s.c.Group)
	members := slices.DeleteFunc(slices.Clone(s.roster()), func(m *pb.Member) bool {
		return slices.ContainsFunc(m.PeerURLs, session.enrolling) ||
			slices.ContainsFunc(s.c.Members, func(in *model.InstanceInfo) bool { return s.entry(in) == m })
	})
	s.strays = layout.Each(members, func(m *pb.Member) *stray {
		found := &stray{id: m.ID, Stray: model.Stray{ID: hexID(m.ID), Voter: !m.IsLearner, Detail: "a voter"}}
		if m.IsLearner {
			found.Detail = "a learner"
		}
		found.Detail += " at " + strings.Join(m.PeerURLs, ",")
		if len(m.ClientURLs) == 0 {
			found.Detail += " that has never started"
			return found
		}
		status := s.askStray(ctx, m)
		found.answers, found.Working = status != nil, status.GetLeader() != 0
		if !found.answers {
			found.Detail += " that does not answer ebb"
		}
		return found
	})
}

// askStray returns the member's status, or nil. It gets ebb's token, and never its password.
func (s *survey) askStray(ctx context.Context, m *pb.Member) *pb.StatusResponse {
	address, err := url.Parse(m.ClientURLs[0])
	if err != nil {
		return nil
	}
	var config *tls.Config
	if s.f.TLS != nil {
		// ebb presents what it would to an instance, and expects the stray's address.
		as := *s.informant().in
		as.Address = address.Hostname()
		if config, err = s.f.TLS.Config(s.c, &as); err != nil {
			return nil
		}
	}
	conn, err := dial(address.Host, config, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address.Host)
	})
	if err != nil {
		return nil
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, strayTimeout)
	defer cancel()
	cl := &client{ClientConn: conn, session: s.f.session(s.c.Group), cluster: s.c.ID}
	status, err := pb.NewMaintenanceClient(cl).Status(ctx, &pb.StatusRequest{})
	if err != nil || status.Header.MemberId != m.ID {
		return nil
	}
	return status
}

func (s *survey) stray(id string) *stray {
	for _, found := range s.strays {
		if found.ID == id {
			return found
		}
	}
	return nil
}

// RemoveStray removes a member that is not an instance, if the voters that stay have a quorum.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, id string) error {
	s, err := f.quorate(ctx, c)
	if err != nil {
		return err
	}
	for _, in := range c.Members {
		if m := s.member(in); in.Member == id || m != nil && hexID(m.ID) == id {
			return kit.RefuseInstance("member "+id, in)
		}
	}
	found := s.stray(id)
	if found == nil {
		return nil
	}
	if voters, working := s.votes(func(*model.InstanceInfo) bool { return false }); found.Voter && found.Working && working-1 <= (voters-1)/2 {
		return model.Refusef("without member %s only %d of %d voters would work, which is not a quorum: repair the others first", id, working-1, voters-1)
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_, err = pb.NewClusterClient(s.witness.client).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: found.id})
	if err != nil && !is(err, rpctypes.ErrMemberNotFound) {
		return changeError("remove member "+id, err)
	}
	return nil
}
