// Package engine is the only writer of ebb's records. It is a deterministic state machine without
// I/O: requests, results and the time go in, and commits and calls come out.
//
// Whoever drives it must commit a Batch's writes before making its calls or showing its state. If a
// commit fails, or may have, the engine is thrown away and a new one is made from the store. That
// is also all there is to recovery after a crash.
package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
)

const (
	// batchSize is the number of records after which a step stops planning further groups.
	batchSize = 1000
	// hugeGroup is the size above which one pass may change more than that.
	hugeGroup = 10 * batchSize
)

// Engine holds all records in memory. It is not safe for concurrent use.
type Engine struct {
	groups  map[model.GroupKey]*plan.Group
	volumes *facts.Volumes
	history history
	agenda  agenda
	pending pending
	flying  map[uint64]flight
	self    self
	// faulted, if set, is told of a panic in the planner.
	faulted func(model.GroupKey, error)

	// forecast says that it is a fork, whose world is a fake one.
	forecast bool

	gaveWay      bool
	now, started time.Time
	seed         [32]byte
	draws, calls uint64
}

// flight is a call under way, with the facts that its result belongs to.
type flight struct {
	call  *model.Call
	group *plan.Group
}

// Batch is the result of a step.
type Batch struct {
	Writes model.Writes
	Calls  []*model.Call
	// Cancel lists calls under way that are no longer wanted. Each must still be finished.
	Cancel []uint64
	Moves  []model.Move
	// Yield asks for another controller to lead, because this one's instance is next to leave or stop.
	// It is set each time that group is planned, until that has happened.
	Yield bool
	// Planned lists the groups whose Status is new.
	Planned []model.GroupKey
	// Visited counts the instances that were planned, as a measure of work.
	Visited int
}

// New returns an engine for the stored records. The seed must be fresh, because IDs come from it.
func New(records model.Records, now time.Time, seed [32]byte) *Engine {
	e := empty(now, seed)
	e.history.load(records)
	for _, stored := range records.Groups {
		g := *stored
		if g.Spec.Equal(g.Good) {
			g.Good = g.Spec
		}
		e.addGroup(&g)
	}
	for _, in := range records.Instances {
		if g := e.groups[in.Group]; g != nil {
			g.Instances = append(g.Instances, in)
		}
	}
	for _, a := range records.Actions {
		if g := e.groups[a.Group]; g != nil {
			g.Actions = append(g.Actions, a)
		}
	}
	for _, v := range records.Volumes {
		e.volumes.Put(v)
	}
	for _, g := range e.Groups() {
		slices.SortFunc(g.Instances, func(a, b *model.Instance) int { return a.Number - b.Number })
		slices.SortFunc(g.Actions, func(a, b *model.Action) int { return cmp.Or(a.Queued.Compare(b.Queued), cmp.Compare(a.ID, b.ID)) })
		e.link(g)
		e.agenda.mark(g.Group.Key)
	}
	e.agenda.mark(sweepKey)
	return e
}

func empty(now time.Time, seed [32]byte) *Engine {
	return &Engine{
		groups: map[model.GroupKey]*plan.Group{}, volumes: facts.NewVolumes(), flying: map[uint64]flight{},
		agenda: newAgenda(), now: now, started: now, seed: seed,
	}
}

func (e *Engine) addGroup(record *model.Group) *plan.Group {
	g := &plan.Group{Roster: model.Roster{Group: record}, Facts: facts.New(), Status: plan.Status{State: model.Working}}
	e.groups[record.Key] = g
	return g
}

// link brings the group's Needs and Sharers, and their links to it, into line with its record.
func (e *Engine) link(g *plan.Group) {
	e.unlink(g)
	for _, name := range g.Group.DependsOn() {
		if other := e.groups[g.Group.Key.Sibling(name)]; other != nil {
			g.Needs = append(g.Needs, other)
			other.Dependants = insert(other.Dependants, g)
		}
	}
	if !g.Group.Spec.Traits.Borrowed {
		return
	}
	for _, other := range e.groups {
		if other != g && shares(g.Group, other.Group) {
			g.Sharers, other.Sharers = insert(g.Sharers, other), insert(other.Sharers, g)
		}
	}
}

