package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// Member is one controller's part of the embedded store.
type Member struct {
	ID string `json:"id"`
	// Name is that of its controller, once that has started.
	Name string `json:"name,omitempty"`
	Peer string `json:"peer"`
	// Learner says that it is catching up, and has no vote yet.
	Learner bool `json:"learner,omitempty"`
}

func peerURL(address string) string { return "https://" + address }

// Members returns the members as this one knows them. An external store has none.
func (s *Store) Members() []Member {
	if s.embedded == nil {
		return nil
	}
	var members []Member
	for _, m := range s.embedded.Server.Cluster().Members() {
		members = append(members, Member{ID: m.ID.String(), Name: m.Name, Peer: strings.TrimPrefix(m.PeerURLs[0], "https://"), Learner: m.IsLearner})
	}
	return members
}

// Reach returns nil if the member at a peer address answers now. A handshake needs its process, where
// its kernel alone would accept the connection.
func (s *Store) Reach(ctx context.Context, peer string) error {
	config, err := s.embedded.Config().PeerTLSInfo.ClientConfig()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTTL)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", peer)
	if err != nil {
		return err
	}
	return conn.Close()
}

// ID returns the ID of the embedded store, which all of its members share.
func (s *Store) ID() string {
	if s.embedded == nil {
		return ""
	}
	return s.embedded.Server.Cluster().ID().String()
}

// Endpoints returns where an external store is dialled now.
func (s *Store) Endpoints() []string {
	if s.embedded != nil {
		return nil
	}
	return s.client.Endpoints()
}

// FollowMembers keeps up with an external store whose members are replaced. It trusts the addresses
// that they advertise only if it has reached one of them by such an address, and not through a proxy.
func (s *Store) FollowMembers(ctx context.Context) error {
	if s.embedded != nil {
		return nil
	}
	s.following.Lock()
	defer s.following.Unlock()
	ctx, cancel := context.WithTimeout(ctx, leaseTTL/2)
	defer cancel()
	list, err := s.client.MemberList(ctx)
	if err != nil {
		return err
	}
	var advertised []string
	for _, m := range list.Members {
		if !m.IsLearner {
			advertised = append(advertised, m.ClientURLs...)
		}
	}
	slices.Sort(advertised)
	now := s.client.Endpoints()
	s.direct = s.direct || slices.ContainsFunc(now, func(e string) bool { return slices.Contains(advertised, e) || slices.Contains(advertised, "http://"+e) })
	if s.direct && !slices.Equal(now, advertised) {
		s.client.SetEndpoints(advertised...)
		s.learned(advertised)
	}
	return nil
}

// Announce tells the store where this member is found. One that began alone has had no address.
func (s *Store) Announce(ctx context.Context, address string) error {
	server := s.embedded.Server
	if self := server.Cluster().Member(server.MemberID()); self == nil || self.PeerURLs[0] == peerURL(address) {
		return nil
	}
	_, err := s.client.MemberUpdate(ctx, uint64(server.MemberID()), []string{peerURL(address)})
	return err
}

// AddMember admits a learner unless it has been, and returns the Peer.Cluster that it starts with.
func (s *Store) AddMember(ctx context.Context, name, address string) (cluster string, err error) {
	if s.embedded == nil || !s.shared {
		return "", errors.New("this controller's store cannot be joined; start it with --listen and --peer, and without --etcd")
	}
	list, err := s.client.MemberList(ctx)
	if err != nil {
		return "", err
	}
	members := list.Members
	i := slices.IndexFunc(members, func(m *etcdserverpb.Member) bool { return m.PeerURLs[0] == peerURL(address) })
	if i >= 0 && members[i].Name != "" {
		return "", fmt.Errorf("the controller %s is at %s already; if its state is lost, remove it first: ebb controllers remove %s", members[i].Name, address, members[i].Name)
	}
	if i < 0 {
		added, err := s.client.MemberAddAsLearner(ctx, []string{peerURL(address)})
		if err != nil {
			return "", err
		}
		members = added.Members
	}
	var entries []string
	for _, m := range members {
		if m.PeerURLs[0] == peerURL(address) {
			m.Name = name
		} else if m.Name == "" {
			m.Name = strconv.FormatUint(m.ID, 16)
		}
		entries = append(entries, m.Name+"="+m.PeerURLs[0])
	}
	return strings.Join(entries, ","), nil
}

// AwaitVote returns once this member has a vote, which it asks for as soon as it has caught up.
func (s *Store) AwaitVote(ctx context.Context) error {
	for s.voteless() {
		server := s.embedded.Server
		_, _ = server.PromoteMember(ctx, uint64(server.MemberID())) // refused until it has caught up
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-server.StopNotify():
			return ErrRemoved
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// voteless reports whether this member is a learner, or has been removed. etcd's IsLearner panics at the latter.
func (s *Store) voteless() bool {
	if s.embedded == nil {
		return false
	}
	self := s.embedded.Server.Cluster().Member(s.embedded.Server.MemberID())
	return self == nil || self.IsLearner
}

// RemoveMember takes another member out, unless the term's lease is in doubt. The caller has checked
// that the rest make a quorum. It succeeds if it is out.
func (t *Term) RemoveMember(ctx context.Context, m Member) error {
	id, err := strconv.ParseUint(m.ID, 16, 64)
	if err != nil {
		return err
	}
	if !t.Certain() {
		return ErrDeposed
	}
	server := t.store.embedded.Server
	if id == uint64(server.MemberID()) {
		return errors.New("a controller does not remove itself")
	}
	if server.Lead() == id { // spares the others an election, if the member still answers
		moveCtx, cancel := context.WithTimeout(ctx, time.Second)
		_ = server.MoveLeader(moveCtx, id, uint64(server.MemberID()))
		if cancel(); !t.Certain() {
			return ErrDeposed
		}
	}
	if _, err = server.RemoveMember(ctx, id); errors.Is(err, membership.ErrIDNotFound) || errors.Is(err, membership.ErrIDRemoved) {
		return nil
	}
	return err
}
