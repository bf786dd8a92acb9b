package sim

import (
	"fmt"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

// provide gives a spec the traits of a kind of provider.
func provide(g *model.GroupSpec, kind string) {
	t := &g.Traits
	switch kind {
	case "process":
		t.Exact, t.RunsUnits, t.CanStop, t.CanStart = true, true, true, true
		for _, port := range g.Ports {
			t.Exclusive = t.Exclusive || port != 0
		}
	case "container":
		t.RunsUnits, t.CanStop, t.CanStart = true, true, true
	case "cloud":
		t.CanStop, t.CanStart = true, true
	case "script": // create, list and destroy alone
	case "module":
		t.Exact = true
	case "inventory":
		t.Exact, t.Borrowed = true, true
		for i := range 6 {
			t.Pool = append(t.Pool, model.Machine{Address: fmt.Sprintf("m%d.invalid", i+1), Zone: fmt.Sprint("zone-", i%3+1)})
		}
	case "none":
		t.Inert, t.Exact, t.CanStop, t.CanStart = true, true, true, true
	}
}

// flavor gives a spec the traits of a kind of flavor: raft is like etcd, shards like Valkey, ranges
// has both a quorum and data to move, streams is like NATS, and replicas like PostgreSQL.
func flavor(g *model.GroupSpec, kind string) {
	t := &g.Traits
	t.Ops = []model.Op{model.OpJoin, model.OpCanLeave, model.OpHandoff, model.OpLeave, model.OpHasLeft}
	switch kind {
	case "raft":
		t.Quorum, t.OneAtATime, t.DeadFirst = true, true, true
		t.Ops = append(t.Ops, model.OpEnroll)
	case "shards":
		t.Ops = append(t.Ops, model.OpDrain, model.OpUndrain, model.OpQuiesce, model.OpTend)
	case "ranges":
		t.Quorum = g.Cluster == ""
		t.Ops = append(t.Ops, model.OpDrain, model.OpUndrain, model.OpQuiesce, model.OpRejoin)
	case "streams":
		t.Quorum, t.FoundedTogether, t.JoinsWhenUp, t.JoinAtOnce = true, true, true, 1
		t.Ops = append(t.Ops, model.OpDrain, model.OpUndrain)
	case "replicas":
		t.LeavesByStopping = true
		t.Ops = append(t.Ops, model.OpDrain, model.OpUndrain, model.OpQuiesce, model.OpRejoin, model.OpTend)
	}
}

type fakeProvider struct {
	kind string
	*adapters
}

func (p *fakeProvider) Describe(g *model.GroupSpec) adapter.Description {
	provide(g, p.kind)
	return adapter.Description{TakesArtifacts: p.kind == "process"}
}

func (p *fakeProvider) Open(adapter.Env) (model.Provider, error) { return p.adapters, nil }

type fakeFlavor struct {
	// ValidFor secures it.
	ValidFor model.Duration `json:"validFor,omitempty"`
	// Copies lets it take and load snapshots.
	Copies bool `json:"copies,omitempty"`
	// ByStopping has its members leave by stopping.
	ByStopping bool `json:"byStopping,omitempty"`
	kind       string
	*adapters
}

func (f *fakeFlavor) Describe(g *model.GroupSpec) adapter.Description {
	if flavor(g, f.kind); f.ValidFor > 0 {
		secure(g, f.ValidFor)
	}
	if g.Traits.LeavesByStopping = g.Traits.LeavesByStopping || f.ByStopping; f.Copies {
		copies(g)
	}
	if g.Volumes == nil {
		g.Volumes = map[string]model.VolumeSpec{"data": {}}
	}
	return adapter.Description{}
}

func (f *fakeFlavor) Open(adapter.Env) (model.Flavor, error) { return f.adapters, nil }

// catalog lets specs name the kinds. Without a driver, a may be nil.
func catalog(a *adapters) adapter.Catalog {
	c := adapter.Catalog{Providers: map[string]func() adapter.ProviderSettings{}, Flavors: map[string]func() adapter.FlavorSettings{}}
	for _, kind := range []string{"process", "container", "cloud", "script", "module", "inventory", "none"} {
		c.Providers[kind] = func() adapter.ProviderSettings { return &fakeProvider{kind, a} }
	}
	for _, kind := range []string{"raft", "shards", "ranges", "streams", "replicas"} {
		c.Flavors[kind] = func() adapter.FlavorSettings { return &fakeFlavor{kind: kind, adapters: a} }
	}
	return c
}