func insert(groups []*plan.Group, g *plan.Group) []*plan.Group {
	i, _ := slices.BinarySearchFunc(groups, g, byKey)
	return slices.Insert(groups, i, g)
}

func (e *Engine) unlink(g *plan.Group) {
	for _, other := range g.Needs {
		other.Dependants = slices.DeleteFunc(other.Dependants, func(d *plan.Group) bool { return d == g })
		e.agenda.mark(other.Group.Key)
	}
	for _, other := range g.Sharers {
		other.Sharers = slices.DeleteFunc(other.Sharers, func(s *plan.Group) bool { return s == g })
		e.agenda.mark(other.Group.Key)
	}
	g.Needs, g.Sharers = nil, nil
}

func byKey(a, b *plan.Group) int { return cmp.Compare(a.Group.Key, b.Group.Key) }

// advance moves the clock. It never stands still or goes back, so that "after" is always decidable.
func (e *Engine) advance(now time.Time) {
	if e.now = e.now.Add(1); now.After(e.now) {
		e.now = now
	}
}

func (e *Engine) draw() [32]byte {
	defer func() { e.draws++ }()
	return e.peek()
}

// peek returns the next draw, which no earlier request has seen: each is followed by a pass.
func (e *Engine) peek() [32]byte {
	var input [40]byte
	copy(input[:], e.seed[:])
	binary.BigEndian.PutUint64(input[32:], e.draws+1)
	return sha256.Sum256(input[:])
}

// Step plans the groups that have changed or are due, and returns what to commit and then call.
func (e *Engine) Step(now time.Time) Batch {
	e.advance(now)
	e.agenda.markDue(e.now)
	var batch Batch
	sweep := false
	for n := e.agenda.round(); n > 0 && (e.pending.len() < batchSize || batch.Visited == 0) && batch.Visited < 50*batchSize; n-- {
		key := e.agenda.next()
		if key == sweepKey {
			sweep = true
		} else if g := e.groups[key]; g != nil && !e.givesWay(g) {
			batch.Visited += len(g.Instances) + 1
			batch.Planned = append(batch.Planned, key)
			e.planGroup(g, &batch)
		}
	}
	if sweep { // last, so that no group drops a record that one of its calls rests on
		e.sweep(&batch)
	}
	batch.Writes = e.pending.take()
	batch.Writes.Events, batch.Writes.TrimBelow = e.history.takeEvents()
	return batch
}

// givesWay keeps a huge group's long pass and commit out of a step that has other things to commit,
// so that those do not wait for it. It never does so twice running.
func (e *Engine) givesWay(g *plan.Group) bool {
	if max(len(g.Instances), g.Group.Size()) <= hugeGroup {
		return false
	}
	if e.gaveWay = !e.gaveWay && e.pending.len() > 0; e.gaveWay {
		e.agenda.mark(g.Group.Key)
	}
	return e.gaveWay
}

// Hurried reports whether the next Step is a short one, for a change that has just been asked for.
func (e *Engine) Hurried() bool { return len(e.agenda.ahead) > 0 }

// Wake returns when Step should next be called if nothing happens first. Zero is never.
func (e *Engine) Wake() time.Time {
	if e.agenda.waiting() > 0 || e.pending.len() > 0 || len(e.history.fresh) > 0 {
		return e.now
	}
	return e.agenda.firstDue()
}

