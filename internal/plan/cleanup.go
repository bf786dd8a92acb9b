package plan

import (
	"slices"
	"time"

	"example.com/ebb/internal/model"
)

// keptActions bounds the finished actions that a group remembers.
const keptActions = 200

// queueCleanups copies the spec's cleanups into the record, so that each can end by itself.
func (p *planner) queueCleanups(m *member) {
	if m.Reached < model.Made && !p.spec.Traits.Inert {
		return
	}
	for _, name := range sortedKeys(p.spec.Cleanups) {
		cleanup := model.Cleanup{Name: name, Kind: model.CleanupCommand, Command: p.spec.Cleanups[name]}
		p.edit(m).Cleanups = append(slices.Clone(m.Cleanups), cleanup)
	}
}

// cleanUp runs each cleanup until it succeeds. One that fails holds up nothing but its own record.
func (p *planner) cleanUp(m *member) progress {
	var left []model.Cleanup
	for _, c := range m.Cleanups {
		try := m.fact.tries.find(model.OpCleanup, c.Name)
		known := c.Kind == model.CleanupCommand
		if try.done() {
			continue
		}
		if p.forced(m) && (!known || try != nil && !try.Running && try.Failures >= forceAttempts) {
			p.event(model.EventWarning, m.Name, "cleanup "+c.Name+" was given up by force")
			continue
		}
		left = append(left, c)
		w := p.restWait(model.WaitCleanup, "its cleanup "+c.Name, append(model.Remedies{model.Advice("Fix the command, and apply.")}, p.force(m, "Give it up")...)...)
		w.Subject, w.Since = m.Name, m.Since
		if !known {
			w.Detail = "this ebb does not know cleanups of kind " + c.Kind
		} else if p.attempt(m, try, model.Call{Op: model.OpCleanup, Name: c.Name}); try != nil {
			w.Attempts, w.Detail = try.Count, try.Result.Message
		}
		p.unfinished = p.unfinished || known && (try == nil || try.Failures < forceAttempts)
		p.wait(w)
	}
	if len(left) != len(m.Cleanups) {
		p.edit(m).Cleanups = left
	}
	if len(left) > 0 {
		return held
	}
	return passed
}

// runActions runs each instance's queued actions in order, each at most once.
func (p *planner) runActions() {
	actions := p.in.Group.Actions
	if len(actions) == 0 {
		return
	}
	byID := make(map[string]*member, len(p.members))
	for _, m := range p.members {
		byID[m.ID] = m
	}
	busy, finished := map[string]bool{}, 0
	for _, a := range actions {
		m := byID[a.Instance]
		var try *Try
		if m != nil {
			try = m.fact.tries.find(model.OpAction, a.ID)
		}
		running := try != nil && try.Running
		removed := m == nil || m.Phase.Departed() || m.Phase == model.Removed || m.Phase == model.Stopping
		switch {
		case !a.Open():
			finished++
		case p.out.Writes.Actions.Len() >= maxEdits:
		case try != nil && !running:
			p.endAction(a, try.Result)
		case removed:
			p.putAction(a, model.ActionCancelled).Reason = "instance removed"
		case a.State == model.ActionRunning && try == nil:
			p.putAction(a, model.ActionFailed).Reason = "the controller stopped while it ran, so its outcome is unknown"
		case a.State == model.ActionQueued && !busy[m.ID] && m.Phase != model.Creating && m.Phase != model.Stopped:
			if p.call(m, model.Call{Op: model.OpAction, Name: a.ID, Action: a}) {
				p.putAction(a, model.ActionRunning)
			}
		}
		if running && (removed || !a.Open()) {
			p.cancel(try)
		}
		busy[a.Instance] = busy[a.Instance] || a.Open()
	}
	for _, a := range actions {
		if !a.Open() && finished > max(keptActions, len(p.members)) && p.out.Writes.Actions.Len() < maxEdits {
			p.out.Writes.Actions.Drop = append(p.out.Writes.Actions.Drop, a)
			finished--
		}
	}
}

func (p *planner) putAction(a *model.Action, state model.ActionState) *model.Action {
	changed := *a
	if changed.State = state; state == model.ActionRunning {
		changed.Began = p.now
	} else {
		changed.Ended = p.now
	}
	p.out.Writes.Actions.Put = append(p.out.Writes.Actions.Put, &changed)
	return &changed
}

func (p *planner) endAction(a *model.Action, result model.Result) {
	state := model.ActionDone
	if result.Outcome != model.Done || result.ExitCode != 0 {
		state = model.ActionFailed
	}
	ended := p.putAction(a, state)
	ended.ExitCode, ended.Output, ended.Reason = result.ExitCode, result.Output, result.Message
}

// release forgets a group's records, children first, and calls nothing.
func (p *planner) release() {
	p.out.Status = Status{State: model.Working, Reason: "it is being released"}
	for _, try := range p.facts.tries {
		if try.Running {
			p.cancel(try)
		}
	}
	for _, m := range p.members {
		if p.full() {
			return
		}
		for _, try := range m.fact.tries {
			if try.Running {
				p.cancel(try)
			}
		}
		for _, name := range sortedKeys(m.Volumes) {
			if v := p.in.Volumes.Get(m.Volumes[name].ID); v != nil && v.State == model.Attached && v.Instance == m.ID {
				p.out.Writes.Volumes.Drop = append(p.out.Writes.Volumes.Drop, v)
			}
		}
		p.edit(m).Phase = model.Removed
	}
	p.bury("released; its instances are left as they are")
}

// bury removes the group's record, once its children's are gone.
func (p *planner) bury(how string) {
	if actions := p.in.Group.Actions; len(actions) > 0 {
		p.out.Writes.Actions = model.Delta[model.Action]{Drop: actions[:min(len(actions), maxEdits)]}
		if len(actions) > maxEdits {
			return
		}
	}
	p.gone = true
	p.out.Status.Outcome, p.out.Wake = model.ChangeDone, time.Time{}
	p.event(model.EventGroup, "", how)
}
