package sim

import (
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/core/plan"
	"example.com/ebb/internal/sim/check"
	"example.com/ebb/internal/sim/world"
)

const (
	// maxAnswers bounds the rounds in which a user answers halts once the faults have stopped.
	maxAnswers = 12
	// convalescence is how long an instance that kept crashing gets to be restarted and trusted again.
	convalescence = 22 * time.Second
)

// newStorm draws the weather of a run on a stack.
func newStorm(s *sim, stack *model.StackSpec) *storm {
	d := s.diceFor("storm")
	st := &storm{
		sim: s, calls: pick(d, 0, 0.02, 0.05, 0.15), crashRate: pick(d, 0, 0, 0.005, 0.03), lossy: d.chance(0.25),
	}
	s.latency = pick(d, 4*time.Millisecond, 40*time.Millisecond, 400*time.Millisecond)
	s.downtime = pick(d, 50*time.Millisecond, 3*time.Second)
	w, shortest := s.world, time.Hour
	for _, spec := range stack.Groups {
		st.longest, shortest = max(st.longest, spec.Deadline.Std()), min(shortest, spec.Deadline.Std())
	}
	s.latency = min(s.latency, shortest/50)
	slow := func() time.Duration { return min(pick(d, 0, 0, 50*time.Millisecond, time.Second), shortest/10) }
	w.WarmUp, w.CatchUp, w.LeaveLag, w.ListLag = slow(), slow(), slow(), 3*slow()
	w.Zones, w.Shards = pick(d, 0, 0, 3), 1+d.rng.Int64N(3)
	return st
}

// idle lets a little or a long time pass, but seldom so much that all work ends.
func (st *storm) idle() {
	st.dice = st.diceFor("pause")
	until := st.commits + 1 + st.rng.IntN(pick(st.dice, 3, 10, 40))
	st.run(st.span(), func() bool { return st.commits >= until })
}

// timeout returns how long the stack may take to come to rest once nothing goes wrong.
func (s *sim) timeout() time.Duration {
	total := time.Minute
	for key, g := range s.store.Groups {
		spec := g.Spec
		step := spec.Deadline + spec.StartDeadline + spec.Update.ReadyFor + spec.Removal.SettleFor + spec.Removal.StopTimeout + spec.ListLag + spec.Poll
		if w := spec.Window; g.Rollout.InWindow != nil && w != nil { // each step may have to wait for the next
			next := w.Opening(s.world.Now.Add(w.For.Std()))
			step += model.Duration(w.Opening(next.Add(w.For.Std())).Sub(next))
		}
		total += time.Duration(2+spec.Size+len(s.store.Of(key))) * min(step.Std(), 24*time.Hour)
	}
	return total
}

// converge ends the faults, answers as a user would, and demands that each group comes to rest.
// It returns the groups that have not settled.
func (s *sim) converge() []*plan.Group {
	s.note("the faults end")
	s.heal()
	s.run(s.timeout()+time.Hour, func() bool {
		return s.awake() && s.late == 0 && !slices.ContainsFunc(s.flights, func(f *flight) bool { return f.mishap.kind != none })
	})
	tried := map[string]map[string]bool{} // by standing, since an answer may lead back to an earlier one
	// Each host whose maintenance is called off takes two answers.
	rounds := max(maxAnswers, 2*len(s.store.Instances))
	for round, last := 0, s.standing(true); ; round++ {
		s.heal()
		if !s.rest(s.timeout()) {
			s.failRestless()
			return nil
		}
		if slices.ContainsFunc(s.engine.Groups(), func(g *plan.Group) bool { return g.Status.State == model.Degraded }) {
			s.run(convalescence, nil)
			if !s.rest(s.timeout()) {
				s.failRestless()
				return nil
			}
		}
		// An answer that has only ever swapped one instance for another gives way to the next remedy.
		now, place := s.standing(true), s.standing(round < rounds)
		if tried[place] == nil {
			tried[place] = map[string]bool{}
		}
		if round == 2*rounds || !s.answerAll(tried[place]) && (now == last || s.allSettled()) {
			break
		}
		last = now
	}
	var stuck []*plan.Group
	for _, g := range s.engine.Groups() {
		if g.Status.State == model.Settled {
			s.check.Settled(g.Group.Key)
		} else {
			stuck = append(stuck, g)
		}
	}
	s.check.Accounted()
	if len(stuck) == 0 {
		s.demandSilence()
	}
	return stuck
}

func (s *sim) allSettled() bool {
	return !slices.ContainsFunc(s.engine.Groups(), func(g *plan.Group) bool { return g.Status.State != model.Settled })
}

// standing sums up how far the groups have come, with or without the IDs of their instances.
func (s *sim) standing(ids bool) string {
	var text strings.Builder
	for _, key := range s.store.Keys() {
		text.WriteString(string(s.store.Groups[key].Paused))
		for _, in := range s.store.Of(key) {
			if ids {
				text.WriteString(in.ID)
			}
			text.WriteString(string(in.Phase) + in.Revision + string(in.Asked))
		}
	}
	return text.String()
}

func (s *sim) failRestless() {
	if s.check.Violation() != nil {
		return
	}
	if s.engine == nil {
		s.check.Fail(check.ItFinishes, "the controllers never stop handing over")
		return
	}
	for _, g := range s.engine.Groups() {
		if g.Status.Outcome == "" {
			s.check.Fail(check.ItFinishes, "%s never comes to rest: %s", g.Group.Key, g.Status.Reason)
		}
	}
	s.check.Fail(check.QuietAtRest, "all groups are at rest, and ebb never stops changing things")
}

