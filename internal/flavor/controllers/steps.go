package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/api/trust"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	// askTimeout bounds a question to one controller, and orderTimeout a change of the membership.
	askTimeout   = 2 * time.Second
	orderTimeout = 10 * time.Second
)

// callers holds the certificate that the flavor calls controllers with.
type callers struct {
	mu       sync.Mutex
	identity *trust.Identity
}

func (f *flavor) credentials(ctx context.Context) (*trust.Identity, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.identity != nil {
		return f.identity, nil
	}
	data, err := f.authority(ctx)
	if err != nil {
		return nil, err
	}
	authority, err := trust.ParseAuthority(data)
	if err == nil {
		f.identity, err = authority.Issue("the leading controller")
	}
	return f.identity, err
}

// talk sends one request to an instance's controller.
func talk[T any](ctx context.Context, f *flavor, c *model.Cluster, in *model.InstanceInfo, method, path string) (*T, error) {
	identity, err := f.credentials(ctx)
	if err != nil {
		return nil, err
	}
	timeout := map[bool]time.Duration{true: askTimeout, false: orderTimeout}[method == http.MethodGet]
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return c.Dial(ctx, in, in.Ports[model.ControllerPort])
	}
	transport := api.Transport(identity.Client(), dial)
	transport.DisableKeepAlives = true
	client := api.Over(transport, layout.Endpoint(in, model.ControllerPort))
	if method == http.MethodGet {
		return api.Get[T](ctx, client, path, nil)
	}
	return api.Send[T](ctx, client, method, path, api.Nothing{})
}

// standing asks a controller about itself. One of another store is not a member, whatever it says.
func (f *flavor) standing(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*api.Controller, model.MemberView) {
	began := time.Now()
	own, err := talk[api.Controller](ctx, f, c, in, http.MethodGet, "/v1/controller")
	switch {
	case err != nil && cmp.Or(access.Rejections(err.Error())) != "":
		return nil, model.MemberView{Up: true, Unknown: true, Detail: err.Error()}
	case err != nil:
		// Observe decides whether no answer in time is its own fault.
		return nil, model.MemberView{Unknown: time.Since(began) >= askTimeout, Detail: err.Error()}
	case own.Name != nameOf(in) || c.ID != "" && own.Store != c.ID:
		return nil, model.MemberView{Up: true, Detail: fmt.Sprintf("%s of store %s answers in its place", own.Name, own.Store)}
	}
	return own, model.MemberView{Up: true, Healthy: own.Present && own.Trouble == "", Dependent: !own.Present, Leader: own.Leading, Detail: own.Trouble}
}

// roll returns the store's members, by the word of the first instance other than but that gives one.
func (f *flavor) roll(ctx context.Context, c *model.Cluster, but *model.InstanceInfo) (*model.InstanceInfo, []api.Controller, error) {
	err := errors.New("no other controller serves")
	for _, in := range c.Members {
		if but != nil && in.ID == but.ID || in.Reached < model.Joined || in.Phase.Life() != model.Alive {
			continue
		}
		if own, view := f.standing(ctx, c, in); own == nil || !own.Present {
			err = errors.New(in.Name + ": " + view.Detail)
			continue
		}
		var list *api.Controllers
		if list, err = talk[api.Controllers](ctx, f, c, in, http.MethodGet, "/v1/controllers"); err == nil {
			return in, list.Controllers, nil
		}
	}
	return nil, nil, model.Pendingf("the controllers do not say who their members are: %v", err)
}

