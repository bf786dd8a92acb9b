// Package plan makes ebb's decisions. It is pure: records, facts, the time and a seed go in, and
// record changes, calls, waits and a wake-up time come out.
//
// One pass over a group classifies its instances (fate.go), moves each that is under way along its
// route (walk.go), starts what the budget allows (retire.go, restart.go, grow.go), and sums up
// (status.go). A call is only ever asked for together with, or after, the record that intends it.
package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"example.com/ebb/internal/model"
)

const (
	// maxEdits bounds the records that one pass changes. A larger group may change one in editShare,
	// because each pass reads all of them: the number of passes then stays the same as groups grow.
	maxEdits  = 1000
	editShare = 10
	// maxCalls bounds the calls that one group has under way.
	maxCalls = 128
)

// Group is all that is known about one group.
type Group struct {
	model.Roster
	Actions []*model.Action
	Facts   *Facts
	// Status is the result of the last pass.
	Status Status
	// Needs are the groups that this one depends on, and Dependants those that depend on it.
	Needs      []*Group
	Dependants []*Group
}

// Input is what one pass may read. It changes none of it.
type Input struct {
	Group   *Group
	Volumes *Volumes
	Now     time.Time
	// Started is when this controller took over. Time before it counts toward no deadline.
	Started time.Time
	Self    Self
	// Forecast says that the world is a fake one. A canary then makes no pause, and a failure halts
	// whatever onFailure says.
	Forecast bool
	// Seed is the source of new IDs. It must never be used twice.
	Seed [32]byte
}

// Output is the result of one pass. Calls may be made only once Writes are committed.
type Output struct {
	Writes model.Writes
	// Roster is the group after Writes. Its Group is nil if the record is gone.
	Roster model.Roster
	Moves  []model.Move
	Calls  []model.Call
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
	p := newPlanner(in)
	switch {
	case p.g.Released:
		p.release()
	case p.g.Paused == model.ByUser:
		p.numberAboveStrays()
		p.runActions()
		p.sumUp()
	default:
		p.numberAboveStrays()
		p.classify()
		p.walkAll()
		p.decide()
		p.runActions()
		p.sumUp()
	}
	if failure := p.failure; failure != nil {
		// Nothing else that this pass decided may happen beside a halt.
		p = newPlanner(in)
		p.giveUp(*failure)
	}
	return p.finish()
}

// decide starts new work.
func (p *planner) decide() {
	if p.g.Halt != nil || p.g.Paused != "" {
		p.retireRegardless()
		return
	}
	p.reconsider()
	if p.tending() || p.removingStray() || !p.prepared() {
		return
	}
	p.count()
	p.retire()
	p.restart()
	if !p.looking { // or the newcomers would hold back the leavers that may go together with them
		p.grow()
	}
	p.tend()
}

// planner is the working state of one pass.
type planner struct {
	in    Input
	out   Output
	now   time.Time
	g     *model.Group
	spec  *model.GroupSpec
	facts *Facts
	// members has an entry for each instance, oldest first.
	members []*member
	tally   tally
	// blind says that there is nothing to observe: records are all there is.
	blind bool
	// watched says that something beyond an instance's own health is known about the group.
	watched bool
	digest  string

	// volumes holds those that this pass has changed, and hosts the instances of the group's hosts, by ID.
	volumes map[string]*model.Volume
	hosts   map[*Group]map[string]*model.Instance

	edits     int
	drawn     uint64
	gone      bool
	observeAt time.Time
	// wanting counts the instances that the group lacks, and held those that a canary keeps back.
	wanting, held int
	// displaced counts the instances on hosts that restart, once crowded has been asked.
	displaced int
	// shrinking says that an instance in service is to go without a replacement.
	shrinking bool
	// looking says that a leaver lacks only a fresh observation.
	looking bool
	// braked says that so many instances are lost that repair has stopped.
	braked bool
	// unfinished says that work is left, even if none is under way.
	unfinished bool
	failure    *model.Wait
	// repairs holds the result of repairRemedies, once that has been asked.
	repairs *model.Remedies
}

// member is an instance as this pass sees and changes it.
type member struct {
	*model.Instance
	fact *Fact
	// stored is the record as it was before this pass, and nil for a new instance.
	stored *model.Instance
	// fate is why it must go, and itch why it must restart.
	fate, itch model.Reason
	// calling says that this pass has asked for a call on it.
	calling bool
}

