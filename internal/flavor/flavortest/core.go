package flavortest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/control/driver"
	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

const (
	group model.GroupKey = "test/db"
	// stepsPerChange times the rig's Timeout bounds a change that never halts and never ends.
	stepsPerChange = 3
)

// core is ebb's engine and driver, with the rig as their provider. It makes the calls one by one, and
// keeps the rig's Members, ID and size equal to the records.
type core struct {
	rig    *Rig
	engine *engine.Engine
	driver *driver.Driver
	// held are the calls that runUntil has not made.
	held []*model.Call
	// change is that of the last request, and moves are the changes of phase since.
	change uint64
	moves  []model.Move
}

func newCore(r *Rig) *core {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // never fails
	env := adapter.Env{Home: r.T.TempDir(), Runner: command.NewRunner(r.Dir)}
	return &core{rig: r, engine: engine.New(model.Records{}, time.Now(), seed), driver: driver.New(catalog(r), env, driver.Place{})}
}

// create asks for the rig's group, without the waits that only give a person time.
func (c *core) create(size int) {
	c.rig.T.Helper()
	spec := *c.rig.Spec
	spec.Size, spec.Revision, spec.Provider.Type, spec.Flavor.Type = size, "first", adapterType, adapterType
	spec.Deadline, spec.Poll = model.Duration(c.rig.Timeout), model.Duration(10*pace)
	spec.Update = model.UpdatePolicy{MaxGrowth: model.Amount{N: 1}, OnFailure: "halt"}
	spec.Removal = model.RemovalPolicy{Parallel: 1, StopTimeout: spec.Deadline}
	spec.Repair.After = model.Forever
	new(provider).Describe(&spec)
	// A cluster passes through the even sizes, so it must work at them too.
	spec.Traits.OddSize = false
	// A member that ends stays down, so that a crash fails the test.
	spec.Units = slices.Clone(spec.Units)
	spec.Units[0].Restart = "never"
	// This hook is the last call before a removal or a restart can no longer be taken back.
	spec.Hooks = map[model.Op]model.Command{model.OpBeforeStop: {Command: []string{"true"}}}
	c.apply(&spec)
}

// setMaxGrowth says how many members may exist above the size.
func (c *core) setMaxGrowth(n int) {
	c.rig.T.Helper()
	spec := *c.engine.Group(group).Group.Spec
	spec.Update.MaxGrowth = model.Amount{N: n}
	c.apply(&spec)
}

func (c *core) apply(spec *model.GroupSpec) {
	c.rig.T.Helper()
	c.do(engine.Request{Kind: engine.Apply, Stack: &model.StackSpec{Name: group.Stack(), Groups: map[string]*model.GroupSpec{group.Name(): spec}}})
}

// submit hands the engine a request. Calls that were held fail.
func (c *core) submit(req engine.Request) {
	c.rig.T.Helper()
	change, _, err := c.engine.Submit(req, time.Now())
	if err != nil {
		c.rig.T.Fatalf("%s %s is refused: %v", req.Kind, req.Target, err)
	}
	for _, call := range c.held {
		c.engine.Finish(call.Seq, model.Result{Outcome: model.Failed, Message: "the test did not make the call"}, time.Now())
	}
	c.change, c.held, c.moves = change.ID, nil, nil
}

// moved reports whether the instance has gone from one phase to the other since the last request.
func (c *core) moved(in *model.Instance, from, to model.Phase) bool {
	return slices.ContainsFunc(c.moves, func(m model.Move) bool { return m.Instance.ID == in.ID && m.From == from && m.To == to })
}

func (c *core) failing(in *model.Instance) bool { return c.engine.Group(group).Facts.Of(in.ID).Failing }

func (c *core) do(req engine.Request) {
	c.rig.T.Helper()
	c.submit(req)
	c.settle()
}

// settle runs until the last request has ended and the cluster is settled.
func (c *core) settle() {
	c.rig.T.Helper()
	c.run("", func() bool {
		return c.engine.Change(c.change).State != model.ChangeRunning && c.engine.Group(group).Status.State == model.Settled
	})
	c.rig.Until("settle", func() error {
		view := c.rig.View()
		if view.Chore != "" {
			return fmt.Errorf("the engine has settled, and there is still work: %s", view.Chore)
		}
		return c.rig.rests(view)
	})
}

// runUntil carries a request out up to its first call of op, and returns that call's instance.
func (c *core) runUntil(op model.Op, req engine.Request) *model.Instance {
	c.rig.T.Helper()
	c.submit(req)
	c.run(op, func() bool { return len(c.held) > 0 })
	return c.held[0].Instance
}

