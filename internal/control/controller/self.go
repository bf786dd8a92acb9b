package controller

import (
	"context"
	"maps"
	"net"
	"net/url"
	"reflect"
	"slices"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

// Peers is the other controllers, and the store that they share.
type Peers struct {
	// Peers are those that could lead now.
	Peers []api.Controller
	// Voters counts the members of the embedded store, and Endpoints are those of an external one.
	Voters    int
	Endpoints []string
}

// self is what the controller knows about where it and its peers run. The controller's lock guards it.
type self struct {
	peers Peers
	// found holds the IDs of machines that have turned out to be this one.
	found []string
	// successor is the peer that would take over, and held the instances that the engine must not end.
	successor string
	held      []string
	// voters holds the members of the embedded store, by the IDs of the instances that they end with.
	voters map[string]api.Controller
	// stale says that these three must be worked out again.
	stale bool
}

// SetPeers tells the controller of a change among its peers.
func (c *Controller) SetPeers(peers Peers) {
	c.inbox.post(func() { c.self.peers, c.self.stale = peers, true })
}

// placed is an instance with its group.
type placed struct {
	*model.Instance
	group *plan.Group
}

// locate returns the instances that are named, by ID or as targets. An ambiguous name stands for all.
func (c *Controller) locate(names []string) (found []placed) {
	for _, name := range names {
		for _, t := range c.engine.Instances(name) {
			found = append(found, placed{t.Instance, t.Groups[0]})
		}
	}
	return found
}

// machinesAt returns the machines that have the host of an address.
func (c *Controller) machinesAt(address string) (found []placed) {
	host, _, _ := net.SplitHostPort(address)
	for _, g := range c.engine.Groups() {
		for i := 0; i < len(g.Instances) && !g.Group.Spec.Traits.Inert; i++ {
			if in := g.Instances[i]; in.Address == host && driver.MayBeOwnMachine(g.Group, in) {
				found = append(found, placed{in, g})
			}
		}
	}
	return found
}

// refreshPeers asks afresh who the peers and the store's members are, because one may have only just
// joined. It comes before each request is stored, and before each call that takes a member away.
func (c *Controller) refreshPeers(ctx context.Context) error {
	if c.config.Peers.Voters+len(c.config.Peers.Endpoints) == 0 {
		return nil
	}
	peers, err := c.config.Look(ctx)
	if err != nil {
		return api.Errorf(api.Unavailable, "the store does not say who its members are: %v", err)
	}
	return c.read(func() error {
		if !reflect.DeepEqual(peers, c.self.peers) {
			c.self.peers = peers
			c.placeSelf()
			c.inbox.wake()
		}
		return nil
	})
}

// spareStore keeps a call from ending a peer that is still a member of the store or that its quorum
// needs, or the only member of an external store that is known. It changes no membership.
func (c *Controller) spareStore(ctx context.Context, call *model.Call) error {
	ends := call.Op == model.OpStop || call.Op == model.OpDestroy
	if c.config.Lone || !ends && call.Op != model.OpLeave && call.Op != model.OpRemoveVoter {
		return nil
	}
	if err := c.refreshPeers(ctx); err != nil || !ends {
		return err
	}
	if peer, found := c.voterOn(call.Instance); found {
		return c.config.Spare(ctx, peer, call.Instance.Phase.Life() != model.Alive)
	}
	return nil
}

// removeVoter takes the peer on an instance out of the store.
func (c *Controller) removeVoter(ctx context.Context, in *model.Instance) model.Result {
	if peer, found := c.voterOn(in); found {
		if err := c.config.RemoveVoter(ctx, peer); err != nil {
			return model.Result{Outcome: model.Pending, Message: err.Error()}
		}
	}
	return model.Result{Outcome: model.Done}
}

func (c *Controller) voterOn(in *model.Instance) (peer api.Controller, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	peer, found = c.self.voters[in.ID]
	return peer, found
}

// goesWithGroup reports whether an instance, or a host beneath it, is in a group that is to have none.
func goesWithGroup(p placed) bool {
	for in, g := p.Instance, p.group; in != nil; in, g = g.HostOf(in) {
		if g.Group.Size() == 0 && !g.Group.Released {
			return true
		}
	}
	return false
}

// placeSelf tells the engine what it must not end. If the store would go with what is being
// destroyed, that is all that holds the store, and only a controller outside can take over.
func (c *Controller) placeSelf() {
	s := &c.self
	s.stale, s.successor, s.held = false, "", slices.Clone(s.found)
	own, staying := c.locate(slices.Concat(c.config.Self, s.found)), 0
	if !slices.ContainsFunc(own, goesWithGroup) {
		staying++
	}
	for _, name := range c.config.Self {
		if !model.IsID(name) && len(c.engine.Instances(name)) == 0 && len(c.engine.Groups()) > 0 {
			c.warn("", "--self names "+name+", which is not an instance; this controller cannot spare it")
		}
	}
	going, best := c.storeMembers(), -1
	storeGoes := len(going) > 0
	s.voters = map[string]api.Controller{}
	for _, peer := range s.peers.Peers {
		theirs := append(c.locate(peer.Instances), c.machinesAt(peer.Address)...)
		for _, p := range theirs {
			if peer.Peer != "" && !p.group.Group.Spec.Traits.Controllers { // that flavor sees to its own
				s.voters[p.ID] = peer
			}
		}
		if slices.ContainsFunc(theirs, goesWithGroup) {
			going = append(going, theirs...)
			continue
		}
		if staying++; fitness(theirs, own) > best {
			s.successor, best = peer.Name, fitness(theirs, own)
		}
	}
	if storeGoes || staying == 0 || staying < model.Quorum(s.peers.Voters) && len(going) > 0 {
		own, s.successor = append(own, going...), ""
	}
	for _, p := range own {
		s.held = append(s.held, p.ID)
	}
	slices.Sort(s.held)
	s.held = slices.Compact(s.held)
	c.engine.SetSelf(s.held, s.successor != "")
	c.engine.SetVoters(slices.Sorted(maps.Keys(s.voters)))
}

// fitness ranks a peer as a successor: one that is up to date before one that is not. One that is on
// its way out, or would end with this controller, is none.
func fitness(theirs, own []placed) int {
	rank := 1
	for _, p := range theirs {
		shares := slices.ContainsFunc(own, func(o placed) bool { return o.ID == p.ID })
		record := p.group.Group
		switch {
		case shares || p.Phase != model.Serving:
			return -1
		case p.Revision != record.Spec.Revision || p.Number <= record.Rollout.ReplaceUpTo || p.RestartRound < record.RestartRound || p.Asked != "":
			rank = 0
		}
	}
	return rank
}

// storeMembers returns the instances of a group that is the external store and is being destroyed.
func (c *Controller) storeMembers() (members []placed) {
	var addresses []string
	for _, endpoint := range c.self.peers.Endpoints {
		if parsed, err := url.Parse(endpoint); err == nil && parsed.Host != "" {
			endpoint = parsed.Host
		}
		addresses = append(addresses, endpoint)
	}
	serves := func(in *model.Instance) bool {
		return slices.Contains(addresses, layout.Endpoint(in.Info(), "client")) && in.Phase.Life() == model.Alive
	}
	for i, groups := 0, c.engine.Groups(); len(addresses) > 0 && i < len(groups); i++ {
		g := groups[i]
		if (g.Group.Size() == 0 || g.Group.Stopped) && !g.Group.Released && slices.ContainsFunc(g.Instances, serves) {
			for _, in := range g.Instances {
				members = append(members, placed{in, g})
			}
		}
	}
	return members
}

// alone reports whether there is nothing to know about where controllers run.
func (c *Controller) alone() bool {
	s := &c.self
	return len(c.config.Self)+len(s.found)+len(s.peers.Peers)+len(s.peers.Endpoints)+len(s.held) == 0
}

// checkControllers refuses a group of controllers that could not become the only one in charge.
func (c *Controller) checkControllers(ed *engine.Edit) error {
	var all []model.GroupKey
	for _, ge := range ed.Groups {
		if ge.Before == nil && ge.After.Spec.Traits.Controllers {
			all = append(all, ge.After.Key)
		}
	}
	if len(all) == 0 {
		return nil
	}
	for _, g := range c.engine.Groups() {
		if g.Group.Spec.Traits.Controllers {
			all = append(all, g.Group.Key)
		}
	}
	switch {
	case len(all) > 1:
		return api.Errorf(api.Unsafe, "%s and %s would both be ebb's controllers; one state has one such group", all[0], all[1])
	case !c.config.Lone:
		return api.Errorf(api.Unsafe, "%s would take this controller's state over, and that is shared with others; apply it from a controller with a store of its own", all[0])
	}
	return nil
}