func newPlanner(in Input) *planner {
	g := in.Group
	p := &planner{in: in, now: in.Now, g: g.Group, spec: g.Group.Spec, facts: g.Facts}
	p.watched = p.spec.HasView()
	p.blind = Blind(g.Group)
	if p.spec.HasFiles() || p.spec.HasLinkHooks() {
		p.digest = g.Scene().Digest()
	}
	all := make([]member, len(g.Instances))
	p.members = make([]*member, len(all))
	unseen := &Fact{}
	for i, instance := range g.Instances {
		all[i] = member{Instance: instance, stored: instance, fact: unseen}
		if fact := g.Facts.seen[instance.ID]; fact != nil {
			all[i].fact = fact
		}
		p.members[i] = &all[i]
		if instance.Host != "" {
			p.inferFromHost(&all[i])
		}
	}
	return p
}

// Blind reports whether a group has nothing to observe, so that its instances count as healthy.
func Blind(g *model.Group) bool {
	for _, older := range g.Older {
		if !older.Traits.Inert {
			return false
		}
	}
	return g.Spec.Traits.Inert && g.Spec.Health == nil && !g.Spec.HasView()
}

// edit returns the member's record for changing. Maps and slices in it are still shared.
func (p *planner) edit(m *member) *model.Instance {
	if m.Instance == m.stored {
		changed := *m.stored
		m.Instance = &changed
		p.edits += 1 + len(m.Volumes)
	}
	return m.Instance
}

// editGroup returns the group's record for changing.
func (p *planner) editGroup() *model.Group {
	if p.g == p.in.Group.Group {
		changed := *p.g
		p.g = &changed
	}
	return p.g
}

// full reports whether this pass has changed all that it may. The next one carries on.
func (p *planner) full() bool {
	full := p.edits >= max(maxEdits, max(len(p.in.Group.Instances), p.spec.Size)/editShare)
	p.unfinished = p.unfinished || full
	return full
}

func (p *planner) newID() string {
	p.drawn++
	var input [40]byte
	copy(input[:], p.in.Seed[:])
	binary.BigEndian.PutUint64(input[32:], p.drawn)
	sum := sha256.Sum256(input[:])
	return hex.EncodeToString(sum[:model.IDLength/2])
}

func (p *planner) wakeAt(t time.Time) {
	if p.out.Wake.IsZero() || t.Before(p.out.Wake) {
		p.out.Wake = t
	}
}

func (p *planner) event(kind model.EventKind, instance, text string) {
	p.out.Writes.Events = append(p.out.Writes.Events,
		model.Event{At: p.now, Group: p.g.Key, Instance: instance, Kind: kind, Text: text})
}

// finish turns the working state into the output.
func (p *planner) finish() Output {
	w := &p.out.Writes
	p.out.Roster = model.Roster{Group: p.g, Instances: p.in.Group.Instances}
	if p.edits > 0 {
		kept := make([]*model.Instance, 0, len(p.members))
		for _, m := range p.members {
			switch {
			case m.Phase != model.Removed:
				kept = append(kept, m.Instance)
				if m.Instance != m.stored {
					w.Instances.Put = append(w.Instances.Put, m.Instance)
				}
			case m.stored != nil:
				w.Instances.Drop = append(w.Instances.Drop, m.stored)
			}
		}
		p.out.Roster.Instances = kept
	}
	switch {
	case p.gone:
		w.Groups.Drop = append(w.Groups.Drop, p.g)
		p.out.Roster.Group = nil
	case p.g != p.in.Group.Group:
		w.Groups.Put = append(w.Groups.Put, p.g)
	}
	return p.out
}

// Scene returns a snapshot of the group and of those around it.
func (g *Group) Scene() *model.Scene {
	scene := &model.Scene{Roster: g.Roster, Leader: g.Facts.leader}
	add := func(other *Group) {
		if _, known := scene.Sibling(other.Group.Key.Name()); !known && other != g {
			scene.Related = append(scene.Related, other.Roster)
		}
	}
	for _, other := range g.Needs {
		add(other)
	}
	for _, other := range g.Dependants {
		add(other)
	}
	if lead := g.need(g.Group.Spec.Cluster); lead != nil {
		for _, other := range lead.Dependants {
			if other.Group.Spec.Cluster == g.Group.Spec.Cluster {
				add(other)
			}
		}
	}
	return scene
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

func latest(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}
