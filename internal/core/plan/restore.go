package plan

import (
	"time"

	"example.com/ebb/internal/core/model"
)

// A restore or a recovery takes the old cluster down whole and founds a new one, as any teardown and
// any founding do. The founder gets the data in its step OpRestore, or the cluster once it is complete.

// beginRestore marks the old members to go, once there is a snapshot of them.
func (p *pass) beginRestore() {
	if p.g.Source == nil || p.g.Source.Begun || p.g.Suspended() {
		return
	}
	if p.spec.Snapshots != nil && p.hold(p.awaitSnapshot(model.BeforeRestore)) {
		return
	}
	g := p.editGroup()
	g.Source = new(*g.Source)
	g.Source.Begun, g.ClearUpTo = true, g.Numbered
}

// needsSeed reports whether a new instance is to start with the data of the group's source.
func (s *snapshot) needsSeed(m *member) bool {
	return s.g.Loading() && s.spec.Seeds() && m.Number > s.g.ClearUpTo && (m.Bootstrap || !s.spec.Joins())
}

// finishRestore drops the order once the cluster has its data, and reports whether it is loading that now.
func (p *pass) finishRestore() bool {
	if !p.g.Loading() || p.g.Stopped || p.g.Size() == 0 {
		return false
	}
	complete := p.lacks() <= 0 && !p.anyMember(func(m *member) bool { return m.moving() || m.alive() && m.removeReason != "" })
	source := p.g.Source
	switch {
	case p.spec.Seeds():
		if !p.anyMember(p.upholdsCluster) || !p.spec.Joins() && !complete {
			return false
		}
	case !complete:
		return false
	case !p.groupTry(model.OpFill, model.Latest(source.At, p.tally.lastMove)).Done():
		p.groupStep(model.OpFill, "the keys of "+source.Describe()+" to be loaded", time.Time{})
		return true
	default:
		p.editGroup().Step = ""
	}
	p.editGroup().Source = nil
	p.event(model.EventGroup, "", "has the data of "+source.Describe())
	return false
}
