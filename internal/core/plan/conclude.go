package plan

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// conclude takes the steps that follow once a group has no work left: the pause after a canary, and
// the end of a dying group.
func (p *pass) conclude() {
	switch {
	case p.g.Suspended() || p.busy():
	case p.g.Life != model.Alive:
		if p.anyMember(func(m *member) bool { return m.Phase != model.Removed }) {
			return // only failing cleanups are left
		}
		if h := p.awaitDependants(); h != nil {
			p.hold(h.work())
		} else if !p.g.DestroyData || !p.hold(p.deleteRetained()) {
			p.dropGroup("destroyed")
		}
	case p.behindCanary == 0 || p.g.Stopped || p.postponed:
	case p.in.Forecast:
		p.editGroup().Rollout.PastCanary, p.working = true, true
	default:
		p.editGroup().Paused = model.ByCanary
		p.event(model.EventGroup, "", "paused after its canary")
	}
}

// deleteRetained deletes the group's retained volumes too, and holds while any is left.
func (p *pass) deleteRetained() (h *hold) {
	if p.edits > 0 {
		return p.blocked(nil, model.WaitData, "its volumes to be deleted", noneNeeded).work()
	}
	volumes, outer := p.in.Volumes.OfGroup(p.g.Key), map[string]bool{}
	for _, v := range volumes {
		outer[v.Within] = true
	}
	for _, v := range volumes {
		if v.GroupID != p.g.ID {
			continue
		}
		if v.State == model.Retained && len(p.out.Writes.Volumes.Put) < maxEdits {
			p.editVolume(v.ID).State, p.editVolume(v.ID).Since = model.Deleting, p.now
		}
		// The wait is for the volume whose turn it is: one goes only after those within it.
		if try, user := p.in.Volumes.Try(v.ID), InUse(v, p.in.Group); h == nil && !outer[v.ID] && (!p.g.Forced || try.Failures == 0 && user == "") {
			stop := offer(model.Ebb("Stop waiting", "destroy", string(p.g.Key), "--destroy-data", "--force"))
			h = p.blocked(nil, model.WaitData, "volume "+v.Name+" of "+v.Owner+" to be deleted", fixCause, stop).because(cmp.Or(user, try.Result.Message)).work()
		}
	}
	return h
}

// release forgets a group's records, children first, and calls nothing.
func (p *pass) release() Output {
	p.out.Status = Status{State: model.Working, Reason: "it is being released"}
	cancelAll := func(ts facts.Tries) {
		for _, try := range ts {
			if try.Running {
				p.cancel(try)
			}
		}
	}
	cancelAll(p.facts.Tries)
	for _, m := range p.members {
		if !p.takeRoom() {
			return p.finish()
		}
		cancelAll(m.fact.Tries)
		for _, name := range sortedKeys(m.Volumes) {
			if v := p.in.Volumes.Get(m.Volumes[name].ID); v != nil && v.State == model.Attached && v.Instance == m.ID {
				p.out.Writes.Volumes.Drop = append(p.out.Writes.Volumes.Drop, v)
			}
		}
		p.edit(m).Mode = model.Release
		p.move(m, model.Removed)
	}
	p.dropGroup("released; its instances are left as they are")
	return p.finish()
}

// dropGroup removes the group's record, once those of its actions are gone.
func (p *pass) dropGroup(how string) {
	actions := p.in.Group.Actions
	p.out.Writes.Actions = model.Delta[model.Action]{Drop: actions[:min(len(actions), maxEdits)]}
	if p.dropped = len(actions) <= maxEdits; p.dropped {
		p.event(model.EventGroup, "", how)
	} else {
		p.hold(p.blocked(nil, model.WaitTime, "its actions to be forgotten", noneNeeded).work())
	}
}

// recordRest records what follows from a group's being at rest: its change is over, and its spec is
// good if it has settled.
func (p *pass) recordRest(r *reporter) {
	if !r.resting {
		return
	}
	if p.g.Step != "" {
		p.editGroup().Step = ""
	}
	if p.g.Rollout != (model.Rollout{}) && !p.anyMember(p.changeDue) {
		p.editGroup().Rollout = model.Rollout{}
	}
	if r.State == model.Settled && len(p.g.Restore) > 0 {
		p.event(model.EventWarning, "", "the restore of "+strings.Join(p.g.Restore, ", ")+" is given up: the volume has gone, or the spec has no place for it")
		p.editGroup().Restore = nil
	}
	if (r.State == model.Settled || r.mover != nil) && p.g.Good != p.spec {
		p.editGroup().Good = p.spec
		p.event(model.EventGroup, "", fmt.Sprintf("settled with %s at revision %s", model.Count(p.spec.Size, "instance"), p.spec.Revision))
	}
	if m := r.mover; m != nil {
		if !p.g.Agreed.AllowsRemoving(m.Instance) {
			p.editGroup().Agreed = nil // this ends a repair, and is not part of a change
		}
		if p.edit(m).Asked = model.ForReplace; p.in.Group.Group.Rollout.InWindow != nil { // the move is the last step of that change
			p.editGroup().Rollout.InWindow = &model.InWindow{Size: p.spec.Size}
		}
		p.event(model.EventGroup, m.Name, "shares its host with another member while one is free, and will move")
	} else if p.g.Agreed != nil && r.Outcome != model.ChangePaused && !p.hostsChange() {
		p.editGroup().Agreed = nil
	}
}

// changeDue reports whether a stopped instance has a change yet to take.
func (s *snapshot) changeDue(m *member) bool {
	return m.Phase == model.Stopped && (m.removeReason != "" || s.outdated(m) || m.RestartRound < s.g.RestartRound || m.Asked == model.ForRestart)
}

// hostsChange reports whether a change of the group's hosts, or of another record of its machines, may yet move it.
func (s *snapshot) hostsChange() bool {
	for hosts := s.in.Group.Hosts(); hosts != nil; hosts = hosts.Hosts() {
		if hosts.Group.Agreed != nil || hosts.Status.Outcome == "" {
			return true
		}
	}
	return len(s.in.Group.sharedMachines(func(twin *model.Instance) bool { return twin.Asked == model.ForMaintain })) > 0
}

// forgetRevisions drops the specs that no instance has any more.
func (p *pass) forgetRevisions() {
	for revision := range p.g.Older {
		if revision == p.spec.Revision || !p.anyMember(func(m *member) bool { return m.Revision == revision && m.Phase != model.Removed }) {
			g := p.editGroup()
			g.Older = maps.Clone(g.Older)
			delete(g.Older, revision)
		}
	}
}