// Observe asks each controller about itself, and one of them about the store's members.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	started := slices.DeleteFunc(slices.Clone(c.Members), func(in *model.InstanceInfo) bool { return in.Phase == model.Creating })
	views := layout.Each(started, func(in *model.InstanceInfo) model.MemberView {
		_, view := f.standing(ctx, c, in)
		return view
	})
	view, witnesses := model.ClusterView{Members: map[string]model.MemberView{}}, *c
	witnesses.Members = nil
	for i, in := range started {
		if views[i].Healthy {
			witnesses.Members = append(witnesses.Members, in)
		}
	}
	answered := slices.ContainsFunc(views, func(m model.MemberView) bool { return m.Up })
	for i, m := range views {
		m.Dependent = m.Dependent && len(witnesses.Members) < model.Quorum(len(started))
		m.Unknown = m.Unknown && (m.Up || !answered)
		view.Members[started[i].ID] = m
	}
	if c.ID == "" {
		return kit.Unfounded(view, "store"), nil
	}
	if view.Available = len(witnesses.Members) > 0; !view.Available {
		view.Reason = "no controller is in touch with a quorum of the store"
		if i := slices.IndexFunc(started, func(in *model.InstanceInfo) bool { return view.Members[in.ID].Unknown }); i >= 0 {
			view.Reason = fmt.Sprintf("the controllers cannot be asked (%s: %s)", started[i].Name, views[i].Detail)
		}
		return view, nil
	}
	_, members, err := f.roll(ctx, &witnesses, nil)
	for _, m := range members {
		if instanceAt(c, m.Peer) == nil {
			view.Strays = append(view.Strays, model.Stray{ID: m.Peer, Detail: "the controller " + m.Name, Voter: !m.Learner, Working: m.Present})
		}
	}
	if i := slices.IndexFunc(members, func(m api.Controller) bool { return !m.Present || m.Learner }); i >= 0 {
		err = fmt.Errorf("the member at %s is not in touch with the store", members[i].Peer)
	}
	if view.Settled = err == nil; err != nil {
		view.Reason = err.Error()
	}
	return view, nil
}

// Join waits for a controller that has been started. It asks for admission and for its vote itself.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	own, view := f.standing(ctx, c, in)
	if !view.Healthy {
		return model.Membership{}, model.Pendingf("%s", view.Detail)
	}
	return model.Membership{ClusterID: own.Store, Member: own.Name}, nil
}

func indexOf(members []api.Controller, in *model.InstanceInfo) int {
	return slices.IndexFunc(members, func(m api.Controller) bool { return m.Peer == layout.Endpoint(in, peerPort) })
}

// CanLeave refuses if the members that stay would have no quorum.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	_, members, err := f.roll(ctx, c, nil)
	if err != nil {
		return err
	}
	if !api.KeepsQuorum(members, layout.Endpoint(in, peerPort)) {
		return model.Refusef("too few of the controllers that stay are in touch with the store for a quorum")
	}
	return nil
}

// Handoff asks the leader to step down. If that is this controller, its term ends during the call.
func (f *flavor) Handoff(ctx context.Context, c *model.Cluster, in, successor *model.InstanceInfo) error {
	if _, view := f.standing(ctx, c, in); view.Up && !view.Leader {
		return nil
	}
	_, err := talk[api.Nothing](ctx, f, c, successor, http.MethodPost, "/v1/controllers/"+url.PathEscape(nameOf(successor))+"/lead")
	return pendingIfPassing(err)
}

// Leave has a survivor remove the member, which then stops by itself.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	survivor, members, err := f.roll(ctx, c, in)
	if err != nil || indexOf(members, in) < 0 {
		return err
	}
	_, err = talk[api.Nothing](ctx, f, c, survivor, http.MethodDelete, "/v1/controllers/"+url.PathEscape(layout.Endpoint(in, peerPort)))
	return pendingIfPassing(err)
}

// HasLeft asks the survivors. A newcomer may have been admitted after its leave, so that is repeated.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	_, members, err := f.roll(ctx, c, in)
	if err != nil || indexOf(members, in) < 0 {
		return err
	}
	return errors.Join(model.Pendingf("the store still lists it"), f.Leave(ctx, c, in))
}

func instanceAt(c *model.Cluster, peer string) *model.InstanceInfo {
	for _, in := range c.Members {
		if layout.Endpoint(in, peerPort) == peer {
			return in
		}
	}
	return nil
}

// RemoveStray removes a member of the store that is not an instance. Its ID is its peer address.
func (f *flavor) RemoveStray(ctx context.Context, c *model.Cluster, peer string) error {
	if in := instanceAt(c, peer); in != nil {
		return kit.RefuseInstance("the member at "+peer, in)
	}
	survivor, members, err := f.roll(ctx, c, nil)
	if err != nil || !slices.ContainsFunc(members, func(m api.Controller) bool { return m.Peer == peer }) {
		return err
	}
	if !api.KeepsQuorum(members, peer) {
		return model.Refusef("too few of the controllers that stay are in touch with the store for a quorum")
	}
	_, err = talk[api.Nothing](ctx, f, c, survivor, http.MethodDelete, "/v1/controllers/"+url.PathEscape(peer))
	return pendingIfPassing(err)
}

func pendingIfPassing(err error) error {
	if api.Passing(err) {
		return model.Pendingf("%v", err)
	}
	return err
}
