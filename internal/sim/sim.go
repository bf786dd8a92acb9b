// Package sim runs the real engine against a fake world under faults, while package check watches.
// A run depends on its seed alone, so a seed replays exactly.
package sim

import (
	"container/heap"
	"encoding/binary"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/check"
	"example.com/ebb/internal/sim/world"
)

const (
	// maxSpin bounds the steps that a controller may take while the clock stands still.
	maxSpin = 2000
	// maxSteps bounds those of a run on a small stack.
	maxSteps = 60_000
)

// sim is one world with its controller.
type sim struct {
	world *world.World
	store *world.Store
	check *check.Checker
	// engine is nil while no controller runs.
	engine *engine.Engine
	// batch is the result of its last step.
	batch engine.Batch
	began time.Time
	// seed and occasions decide what diceFor returns.
	seed      uint64
	occasions map[uint64]uint64

	events    events
	scheduled uint64
	flights   []*flight
	// thaw is when a frozen controller goes on.
	thaw time.Time
	// home is the group whose instances are the controllers, and seat the one that leads. Without
	// a seat the controller runs outside.
	home model.GroupKey
	seat *world.Node
	// order is the request that the next commit stores.
	order *check.Order

	// mishap decides how a call goes wrong, and crashes whether the controller dies at this point.
	mishap  func(*model.Call) mishap
	crashes func() bool
	// reload stands for the store's encoding of records.
	reload func(model.Records) model.Records
	// carryOut makes a call in the world.
	carryOut func(*model.Call) model.Result
	// planned is told of each pass before it is stored, and committed of each commit.
	planned, committed func(*engine.Batch)
	// moved is told whenever the world may have changed.
	moved    func()
	extremes map[model.GroupKey]*extremes
	// latency bounds the time that a call takes, and downtime that which a new controller needs.
	latency, downtime time.Duration
	// untidy says that calls under way at a crash may still land.
	untidy bool
	// quiet says that all has settled, so that nothing may be written or changed.
	quiet bool

	// late counts the calls that have ended and will yet land.
	late           int
	commits, steps int
	// overworked ends a run that has taken too many steps.
	overworked func(steps int) bool
	trace      *trace
}

func newSim(seed uint64) *sim {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := &sim{
		world: world.New(began), store: world.NewStore(), seed: seed, occasions: map[uint64]uint64{}, began: began,
		mishap: func(*model.Call) mishap { return mishap{} }, crashes: func() bool { return false },
		reload: func(r model.Records) model.Records { return r }, committed: func(*engine.Batch) {}, moved: func() {},
		extremes: map[model.GroupKey]*extremes{},
		latency:  20 * time.Millisecond, downtime: 100 * time.Millisecond, overworked: func(steps int) bool { return steps > maxSteps },
	}
	s.world.Shards, s.carryOut, s.planned = 3, s.affect, func(*engine.Batch) {}
	s.check = check.New(s.world, s.store)
	s.boot()
	return s
}

// boot starts a controller on what is stored.
func (s *sim) boot() {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], s.diceFor("controller").rng.Uint64())
	s.engine = engine.New(s.reload(s.store.Records()), s.world.Now, seed)
	s.takeSeat()
}

// crash kills the controller. Another starts after a while.
func (s *sim) crash() {
	if s.engine == nil {
		return
	}
	s.note("the controller ends")
	s.engine, s.order, s.thaw = nil, nil, time.Time{}
	for _, f := range s.flights {
		s.orphan(f)
	}
	s.flights = nil
	s.after(s.downtime, s.boot)
}

// awake reports whether a controller runs and is not frozen.
func (s *sim) awake() bool { return s.engine != nil && !s.thaw.After(s.world.Now) }

