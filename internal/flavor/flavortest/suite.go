package flavortest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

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
}

// Run takes one cluster through the life that the core may give it, making each call twice.
func Run(t *testing.T, p Program) {
	began := time.Now()
	r := p.Rig(t)
	if view := r.View(); !view.Available {
		t.Fatalf("a cluster without members takes none: %s", view.Reason)
	}
	r.Grow(p.Size)
	if r.ID == "" {
		t.Fatal("the cluster has no ID")
	}
	p.Write(r)
	for _, stage := range []struct {
		name string
		run  func(*Rig, Program)
	}{
		{"grow", func(r *Rig, p Program) { r.Grow(p.Step) }},
		{"drain and undrain", drainAndUndrain},
		{"recognize the members without their records", recognize},
		{"shrink", func(r *Rig, p Program) { r.Shrink(p.Step) }},
		{"replace the leader", func(r *Rig, _ Program) { r.Replace(r.Leader()) }},
		{"withdraw a newcomer that never started", withdrawNewcomer},
		{"restart each member", restartEach},
		{"take a restart back before its stop", takeRestartBack},
		{"refuse to let all go", refuseAll},
		{"replace a dead member", replaceDead},
		{"leave another cluster alone", wrongCluster},
	} {
		t.Logf("%s, after %.1fs", stage.name, time.Since(began).Seconds())
		stage.run(r, p)
		p.Verify(r)
		if strays := r.View().Strays; len(strays) > 0 {
			t.Fatalf("ebb's own members are taken for strays: %+v", strays)
		}
	}
}

func drainAndUndrain(r *Rig, _ Program) {
	in := r.Leader()
	r.Drain(in, model.ForShrink)
	if r.View().Members[in.ID].Leader && r.Spec.Does(model.OpHandoff) {
		r.T.Fatalf("%s still leads after its drain", in.Name)
	}
	var pending *model.PendingError
	if err := r.Flavor.HasLeft(r.T.Context(), r.Cluster(), in.Info()); !errors.As(err, &pending) {
		r.T.Fatalf("HasLeft of a member that is only drained gave %v", err)
	}
	r.Undrain(in)
}

func recognize(r *Rig, _ Program) {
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

func withdrawNewcomer(r *Rig, _ Program) {
	in := r.Enroll()
	if view := r.View(); !view.Available || view.Members[in.ID].Up || len(view.Strays) > 0 {
		r.T.Fatalf("with a newcomer that never started, the view is %+v", view)
	}
	r.Remove(in, model.ForShrink)
	r.Settle()
}

func restartEach(r *Rig, _ Program) {
	for _, in := range r.Members {
		if err := r.CheckUpdate(in, true, func(next *model.Launch) { next.Units[0].Env = append(next.Units[0].Env, "NOTE=new") }); err != nil {
			r.T.Fatalf("an update that changes nothing for the program gave %v", err)
		}
		r.Restart(in)
	}
}

// takeRestartBack verifies a member that was never stopped, as the core does at a halt.
func takeRestartBack(r *Rig, _ Program) {
	in := r.Members[0]
	in.Phase, in.Reason = model.Restarting, model.ForRestart
	r.Checkpoint(in)
	in.Mode = model.Undo
	r.rejoin(in)
	r.verify(in)
	in.Phase, in.Exit = model.Serving, model.Exit{}
	r.Settle()
}

func refuseAll(r *Rig, _ Program) {
	c := r.Cluster()
	c.Leavers = c.Members
	var refused *model.RefusedError
	if err := r.Flavor.CanLeave(r.T.Context(), c, r.Leader().Info()); !errors.As(err, &refused) {
		r.T.Fatalf("CanLeave with every member leaving gave %v", err)
	}
}

func replaceDead(r *Rig, _ Program) {
	in := r.Leader()
	r.Kill(in)
	r.Until("await a view without "+in.Name, func() error {
		view := r.View()
		if m := view.Members[in.ID]; !view.Available || m.Up || m.Healthy || m.Unknown || m.Dependent {
			return fmt.Errorf("%s; it is %+v", view.Reason, m)
		}
		return nil
	})
	if r.Spec.Traits.DeadFirst {
		r.Remove(in, model.ForRepair)
		r.Add(1)
	} else {
		r.Add(1)
		r.Remove(in, model.ForRepair)
	}
	r.Settle()
}

// wrongCluster gives the flavor the records of another cluster whose members had these addresses.
func wrongCluster(r *Rig, _ Program) {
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
