package plan

import (
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/model"
)

const (
	// forcePatience is how long force tries a step before it passes over it.
	forcePatience = 10 * time.Second
	// forceAttempts is how often force tries to destroy an instance, or to clean up after it.
	forceAttempts = 3
)

// forceSkips passes over the steps that force does not even try.
func (p *planner) forceSkips(m *member) bool {
	step, _ := m.RouteStep(m.Step)
	if step.Force == model.Skips {
		p.skip(m)
	}
	return step.Force != model.Tries
}

// forceGivesUp passes over a call that force has tried in vain.
func (p *planner) forceGivesUp(m *member, try *Try) bool {
	if try == nil || try.Running {
		return false
	}
	attempts := 1
	if try.Op == model.OpDestroy {
		if p.outlastsForce(m) {
			return false
		}
		attempts = forceAttempts
	}
	overdue := p.now.Sub(try.First) >= min(forcePatience, p.spec.Deadline.Std()/2)
	if try.Failures < attempts && (!overdue || try.Op == model.OpDestroy && try.Failures == 0) {
		return false
	}
	p.skip(m)
	return true
}

func (p *planner) skip(m *member) {
	if !slices.Contains(m.Skipped, m.Step) {
		p.edit(m).Skipped = append(slices.Clone(m.Skipped), m.Step)
	}
}

// reportForce records what force passed over, and what may have been left behind.
func (p *planner) reportForce(m *member) {
	if !m.Forced {
		return
	}
	var skipped []string
	leaked := false
	for _, op := range m.Skipped {
		skipped = append(skipped, describeSkip(op))
		leaked = leaked || op == model.OpDestroy || op == model.GateDestroyed
	}
	text := "removed by force"
	if len(skipped) > 0 {
		text += "; skipped: " + strings.Join(slices.Compact(skipped), ", ")
	}
	if slices.Contains(m.Skipped, model.OpLeave) {
		text += "; the cluster may still list it as a member"
	}
	if leaked {
		text += "; it may have leaked: look for ID " + m.ID + " at provider " + p.g.SiteOf(m.Instance).Provider.Type
	}
	if len(m.Volumes) > 0 && !m.DestroyData && !p.g.DestroyData {
		text += "; its data is kept until purged"
	}
	p.event(model.EventWarning, m.Name, text)
}

func describeSkip(op model.Op) string {
	switch op {
	case model.OpHasLeft:
		return "confirmation of the leave"
	case model.GateSettled:
		return "settling"
	case model.GateListed:
		return "listing"
	case model.GateStopped:
		return "confirmation of the stop"
	case model.GateDestroyed:
		return "confirmation of the destroy"
	case model.GateUnlinked:
		return "telling linked groups"
	default:
		return string(op)
	}
}