// step has the engine plan, then commits, then makes its calls.
func (s *sim) step() {
	if s.steps++; s.overworked(s.steps) {
		s.check.Fail(check.ItFinishes, "ebb never stops working")
	}
	if !s.keepSeat() {
		return
	}
	batch := &s.batch
	*batch = s.engine.Step(s.world.Now)
	s.world.Advance(s.engine.Now())
	s.planned(batch)
	if s.quiet {
		s.check.Quiet(&batch.Writes, batch.Calls)
	}
	if batch.Writes.Len() > 0 {
		if s.crashes() {
			s.crash()
			return
		}
		s.commit(batch)
		if s.crashes() { // or the commit timed out and yet landed, which ends a controller too
			s.crash()
			return
		}
	}
	for _, key := range batch.Planned {
		if g := s.engine.Group(key); g != nil {
			s.check.Shown(check.Report{Key: key, State: g.Status.State, Reason: g.Status.Reason, Waits: g.Status.Waits, Outcome: g.Status.Outcome, Observed: g.Facts.Began})
			s.noteStatus(g)
		}
	}
	for _, seq := range batch.Cancel {
		s.cancel(seq)
	}
	for _, call := range batch.Calls {
		s.launch(call)
	}
	s.handOver(batch)
}

func (s *sim) commit(batch *engine.Batch) {
	s.commits++
	if s.order != nil {
		s.check.Ordered(*s.order)
		s.order = nil
	}
	s.noteEvents(batch.Writes.Events)
	s.check.Commit(&batch.Writes, batch.Moves)
	s.committed(batch)
	s.moved()
}

// run lets time pass until done says so, which it reports, or until the limit or a violation.
func (s *sim) run(limit time.Duration, done func() bool) bool {
	end := s.world.Now.Add(limit)
	for spin := 0; s.check.Violation() == nil; {
		next := end
		if s.awake() {
			wake := s.engine.Wake()
			if !wake.IsZero() && !wake.After(latest(s.world.Now, s.engine.Now())) {
				if spin++; spin > maxSpin {
					s.check.Fail(check.ItFinishes, "the controller plans again and again without waiting")
				}
				s.step()
				continue
			}
			if !wake.IsZero() && wake.Before(next) {
				next = wake
			}
		}
		if done != nil && done() {
			return true
		}
		if !s.world.Now.Before(end) {
			return false
		}
		if len(s.events) > 0 && s.events[0].at.Before(next) {
			next = s.events[0].at
		}
		spin = 0
		s.world.Advance(next)
		s.check.Look()
		for len(s.events) > 0 && !s.events[0].at.After(s.world.Now) {
			heap.Pop(&s.events).(event).do()
			s.check.Look()
			s.moved()
		}
	}
	return false
}

// atRest reports whether every group has come to an end, and nothing is on its way.
func (s *sim) atRest() bool {
	if !s.awake() {
		return false
	}
	for key := range s.store.Groups {
		if g := s.engine.Group(key); g == nil || g.Status.Outcome == "" {
			return false
		}
	}
	for _, f := range s.flights {
		if f.call.Op == model.OpObserve || f.mishap.kind == none {
			return false
		}
	}
	return true
}

// rest runs until all groups are at rest even after a fresh look, and reports whether they are.
func (s *sim) rest(limit time.Duration) bool {
	end := s.world.Now.Add(limit)
	for s.run(end.Sub(s.world.Now), s.atRest) {
		version, commits := s.world.Version, s.commits
		s.run(s.world.WarmUp+s.world.CatchUp, nil)
		s.hint(s.store.Keys()...)
		if s.run(end.Sub(s.world.Now), s.atRest) && version == s.world.Version && commits == s.commits {
			return true
		}
	}
	return false
}

// hint has the controller look at groups now, as a provider's event would.
func (s *sim) hint(keys ...model.GroupKey) {
	for _, key := range keys {
		if s.engine != nil {
			s.engine.Hint(key)
		}
	}
}

// hintAt is hint for an event that names its instance.
func (s *sim) hintAt(n *world.Node) {
	if s.engine != nil {
		s.engine.Hint(n.Group, n.ID)
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (s *sim) after(d time.Duration, do func()) {
	s.scheduled++
	heap.Push(&s.events, event{s.world.Now.Add(d), s.scheduled, do})
}

type event struct {
	at  time.Time
	seq uint64
	do  func()
}

// events is a heap, earliest first.
type events []event

func (h events) Len() int      { return len(h) }
func (h events) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *events) Push(x any)   { *h = append(*h, x.(event)) }

func (h events) Less(i, j int) bool {
	if order := h[i].at.Compare(h[j].at); order != 0 {
		return order < 0
	}
	return h[i].seq < h[j].seq
}

func (h *events) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
