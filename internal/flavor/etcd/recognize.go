package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

// Recognize matches instances with the voters of a quorate cluster by their peer URLs. A learner is
// left out: it holds nothing that the voters lack.
func (f *flavor) Recognize(ctx context.Context, c *model.Cluster) (model.Census, error) {
	s, err := f.survey(ctx, c)
	if err != nil {
		return model.Census{}, err
	}
	if s.witness == nil {
		var faults []string
		for _, p := range s.probes {
			faults = append(faults, p.in.Name+": "+p.trouble)
		}
		return model.Census{}, errors.New("no member serves (" + strings.Join(faults, "; ") + ")")
	}
	cluster := s.witness.status.Header.ClusterId
	for _, p := range s.probes {
		if p.status != nil && p.status.Header.ClusterId != cluster {
			return model.Census{}, kit.DifferentClusters(p.in, s.witness.in)
		}
	}
	census := model.Census{ClusterID: hexID(cluster), Members: map[string]model.Membership{}}
	for _, m := range s.witness.roster {
		i := slices.IndexFunc(c.Members, func(in *model.InstanceInfo) bool { return slices.Contains(m.PeerURLs, f.peerURL(in)) })
		if i < 0 || m.IsLearner {
			census.Strangers = append(census.Strangers, fmt.Sprintf("member %s at %s", hexID(m.ID), strings.Join(m.PeerURLs, ",")))
			continue
		}
		if census.Members[c.Members[i].ID], err = enrolled(hexID(m.ID), notes{Mode: access.ModeOf(f.TLS)}); err != nil {
			return model.Census{}, err
		}
	}
	return census, nil
}
