package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// hostTimeout keeps one silent host from holding up the listing of the others.
const hostTimeout = 10 * time.Second

func (p *provider) List(ctx context.Context, scope *model.Scope) ([]model.Listed, error) {
	hosts := map[string]*model.Host{}
	members := map[string][]*model.Subject{}
	for _, h := range scope.Hosts {
		hosts[h.ID] = h
	}
	for _, m := range scope.Members {
		if m.On != nil {
			hosts[m.On.ID], members[m.On.ID] = m.On, append(members[m.On.ID], m)
		}
	}
	if len(hosts) == 0 && scope.Spec.Hosts == "" {
		for _, m := range scope.Members {
			if _, err := p.daemonOf(m); err != nil {
				return nil, err
			}
		}
		return p.listOn(ctx, nil, scope.Group, scope.Members)
	}
	if !scope.Partial {
		p.dropHosts(scope.Group, hosts)
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	found := layout.Each(slices.Sorted(maps.Keys(hosts)), func(id string) []model.Listed {
		listed, err := p.env.Runner.Look(ctx, hosts[id], scope, members[id] != nil, func(ctx context.Context) ([]model.Listed, error) {
			return p.listOn(ctx, hosts[id], scope.Group, members[id])
		})
		if err != nil {
			return model.Unseen(id, members[id], err)
		}
		return listed
	})
	return slices.Concat(found...), nil
}

// dropHosts stops watching for the group on hosts that it no longer has.
func (p *provider) dropHosts(group model.GroupKey, current map[string]*model.Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, d := range p.daemons {
		if id != "" && current[id] == nil && d.unwatch(func(g model.GroupKey) bool { return g == group }) {
			d.Close()
		}
	}
}

func (p *provider) listOn(ctx context.Context, host *model.Host, group model.GroupKey, members []*model.Subject) ([]model.Listed, error) {
	d, err := p.daemon(host)
	if err != nil {
		return nil, err
	}
	w := d.watch(ctx, group, p.env.Notify)
	boxes, err := d.boxes(ctx, labelGroup, string(group))
	if err != nil {
		return nil, err
	}
	// Volumes kept from another group have its label, so ask for all that are ebb's.
	volumes, err := d.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labelGroup)})
	if err != nil {
		return nil, err
	}
	byID := map[string]*model.Listed{}
	note := func(labels map[string]string) *model.Listed {
		id := labels[labelID]
		if byID[id] == nil {
			byID[id] = &model.Listed{
				ID: id, Name: labels[labelName], Revision: labels[labelRevision], Manifest: labels[labelManifest], Host: d.host.ID, Presence: model.Off,
			}
		}
		return byID[id]
	}
	hasMain, hasVolume := map[string]bool{}, map[string]bool{}
	for _, b := range boxes {
		listed, unit := note(b.Labels), unitState(b, nil)
		if found := w.inspect(ctx, d, b); found != nil {
			b.State = found.State.Status
			if unit = unitState(b, found.State); b.order() == 0 {
				listed.Supervision = supervisionOf(b, found)
			}
		}
		listed.Units = append(listed.Units, unit)
		if b.order() == 0 {
			hasMain[listed.ID], listed.Presence, listed.Detail = true, unit.State, unit.Exit
		}
	}
	for _, v := range volumes.Items {
		if hasVolume[v.Name] = true; v.Labels[labelGroup] == string(group) && v.Name == filesVolume(v.Labels[labelID]) {
			note(v.Labels)
		}
	}
	for _, m := range members {
		if listed := byID[m.ID]; listed != nil {
			complete(listed, m, hasMain[m.ID], hasVolume)
		}
	}
	var all []model.Listed
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, *byID[id])
	}
	return all, nil
}

// complete adds what only the record can tell: which containers and volumes should be there.
func complete(listed *model.Listed, m *model.Subject, hasMain bool, hasVolume map[string]bool) {
	if hasMain {
		for _, u := range m.Spec.Units {
			if !slices.ContainsFunc(listed.Units, func(has model.UnitState) bool { return has.Name == u.Name }) {
				listed.Units = append(listed.Units, model.UnitState{Name: u.Name, State: model.Off})
			}
		}
		return
	}
	// The label of a volume cannot follow a restart to a new revision.
	listed.Revision = m.Revision
	if m.Reached < model.Joined {
		return
	}
	listed.Presence, listed.Detail = model.Vanished, "its container was deleted"
	for name, v := range m.Volumes {
		if !hasVolume[dataVolume(v.ID)] {
			listed.Presence, listed.Detail = model.Off, "its container and its volume "+name+" were deleted"
		}
	}
}

func unitState(b box, state *container.State) model.UnitState {
	unit := model.UnitState{Name: b.unit(), State: model.Off}
	if b.up() {
		unit.State = model.Running
	}
	switch {
	case state == nil:
	case b.up():
		unit.PID = state.Pid
	case state.OOMKilled:
		unit.Exit = "killed for lack of memory"
	case b.State == container.StateCreated:
		unit.Exit = state.Error
	default:
		unit.Exit = cmp.Or(state.Error, fmt.Sprintf("exited with %d", state.ExitCode))
	}
	return unit
}