func (e *Engine) planGroup(g *plan.Group, batch *Batch) {
	key, before, stage := g.Group.Key, g.Status, g.Group.Credentials.Rotation.Stage
	out := e.plan(g)
	out.Writes.Events = e.history.addTurns(out.Writes.Events)
	e.history.addMoves(out.Moves, e.now)
	e.store(&out.Writes)
	batch.Moves = append(batch.Moves, out.Moves...)
	batch.Cancel, batch.Yield = append(batch.Cancel, out.Cancel...), batch.Yield || out.Yield

	changed, olderBefore := out.Writes.Len() > 0, len(g.Group.Older)
	g.Instances, g.Status = out.Roster.Instances, out.Status
	g.Actions = mergeActions(g.Actions, out.Writes.Actions)
	if out.Roster.Group != nil {
		g.Group = out.Roster.Group
	}
	if len(g.Group.Older) != olderBefore || g.Group.Rollout.RolledBack != "" && changed {
		e.link(g)
	}
	for _, in := range out.Writes.Instances.Drop {
		g.Facts.Forget(in.ID)
	}
	if slices.ContainsFunc(out.Moves, func(m model.Move) bool { return m.To == model.Settling && m.Instance.Forced }) {
		g.Facts.Hint() // its cluster may still count it, which only a new view can show
	}
	moved := out.Progress || slices.ContainsFunc(out.Writes.Instances.Put, progressed(e.now)) || stage != g.Group.Credentials.Rotation.Stage
	if moved || before.Idle() && !g.Status.Idle() {
		g.Facts.Moved = e.now
	}
	if changed || before.State != g.Status.State || before.Stuck != g.Status.Stuck {
		e.markAround(g)
		e.markWaitingHosts(g)
		e.agenda.mark(sweepKey)
	}
	if changed {
		e.agenda.mark(key)
	}
	if g.Group.Life != model.Alive && before.Outcome != g.Status.Outcome {
		e.markSelf()
	}
	e.endChanges(g, out.Roster.Group == nil)
	e.agenda.setDue(key, out.Wake)
	if out.Roster.Group == nil {
		e.dropGroup(g)
	}
	if len(out.Calls) > 0 {
		scene := g.Scene()
		for i := range out.Calls {
			call := &out.Calls[i]
			call.Scene = scene
			e.launch(call, g, batch)
			g.Facts.Begin(call)
		}
	}
}

func progressed(now time.Time) func(*model.Instance) bool {
	return func(in *model.Instance) bool { return in.Phase != model.Serving && in.StepAt.Equal(now) }
}

func (e *Engine) launch(call *model.Call, g *plan.Group, batch *Batch) {
	e.calls++
	call.Seq, call.Began = e.calls, e.now
	e.flying[call.Seq] = flight{call, g}
	batch.Calls = append(batch.Calls, call)
}

func (e *Engine) sweep(batch *Batch) {
	out := plan.Sweep(e.volumes, e.Group, e.now)
	e.store(&out.Writes)
	e.agenda.setDue(sweepKey, out.Wake)
	for _, v := range out.Writes.Volumes.Drop {
		e.markWaitersOf(v)
	}
	for i := range out.Calls {
		e.launch(&out.Calls[i], nil, batch)
		e.volumes.Begin(&out.Calls[i])
	}
}

// markWaitersOf marks the groups that may wait for a volume's deletion: its own and its host's.
func (e *Engine) markWaitersOf(v *model.Volume) {
	if g := e.groups[v.Group]; g != nil {
		g.Facts.Moved = e.now
		e.agenda.mark(v.Group)
	}
	if v.Host != nil {
		for _, g := range e.Stack(v.Group.Stack()) {
			e.agenda.mark(g.Group.Key)
		}
	}
}

// store queues writes for the next commit, and applies those of volumes and events.
func (e *Engine) store(w *model.Writes) {
	e.pending.add(w)
	for _, v := range w.Volumes.Put {
		e.volumes.Put(v)
	}
	for _, v := range w.Volumes.Drop {
		e.volumes.Drop(v.ID)
	}
	if w.Volumes.Len() > 0 {
		e.agenda.mark(sweepKey)
	}
	e.history.addEvents(w.Events)
}

func (e *Engine) dropGroup(g *plan.Group) {
	delete(e.groups, g.Group.Key)
	delete(e.agenda.hurried, g.Group.Key)
	e.markSelf()
	e.self.stale = true
	e.unlink(g)
	for _, other := range g.Dependants {
		other.Needs = slices.DeleteFunc(other.Needs, func(n *plan.Group) bool { return n == g })
	}
}

