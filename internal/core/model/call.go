package model

import (
	"encoding/json"
	"slices"
	"time"
)

// Call is one request to the world. It carries all that is needed to make it.
type Call struct {
	Seq     uint64
	Op      Op
	Began   time.Time
	Timeout time.Duration
	// Scene is the group as it was committed before the call. OpDeleteVolume has none.
	Scene *Scene
	// Instance is nil in a call for a whole group.
	Instance *Instance
	// Name tells apart calls of one op on one subject: it is a cleanup's name, an action's ID, or the scope
	// of an observation that is not of the whole group.
	Name      string
	Successor *Instance
	// Reason is why the instance would go, in a question about one that has yet to be chosen.
	Reason Reason
	// Leavers are the instances that are going or about to go.
	Leavers []*Instance
	// Only, if set, limits an observation to these instances: to a listing of their hosts and to their
	// probes, without the cluster's view.
	Only []*Instance
	// Hurried says that steps wait for an observation, so that it waits for no host that it can do without.
	Hurried bool
	Volume  *Volume
	Action  *Action
}

// ViewOnly is the Name of an observation of the cluster's view alone.
const ViewOnly = "view"

// Observes returns the instances that an observation covers.
func (c *Call) Observes() []*Instance {
	if c.Name == "" {
		return c.Scene.Instances
	}
	return c.Only
}

// Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	Done    Outcome = "done"
	Pending Outcome = "pending"
	Refused Outcome = "refused"
	// Failed leaves it unknown whether the call took effect.
	Failed Outcome = "failed"
)

// Result is the answer to a Call. Which fields are set depends on the op.
type Result struct {
	Outcome Outcome
	// Message says why the call is not done, or why a drain has something left.
	Message string

	Ports       map[string]int
	Placement   Placement
	Membership  Membership
	Checkpoint  json.RawMessage
	Remaining   int64
	Observation *Observation
	Upgrade     Upgrade
	ExitCode    int
	// Output is that of an action, or the ID of a snapshot.
	Output string
}

// Observation is one look at a group.
type Observation struct {
	// Listed is the provider's listing. It means nothing if ListErr is set.
	Listed  []Listed
	ListErr string
	// Probes maps an instance's ID to the result of its health probe.
	Probes map[string]Probe
	// View means nothing if ViewErr is set or the group has none.
	View    ClusterView
	ViewErr string
}

// Probe is the result of a health probe.
type Probe struct {
	Verdict Verdict
	Detail  string
	// PassesEarlier says that the instance fails this probe, and passes one of Group.EarlierProbes.
	PassesEarlier bool
}

// Verdict is what a probe found. The zero value says that there was no probe.
type Verdict string

// The verdicts of a probe.
const (
	Pass Verdict = "pass"
	// Unready: it answered, and said that it is not healthy.
	Unready Verdict = "unready"
	// Silent: it did not answer, or the probe cannot tell that it did.
	Silent Verdict = "silent"
	// Inconclusive: the probe itself failed.
	Inconclusive Verdict = "inconclusive"
)

// FlavorTakes reports whether the flavor is called for this step of the instance.
func (s *GroupSpec) FlavorTakes(op Op, in *Instance) bool {
	if op == OpCheckpoint || op == OpPrepareStart || op == OpVerify {
		return s.Flavored() // the driver knows whether the flavor has the method
	}
	if !slices.Contains(s.Traits.Ops, op) {
		return false
	}
	switch op {
	case OpDrain, OpLeave, OpHasLeft:
		return !in.Mode.NoSurvivors() && in.Reached >= Enrolled
	case OpCanLeave, OpHandoff, OpQuiesce, OpUndrain:
		return !in.Mode.NoSurvivors()
	default:
		return true
	}
}

// HookFor returns the hook of a step. Where a stop is taken back, cancelStop takes the place of afterStart.
func (s *GroupSpec) HookFor(op Op, in *Instance) Op {
	if op == OpAfterStart && in.Mode == Undo && s.HasHook(OpCancelStop) {
		return OpCancelStop
	}
	return op
}

// HookTakes reports whether a hook is called for this step of the instance. Hooks cannot say
// whether their cluster lives on, so drain and leave run even when all of it goes.
func (s *GroupSpec) HookTakes(op Op, in *Instance) bool {
	if !s.HasHook(s.HookFor(op, in)) {
		return false
	}
	switch op {
	case OpDrain, OpLeave, OpBeforeStop:
		return in.Reached >= Joined
	case OpHasLeft:
		return !in.Mode.NoSurvivors() && in.Reached >= Joined
	case OpCanLeave, OpHandoff:
		return !in.Mode.NoSurvivors()
	default:
		return true
	}
}

// Takes reports whether the flavor or a hook is called for this step of the instance.
func (s *GroupSpec) Takes(op Op, in *Instance) bool {
	return s.FlavorTakes(op, in) || s.HookTakes(op, in)
}

// MayExist reports whether the provider may have something for the instance.
func (in *Instance) MayExist() bool { return in.Reached >= Made && in.Phase != Cleaning }
