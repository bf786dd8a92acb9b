// Package plan makes ebb's decisions. It is pure: records, facts, the time and a seed go in, and
// record changes, calls, waits and a wake-up time come out.
//
// A pass over a group has four stages:
//
//  1. classify (classify.go) finds who must go or restart and why, and what the group lacks.
//  2. propose finds the next step of each instance under way (router), and who begins next (chooser).
//  3. permit (permit.go) holds every rule about taking an instance down or deleting data.
//  4. report (report.go) turns what is held up into a status, remedies and the next observation.
//
// These only read, and answer with a hold or with nil. The type pass carries their answers out, and
// is alone in changing records and asking for calls. It asks for a call only together with, or after,
// the record that intends it.
package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// Group is all that is known about one group.
type Group struct {
	model.Roster
	Actions []*model.Action
	Facts   *facts.Group
	// Status is the result of the last pass.
	Status Status
	// Needs are the groups that this one depends on, and Dependants those that depend on it.
	Needs      []*Group
	Dependants []*Group
	// Sharers are the other inventories, of any stack, that have a machine in common with this one.
	Sharers []*Group
}

// Input is what one pass may read. It changes none of it.
type Input struct {
	Group   *Group
	Volumes *facts.Volumes
	Now     time.Time
	// Started is when this controller took over. Time before it counts toward no deadline.
	Started time.Time
	Self    Self
	// Voters holds the IDs of the instances that another controller's member of the store would end with.
	Voters []string
	// Forecast says that the world is a fake one, in which a canary makes no pause.
	Forecast bool
	// RollsBack says that a failure leads back to the good spec, and not to a halt.
	RollsBack bool
	// Seed is the source of new IDs. It must never be used twice.
	Seed [32]byte
}

// Output is the result of one pass. Calls may be made only once Writes are committed.
type Output struct {
	Writes model.Writes
	// Roster is the group after Writes. Its Group is nil if the record is gone.
	Roster model.Roster
	Moves  []model.Move
	// Progress says that an instance has changed its phase or has proved itself.
	Progress bool
	Calls    []model.Call
	// Cancel lists calls under way that are no longer wanted.
	Cancel []uint64
	// Yield asks for another controller to lead, because this one's instance is next to go.
	Yield  bool
	Status Status
	// Wake is when to plan again if nothing happens first. Zero is never.
	Wake time.Time
}

// Plan decides the next steps of one group.
func Plan(in Input) Output {
	p := newPass(in)
	if p.g.Released {
		return p.release()
	}
	if p.numberAboveStrays(); p.g.Paused != model.ByUser {
		p.renew()
		p.beginRestore()
		classify(p.snapshot)
		p.advanceAll()
		p.beginWork()
	} else {
		p.pauseSupervisors()
	}
	p.runActions()
	p.takeSnapshot()
	p.count()
	p.conclude()

	r := report(p.snapshot, p.holds, p.busy(), p.edits > 0)
	if r.failure != nil {
		// Nothing else that this pass decided may happen beside a halt.
		return newPass(in).giveUp(*r.failure)
	}
	p.out.Status, p.out.Wake, p.out.Progress = r.Status, r.wakeAt, p.moved.Equal(p.now)
	p.recordRest(r)
	if !p.dropped {
		p.forgetRevisions()
		p.observe(r)
	}
	return p.finish()
}

// Scene returns the records of the group and of those around it, and for hooks their health.
func (g *Group) Scene() *model.Scene {
	scene := g.records()
	if !g.Group.Spec.RunsHooks() {
		return scene
	}
	scene.Healthy = make(map[string]bool, len(g.Instances))
	for _, other := range append(g.related(), g) {
		for _, in := range other.Instances {
			if health := other.Facts.Of(in.ID).Health; health != facts.Unknown || other.Group.Unobservable() {
				scene.Healthy[in.ID] = health != facts.Unhealthy
			}
		}
	}
	return scene
}

func (g *Group) records() *model.Scene {
	scene := &model.Scene{Roster: g.Roster, Leader: g.Facts.Leader}
	for _, other := range g.related() {
		scene.Related = append(scene.Related, other.Roster)
	}
	return scene
}

// related returns the groups that g depends on, that depend on it, or that share its cluster.
func (g *Group) related() []*Group {
	related := slices.Concat(g.Needs, g.Dependants)
	if lead := g.need(g.Group.Spec.Cluster); lead != nil {
		for _, other := range lead.Dependants {
			if other != g && other.Group.Spec.Cluster == g.Group.Spec.Cluster && !slices.Contains(related, other) {
				related = append(related, other)
			}
		}
	}
	return related
}

// need returns the group of this name that g depends on, or nil.
func (g *Group) need(name string) *Group {
	for _, other := range g.Needs {
		if other.Group.Key.Name() == name {
			return other
		}
	}
	return nil
}

// earliest takes a zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func oneIf(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