func (e *Engine) markAround(g *plan.Group) {
	for _, other := range g.Needs {
		e.agenda.mark(other.Group.Key)
	}
	for _, other := range slices.Concat(g.Dependants, g.Sharers) {
		e.agenda.mark(other.Group.Key)
	}
}

// markWaitingHosts marks the hosts at any depth whose changes may wait for the group.
func (e *Engine) markWaitingHosts(g *plan.Group) {
	for hosts := g.Hosts(); hosts != nil; hosts = hosts.Hosts() {
		for _, waiting := range append([]*plan.Group{hosts}, hosts.Sharers...) {
			if len(waiting.Group.Changes) > 0 {
				e.agenda.mark(waiting.Group.Key)
			}
		}
	}
}

// Finish takes in the result of a call. Each call of a Batch is finished once.
func (e *Engine) Finish(seq uint64, result model.Result, now time.Time) {
	f, ok := e.flying[seq]
	if !ok {
		return
	}
	delete(e.flying, seq)
	e.advance(now)
	if f.group == nil {
		e.volumes.End(f.call, result, e.now)
		e.agenda.mark(sweepKey)
		if g := e.groups[f.call.Volume.Group]; g != nil && result.Outcome != model.Done {
			e.agenda.mark(g.Group.Key)
		}
		return
	}
	f.group.Facts.End(f.call, result, e.now)
	e.agenda.mark(f.group.Group.Key)
	if f.call.Op == model.OpObserve || f.call.Op == model.OpSync {
		e.markAround(f.group)
	}
}

// Hint asks for a group to be observed now. In a large one, the instances with these IDs will do.
func (e *Engine) Hint(key model.GroupKey, ids ...string) {
	g := e.groups[key]
	if g == nil {
		return
	}
	if e.agenda.mark(key); len(ids) == 0 || !g.Large() {
		g.Facts.Hint()
		return
	}
	e.advance(e.now)
	for _, id := range ids {
		if g.Facts.Lookup(id) != nil {
			g.Facts.HintAt(id, e.now)
		} else {
			g.Facts.Hint()
		}
	}
}

// Warn adds a warning to a group's events.
func (e *Engine) Warn(key model.GroupKey, text string, now time.Time) {
	e.Note(model.Event{Group: key, Kind: model.EventWarning, Text: text}, now)
}

// Note adds an event.
func (e *Engine) Note(event model.Event, now time.Time) {
	e.advance(now)
	event.At = e.now
	e.history.addEvents([]model.Event{event})
}

// Now returns the engine's time.
func (e *Engine) Now() time.Time { return e.now }

// Group returns a group, or nil. The caller must change nothing in it.
func (e *Engine) Group(key model.GroupKey) *plan.Group { return e.groups[key] }

// Groups returns all groups, by key.
func (e *Engine) Groups() []*plan.Group { return slices.SortedFunc(maps.Values(e.groups), byKey) }

// Stack returns the groups of a stack, by key.
func (e *Engine) Stack(name string) []*plan.Group {
	var groups []*plan.Group
	for key, g := range e.groups {
		if key.Stack() == name {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, byKey)
	return groups
}

// Volumes returns the index of volumes. The caller must change nothing in it.
func (e *Engine) Volumes() *facts.Volumes { return e.volumes }

func mergeActions(actions []*model.Action, delta model.Delta[model.Action]) []*model.Action {
	if delta.Len() == 0 {
		return actions
	}
	at := make(map[string]int, len(actions))
	for i, a := range actions {
		at[a.ID] = i
	}
	actions = slices.Clone(actions)
	for _, a := range delta.Put {
		if i, known := at[a.ID]; known {
			actions[i] = a
		} else {
			actions = append(actions, a)
		}
	}
	for _, a := range delta.Drop {
		actions[at[a.ID]] = nil
	}
	return slices.DeleteFunc(actions, func(a *model.Action) bool { return a == nil })
}
