// Package postgres is the flavor for PostgreSQL 13 and later under Patroni. Patroni fails over, with no
// controller. ebb founds the cluster, switches over before a primary stops, and removes replicas.
package postgres

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
	"example.com/ebb/internal/flavor/postgres/runner"
)

const (
	sqlPort = "sql"
	apiPort = "api"
	// storePort is where Patroni finds its store, on loopback.
	storePort  = "store"
	dataVolume = "data"

	administrator = "postgres"
	// Patroni has accounts of its own, with the generated secrets of these names, so that no rotation
	// can keep it from a failover.
	superuser  = "patroni"
	replicator = "replicator"

	minFailoverAfter = model.Duration(20 * time.Second)
)

// Settings are the keys beside `type: postgres`.
type Settings struct {
	// Store names the etcd group in which Patroni keeps its lock.
	Store string `json:"store"`
	// BinDir is the folder of PostgreSQL's programs, if they are not on the PATH.
	BinDir      string            `json:"binDir,omitempty"`
	Parameters  map[string]string `json:"parameters,omitempty"`
	HBA         []string          `json:"hba,omitempty"`
	Synchronous bool              `json:"synchronous"`
	// FailoverAfter is the life of the primary's lock.
	FailoverAfter model.Duration `json:"failoverAfter"`
	TLS           *access.TLS    `json:"tls,omitempty"`
	Auth          *access.Auth   `json:"auth,omitempty"`
}

// New returns the default settings.
func New() adapter.FlavorSettings {
	return &Settings{Synchronous: true, FailoverAfter: model.Duration(30 * time.Second)}
}

// account is `auth`. A superuser can run programs on the machine, so there is always a password.
func (s *Settings) account() *access.Auth { return cmp.Or(s.Auth, &access.Auth{Auto: true}) }

// Describe brings the ports, the volume, the link to the store, and ebb's runner around Patroni.
func (s *Settings) Describe(g *model.GroupSpec) adapter.Description {
	d := adapter.Description{Shape: fmt.Sprintf("%sstore %q;binDir %q;%s", s.TLS.Shape(), s.Store, s.BinDir, s.restartShape())}
	s.TLS.Check(&d)
	s.Auth.Check(&d)
	s.checkParameters(&d)
	if user := g.Traits.Access.User; user == superuser || user == replicator || len(user) > 63 || strings.ContainsAny(user, "\"\n\r") {
		d.Refuse("flavor.auth.user", "the administrator cannot be named "+user, "choose another name")
	}
	if s.FailoverAfter < minFailoverAfter || s.FailoverAfter > model.Duration(time.Hour) {
		d.Refuse("flavor.failoverAfter", "failoverAfter is from "+minFailoverAfter.String()+" to 1h", "write it like 30s")
	}
	if g.Cluster != "" {
		d.Refuse("cluster", "a PostgreSQL cluster is one group", "remove cluster, and raise the other group's size")
	}
	layout.Ports(g, sqlPort, apiPort, storePort)
	layout.Volume(g, dataVolume)
	layout.MainUnit(g, model.UnitSpec{Name: "patroni", Command: []string{"patroni"}})
	g.Generated = slices.Compact(slices.Sorted(slices.Values(append(g.Generated, superuser, replicator))))
	g.Traits.LeavesByStopping, g.Traits.OneAtATime = true, true
	u := &g.Units[0]
	if u.Image != "" || u.UnitFile != "" || g.Provider.Type == "docker" || g.Provider.Type == "kubernetes" {
		d.Refuse("units."+u.Name, "the postgres flavor runs Patroni as a command, with the process or systemd provider", "use one of those, with no image and no unitFile")
	}
	if s.Store == "" {
		d.Refuse("flavor.store", "Patroni needs an etcd group for its lock", "add `store: kv`, and a group `kv: {size: 3, provider: process, flavor: {type: etcd, history: 1h}}`")
		return d
	}
	if d.Links = []adapter.Link{{Key: "flavor.store", Group: s.Store, Flavor: "etcd", Warn: warnOfHistory}}; !slices.Contains(g.Needs, s.Store) {
		g.Needs = append(g.Needs, s.Store)
	}
	u.Command, u.Builtin = append([]string{runner.Command}, u.Command...), true
	if u.Files == nil {
		u.Files = map[string]string{}
	}
	// The last two have the files written again when they change.
	u.Files[runner.StoreFile] = fmt.Sprintf(`{{$store := index .Links %q}}{"endpoints": {{json $store.Endpoints}}, "user": {{json $store.User}}, "password": {{json $store.Password}}, `+
		`"ca": {{json $store.CA}}, "cert": {{json $store.Cert}}, "key": {{json $store.Key}}, "draining": {{.Draining}}, "founder": {{.Bootstrap}}}`, s.Store)
	return d
}

func warnOfHistory(stored json.RawMessage) string {
	var etcd struct {
		History model.Duration `json:"history"`
	}
	if _ = json.Unmarshal(stored, &etcd); etcd.History == 0 { // settings that are all defaults are not stored
		return "Patroni writes to its store all the time, and fills one that keeps every old value. Give that flavor `history: 1h`"
	}
	return ""
}

// Open returns the flavor.
func (s *Settings) Open(adapter.Env) (model.Flavor, error) { return &flavor{*s}, nil }

type flavor struct{ Settings }

// clusterID joins Patroni's name for a cluster and PostgreSQL's. The first is new with each founder, so
// that what an earlier cluster has left in the store means nothing to it.
type clusterID struct{ scope, system string }

func idOf(c *model.Cluster, in *model.InstanceInfo) clusterID {
	if c.ID == "" {
		return clusterID{scope: fmt.Sprintf("%.25s-%.25s-%.8s", c.Group.Stack(), c.Group.Name(), in.ID)}
	}
	scope, system, _ := strings.Cut(c.ID, "/")
	return clusterID{scope, system}
}

func (id clusterID) String() string { return id.scope + "/" + id.system }

func secret(c *model.Cluster, name string) (string, error) {
	return c.Resolve(model.Value{Generated: string(c.Group) + "/" + name})
}
