package server

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/controller"
	"example.com/ebb/internal/control/store"
)

// describe returns this controller's word on itself. It answers even without a quorum.
func (s *server) describe() *api.Controller {
	now, _ := s.role.get()
	me := &api.Controller{
		Name: s.Name, Version: s.Version, PID: os.Getpid(), Address: s.advertised(s.Listen), Peer: s.advertised(s.Peer),
		Leading: now.leadership != nil && now.leadership.term.Certain(), Present: now.present, Instances: s.Self,
	}
	if s.opened.Load() {
		me.Store = s.store.ID()
	}
	switch {
	case me.Leading && now.leadership.controller != nil:
		me.Trouble = now.leadership.controller.Trouble()
	case !now.present:
		me.Trouble = s.leaderless(now)
	}
	return me
}

// listControllers is listAttendance, where a member is present only if it answers now. A lease outlives
// its controller, and a quorum that counts on that one is lost.
func (s *server) listControllers(ctx context.Context) (*api.Controllers, error) {
	list, err := s.listAttendance(ctx)
	if err != nil {
		return nil, err
	}
	list.Controllers = layout.Each(list.Controllers, func(c api.Controller) api.Controller {
		if !c.Present || c.Peer == "" || c.Name == s.Name {
			return c
		}
		if err := s.store.Reach(ctx, c.Peer); err != nil {
			c.Present, c.Trouble = false, "its member of the store does not answer: "+err.Error()
		}
		return c
	})
	return list, nil
}

// listAttendance lists those that hold a lease, and the members of the embedded store that do not.
func (s *server) listAttendance(ctx context.Context) (*api.Controllers, error) {
	if !s.store.Shared() {
		return &api.Controllers{Controllers: []api.Controller{*s.describe()}}, nil
	}
	present, err := s.store.Controllers(ctx)
	if err != nil {
		return nil, unavailable(err.Error())
	}
	var all []api.Controller
	for _, c := range present {
		all = append(all, api.Controller{Name: c.Name, Version: c.Version, Address: c.Address, Instances: c.Instances, Present: true, Leading: c.Name == s.Name})
	}
	members := s.store.Members()
	if len(members) > 0 { // the lease of one that was removed takes a moment to run out
		all = slices.DeleteFunc(all, func(c api.Controller) bool {
			return !slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == c.Name })
		})
	}
	for _, m := range members {
		i := slices.IndexFunc(all, func(c api.Controller) bool { return c.Name == m.Name && m.Name != "" })
		if i < 0 {
			i, all = len(all), append(all, api.Controller{Name: m.Name, Trouble: "it is not in touch with the store"})
		}
		all[i].Peer, all[i].Learner = m.Peer, m.Learner
	}
	slices.SortFunc(all, func(a, b api.Controller) int { return strings.Compare(a.Name, b.Name) })
	return &api.Controllers{Controllers: all}, nil
}

// peers returns the peers that could lead.
func (s *server) peers(ctx context.Context) (peers controller.Peers, err error) {
	if !s.store.Shared() {
		return peers, nil
	}
	list, err := s.listAttendance(ctx)
	if err != nil {
		return peers, err
	}
	if err := s.store.FollowMembers(ctx); err != nil {
		return peers, err
	}
	peers.Endpoints = s.store.Endpoints()
	for _, c := range list.Controllers {
		if c.Peer != "" && !c.Learner {
			peers.Voters++
		}
		if c.Present && !c.Leading {
			peers.Peers = append(peers.Peers, c)
		}
	}
	return peers, nil
}

// watchPeers tells the controller of each change among its peers.
func (s *server) watchPeers(ctx context.Context, c *controller.Controller) {
	var last controller.Peers
	for ; ctx.Err() == nil && s.store.Shared(); _ = sleep.For(ctx, 250*time.Millisecond) {
		if peers, err := s.peers(ctx); err == nil && !reflect.DeepEqual(peers, last) {
			last = peers
			c.SetPeers(peers)
		}
	}
}

// addresses lists where the controllers listen, for clients to fall back on.
func (s *server) addresses(ctx context.Context) string {
	if !s.store.Shared() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	present, _ := s.store.Controllers(ctx) // without them, clients keep those that they know
	var list []string
	for _, c := range present {
		if c.Address != "" {
			list = append(list, c.Address)
		}
	}
	return strings.Join(list, ",")
}