// run steps the engine and makes its calls, except those of hold, until done. A halt fails the test.
func (c *core) run(hold model.Op, done func() bool) {
	c.rig.T.Helper()
	deadline := time.Now().Add(stepsPerChange * c.rig.Timeout)
	for {
		batch := c.engine.Step(time.Now())
		c.driver.Track(&batch.Writes)
		c.copyRecords()
		c.moves = append(c.moves, batch.Moves...)
		for _, call := range observationLast(batch.Calls) {
			if call.Op == hold {
				c.held = append(c.held, call)
			} else {
				result := c.call(call)
				c.engine.Finish(call.Seq, result, time.Now())
			}
		}
		switch g := c.engine.Group(group); {
		case g.Group.Halt != nil:
			c.rig.T.Fatalf("the group has halted: %s\nits view: %+v", g.Group.Halt.Reason, g.Facts.View)
		case done():
			return
		case time.Now().After(deadline):
			c.rig.T.Fatalf("the group is still %s: %s; %+v", g.Status.State, g.Status.Reason, g.Status.Waits)
		case len(batch.Calls) == 0 && batch.Writes.Len() == 0:
			time.Sleep(pace)
		}
	}
}

// observationLast orders calls so that the engine gets an observation while it is recent.
func observationLast(calls []*model.Call) []*model.Call {
	if i := slices.IndexFunc(calls, func(call *model.Call) bool { return call.Op == model.OpObserve }); i >= 0 {
		return slices.Concat(calls[:i], calls[i+1:], calls[i:i+1])
	}
	return calls
}

// told returns what the driver would tell the flavor if the group had only these members.
func (c *core) told(members []*model.InstanceInfo) *model.Cluster {
	kept := slices.DeleteFunc(slices.Clone(c.rig.Members), func(in *model.Instance) bool {
		return !slices.ContainsFunc(members, func(m *model.InstanceInfo) bool { return m.ID == in.ID })
	})
	return c.driver.Cluster(c.rig.T.Context(), &model.Scene{Roster: model.Roster{Group: c.engine.Group(group).Group, Instances: kept}})
}

func (c *core) copyRecords() {
	g := c.engine.Group(group)
	c.rig.ID, c.rig.Spec.Size, c.rig.Members = g.Group.ClusterID, g.Group.Spec.Size, nil
	for _, in := range g.Instances {
		if !in.Phase.Departed() {
			c.rig.Members = append(c.rig.Members, new(*in))
		}
	}
}

// call has the driver make a call. One that is done is made again, as after a crash of ebb that lost
// the result, and must name the same cluster and member.
func (c *core) call(call *model.Call) model.Result {
	r := c.rig
	r.T.Helper()
	if call.Op == model.OpReserve { // the driver's ports are not safe from other rigs
		ports := map[string]int{}
		for name := range r.Spec.Ports {
			ports[name] = r.freePort()
		}
		return model.Result{Outcome: model.Done, Ports: ports}
	}
	first := c.once(call)
	if call.Op == model.OpObserve || first.Outcome != model.Done || r.Once {
		return first
	}
	var again model.Result
	r.Until(fmt.Sprint(call.Op, " again"), func() error {
		if again = c.once(call); again.Outcome != model.Done {
			return fmt.Errorf("%s: %s", again.Outcome, again.Message)
		}
		return nil
	})
	if a, b := first.Membership, again.Membership; a.ClusterID != b.ClusterID || a.Member != b.Member {
		r.T.Fatalf("%s of %s gave %+v, and then %+v", call.Op, call.Instance.Name, a, b)
	}
	return again
}

// once makes a call. A flavor may refuse only to let a failing member go, which the engine then
// replaces first.
func (c *core) once(call *model.Call) model.Result {
	r := c.rig
	r.T.Helper()
	result := c.driver.Do(r.T.Context(), call)
	switch id := result.Membership.ClusterID; {
	case result.Outcome == model.Refused && (call.Op != model.OpCanLeave || !c.failing(call.Instance)):
		r.T.Fatalf("%s is refused: %s", call.Op, result.Message)
	case result.Observation != nil && result.Observation.ViewErr != "":
		r.T.Fatalf("cannot observe: %s", result.Observation.ViewErr)
	case r.ID != "" && id != "" && id != r.ID:
		r.T.Fatalf("%s joined cluster %s, not %s", call.Instance.Name, id, r.ID)
	}
	return result
}
