// Package cockroach is the flavor for CockroachDB 20.2 and later. It runs the cockroach CLI beside a
// node, and reads each node's HTTP endpoints.
package cockroach

import (
	"context"
	"path"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	dataVolume = "data"
	// minNodes is the fewest nodes that can keep three replicas of a range.
	minNodes = 3
)

// Settings are the keys beside `type: cockroach`.
type Settings struct {
	// ConfirmAfter is how long after a decommission the cluster must still report it.
	ConfirmAfter model.Duration `json:"confirmAfter"`
	// SplitPorts moves the traffic between nodes off the SQL port, to a port of its own.
	SplitPorts bool `json:"splitPorts,omitempty"`
	// CLI is the cockroach program, as it is called beside a node.
	CLI  string       `json:"cli,omitempty"`
	TLS  *access.TLS  `json:"tls,omitempty"`
	Auth *access.Auth `json:"auth,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings { return &Settings{ConfirmAfter: model.Duration(time.Minute)} }

// Describe brings the ports, the volume and the server.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	d := adapter.Description{Shape: s.TLS.Shape()}
	s.TLS.Check(&d)
	if s.TLS != nil && !s.TLS.Auto && s.TLS.ClientCert == "" {
		d.Refuse("flavor.tls", "a secure CockroachDB is managed with the certificate of its root user",
			"add clientCert: client.root.crt and clientKey: client.root.key")
	}
	if s.Auth != nil {
		d.Refuse("flavor.auth", "the commands that manage CockroachDB take no password", "give root's certificate as tls.clientCert")
	}
	if g.Deadline > 0 && s.ConfirmAfter >= g.Deadline {
		d.Refuse("flavor.confirmAfter", "confirmAfter is "+s.ConfirmAfter.String()+", so each removal would halt at the deadline of "+g.Deadline.String(),
			"lower confirmAfter, or raise deadline")
	}
	if g.Cluster != "" {
		d.Refuse("cluster", "a CockroachDB cluster is one group", "remove cluster, and raise the other group's size")
	}
	layout.Ports(g, sqlPort, httpPort)
	if s.SplitPorts {
		d.Shape += "splitPorts;"
		layout.Ports(g, rpcPort)
	}
	layout.Volume(g, dataVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "cockroach", Command: []string{"cockroach", "start"}})
	if u := &g.Units[0]; len(u.Command) == 0 && u.Image != "" {
		u.Command = []string{"cockroach", "start"}
	}
	if u := g.Units[0]; s.TLS.Issued() && reloadCommand(u.Command, u.Reload) == nil {
		d.Refuse("units."+u.Name, "a node would not read its renewed certificates: "+noReload, "give the unit a `reload` that sends SIGHUP to the server")
	}
	s.checkPorts(g, &d)
	g.Traits.MinSize, g.Traits.OneAtATime, g.Traits.SettleFor = minNodes, true, model.Duration(time.Minute)
	return d
}

// Open returns the flavor. It keeps nothing between calls.
func (s *Settings) Open(adapter.Env) (model.Flavor, error) { return &flavor{Settings: *s}, nil }

type flavor struct {
	Settings
}

// program returns the CLI: by default the server's own binary, so that their versions match.
func (f *flavor) program(c *model.Cluster) string {
	if f.CLI != "" {
		return f.CLI
	}
	if units := c.Spec.Units; len(units) > 0 && len(units[0].Command) > 0 {
		if server := units[0].Command[0]; strings.HasPrefix(path.Base(server), "cockroach") && !strings.Contains(server, "{{") {
			return server
		}
	}
	return "cockroach"
}

// Observe joins each node's word about itself with the cluster's word about it.
func (f *flavor) Observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	return f.TLS.Observe(ctx, c, f.observe)
}

func (f *flavor) observe(ctx context.Context, c *model.Cluster) (model.ClusterView, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.ClusterView{}, err
	}
	view := model.ClusterView{Members: map[string]model.MemberView{}}
	for _, n := range s.nodes {
		view.Members[n.in.ID] = s.standing(n)
	}
	if c.ID == "" {
		return kit.Unfounded(view, "cluster"), nil
	}
	view.Warnings = s.licenseWarnings()
	if view.Reason = s.outage(); view.Reason == "" {
		view.Available, view.Reason = true, s.unsettled()
		view.Settled, view.Problems = view.Reason == "", s.rejections(c, f.TLS)
	} else if rejected := s.rejections(c, f.TLS); s.witness == nil && len(rejected) > 0 {
		view.Reason, view.Remedies = rejected[0].Reason, rejected[0].Remedies
	}
	for _, e := range s.entries {
		if e.membership != decommissioned && s.nodeOf(e) == nil {
			view.Strays = append(view.Strays, model.Stray{ID: e.id, Detail: "a node at " + e.address, Working: e.live})
		}
	}
	return view, nil
}
