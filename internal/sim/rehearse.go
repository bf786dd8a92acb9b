package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/engine"
	"example.com/ebb/internal/core/model"
)

// MaxInstances is the most instances that a rehearsed stack may have.
const MaxInstances = 500

// CancelledError is the error of a rehearsal that was told to stop.
type CancelledError struct{}

func (CancelledError) Error() string { return "the rehearsal was cancelled" }

// Rehearsal asks how a user's stack would fare under faults.
type Rehearsal struct {
	From *model.StackSpec
	// To is the change to rehearse. Without it, each group is updated, grown, shrunk and has a member replaced.
	To *model.StackSpec
	// Runs is the number of runs under faults, whose seeds count up from Seed. 0 picks one by the stack's size.
	Runs int
	Seed uint64
	// Cancelled, if set, is asked now and then whether to stop.
	Cancelled func() bool
}

// Report is the result of a rehearsal.
type Report struct {
	Stack string `json:"stack"`
	Runs  int    `json:"runs"`
	Seed  uint64 `json:"seed"`
	// Faults counts those that were injected.
	Faults int `json:"faults"`
	// Changes names the changes that were rehearsed.
	Changes    []string      `json:"changes"`
	Groups     []GroupReport `json:"groups"`
	Risks      []Risk        `json:"risks"`
	Violations []Violation   `json:"violations"`
}

// GroupReport is how one group fared.
type GroupReport struct {
	Name string `json:"name"`
	Size int    `json:"size"`
	// FewestAlive and MostExisting are the extremes without faults, and FewestUnderFaults with them.
	FewestAlive       int `json:"fewestAlive"`
	MostExisting      int `json:"mostExisting"`
	FewestUnderFaults int `json:"fewestUnderFaults"`
	// Halts counts the runs in which it halted, and Stalls those in which it stayed stuck once the faults had ended.
	Halts  int `json:"halts"`
	Stalls int `json:"stalls"`
	// Stall is the reason of the first of those, and StallSeed its seed.
	Stall     string `json:"stall,omitempty"`
	StallSeed uint64 `json:"stallSeed,omitempty"`
}

// Violation is a run in which ebb broke a guarantee. It is a fault in ebb, and none in the spec.
type Violation struct {
	Seed  uint64   `json:"seed"`
	Text  string   `json:"text"`
	Trace []string `json:"trace"`
}

// drill is one change to rehearse.
type drill struct {
	name, group string
	// request returns it as it fits the stack as it stands.
	request func(*sim) engine.Request
}

type rehearser struct {
	Rehearsal
	report Report
	groups map[model.GroupKey]*GroupReport
	drills []drill
}

// Rehearse runs a stack's changes in the fake world: each once without faults, then many times with
// them. It calls nothing real, so it vouches for sizes and policies, and not for hooks or providers.
func Rehearse(r Rehearsal) (Report, error) {
	total := max(instancesOf(r.From), instancesOf(r.To))
	switch {
	case r.To != nil && r.To.Name != r.From.Name:
		return Report{}, fmt.Errorf("the specs are of two stacks, %s and %s", r.From.Name, r.To.Name)
	case total > MaxInstances:
		return Report{}, fmt.Errorf("stack %s has %d instances, and a rehearsal takes at most %d; try the same policies at a smaller size", r.From.Name, total, MaxInstances)
	}
	r.From, r.To = unhurried(r.From), unhurried(r.To)
	r.Runs = cmp.Or(r.Runs, min(max(600/max(total, 1), 3), 100))
	h := &rehearser{Rehearsal: r, groups: map[model.GroupKey]*GroupReport{}}
	h.report = Report{Stack: r.From.Name, Runs: r.Runs, Seed: r.Seed, Changes: []string{}, Risks: policyRisks(cmp.Or(r.To, r.From)), Violations: []Violation{}}
	for _, stack := range []*model.StackSpec{r.From, cmp.Or(r.To, r.From)} {
		for name, spec := range stack.Groups {
			h.groups[model.KeyOf(stack.Name, name)] = &GroupReport{Name: name, Size: spec.Size, FewestAlive: spec.Size, MostExisting: spec.Size, FewestUnderFaults: spec.Size}
		}
	}
	if h.calmRuns() {
		for i := 0; i < r.Runs && !h.cancelled(); i++ {
			h.stormyRun(r.Seed + uint64(i))
		}
	} else {
		h.report.Runs = 0
	}
	if h.cancelled() {
		return Report{}, CancelledError{}
	}
	for _, key := range slices.Sorted(maps.Keys(h.groups)) {
		h.report.Groups = append(h.report.Groups, *h.groups[key])
	}
	return h.report, nil
}

