// Package facts holds what a controller has found out since it started: what its observations show, and
// how its calls have gone. None of it is stored. The engine feeds it, and the planner reads it.
package facts

import (
	"time"

	"example.com/ebb/internal/core/model"
)

const (
	// RecentFor is how long after its end an observation may justify taking an instance out. One of a
	// large group may for up to recentPerInstance times its size.
	RecentFor         = time.Second
	recentPerInstance = 50 * time.Millisecond
	// FlapLimit is how many crashes make a unit unhealthy until it has stayed up for StableAfter.
	FlapLimit   = 3
	StableAfter = 10 * time.Second
	// oldAfter is how long an observation may be overdue before the last one counts as old.
	oldAfter = 10 * time.Second
	flapping = "it runs again, but keeps crashing: "
)

// Health is what the evidence says about an instance.
type Health int8

// The kinds of health. An Unknown instance neither counts as alive nor is free to be taken out.
const (
	Unknown Health = iota
	Healthy
	Unhealthy
)

// Group is what is known about one group.
type Group struct {
	// Began and Ended bound the last observation of the whole group, and Err is why its listing failed.
	Began, Ended time.Time
	Err          string
	// View is the cluster's own word. Without one, the group counts as available and settled. Viewed is
	// when the observation began that it comes from.
	View   model.ClusterView
	Viewed time.Time
	// Strays are listed instances that carry an ID of ebb's and have no record.
	Strays []model.Listed
	// Moved is when the group last made progress.
	Moved time.Time

	// Leader is the ID of the instance that led at the last observation.
	Leader string
	// WholeSince is when the group began to be healthy and replicated without a break.
	WholeSince time.Time
	// ChoreSince is when the view began to name its present chore.
	ChoreSince time.Time
	// Tries holds the attempts at the group's own calls, and Running counts all of its calls under way.
	Tries   Tries
	Running int

	seen map[string]*Instance
	// took is how long the last observation with a listing took, and covered how many instances it had.
	took    time.Duration
	covered int
	late    bool
	// listWarning is what that listing said against supervision.
	listWarning string
	// notWhole is the last time that an observation showed the group not to be whole.
	notWhole time.Time
	// hinted holds, by ID, when a provider told of an instance that has not been observed since.
	hinted map[string]time.Time
	// stale says that something has happened since the last observation began.
	stale bool
	// doubted says that it was stale when the observation under way began.
	doubted bool
}

// Instance is what is known about one instance.
type Instance struct {
	// At is when the observation began that the rest comes from.
	At       time.Time
	Presence model.Presence
	Units    []model.UnitState
	Health   Health
	// Since is when Health became what it is.
	Since time.Time
	// Detail says why it is not healthy.
	Detail string
	// Up says that it runs and answers, healthy or not. Dead says that its provider is sure that it
	// does not run.
	Up, Dead bool
	// Failing says that it is unhealthy by itself: not for want of quorum, and not by a probe that is
	// meant for another revision. Only then does taking it out cost nothing.
	Failing bool
	Member  model.MemberView
	// Version is the last that it has reported, which it still has while it is down.
	Version string
	// Ended is when that observation ended.
	Ended time.Time
	// SilentSince is when it stopped answering, and LastSilent the last time that it did not.
	SilentSince, LastSilent time.Time
	// Crashes counts the starts after a crash since it was last stable, and RevivedAt is the last of them.
	Crashes   int
	RevivedAt time.Time
	// LateStart is a failed start that may yet put old files back. A sync that begins after its time clears it.
	LateStart *LateStart
	Tries     Tries
	// Supervisor is what may start it with no controller.
	Supervisor Supervisor

	missingSince time.Time
}

// New returns facts that know nothing yet.
func New() *Group { return &Group{seen: map[string]*Instance{}, hinted: map[string]time.Time{}} }

// Of returns what is known about an instance.
func (f *Group) Of(id string) Instance {
	if fact := f.seen[id]; fact != nil {
		return *fact
	}
	return Instance{}
}

// Lookup is Of without the copy. It returns nil for an instance of which nothing is known.
func (f *Group) Lookup(id string) *Instance { return f.seen[id] }

// Stale reports whether something has happened since the last observation began.
func (f *Group) Stale() bool { return f.stale }

// Recent reports whether the last observation is fit to base a step on.
func (f *Group) Recent(now time.Time, within time.Duration) bool {
	return !f.stale && !f.doubted && now.Sub(f.Ended) <= within
}

// Spacing returns for how long an observation of a large group stays recent, and how soon after it the
// next should begin while steps rest on it. Observing then takes about a fifth of the time.
func (f *Group) Spacing(spec *model.GroupSpec) (within, pause time.Duration) {
	within = max(RecentFor, min(6*f.took, time.Duration(f.covered)*recentPerInstance, spec.Poll.Std()))
	return within, min(4*f.took, within*2/3)
}

// Known returns a copy of the observations, without the calls.
func (f *Group) Known() *Group {
	known := New()
	known.Began, known.Ended, known.Err, known.View, known.Viewed, known.Strays, known.Leader = f.Began, f.Ended, f.Err, f.View, f.Viewed, f.Strays, f.Leader
	for id, fact := range f.seen {
		copied := *fact
		copied.Tries, copied.Supervisor.switching = nil, false
		known.seen[id] = &copied
	}
	return known
}

// Old reports whether the last observation is too old to say how the group stands now.
func (f *Group) Old(spec *model.GroupSpec, now time.Time) bool {
	return !f.Ended.IsZero() && now.Sub(f.Ended)-spec.Poll.Std() > max(oldAfter, 3*f.took)
}

// Late reports whether the last observation took far longer than usual, as across a freeze of the controller.
func (f *Group) Late() bool { return f.late }

// Hint says that the group has changed, so that it is observed again at once.
func (f *Group) Hint() { f.stale = true }

// HintAt says that one instance has changed.
func (f *Group) HintAt(id string, now time.Time) { f.hinted[id] = now }

// Hinted reports whether an instance has changed since its last observation began.
func (f *Group) Hinted(id string) bool { return !f.hinted[id].IsZero() }

// Forget drops what is known about an instance whose record is gone.
func (f *Group) Forget(id string) {
	delete(f.seen, id)
	delete(f.hinted, id)
}

func (f *Group) fact(id string) *Instance {
	fact := f.seen[id]
	if fact == nil {
		fact = &Instance{}
		f.seen[id] = fact
	}
	return fact
}

// Present reports whether the provider has listed the instance as existing.
func (fact *Instance) Present() bool {
	return fact.Presence == model.Running || fact.Presence == model.Starting || fact.Presence == model.Off
}

// StrayOn returns an instance without a record that may have the volume. It is sure of that only if
// the provider keeps manifests.
func (f *Group) StrayOn(v *model.Volume) (stray *model.Listed, sure bool) {
	for i, l := range f.Strays {
		m, err := model.ParseManifest(l.Manifest)
		if err != nil && stray == nil {
			stray = &f.Strays[i]
		}
		for _, attached := range m.Volumes {
			if attached.ID == v.ID {
				return &f.Strays[i], true
			}
		}
	}
	return stray, false
}
