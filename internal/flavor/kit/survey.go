// Package kit holds what flavors do alike when they survey a cluster. How a member is probed, and
// what its answer means, stays with each flavor.
package kit

import (
	"fmt"
	"slices"

	"example.com/ebb/internal/core/model"
)

// NotStarted is the detail of a member that cannot be probed yet.
const NotStarted = "not started"

// HasEndpoint reports whether the instance has been given an address and the named port.
func HasEndpoint(in *model.InstanceInfo, port string) bool {
	return in.Address != "" && in.Ports[port] != 0
}

// Going reports whether the instance is on its way out of the cluster, or about to be.
func Going(c *model.Cluster, in *model.InstanceInfo) bool {
	return in.Phase == model.Draining || in.Phase.Life() != model.Alive ||
		slices.ContainsFunc(c.Leavers, func(l *model.InstanceInfo) bool { return l.ID == in.ID })
}

// CompareWitnesses orders the members that may be asked about the cluster. Those that serve and stay
// come first.
func CompareWitnesses(c *model.Cluster, a, b *model.InstanceInfo) int {
	rank := func(in *model.InstanceInfo) int {
		if in.Phase == model.Serving && !Going(c, in) {
			return 0
		}
		return 1
	}
	return rank(a) - rank(b)
}

// Unfounded completes the view of a cluster that no member has joined yet. It is available, so that
// the first one can. noun is what the software calls a cluster.
func Unfounded(view model.ClusterView, noun string) model.ClusterView {
	view.Available, view.Reason = true, "the "+noun+" is not founded yet"
	return view
}

// DifferentClusters is the error of a Recognize that finds two instances in different clusters.
func DifferentClusters(a, b *model.InstanceInfo) error {
	return fmt.Errorf("%s and %s belong to different clusters", a.Name, b.Name)
}

// RefuseInstance is the error of a RemoveStray whose member, as in "node 4", is an instance.
func RefuseInstance(member string, in *model.InstanceInfo) error {
	return model.Refusef("%s is the instance %s: remove it with `ebb remove %s`", member, in.Name, in.Path())
}
