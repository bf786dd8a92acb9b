// Package controllers is the ebb flavor: a group whose instances are ebb's own controllers, each a
// member of the embedded store.
package controllers

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

const (
	peerPort    = "peer"
	stateVolume = "state"
)

type settings struct{ authority adapter.Authority }

var _ adapter.ControllersSettings = (*settings)(nil)

// New returns the flavor's settings. It has none: its TLS and its tokens are the controllers' own.
func New() adapter.FlavorSettings { return &settings{} }

func (*settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	if g.Cluster != "" {
		d.Refuse("cluster", "the controllers are one group", "remove cluster, and raise the other group's size")
	}
	layout.Ports(g, model.ControllerPort, peerPort)
	layout.Volume(g, stateVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "controller", Builtin: true, Command: []string{"serve"}})
	for _, name := range []string{"EBB_HOME", "EBB_AUTHORITY", "EBB_CONTROLLER"} {
		if _, set := g.Units[0].Env[name]; set {
			d.Refuse("units."+g.Units[0].Name+".env."+name, "ebb sets "+name+" for each controller", "remove it")
		}
	}
	g.Traits.Controllers, g.Traits.Quorum, g.Traits.OneAtATime, g.Traits.DeadFirst = true, true, true, true
	return d
}

func (s *settings) SetAuthority(authority adapter.Authority) { s.authority = authority }

func (s *settings) Open(adapter.Env) (model.Flavor, error) {
	return &flavor{authority: s.authority}, nil
}

type flavor struct {
	authority adapter.Authority
	callers
}

// nameOf returns the name of an instance's controller. Instances with fixed names reuse theirs.
func nameOf(in *model.InstanceInfo) string { return in.Name + "-" + in.ID[:6] }

// Configure gives a controller its home, its addresses, and the means to join the others.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil {
		return err
	}
	authority, err := f.authority(context.Background())
	if err != nil {
		return err
	}
	bind := func(port string) string {
		return net.JoinHostPort(layout.ListenAddress(s.InstanceInfo, u), strconv.Itoa(s.Ports[port]))
	}
	u.Command = append(u.Command, "--listen", bind(model.ControllerPort), "--peer", bind(peerPort), "--advertise", s.Address)
	var others []string
	for _, in := range c.Members {
		if in.ID != s.ID && in.Reached == model.Served && in.Phase.Life() == model.Alive {
			others = append(others, layout.Endpoint(in, model.ControllerPort))
		}
	}
	// Only the founder may begin a store. Any other whose home is empty must ask to join.
	if len(others) > 0 {
		u.Command = append(u.Command, "--join", strings.Join(others, ","))
	} else if !s.Bootstrap && s.Reached < model.Served {
		return fmt.Errorf("%s has no controller to join", s.Name)
	}
	u.Env = append(u.Env, "EBB_HOME="+s.Volumes[stateVolume].Path, "EBB_CONTROLLER="+nameOf(s.InstanceInfo))
	u.Secrets = append(u.Secrets, "EBB_AUTHORITY="+base64.StdEncoding.EncodeToString(authority))
	return nil
}

// CheckUpdate refuses a revision with which a controller would start without the state.
func (f *flavor) CheckUpdate(_ context.Context, _ *model.Cluster, now, next *model.Launch, inPlace bool) error {
	if len(layout.FlagValues(&next.Units[0], "etcd")) > len(layout.FlagValues(&now.Units[0], "etcd")) {
		return model.Refusef("with --etcd it would leave the controllers' store for one that has none of the state. Remove the flag")
	}
	if !inPlace {
		return nil
	}
	return cmp.Or(layout.CheckMove("home", now, next, homeOf(now), homeOf(next)), layout.CheckPort(peerPort, now, next))
}

// homeOf returns the volume, unless the command sets EBB_HOME itself.
func homeOf(s *model.Launch) layout.Folder {
	dir := s.Volumes[stateVolume].Path
	for _, word := range layout.Arguments(&s.Units[0]) {
		if given, ok := strings.CutPrefix(word, "EBB_HOME="); ok {
			dir = given
		}
	}
	return layout.FolderOf(s, dir)
}
