package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// forceAttempts is how often force tries to destroy an instance, or to clean up after it.
const forceAttempts = 3

// goesByForce reports whether force may pass over a step of the instance. It does not in a restart that is still
// under way, since a host would take a skipped stop for a stop.
func (m *member) goesByForce() bool { return m.Forced && m.Phase != model.Restarting }

// forceGivesUp reports whether force has tried a call in vain.
func (r router) forceGivesUp(m *member, try *facts.Try) bool {
	if try == nil || try.Running {
		return false
	}
	tried := func(attempts int) bool {
		return r.now.Sub(try.First) >= min(time.Duration(attempts)*model.ForceTimeout, r.spec.Deadline.Std()/2)
	}
	switch {
	case try.Op == model.OpDestroy:
		return !r.outlastsForce(m) && (try.Failures >= forceAttempts || tried(1) && try.Failures > 0)
	case try.Op == model.OpLeave && m.supervised() && r.view().Available: // or its next boot would bring it back as a member
		return try.Failures >= forceAttempts || tried(forceAttempts)
	}
	return try.Failures > 0 || tried(1)
}

// outlastsForce reports whether the instance's record must stay until its provider confirms that it
// is gone. That is so for a host of ebb's making, because its guests have been forgotten on the
// strength of its destruction, unless a forced host beneath it stands for it in turn.
func (r router) outlastsForce(m *member) bool {
	covered := m.host != nil && (m.host.Forced || m.hosts.Group.Forced)
	return !covered && !r.spec.Traits.Borrowed && (r.spec.SSH != nil || r.in.Group.hasGuests())
}

// describeForce says what force passed over, and what may have been left behind.
func describeForce(g *model.Group, in *model.Instance) string {
	text, joint := "removed by force", "; skipped: "
	for _, op := range in.Skipped {
		text, joint = text+joint+describeSkip(op), ", "
	}
	if slices.Contains(in.Skipped, model.OpLeave) {
		text += "; the cluster may still list it as a member"
	}
	if slices.Contains(in.Skipped, model.OpDestroy) || slices.Contains(in.Skipped, model.GateDestroyed) {
		text += "; it may have leaked: look for ID " + in.ID + " at provider " + g.SiteOf(in).Provider.Type
	}
	if len(in.Volumes) > 0 && !in.DestroyData && !g.DestroyData {
		text += "; its data is kept until purged"
	}
	return text
}

// noteMachine records whether a machine of an inventory has been lost, or has served since.
func (p *pass) noteMachine(m *member, lost bool) {
	at := slices.Index(p.g.LostMachines, m.Address)
	if at >= 0 {
		p.editGroup().LostMachines = slices.Delete(slices.Clone(p.g.LostMachines), at, at+1)
	}
	if lost && p.spec.Traits.Borrowed {
		p.editGroup().LostMachines = append(slices.Clip(p.g.LostMachines), m.Address)
	}
}
