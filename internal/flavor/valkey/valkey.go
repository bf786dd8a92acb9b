// Package valkey is the flavor for Valkey Cluster and Redis Cluster 7 and later.
//
// Nodes have no fixed roles. Each call surveys the cluster, works out the arrangement that the
// nodes that stay should have, and takes the next step toward it. A drain is that same work with
// the leaver left out, and an interrupted step is found again by the next survey.
package valkey

import (
	"context"
	"fmt"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/keylock"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/adapter/origin"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	clientPort  = "client"
	busPort     = "bus"
	dataVolume  = "data"
	maxReplicas = 16
)

// Settings are the keys beside `type: valkey`.
type Settings struct {
	// Replicas is the number of replicas of each shard. A group's size counts all nodes.
	Replicas int          `json:"replicas,omitempty"`
	TLS      *access.TLS  `json:"tls,omitempty"`
	Auth     *access.Auth `json:"auth,omitempty"`
	// Existing says that the cluster runs already, and is to be adopted.
	Existing *origin.Existing `json:"existing,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings { return &Settings{} }

// Describe brings the ports, the volume and the server.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	d := adapter.Description{Shape: s.TLS.Shape()}
	if s.Auth != nil {
		d.Shape += fmt.Sprintf("auth %q;", s.Auth.User)
	}
	s.TLS.Check(&d)
	s.Auth.Check(&d)
	s.Existing.Check(g, &d)
	if s.Replicas < 0 || s.Replicas > maxReplicas {
		d.Refuse("flavor.replicas", fmt.Sprintf("replicas must be from 0 to %d", maxReplicas), "it counts the replicas of one shard")
	} else {
		g.Traits.MinSize, g.Traits.SizeStep = s.Replicas+1, s.Replicas+1
	}
	if g.Cluster != "" {
		d.Refuse("cluster", "a Valkey cluster is one group", "remove cluster, and raise the other group's size")
	}
	layout.Ports(g, clientPort, busPort)
	layout.Volume(g, dataVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "valkey", Command: []string{"valkey-server"}})
	if u := &g.Units[0]; len(u.Command) == 0 && u.Image != "" {
		u.Command = []string{"valkey-server"}
		if strings.Contains(u.Image, "redis") {
			u.Command = []string{"redis-server"}
		}
	}
	s.checkGenerated(g.Units[0], &d)
	return d
}

// Open returns the flavor. It keeps no connection between calls.
func (s *Settings) Open(env adapter.Env) (model.Flavor, error) {
	return &flavor{Settings: *s, env: env}, nil
}

type flavor struct {
	Settings
	env adapter.Env
	// turns holds a group's lock while a call rearranges its cluster.
	turns keylock.Set
}

func (f *flavor) warn(c *model.Cluster, format string, args ...any) {
	if f.env.Warn != nil {
		f.env.Warn(c.Group, fmt.Sprintf(format, args...))
	}
}

// Tend takes steps toward the arrangement that the spec asks for.
func (f *flavor) Tend(ctx context.Context, c *model.Cluster) error {
	return f.workAlone(ctx, c, func(s *survey) (*step, error) { return s.next(f.restingGoal(c, s)), nil })
}
