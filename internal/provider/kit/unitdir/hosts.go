package unitdir

import (
	"context"
	"slices"
	"time"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// AnswerWithin is how long a listing waits for a host, so that a silent one holds up no other.
const AnswerWithin = 5 * time.Second

// Local reports whether the group may have instances on the controller's machine.
func Local(scope *model.Scope) bool {
	return scope.Spec.Hosts == "" || slices.ContainsFunc(scope.Members, func(s *model.Subject) bool { return s.Host == "" })
}

// ListHosts asks all of a group's hosts at once. A host that fails makes only its own members
// Unreachable.
func ListHosts(ctx context.Context, runner *command.Runner, scope *model.Scope, list func(context.Context, *model.Host) ([]model.Listed, error)) []model.Listed {
	var hosts []*model.Host
	var stranded []model.Listed
	members, placed := map[string][]*model.Subject{}, map[string]string{}
	for _, s := range scope.Members {
		if placed[s.ID] = s.Host; s.On == nil {
			if s.Host != "" {
				stranded = append(stranded, model.Listed{ID: s.ID, Host: s.Host, Presence: model.Unreachable, Detail: "its host is no longer known"})
			}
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

	found := layout.Each(hosts, func(h *model.Host) []model.Listed {
		listed, err := runner.Look(ctx, h, scope, members[h.ID] != nil, func(ctx context.Context) ([]model.Listed, error) { return list(ctx, h) })
		if err != nil {
			listed = model.Unseen(h.ID, members[h.ID], err)
		}
		for j := range listed {
			listed[j].Host = h.ID
		}
		// Two hosts can share a folder, and then each lists the other's instances.
		return slices.DeleteFunc(listed, func(l model.Listed) bool { return placed[l.ID] != "" && placed[l.ID] != h.ID })
	})
	return append(slices.Concat(found...), stranded...)
}
