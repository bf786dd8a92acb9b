package swarm

import (
	"cmp"
	"context"
	"encoding/json"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// CheckUpdate refuses a restart after which the daemon would have forgotten its swarm, or would not
// be where ebb and the managers look for it.
func (f *flavor) CheckUpdate(_ context.Context, _ *model.Cluster, now, next *model.Launch, inPlace bool) error {
	switch {
	case !inPlace:
		return nil
	case runsDaemon(now.Spec) != runsDaemon(next.Spec):
		return model.Refusef("its daemon would have another socket and another data root. %s", layout.ByReplacement)
	}
	return cmp.Or(layout.CheckMove("data root", now, next, dataRoot(now), dataRoot(next)), layout.CheckPort(swarmPort, now, next))
}

func dataRoot(s *model.Launch) layout.Folder {
	given := []string{"/var/lib/docker"}
	if len(s.Units) > 0 {
		given = append(given, layout.FlagValues(&s.Units[0], "data-root")...)
	}
	return layout.FolderOf(s, given[len(given)-1])
}

// Checkpoint notes the node's ID, which is kept in its data root.
func (f *flavor) Checkpoint(_ context.Context, _ *model.Cluster, in *model.InstanceInfo, _ *model.Launch) (json.RawMessage, error) {
	return json.Marshal(in.Member)
}

// Verify checks that the daemon is back as the same node.
func (f *flavor) Verify(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	d := &daemon{c: c, in: in}
	switch err := d.probe(ctx); {
	case err != nil:
		return err
	case !d.up:
		return model.Pendingf("%s", d.trouble)
	case d.NodeID == in.Member:
		return nil
	case d.NodeID == "" && d.inSwarm():
		return model.Pendingf("its swarm mode is %s", d.LocalNodeState+wrapped(d.Error))
	}
	return model.Refusef("it is no longer node %s, so it has another data root", in.Member)
}
