package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

func (f *flavor) membership(id string) model.Membership {
	notes, _ := json.Marshal(access.ModeOf(f.TLS)) // plain data
	return model.Membership{Member: id, Notes: notes}
}

// Join waits for the node, which finds its cluster by itself.
func (f *flavor) Join(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (model.Membership, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Membership{}, err
	}
	n := s.nodes[slices.IndexFunc(s.nodes, func(n *node) bool { return n.in.ID == in.ID })]
	if fault := s.fault(n); fault != "" {
		return model.Membership{}, model.Pendingf("%s", fault)
	}
	joined := f.membership(s.idOf(in))
	if joined.ClusterID = s.Cluster; c.Spec.Cluster != "" {
		joined.ClusterID = ""
	}
	return joined, nil
}

// CanLeave refuses the last manager, and a node that is down while a shard is served by none.
func (f *flavor) CanLeave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.managed(ctx, c)
	switch {
	case err != nil:
		return err
	case f.Role != Data && !slices.ContainsFunc(c.Members, func(m *model.InstanceInfo) bool { return m.ID != in.ID && !kit.Going(c, m) && s.idOf(m) != "" }):
		return model.Refusef("no manager would be left")
	case f.Role != Manager && s.idOf(in) == "" && s.red() != "":
		return model.Refusef("it is down and %s, so it may have the only copy. Bring it back; with --force that data is given up", s.red())
	}
	return nil
}

// Drain counts the shards on the node. One that is out of the cluster has none there, so for that it counts
// the copies that the others have yet to make.
func (f *flavor) Drain(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (int64, error) {
	s, err := f.managed(ctx, c)
	if err == nil {
		err = s.exclude(ctx)
	}
	if err == nil && s.setting(restartingSetting) != "" && s.restarting() == nil {
		err = s.allowAllocation(ctx)
	}
	if err != nil {
		return 0, err
	}
	return s.left(ctx, in)
}

func (s *survey) left(ctx context.Context, in *model.InstanceInfo) (int64, error) {
	id := s.idOf(in)
	shards := s.shardsOn(id)
	switch {
	case id == "" && in.Reached >= model.Joined && s.f.Role != Manager:
		if missing, first := s.short(); missing > 0 && in.Reached == model.Served {
			return missing, model.Pendingf("it is down, and %s", cmp.Or(s.red(), first))
		} else if red := s.red(); red != "" {
			return 1, model.Pendingf("it is down, and %s", red)
		}
	case slices.ContainsFunc(shards, func(one shard) bool { return one.State != "STARTED" }):
		return int64(len(shards)), model.Pendingf("its shards are moving")
	case len(shards) > 0:
		return int64(len(shards)), model.Pendingf("%s", s.explain(ctx, shards[0]))
	case s.setting(excludeSetting) != s.excluded() && id != "" && s.f.Role != Manager:
		return 1, model.Pendingf("it may have got a shard before it was excluded")
	}
	return 0, nil
}

// Undrain lets the node have shards again.
func (f *flavor) Undrain(ctx context.Context, c *model.Cluster, _ *model.InstanceInfo) error {
	s, err := f.managed(ctx, c)
	if err != nil {
		return err
	}
	return s.exclude(ctx)
}

// votes returns the IDs under which an instance is in the voting set. It has two if it has lost its data.
func (s *survey) votes(in *model.InstanceInfo) []string {
	return slices.DeleteFunc(slices.Compact([]string{s.idOf(in), in.Member}), func(id string) bool { return id == "" })
}

// Leave takes a manager out of the voting set. If it is the elected one, it steps down for that.
func (f *flavor) Leave(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.managed(ctx, c)
	if err == nil {
		err = s.exclude(ctx)
	}
	if err != nil {
		return err
	}
	if shards := s.shardsOn(s.idOf(in)); len(shards) > 0 && !in.Forced {
		return model.Pendingf("it has %s again", shards[0])
	}
	if f.Role == Data || len(s.votes(in)) == 0 {
		return nil
	}
	// A cluster takes only ten exclusions, and those of a long change are not cleared before its end.
	others := *s
	others.nodes = slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.in.ID == in.ID })
	if len(s.Metadata.Coordination.Excluded) >= maxExclusions && others.hasOldVotingExclusions() {
		if err := s.clearVotingExclusions(ctx); err != nil {
			return err
		}
	}
	_, err = s.changing().Do(ctx, http.MethodPost, "/_cluster/voting_config_exclusions?timeout=20s&node_ids="+url.QueryEscape(strings.Join(s.votes(in), ",")), nil)
	return err
}

const maxExclusions = 8

// HasLeft is done when the node has no vote, is not the manager, and is kept free of shards.
func (f *flavor) HasLeft(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) error {
	s, err := f.managed(ctx, c)
	if err != nil {
		return err
	}
	id := s.idOf(in)
	for _, vote := range s.votes(in) {
		if slices.Contains(s.Metadata.Coordination.Voters, vote) || vote == s.Manager {
			return model.Pendingf("it is still in the voting set")
		}
	}
	excluded := slices.ContainsFunc(s.Metadata.Coordination.Excluded, func(e exclusion) bool { return e.ID == id })
	switch shards := s.shardsOn(id); {
	case len(shards) > 0:
		return model.Pendingf("it has %s", shards[0])
	case id != "" && f.Role != Data && !excluded:
		return model.Pendingf("it could be given a vote again")
	}
	return nil
}
