package flavortest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// Program is a flavor with the software that it drives.
type Program struct {
	// Rig returns a rig without members.
	Rig func(t *testing.T) *Rig
	// Size is that of a small cluster that survives the loss of a member. Step is what it grows by.
	Size, Step int
	// Write stores data in a settled cluster. Verify fails the test unless all of it is there, and
	// the cluster's own list of members matches the rig's. Neither may rely on the flavor.
	Write, Verify func(r *Rig)
	// QuiesceNeedsRestart says that a member serves again after Quiesce only once it is restarted.
	QuiesceNeedsRestart bool
}

// Run has ebb's engine and driver take one cluster through its life, making each call twice.
func Run(t *testing.T, p Program) {
	began := time.Now()
	r := p.Rig(t)
	if view := r.View(); !view.Available {
		t.Fatalf("a cluster without members takes none: %s", view.Reason)
	}
	c := newCore(r)
	r.core = c
	c.create(p.Size)
	if r.ID == "" {
		t.Fatal("the cluster has no ID")
	}
	p.Write(r)
	for _, stage := range []struct {
		name string
		run  func()
	}{
		{"grow", func() { c.do(scale(p.Size + p.Step)) }},
		{"drain and undrain", func() { drainAndUndrain(c) }},
		{"recognize the members without their records", func() { recognize(r) }},
		{"shrink", func() { c.do(scale(p.Size)) }},
		{"replace the leader", func() { replace(c, r.Leader()) }},
		{"withdraw a newcomer that never started", func() { withdrawNewcomer(c, p.Step) }},
		{"restart each member", func() { restartEach(c) }},
		{"take a restart back before its stop", func() { takeRestartBack(c, p) }},
		{"refuse to let all go", func() { refuseAll(r) }},
		{"replace a dead member", func() { replaceDead(c) }},
		{"leave another cluster alone", func() { wrongCluster(r) }},
	} {
		t.Logf("%s, after %.1fs", stage.name, time.Since(began).Seconds())
		stage.run()
		p.Verify(r)
		if len(r.Members) != r.Spec.Size {
			t.Fatalf("there are %d members, want %d", len(r.Members), r.Spec.Size)
		}
		if strays := r.View().Strays; len(strays) > 0 {
			t.Fatalf("ebb's own members are taken for strays: %+v", strays)
		}
	}
}

func scale(size int) engine.Request {
	return engine.Request{Kind: engine.Scale, Target: string(group), Size: size}
}

func rollback() engine.Request { return engine.Request{Kind: engine.Rollback, Target: string(group)} }

func replace(c *core, in *model.Instance) {
	c.do(engine.Request{Kind: engine.Replace, Target: in.Path()})
	if slices.ContainsFunc(c.rig.Members, func(other *model.Instance) bool { return other.ID == in.ID }) {
		c.rig.T.Fatalf("%s is still a member after its replacement", in.Name)
	}
}

func drainAndUndrain(c *core) {
	r := c.rig
	c.setMaxGrowth(0) // with a replacement in service, the rollback would let the drained one go
	in := c.runUntil(model.OpBeforeStop, engine.Request{Kind: engine.Replace, Target: r.Leader().Path()})
	switch m := r.View().Members[in.ID]; {
	case !m.Up:
		r.T.Fatalf("%s is not up after its drain: %s", in.Name, m.Detail)
	case m.Leader && r.Spec.Does(model.OpHandoff):
		r.T.Fatalf("%s still leads after its drain", in.Name)
	}
	var pending *model.PendingError
	if err := r.Flavor.HasLeft(r.T.Context(), r.Cluster(), in.Info()); !errors.As(err, &pending) {
		r.T.Fatalf("HasLeft of a member that is only drained gave %v", err)
	}
	c.do(rollback())
	if !c.moved(in, model.Draining, model.Serving) {
		r.T.Fatalf("%s did not return to service", in.Name)
	}
	c.setMaxGrowth(1)
}