func (s *server) admit(ctx context.Context, in api.Join) (*api.Admission, error) {
	if s.Peer == "" {
		return nil, api.Errorf(api.Unsafe, "this controller's store cannot be joined; start it with --peer")
	}
	for _, m := range s.store.Members() {
		if m.Name != "" && (m.Name == in.Name || m.Peer == in.Peer) {
			return nil, api.Errorf(api.Unsafe, "the controller %s at %s is a member already; if its home is lost: ebb controllers remove %[1]s", m.Name, m.Peer)
		}
	}
	cluster, err := s.store.AddMember(ctx, in.Name, in.Peer)
	if err != nil {
		return nil, unavailable("the store takes no new member yet: " + err.Error())
	}
	audit(ctx, "admitted the controller "+in.Name+" at "+in.Peer)
	return &api.Admission{Cluster: cluster, Authority: string(s.creds.authority.PEM)}, nil
}

// expel removes the member with this name or peer address. A leader hands over first, and its
// successor does the removing.
func (s *server) expel(ctx context.Context, name string) error {
	members := s.store.Members()
	i := slices.IndexFunc(members, func(m store.Member) bool { return m.Name == name || m.Peer == name })
	switch {
	case i < 0:
		return api.Errorf(api.NotFound, "the embedded store has no member %q; `ebb controllers` lists them", name)
	case len(members) == 1:
		return api.Errorf(api.Unsafe, "%s is the only controller, and holds the only copy of the state", name)
	}
	list, err := s.listControllers(ctx)
	if err != nil {
		return err
	}
	if !api.KeepsQuorum(list.Controllers, members[i].Peer) {
		return api.Errorf(api.Unsafe, "without %s, too few controllers are in touch with the store for a quorum; remove those that are absent first", name)
	}
	if members[i].Name == s.Name {
		if err := s.transferLeadership(ctx, leadershipOf(ctx), ""); err != nil {
			return err
		}
		return unavailable(name + " has handed the lead over; ask again")
	}
	if err := leadershipOf(ctx).term.RemoveMember(ctx, members[i]); err != nil {
		return unavailable("the store cannot do without " + name + " yet: " + err.Error())
	}
	audit(ctx, "removed the controller "+name)
	return nil
}

// spared remembers the peers that are being stopped, whose leases have yet to run out.
type spared struct {
	sync.Mutex
	at map[string]time.Time
}

// spare says why a peer's machine may not end now. One that goes for good must have left the store.
// One that restarts counts as absent from here on.
func (s *server) spare(ctx context.Context, peer api.Controller, forGood bool) error {
	s.spared.Lock()
	defer s.spared.Unlock()
	if _, member := s.storeMember(peer); !member {
		return nil
	}
	if forGood {
		return fmt.Errorf("the controller %s runs on it, and is still a member of the store; to take it out: ebb controllers remove %[1]s", peer.Name)
	}
	if err := s.keepsQuorum(ctx, peer, ""); err != nil {
		return err
	}
	if s.spared.at == nil {
		s.spared.at = map[string]time.Time{}
	}
	s.spared.at[peer.Name] = time.Now()
	return nil
}

func (s *server) removeVoter(ctx context.Context, term *store.Term, peer api.Controller) error {
	s.spared.Lock()
	defer s.spared.Unlock()
	m, member := s.storeMember(peer)
	if !member {
		return nil
	}
	if err := s.keepsQuorum(ctx, peer, peer.Peer); err != nil {
		return err
	}
	return term.RemoveMember(ctx, m)
}

func (s *server) storeMember(peer api.Controller) (store.Member, bool) {
	for _, m := range s.store.Members() {
		if m.Name == peer.Name {
			return m, true
		}
	}
	return store.Member{}, false
}

// keepsQuorum checks the store with a peer absent, and without the member at a peer address, if any.
func (s *server) keepsQuorum(ctx context.Context, absent api.Controller, without string) error {
	list, err := s.listControllers(ctx)
	if err != nil {
		return err
	}
	for n, c := range list.Controllers {
		list.Controllers[n].Present = c.Present && c.Name != absent.Name && time.Since(s.spared.at[c.Name]) > leaderTimeout
	}
	if !api.KeepsQuorum(list.Controllers, without) {
		return fmt.Errorf("the controller %s runs on it, and the store would have no quorum without that", absent.Name)
	}
	return nil
}

// transferLeadership hands the lead to the controller with this name, or to any other that is present.
func (s *server) transferLeadership(ctx context.Context, r *leadership, name string) error {
	if name == s.Name {
		return nil
	}
	list, err := s.listControllers(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list.Controllers, func(c api.Controller) bool { return c.Present && !c.Leading && (name == "" || c.Name == name) })
	if i < 0 {
		return api.Errorf(api.Unsafe, "no such controller is present to take the lead; `ebb controllers` lists them")
	}
	successor := list.Controllers[i].Name
	return r.between(ctx, func(ctx context.Context, term *store.Term) error { return term.TransferLeadership(ctx, successor) })
}
