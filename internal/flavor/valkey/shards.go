package valkey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// Node tables have shard IDs since version 7.2. A later server that loads a table without them leaves
// its own shard out of CLUSTER SHARDS until its next start, and an earlier one takes them for host names.

func (v version) hasShardIDs() bool { return v.format() >= 11 }

// fitNodeTable gives the node's table the form that the server about to start reads.
func (st *start) fitNodeTable(ctx context.Context) error {
	switch server := st.launch.version(ctx, st.c, st.in); {
	case server.name == "" || server.hasShardIDs() == st.has.shardIDs:
		return nil
	case server.hasShardIDs():
		return st.do(ctx, "shard-ids", "add")
	}
	return st.do(ctx, "shard-ids", "drop")
}

// unlistedShards finds a node whose CLUSTER SHARDS, by which many clients route, lacks a primary.
func (s *survey) unlistedShards(ctx context.Context) []model.Problem {
	owners, witnesses := s.owners(), s.witnesses()
	lacking := layout.Each(witnesses, func(w *node) *node {
		listing, err := w.conn.ask(ctx, probeTimeout, []string{"CLUSTER", "SHARDS"})[0].ToAny()
		text := fmt.Sprint(listing)
		i := slices.IndexFunc(owners, func(n *node) bool { return !strings.Contains(text, n.id) })
		if err != nil || i < 0 { // a server may have the command turned off
			return nil
		}
		return owners[i]
	})
	i := slices.IndexFunc(lacking, func(owner *node) bool { return owner != nil })
	if i < 0 {
		return nil
	}
	return []model.Problem{{
		Reason:   fmt.Sprintf("%s leaves a shard out of CLUSTER SHARDS, so some clients cannot reach the keys of %s", witnesses[i].in.Name, lacking[i].in.Name),
		Remedies: model.Remedies{model.Ebb("After an upgrade from Redis 7.0, a second start ends that", "restart", string(s.cluster.Group))},
	}}
}
