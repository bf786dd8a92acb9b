package check

import (
	"time"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim/world"
)

const (
	// maxSmall is the number of instances up to which a leave needs an observation of all after its drain.
	maxSmall = 8
	// blurPerInstance is what each instance adds to the age that the news about the others may have.
	blurPerInstance = 50 * time.Millisecond
)

// evidence is what the controller has been told.
type evidence struct {
	// seen is when the newest observation of each instance began, and viewed that of each group's view.
	seen   map[string]time.Time
	viewed map[model.GroupKey]time.Time
	// acted is when the last drain or beforeStop of each instance was answered.
	acted map[string]time.Time
}

func newEvidence() evidence {
	return evidence{seen: map[string]time.Time{}, viewed: map[model.GroupKey]time.Time{}, acted: map[string]time.Time{}}
}

// Answered takes note that the controller has got the result of a call.
func (c *Checker) Answered(call *model.Call, result model.Result) {
	switch e := c.evidence; {
	case result.Outcome == model.Done && (call.Op == model.OpDrain || call.Op == model.OpBeforeStop):
		e.acted[call.Instance.ID] = c.w.Now
	case call.Op == model.OpObserve:
		for _, in := range call.Observes() {
			e.seen[in.ID] = model.Latest(e.seen[in.ID], call.Began)
		}
		if key := call.Scene.Group.Key; call.Only == nil {
			e.viewed[key] = model.Latest(e.viewed[key], call.Began)
		}
	}
}

// informed checks that an instance is taken out of service, or passes the point of no return, on fresh evidence.
func (c *Checker) informed(g *model.Group, in *model.Instance, prior world.Prior) {
	if c.exempt(g, in) || g.Unobservable() {
		return
	}
	e, all := c.evidence, c.store.Of(g.Key)
	oldest, acted := c.w.Now.Add(-Blur-time.Duration(len(all))*blurPerInstance), time.Time{}
	if stage(in.Phase) > 1 {
		acted = e.acted[in.ID]
	}
	if e.seen[in.ID].Before(acted) {
		c.Fail(DrainBeforeStop, "%s leaves, and has not been observed since its drain", in.Path())
	}
	if g.Spec.HasView() && e.viewed[g.Key].Before(acted) {
		c.Fail(DrainBeforeStop, "%s leaves, and its cluster has not been asked since its drain", in.Path())
	}
	if g.Spec.Flavored() || len(all)+len(prior.Instances) <= maxSmall { // those may have gone in this commit
		oldest = model.Latest(oldest, acted)
	}
	for _, other := range all {
		if seen := e.seen[other.ID]; other.Phase == model.Serving && seen.Before(oldest) {
			c.Fail(OneBudget, "%s is taken, and %s was last observed %s ago", in.Path(), other.Name, c.w.Now.Sub(seen))
		}
	}
}
