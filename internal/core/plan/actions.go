package plan

import (
	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// keptActions bounds the finished actions that a group remembers.
const keptActions = 200

// runActions runs each instance's queued actions in order, each at most once.
func (p *pass) runActions() {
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
		var try *facts.Try
		if m != nil {
			try = m.fact.Tries.Find(model.OpAction, a.ID)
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

func (p *pass) putAction(a *model.Action, state model.ActionState) *model.Action {
	changed := *a
	if changed.State = state; state == model.ActionRunning {
		changed.Began = p.now
	} else {
		changed.Ended = p.now
	}
	p.out.Writes.Actions.Put = append(p.out.Writes.Actions.Put, &changed)
	return &changed
}

func (p *pass) endAction(a *model.Action, result model.Result) {
	state := model.ActionDone
	if result.Outcome != model.Done || result.ExitCode != 0 {
		state = model.ActionFailed
	}
	ended := p.putAction(a, state)
	ended.ExitCode, ended.Output, ended.Reason = result.ExitCode, result.Output, result.Message
}