func (h *rehearser) cancelled() bool { return h.Cancelled != nil && h.Cancelled() }

func instancesOf(stack *model.StackSpec) (n int) {
	if stack != nil {
		for _, spec := range stack.Groups {
			n += spec.Size
		}
	}
	return n
}

// unhurried returns the stack with no poll so frequent that hours of it would take long to simulate.
func unhurried(stack *model.StackSpec) *model.StackSpec {
	if stack == nil {
		return nil
	}
	copied := &model.StackSpec{Name: stack.Name, Groups: map[string]*model.GroupSpec{}}
	for name, spec := range stack.Groups {
		g := *spec
		g.Poll, copied.Groups[name] = max(g.Poll, g.Deadline/100), &g
	}
	return copied
}

// start creates the stack, without faults, and reports whether it has settled.
func (h *rehearser) start(s *sim) error {
	s.overworked = func(steps int) bool { return steps%1024 == 0 && h.cancelled() }
	if _, err := s.ask(engine.Request{Kind: engine.Apply, Stack: h.From}); err != nil {
		return err
	}
	return s.settleCalmly()
}

// settleCalmly waits for all groups to settle, going on after a canary. It returns why one does not.
func (s *sim) settleCalmly() error {
	for s.rest(s.timeout()) {
		var stuck error
		resumed := false
		for _, g := range s.engine.Groups() {
			if g.Group.Paused == model.ByCanary {
				_, stuck = s.ask(engine.Request{Kind: engine.Resume, Target: string(g.Group.Key)})
				resumed = stuck == nil
			} else if g.Status.State != model.Settled && (stuck == nil || g.Group.Halt != nil) {
				stuck = fmt.Errorf("%s is %s: %s", g.Group.Key, g.Status.State, g.Status.Reason)
			}
		}
		if !resumed {
			return stuck
		}
	}
	return errors.New("it does not come to rest")
}

// calmRuns tries each change without faults, and keeps those that work for the runs with them. It
// reports whether the stack can be created at all.
func (h *rehearser) calmRuns() bool {
	first := newSim(h.Seed)
	if err := h.start(first); err != nil {
		h.report.Risks = append(h.report.Risks, Risk{Kind: Stall, Text: "The stack cannot be created: " + err.Error()})
		return false
	}
	h.report.Risks = append(h.report.Risks, placementRisks(first)...)
	for _, d := range drillsOf(h.From, h.To) {
		s := newSim(h.Seed)
		s.trace = &trace{}
		err := h.start(s)
		s.moved = s.measure
		if s.measure(); err == nil {
			_, err = s.ask(d.request(s))
		}
		if err == nil {
			err = s.settleCalmly()
		}
		h.noteViolation(s, h.Seed)
		if err != nil {
			h.report.Risks = append(h.report.Risks, Risk{Group: d.group, Kind: Stall, Text: "Even without faults, ebb cannot " + d.name + ": " + err.Error()})
			continue
		}
		h.drills, h.report.Changes = append(h.drills, d), append(h.report.Changes, d.name)
		for key, e := range s.extremes {
			g := h.groups[key]
			g.FewestAlive, g.MostExisting = min(g.FewestAlive, e.fewest), max(g.MostExisting, e.most)
			g.FewestUnderFaults = min(g.FewestUnderFaults, e.fewest)
		}
	}
	return true
}