func recognize(r *Rig) {
	c := r.Cluster()
	c.ID = ""
	for _, in := range c.Members {
		in.Member, in.Notes, in.Bootstrap = "", nil, false
	}
	c.Members = c.Members[1:]
	census, err := r.Flavor.(model.Recognizer).Recognize(r.T.Context(), c)
	if err != nil || census.ClusterID == "" || len(census.Strangers) != 1 {
		r.T.Fatalf("without one member, the census is %+v, %v", census, err)
	}
	for _, in := range r.Members[1:] {
		if got := census.Members[in.ID].Member; got != in.Member {
			r.T.Fatalf("%s is taken for member %q, and is %q", in.Name, got, in.Member)
		}
	}
}

func withdrawNewcomer(c *core, step int) {
	r := c.rig
	in := c.runUntil(model.OpStart, scale(r.Spec.Size+step))
	if view := r.View(); !view.Available || view.Members[in.ID].Up || len(view.Strays) > 0 {
		r.T.Fatalf("with a newcomer that never started, the view is %+v", view)
	}
	c.do(rollback())
	if r.processes[in.Name] != nil {
		r.T.Fatalf("%s was started", in.Name)
	}
}

func restartEach(c *core) {
	r := c.rig
	for _, in := range r.Members {
		if err := r.CheckUpdate(in, true, func(next *model.Launch) { next.Units[0].Env = append(next.Units[0].Env, "NOTE=new") }); err != nil {
			r.T.Fatalf("an update that changes nothing for the program gave %v", err)
		}
	}
	before := maps.Clone(r.processes)
	c.do(engine.Request{Kind: engine.Restart, Target: string(group)})
	for _, in := range r.Members {
		if r.processes[in.Name] == before[in.Name] {
			r.T.Fatalf("%s was not restarted", in.Name)
		}
	}
}

func takeRestartBack(c *core, p Program) {
	r := c.rig
	restart := engine.Request{Kind: engine.Restart, Target: r.Members[0].Path()}
	in := c.runUntil(model.OpBeforeStop, restart)
	before := r.processes[in.Name]
	c.submit(rollback())
	c.run("", func() bool { return c.moved(in, model.Restarting, model.Serving) })
	if r.processes[in.Name] != before {
		r.T.Fatalf("%s was restarted", in.Name)
	}
	if p.QuiesceNeedsRestart {
		c.submit(restart)
	}
	c.settle()
}

func refuseAll(r *Rig) {
	c := r.Cluster()
	c.Leavers = c.Members
	var refused *model.RefusedError
	if err := r.Flavor.CanLeave(r.T.Context(), c, r.Leader().Info()); !errors.As(err, &refused) {
		r.T.Fatalf("CanLeave with every member leaving gave %v", err)
	}
}

func replaceDead(c *core) {
	r := c.rig
	in := r.Leader()
	r.Kill(in)
	r.Until("await a view without "+in.Name, func() error {
		view := r.View()
		if m := view.Members[in.ID]; !view.Available || m.Up || m.Healthy || m.Unknown || m.Dependent {
			return fmt.Errorf("%s; it is %+v", view.Reason, m)
		}
		return nil
	})
	c.run("", func() bool { return c.failing(in) })
	replace(c, in)
}

// wrongCluster gives the flavor the records of another cluster whose members had these addresses.
func wrongCluster(r *Rig) {
	c := r.Cluster()
	c.ID = "0123456789abcdef"
	for _, in := range c.Members {
		in.Member += "0"
	}
	view, err := r.Flavor.Observe(r.T.Context(), c)
	healthy := slices.ContainsFunc(slices.Collect(maps.Values(view.Members)), func(m model.MemberView) bool { return m.Healthy })
	if err == nil && (view.Available || healthy) {
		r.T.Fatalf("another cluster is taken for this one: %+v", view)
	}
	in := c.Members[len(c.Members)-1]
	in.Phase, c.Leavers = model.Leaving, []*model.InstanceInfo{in}
	if r.Flavor.Leave(r.T.Context(), c, in) == nil || r.Flavor.HasLeft(r.T.Context(), c, in) == nil {
		r.T.Fatal("a leave is confirmed by another cluster")
	}
	r.Settle()
}
