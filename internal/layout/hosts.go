package layout

import (
	"context"
	"slices"
	"sync"

	"example.com/ebb/internal/model"
)

// ListHosts asks all of a group's hosts at once. A host that fails makes only its own members
// Unreachable.
func ListHosts(ctx context.Context, scope *model.Scope, list func(context.Context, *model.Host) ([]model.Listed, error)) []model.Listed {
	var hosts []*model.Host
	members := map[string][]*model.Subject{}
	for _, s := range scope.Members {
		if s.On == nil {
			continue
		}
		if members[s.On.ID] == nil {
			hosts = append(hosts, s.On)
		}
		members[s.On.ID] = append(members[s.On.ID], s)
	}
	for _, h := range scope.Hosts {
		if members[h.ID] == nil {
			hosts = append(hosts, h)
		}
	}

	found := make([][]model.Listed, len(hosts))
	var asking sync.WaitGroup
	for i, h := range hosts {
		asking.Go(func() {
			listed, err := list(ctx, h)
			if err != nil {
				listed = nil
				for _, s := range members[h.ID] {
					listed = append(listed, model.Listed{ID: s.ID, Presence: model.Unreachable, Detail: err.Error()})
				}
			}
			for j := range listed {
				listed[j].Host = h.ID
			}
			found[i] = listed
		})
	}
	asking.Wait()
	return slices.Concat(found...)
}