// answerAll starts what the user has stopped, opens cordoned hosts, and follows for each group the first printed remedy that
// gives nothing up and is not among those tried. It reports whether there was anything to do.
func (s *sim) answerAll(tried map[string]bool) bool {
	var requests []engine.Request
	var states string // a command is worth another try once any group is in another state
	for _, g := range s.engine.Groups() {
		states += string(g.Status.State) + g.Group.Rollout.RolledBack
	}
	answer := func(args ...string) bool {
		req, _, err := engine.ParseCommand(args)
		if err != nil || tried[states+describe(req)] || req.Force || req.AcceptDataLoss || req.DestroyData ||
			!slices.Contains([]engine.Kind{engine.Resume, engine.Start, engine.Restart, engine.Replace, engine.Remove, engine.Scale, engine.Maintain, engine.Uncordon}, req.Kind) {
			return false
		}
		tried[states+describe(req)], requests = true, append(requests, req)
		return true
	}
	for _, g := range s.engine.Groups() {
		if g.Group.Stopped || slices.ContainsFunc(g.Instances, func(in *model.Instance) bool { return in.Asked == model.ForStop }) {
			answer("start", g.Group.Key.Stack())
		}
		for _, in := range g.Instances {
			if in.Cordoned {
				answer("uncordon", in.Path())
			}
		}
		if g.Status.State == model.Paused { // it has no other answer
			delete(tried, states+describe(engine.Request{Kind: engine.Resume, Target: string(g.Group.Key)}))
		}
		for _, command := range s.printed(g) {
			if answer(command[1:]...) {
				break
			}
		}
	}
	for _, req := range requests {
		_, _ = s.ask(req) // an earlier one may have done its work
	}
	return len(requests) > 0
}

// printed returns the commands that a group's status suggests, in order.
func (s *sim) printed(g *plan.Group) (commands [][]string) {
	for _, w := range s.engine.Waits(g) {
		for _, r := range w.Remedies {
			if len(r.Command) > 0 {
				commands = append(commands, r.Command)
			}
		}
	}
	return commands
}

func (s *sim) lost(in *model.Instance) bool {
	n := s.world.Node(in.ID)
	return n != nil && !n.Exists && !n.Vanished && !n.Destroyed
}

func (s *sim) snapshotDue() bool {
	for _, g := range s.store.Groups {
		if g.Snapshots.Due != "" {
			return true
		}
	}
	return false
}

// demandSilence checks that settled groups are only looked at.
func (s *sim) demandSilence() {
	if slices.ContainsFunc(s.world.Nodes, func(n *world.Node) bool { return n.Exists && s.store.Instances[n.ID] == nil }) {
		s.run(s.world.ListLag, nil) // a stray may have yet to show
		s.rest(s.timeout())
	}
	for _, g := range s.store.Groups {
		if policy := g.Spec.Snapshots; policy != nil && policy.Every > 0 { // a snapshot on schedule is no break of the silence
			_, _ = s.ask(engine.Request{Kind: engine.TakeSnapshot, Target: string(g.Key)}) // where it is refused, none is due either
			s.rest(s.timeout())
		}
	}
	if s.snapshotDue() { // one that the user asked for is tried again, also after its group has settled
		if !s.run(s.timeout(), func() bool { return !s.snapshotDue() }) {
			s.check.Fail(check.ItFinishes, "a snapshot is neither taken nor given up")
		}
		s.rest(s.timeout())
	}
	awaitsWindow := func(g *plan.Group) bool { // a cluster that is catching up does not show its chore
		return g.Group.Spec.Window != nil && g.Status.State == model.Degraded || slices.ContainsFunc(g.Status.Waits, func(w model.Wait) bool { return w.Kind == model.WaitWindow })
	}
	if !s.run(s.timeout()+time.Hour, func() bool { return s.atRest() && !slices.ContainsFunc(s.engine.Groups(), awaitsWindow) }) {
		s.check.Fail(check.ItFinishes, "what waits for a window is never done")
	}
	var poll time.Duration
	for _, g := range s.store.Groups {
		poll = max(poll, g.Spec.Poll.Std())
	}
	for _, g := range s.store.Groups {
		if wait := g.RenewAt().Sub(s.world.Now); g.Spec.Traits.Access.Issues() && wait < 2*poll+s.downtime+5*time.Second {
			if g.Spec.Window != nil {
				wait = g.RenewBy().Sub(s.world.Now)
			}
			s.run(max(wait, 0)+time.Second, nil) // a renewal is no break of the silence
			s.rest(s.timeout())
		}
	}
	s.quiet = true
	s.run(2*poll+time.Second, nil)
	s.crash()
	s.run(s.downtime+time.Second, nil)
	s.quiet = false
}

// extremes are the fewest nodes of a group that were healthy at once, and the most that ran.
type extremes struct{ fewest, most int }

// measure notes how each group stands in the world.
func (s *sim) measure() {
	for key := range s.store.Groups {
		healthy, running := 0, 0
		for _, n := range s.world.Of(key) {
			if n.Traits.Inert {
				continue
			}
			if n.Runs() {
				running++
			}
			if n.Healthy() && !n.Drained {
				healthy++
			}
		}
		for _, in := range s.store.Of(key) {
			if s.store.Groups[key].SiteOf(in).Traits.Inert && !in.Phase.Departed() {
				if running++; in.Phase == model.Serving {
					healthy++
				}
			}
		}
		if s.extremes[key] == nil {
			s.extremes[key] = &extremes{healthy, running}
		}
		e := s.extremes[key]
		e.fewest, e.most = min(e.fewest, healthy), max(e.most, running)
	}
}
