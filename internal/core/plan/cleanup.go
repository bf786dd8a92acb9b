package plan

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

// queueCleanups copies the spec's cleanups into the record, so that each can end by itself.
func (p *pass) queueCleanups(m *member) {
	if m.Reached < model.Made && !p.spec.Traits.Inert {
		return
	}
	for _, name := range sortedKeys(p.spec.Cleanups) {
		cleanup := model.Cleanup{Name: name, Kind: model.CleanupCommand, Command: p.spec.Cleanups[name]}
		p.edit(m).Cleanups = append(slices.Clone(m.Cleanups), cleanup)
	}
}

// cleanUp runs each cleanup until it succeeds, and reports whether none is left. One that fails holds
// up nothing but its own record.
func (p *pass) cleanUp(m *member) bool {
	var left []model.Cleanup
	for _, c := range m.Cleanups {
		try, known := m.fact.Tries.Find(model.OpCleanup, c.Name), c.Kind == model.CleanupCommand
		if try.Done() {
			continue
		}
		if p.forced(m) && (!known || try != nil && !try.Running && try.Failures >= forceAttempts) {
			p.event(model.EventWarning, m.Name, "cleanup "+c.Name+" was given up by force")
			continue
		}
		left = append(left, c)
		h := p.atRest(m, model.WaitCleanup, "its cleanup "+c.Name, say("Fix the command, and apply."), force("Give it up")).attempts(try)
		if h.Since = m.Since; known {
			p.attempt(h, try, model.Call{Op: model.OpCleanup, Name: c.Name}).working = try == nil || try.Failures < forceAttempts
		} else {
			h.Detail = "this ebb does not know cleanups of kind " + c.Kind
		}
		p.hold(h)
	}
	if len(left) != len(m.Cleanups) {
		p.edit(m).Cleanups = left
	}
	return len(left) == 0
}