func (h *rehearser) stormyRun(seed uint64) {
	st, halted, stuck := h.storm(seed, nil)
	if st.check.Violation() != nil && !h.cancelled() {
		traced, _, _ := h.storm(seed, &trace{})
		h.noteViolation(traced.sim, seed)
	}
	h.report.Faults += st.faults
	for key, e := range st.extremes {
		h.groups[key].FewestUnderFaults = min(h.groups[key].FewestUnderFaults, e.fewest)
	}
	for key := range halted {
		h.groups[key].Halts++
	}
	for key, reason := range stuck {
		g := h.groups[key]
		if g.Stalls++; g.Stalls == 1 {
			g.Stall, g.StallSeed = reason, seed
		}
	}
}

// storm makes one change under faults. It returns the groups that halted, and why any stayed stuck.
func (h *rehearser) storm(seed uint64, t *trace) (st *storm, halted map[model.GroupKey]bool, stuck map[model.GroupKey]string) {
	s := newSim(seed)
	s.trace = t
	st, halted, stuck = newStorm(s, h.From), map[model.GroupKey]bool{}, map[model.GroupKey]string{}
	st.lossy = false
	s.committed = func(batch *engine.Batch) {
		for _, g := range batch.Writes.Groups.Put {
			if g.Halt != nil {
				halted[g.Key] = true
			}
		}
	}
	if h.start(s) == nil {
		s.moved = s.measure
		st.begin()
		d := s.diceFor("course")
		if len(h.drills) > 0 {
			_, _ = s.ask(pick(d, h.drills...).request(s)) // one that is refused leaves a run of faults alone
		}
		for range 1 + d.rng.IntN(3) {
			st.idle()
			st.strike()
		}
		st.idle()
	}
	for _, g := range s.converge() {
		stuck[g.Group.Key] = g.Status.Reason
	}
	return st, halted, stuck
}

// maxViolations bounds those that a report keeps, and traceLines what it tells of each.
const (
	maxViolations = 3
	traceLines    = 30
)

func (h *rehearser) noteViolation(s *sim, seed uint64) {
	if v := s.check.Violation(); v != nil && len(h.report.Violations) < maxViolations {
		s.noteRecords()
		h.report.Violations = append(h.report.Violations, Violation{Seed: seed, Text: v.Error(), Trace: s.trace.tail(traceLines)})
	}
}

// drillsOf returns the changes to rehearse.
func drillsOf(from, to *model.StackSpec) []drill {
	always := func(req engine.Request) func(*sim) engine.Request { return func(*sim) engine.Request { return req } }
	if to != nil {
		return []drill{{name: "apply the new spec", request: always(engine.Request{Kind: engine.Apply, Stack: to, Prune: true})}}
	}
	var drills []drill
	for _, name := range sortedKeys(from.Groups) {
		spec, key := from.Groups[name], model.KeyOf(from.Name, name)
		if spec.Size == 0 {
			continue
		}
		updated, stack := *spec, &model.StackSpec{Name: from.Name, Groups: maps.Clone(from.Groups)}
		updated.Revision, stack.Groups[name] = "next", &updated
		if !spec.Traits.Borrowed {
			drills = append(drills, drill{"update " + name, name, always(engine.Request{Kind: engine.Apply, Stack: stack})})
		}
		drills = append(drills, drill{"replace a member of " + name, name, func(s *sim) engine.Request {
			return engine.Request{Kind: engine.Replace, Target: s.store.Of(key)[0].Path()}
		}})
		for _, by := range []int{+1, -1} {
			if size, ok := nextSize(spec, by); ok {
				drills = append(drills, drill{fmt.Sprintf("scale %s to %d", name, size), name, always(engine.Request{Kind: engine.Scale, Target: string(key), Size: size})})
			}
		}
	}
	return drills
}

// nextSize returns the nearest size in a direction, other than 0, that the group may have.
func nextSize(spec *model.GroupSpec, by int) (int, bool) {
	resized := *spec
	for range max(2, spec.Traits.SizeStep) {
		if resized.Size += by; resized.Size > 0 && len(spec.Names) == 0 && resized.CheckSize() == nil {
			return resized.Size, true
		}
	}
	return 0, false
}
