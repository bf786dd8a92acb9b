// Package check holds ebb to its guarantees. It compares what is committed and called with what
// users have ordered and with the truth of a fake world. It shares no code with the planner.
package check

import (
	"fmt"
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

// Guarantee is one of the promises of docs/guarantees.md, by its number there.
type Guarantee int

// The guarantees.
const (
	DrainBeforeStop Guarantee = iota + 1
	DataOutlivesDoubt
	OneBudget
	NeverItself
	FailureLatches
	NoSilentWait
	UnknownIsNotGone
	RecordThenAct
	ChildrenFirst
	OnlyItsOwn
	QuietAtRest
	ItFinishes
	PlanBinds
	TroubleDoesNotSpread
	RestartKeepsData
	StatusIsTrue
	RunsWithoutEbb
	NobodyIsCutOff
	SnapshotFirst
	WindowHolds
)

func (g Guarantee) String() string {
	return [...]string{
		"drain before stop", "data outlives doubt", "one budget", "never itself", "failure latches", "no silent wait",
		"unknown is not gone", "record, then act", "children first", "only its own", "quiet at rest", "it finishes",
		"the plan binds", "trouble does not spread", "a restart keeps the data", "status is true", "it runs without ebb",
		"a rotation cuts nobody off", "a snapshot comes first", "the window holds",
	}[g-1]
}

// Violation is a broken guarantee.
type Violation struct {
	Guarantee Guarantee
	Text      string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("guarantee %d (%s) is broken: %s", v.Guarantee, v.Guarantee, v.Text)
}

const (
	// Blur is how old the news may be that a decision rests on. No controller can act on what has
	// happened since its last look, so a step is right if it was right at some time this recent.
	Blur = 5 * time.Second
	// shaky is how long after an illness an instance may still be taken for unhealthy.
	shaky = 30 * time.Second
)

// Checker watches one world and one store. It keeps the first violation.
type Checker struct {
	w     *world.World
	store *world.Store
	first *Violation

	version int
	vitals  map[*world.Node]*vitals
	orders  orders
	pasts   map[string]past
	// answered holds the groups whose halt the next commit may clear.
	answered map[model.GroupKey]bool
	// whole holds the instances whose whole cluster has been ordered down.
	whole map[string]bool
	// superseded holds those of them that go for a restore or a recovery, and begunToEnd those whose cluster is going.
	superseded, begunToEnd map[string]bool
	// departures holds how each instance went, and keep when each retained volume may expire.
	departures map[string]departure
	keep       map[string]time.Time
	// pruned holds the volumes that a spec took from an instance in service.
	pruned map[string]bool
	// known holds the ID of every instance that was ever recorded, and let those of the instances and
	// volumes that were released.
	known, let map[string]bool
	// promises holds what the user was shown of each group's change under way.
	promises map[model.GroupKey]*promise
	// downSince is when each cluster that is not available ceased to be.
	downSince map[*world.Cluster]time.Time
	evidence  evidence
}

// vitals is the history of a node's health.
type vitals struct {
	healthy, reachable                   bool
	lastHealthy, lastSick, lastReachable time.Time
	// firstSick is when it first fell ill after having been healthy.
	firstSick time.Time
	// failing says that it is unhealthy by itself, and lastFailing is when it last was.
	failing     bool
	lastFailing time.Time
	// answers says that it runs and answers, healthy or not, and lastAnswer is when it last did.
	answers    bool
	lastAnswer time.Time
}

// New returns a checker of an empty world and store.
func New(w *world.World, store *world.Store) *Checker {
	return &Checker{
		w: w, store: store, version: -1, vitals: map[*world.Node]*vitals{}, orders: newOrders(), pasts: map[string]past{}, answered: map[model.GroupKey]bool{},
		whole: map[string]bool{}, departures: map[string]departure{}, keep: map[string]time.Time{}, known: map[string]bool{}, let: map[string]bool{},
		superseded: map[string]bool{}, begunToEnd: map[string]bool{}, pruned: map[string]bool{}, promises: map[model.GroupKey]*promise{}, downSince: map[*world.Cluster]time.Time{},
		evidence: newEvidence(),
	}
}

// Violation returns the first broken guarantee, or nil.
func (c *Checker) Violation() *Violation { return c.first }

// Fail notes a violation.
func (c *Checker) Fail(g Guarantee, format string, args ...any) {
	if c.first == nil {
		c.first = &Violation{g, fmt.Sprintf(format, args...)}
	}
}

// Look takes note of the world. It must be called after each change to it, before time moves on.
func (c *Checker) Look() {
	if c.version == c.w.Version {
		return
	}
	c.version = c.w.Version
	for _, g := range c.store.Groups {
		c.inTouch(g)
	}
	for _, n := range c.w.Nodes {
		v := c.vitals[n]
		if v == nil {
			v = &vitals{}
			c.vitals[n] = v
		}
		if v.answers {
			v.lastAnswer = c.w.Now
		}
		v.answers = n.Answers()
		healthy := n.Healthy()
		if v.healthy {
			v.lastHealthy = c.w.Now
			if !healthy && v.firstSick.IsZero() {
				v.firstSick = c.w.Now
			}
		} else if !v.lastHealthy.IsZero() {
			v.lastSick = c.w.Now
		}
		if v.reachable {
			v.lastReachable = c.w.Now
		}
		if v.failing && !v.lastHealthy.IsZero() {
			v.lastFailing = c.w.Now
		}
		v.healthy, v.reachable, v.failing = healthy, n.Reachable(), n.Failing()
		switch {
		case n.Cluster == nil:
		case n.Cluster.Available():
			delete(c.downSince, n.Cluster)
		case c.downSince[n.Cluster].IsZero():
			c.downSince[n.Cluster] = c.w.Now
		}
	}
}

// mayBeHealthy reports whether a controller could rightly take the instance for healthy now.
func (c *Checker) mayBeHealthy(id string) bool {
	v := c.vitals[c.w.Node(id)]
	return v == nil || v.healthy || c.w.Now.Sub(v.lastHealthy) <= Blur
}

// mayBeSick reports whether a controller could rightly take the instance for unhealthy now.
func (c *Checker) mayBeSick(id string) bool {
	v := c.vitals[c.w.Node(id)]
	return v != nil && (!v.healthy || c.w.Now.Sub(v.lastSick) <= shaky)
}

// mayBeFailing reports whether a controller could rightly take the instance for failing by itself now.
func (c *Checker) mayBeFailing(id string) bool {
	v := c.vitals[c.w.Node(id)]
	return v != nil && (v.failing || c.w.Now.Sub(v.lastFailing) <= shaky)
}

func (c *Checker) groupOf(in *model.Instance, prior world.Prior) *model.Group {
	if g := c.store.Groups[in.Group]; g != nil {
		return g
	}
	return prior.Groups[in.Group]
}
