// Package swarm is the flavor for Docker's swarm mode. Managers are one group, and workers are other
// groups of the same cluster. It runs the docker CLI beside each daemon, so none needs to open its
// API to the network.
package swarm

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"strconv"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	swarmPort   = "swarm"
	usualPort   = 2377
	dataVolume  = "data"
	managerRole = "manager"
	workerRole  = "worker"
)

// Settings are the keys beside `type: swarm`.
type Settings struct {
	// Role is by default worker in a group with `cluster`, and otherwise manager.
	Role string       `json:"role,omitempty" enum:"manager,worker"`
	TLS  *access.TLS  `json:"tls,omitempty"`
	Auth *access.Auth `json:"auth,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings { return &Settings{} }

// Describe brings a daemon where the provider runs programs on a machine. With any other provider an
// instance has its own Docker.
func (s *Settings) Describe(g *model.GroupSpec) (d adapter.Description) {
	switch {
	case s.Role == workerRole && g.Cluster == "":
		d.Refuse("flavor.role", "workers need managers to join", "add `cluster:` with the name of the managers' group")
	case s.Role == managerRole && g.Cluster != "":
		d.Refuse("cluster", "the managers of a swarm are one group", "remove cluster, or set role: worker")
	}
	if s.TLS != nil || s.Auth != nil {
		d.Refuse("flavor", "a swarm issues its own certificates, and ebb reaches each daemon by its local socket", "remove tls and auth")
	}
	if g.Provider.Type == "process" || g.Provider.Type == "systemd" {
		layout.MainUnit(g, model.UnitSpec{Name: "dockerd", Command: []string{"dockerd"}})
	}
	if runsDaemon(g.Info()) {
		layout.Ports(g, swarmPort)
		layout.Volume(g, dataVolume)
	}
	if g.Cluster == "" {
		g.Traits.Quorum, g.Traits.OddSize, g.Traits.OneAtATime, g.Traits.DeadFirst = true, true, true, true
	}
	return d
}

// runsDaemon reports whether the main unit is a dockerd that ebb gives its own socket and folders.
func runsDaemon(g *model.SpecInfo) bool {
	return len(g.Units) > 0 && len(g.Units[0].Command) > 0 && g.Units[0].Image == "" && g.Units[0].UnitFile == ""
}

// Open returns the flavor. It keeps nothing between calls.
func (s *Settings) Open(adapter.Env) (model.Flavor, error) { return &flavor{}, nil }

type flavor struct{}

// runFolder is short, because the paths of sockets are.
func runFolder(in *model.InstanceInfo) string { return "/run/ebb-docker/" + in.ID }

// Socket returns the address of a daemon that ebb runs, as DOCKER_HOST takes it.
func Socket(in *model.InstanceInfo) string { return "unix://" + runFolder(in) + "/docker.sock" }

// Configure keeps the daemon apart from any other on its machine.
func (f *flavor) Configure(c *model.Cluster, s *model.Launch) error {
	u, err := layout.Main(s)
	if err != nil || !runsDaemon(c.Spec) {
		return err
	}
	u.Command = append(u.Command, "--host="+Socket(s.InstanceInfo))
	for _, flag := range [][2]string{
		{"data-root", s.Volumes[dataVolume].Path}, {"exec-root", runFolder(s.InstanceInfo)}, {"pidfile", runFolder(s.InstanceInfo) + "/pid"},
	} {
		if !layout.HasFlag(u, flag[0]) {
			u.Command = append(u.Command, "--"+flag[0]+"="+flag[1])
		}
	}
	return nil
}

// notes tell the other groups of the cluster what they cannot see in this group's spec.
type notes struct {
	Manager bool `json:"manager,omitempty"`
	// Own says that the daemon listens on Socket, and not where the CLI looks by itself.
	Own bool `json:"own,omitempty"`
}

func notesFor(g *model.SpecInfo) notes { return notes{Manager: g.Cluster == "", Own: runsDaemon(g)} }

func (n notes) raw() json.RawMessage {
	data, _ := json.Marshal(n) // plain data
	return data
}

func notesOf(c *model.Cluster, in *model.InstanceInfo) (n notes) {
	if json.Unmarshal(in.Notes, &n) != nil {
		return notesFor(c.Spec)
	}
	return n
}

// Enroll records how the daemon is reached.
func (f *flavor) Enroll(_ context.Context, c *model.Cluster, _ *model.InstanceInfo) (model.Membership, error) {
	return model.Membership{Notes: notesFor(c.Spec).raw()}, nil
}

// addresses returns where the node listens for its peers, and where they find it.
func addresses(c *model.Cluster, in *model.InstanceInfo) (listen, advertise string) {
	port := strconv.Itoa(cmp.Or(in.Ports[swarmPort], usualPort))
	host := "0.0.0.0" // a machine may know nothing of its public address
	if notesOf(c, in).Own {
		host = layout.ListenAddress(in, &model.Unit{})
	}
	return net.JoinHostPort(host, port), net.JoinHostPort(in.Address, port)
}

// Observe joins each daemon's word about itself with the managers' word about it.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	s, err := survey(ctx, c, c.Members...)
	if err != nil {
		return model.ClusterView{}, err
	}
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	for _, d := range s.daemons {
		view.Members[d.in.ID] = s.standing(d)
	}
	switch {
	case c.ID == "":
		view = kit.Unfounded(view, "swarm")
	case s.witness == nil && s.slow():
		view.Reason = "answers are slow, so it is not known whether the swarm works"
	case s.witness == nil:
		view.Reason = s.outage
	default:
		// Each manager holds the whole state, so with a quorum none of it is short of copies.
		view.Available, view.Settled = true, true
		if c.Spec.Cluster == "" { // once for the whole swarm
			view.Strays = s.strays(c)
		}
	}
	return view, nil
}
