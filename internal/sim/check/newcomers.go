package check

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

// joins checks the join of an instance against what its flavor says of its cluster.
func (c *Checker) joins(call *model.Call) {
	in, traits := call.Instance, &call.Scene.Group.Spec.Traits
	count := func(such func(*model.Instance) bool) int {
		return len(slices.DeleteFunc(slices.Clone(call.Scene.Instances), func(other *model.Instance) bool { return !such(other) }))
	}
	joining := count(func(other *model.Instance) bool { return other.Phase == model.Joining && other.Step == model.OpJoin })
	served := count(func(other *model.Instance) bool { return other.Reached == model.Served })
	switch {
	case traits.JoinAtOnce > 0 && joining > traits.JoinAtOnce:
		c.Fail(OneBudget, "%s is one of %d that join at once, and %d may", in.Path(), joining, traits.JoinAtOnce)
	case traits.FoundedTogether && !c.pasts[in.ID].founder && served == 0 && call.Scene.Group.ClusterID == "" && call.Scene.Group.Spec.Cluster == "":
		c.Fail(RecordThenAct, "%s joins a cluster that nobody has founded", in.Path())
	}
}
