package cockroach

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// CheckUpdate refuses a restart that leaves a store behind, after which the node would join as a
// new and empty one. A node may gain stores, and change its address.
func (f *flavor) CheckUpdate(_ context.Context, c *model.Cluster, now, next *model.Launch, inPlace bool) error {
	if err := access.SameMode(f.TLS, c); err != nil {
		return model.Refusef("%v", err)
	}
	if slices.Contains(layout.Arguments(&next.Units[0]), "start-single-node") {
		return model.Refusef("start-single-node runs a cluster of its own, with one replica of each range. Use start")
	}
	if _, declared := c.Spec.Ports[rpcPort]; declared && now.Ports[rpcPort] != 0 && f.SplitPorts != splitsPorts(now) {
		if f.SplitPorts {
			return model.Refusef("splitPorts needs the name rpc, and it has a port of that name. Rename that port in an update of its own first")
		}
		return model.Refusef("its port rpc carries the traffic between nodes. To turn splitPorts off, remove rpc from ports too")
	}
	kept := stores(next)
	for _, store := range stores(now) {
		if inPlace && !slices.Contains(kept, store) {
			return layout.CheckMove("store", now, next, store, kept[0])
		}
	}
	return nil
}

// splitsPorts reports whether the node was started with splitPorts.
func splitsPorts(s *model.Launch) bool {
	var settings Settings
	return json.Unmarshal(s.Spec.Settings, &settings) == nil && settings.SplitPorts
}

// stores returns the node's stores, of which it has at least one.
func stores(s *model.Launch) (found []layout.Folder) {
	for _, store := range layout.FlagValues(&s.Units[0], "store", "s") {
		folder := layout.Folder{Path: "memory"}
		for field := range strings.SplitSeq(store, ",") {
			if dir, named := strings.CutPrefix(field, "path="); named || !strings.Contains(field, "=") {
				folder = layout.FolderOf(s, dir)
			}
		}
		found = append(found, folder)
	}
	if found == nil {
		return []layout.Folder{layout.FolderOf(s, "cockroach-data")}
	}
	return found
}

// Checkpoint notes the node's ID, which is kept in its store.
func (f *flavor) Checkpoint(_ context.Context, _ *model.Cluster, in *model.InstanceInfo, _ *model.Launch) (json.RawMessage, error) {
	return json.Marshal(in.Member)
}

// Verify checks that the node is back under its ID. With an empty store it gets a new one.
func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	if in.Mode == model.Undo { // it was not stopped, and may stay drained
		return nil
	}
	n := &node{in: in}
	if err := f.probe(ctx, c, n); err != nil {
		return err
	}
	if !n.ready {
		if s, err := f.survey(ctx, c); err != nil || !s.onlyDecommissioning(n) {
			return model.Pendingf("%s", n.trouble)
		}
	}
	cluster, id, err := cli{f, c, in}.identity(ctx)
	if err == nil && (cluster != c.ID || id != in.Member) {
		return model.Refusef("it was node %s of cluster %s, and is now node %s of cluster %s, so it has another store", in.Member, c.ID, id, cluster)
	}
	return err
}
