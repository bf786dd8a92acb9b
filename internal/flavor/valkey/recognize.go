package valkey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// Recognize takes the word of the node that knows most others. One that is down is known by its
// address. The lowest node ID stands for the cluster's.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Census{}, err
	}
	defer s.close()
	speakers := s.where(func(n *node) bool { return n.table != nil })
	if len(speakers) == 0 {
		return model.Census{}, errors.New(s.outage())
	}
	witness := best(speakers, func(n *node) []int { return []int{-len(n.table), rank(!n.owns())} })
	notes, err := json.Marshal(access.ModeOf(f.TLS))
	ids := slices.Sorted(maps.Keys(witness.table))
	census := model.Census{ClusterID: ids[0], Members: map[string]model.Membership{}}
	for _, id := range ids {
		e := witness.table[id]
		is := s.where(func(n *node) bool {
			return n.id == id || n.table == nil && e.isAt(n.in)
		})
		if len(is) == 0 {
			census.Strangers = append(census.Strangers, fmt.Sprintf("node %.8s at %s:%d", id, e.host, e.port))
			continue
		}
		census.Members[is[0].in.ID] = model.Membership{Member: id, Notes: notes}
	}
	for _, n := range speakers {
		if witness.table[n.id] == nil && (n.owns() || len(n.table) > 1) {
			return model.Census{}, kit.DifferentClusters(n.in, witness.in)
		}
	}
	return census, err
}
