// Package etcd is the flavor for etcd 3.4 and later. A member joins as a learner and is promoted
// once it serves; it hands leadership over before it goes.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	clientPort = "client"
	peerPort   = "peer"
	dataVolume = "data"
)

// Settings are the keys beside `type: etcd`.
type Settings struct {
	TLS  *access.TLS  `json:"tls,omitempty"`
	Auth *access.Auth `json:"auth,omitempty"`
	// History is how long old values are kept. With 0 all are.
	History model.Duration `json:"history,omitempty"`
	// Existing says that the cluster runs already, and is to be adopted.
	Existing *origin.Existing `json:"existing,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings { return &Settings{} }

// Describe brings the ports, the volume and the built-in server.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	d := adapter.Description{Shape: s.TLS.Shape()}
	switch {
	case s.History == model.Forever:
		s.History = 0
	case s.History > 0 && s.History < model.Duration(time.Second):
		d.Refuse("flavor.history", "history must be 1s or longer", "write a duration such as 1h, or remove it to keep everything")
	case s.History > 0:
		d.Shape += "history " + s.History.Std().String() + ";"
	}
	s.TLS.Check(&d)
	s.Auth.Check(&d)
	s.Existing.Check(g, &d)
	if g.Cluster != "" {
		d.Refuse("cluster", "an etcd cluster is one group", "remove cluster, and raise the other group's size")
	}
	layout.Ports(g, clientPort, peerPort)
	layout.Volume(g, dataVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "etcd", Builtin: true, Command: []string{"etcd"}})
	for _, name := range identityVariables() {
		if _, ok := g.Units[0].Env[name]; ok {
			d.Refuse("units."+g.Units[0].Name+".env."+name, "ebb sets "+name+" for each member", "remove it")
		}
	}
	if s.TLS.Issued() {
		checkOwnFiles(g.Units[0], &d)
	}
	g.Traits.Quorum, g.Traits.OneAtATime, g.Traits.DeadFirst = true, true, true
	return d
}

// Open returns the flavor.
func (s *Settings) Open(env adapter.Env) (model.Flavor, error) {
	return &flavor{Settings: *s, env: env, pool: newPool()}, nil
}

type flavor struct {
	Settings
	*pool
	env adapter.Env
}

// Observe asks every member for its status and for a read that needs a quorum.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, f.observe)
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	f.prune(c)
	connect, hangUp := f.newConnections()
	defer hangUp()
	s, err := f.surveyWith(ctx, c, connect)
	if err != nil {
		return model.ClusterView{}, err
	}
	view := model.ClusterView{Members: map[string]model.MemberView{}, Warnings: warnings(c.Spec)}
	for _, p := range s.probes {
		view.Members[p.in.ID] = s.standing(p)
		f.session(c.Group).recorded(f.peerURL(p.in))
	}
	for _, found := range s.strays {
		view.Strays = append(view.Strays, found.Stray)
	}
	if c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	if view.Reason, view.Remedies = s.diagnose(); view.Reason != "" {
		return view, nil
	}
	view.Available, view.Problems = true, s.problems()
	view.Reason = s.unsettled()
	view.Settled = view.Reason == ""
	view.Warnings = append(view.Warnings, s.quotaWarnings()...)
	if next := s.nextChore(); next != nil {
		view.Chore, view.ChoreKind = next.what, next.kind
	}
	return view, nil
}

// Tend does the next chore.
func (f *flavor) Tend(ctx context.Context, c *model.Cluster) error {
	s, err := f.quorate(ctx, c)
	if err != nil {
		return err
	}
	if next := s.nextChore(); next != nil {
		return next.do(ctx)
	}
	return nil
}

// quorate returns a survey of a cluster that can change its membership.
func (f *flavor) quorate(ctx context.Context, c *model.Cluster) (*survey, error) {
	if c.ID == "" {
		return nil, errors.New("the cluster is not founded yet")
	}
	s, err := f.survey(ctx, c)
	if err != nil {
		return nil, err
	}
	if reason := s.outage(); reason != "" {
		return nil, model.Pendingf("%s", reason)
	}
	return s, nil
}

func (f *flavor) url(endpoint string) string {
	if f.TLS != nil {
		return "https://" + endpoint
	}
	return "http://" + endpoint
}

func (f *flavor) peerURL(in *model.InstanceInfo) string { return f.url(layout.Endpoint(in, peerPort)) }

// hexID writes an ID as etcd's own tools do.
func hexID(id uint64) string { return fmt.Sprintf("%x", id) }
