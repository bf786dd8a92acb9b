package plan

import (
	"bytes"
	"time"

	"example.com/ebb/internal/core/model"
)

// While a group's window is closed, the classifier takes back the reasons that a change sent with
// --in-window has given. The other stages then see only repairs and the steps under way (20).

// waitsForWindow reports whether the change under way may not begin a step on the instance now. asked says
// that a person has named the instance for that step.
func (s *snapshot) waitsForWindow(m *member, asked bool) bool {
	held := s.g.Rollout.InWindow
	return s.closed && held != nil && (!asked || !held.Except.Has(m.Number))
}

// takesChange reports whether the instance is out of service for a change, or cannot return to service without one.
func (m *member) takesChange() bool {
	updating := m.Reason == model.ForUpdate && !m.preparesRestart() // or its restart is taken back
	return m.draining() || m.Phase == model.Restarting && m.Mode != model.Undo && (updating || m.cameBackEmpty())
}

// postponeRemovals leaves only the leavers whose replacements have come, and the growth that repairs need.
func (c classifier) postponeRemovals() {
	held := c.g.Rollout.InWindow
	if held == nil || !c.closed {
		return
	}
	var leavers []*member
	staying := 0
	for _, m := range c.members {
		ofChange := m.removeReason == model.ForShrink || m.removeReason == model.ForReplace || m.removeReason == model.ForUpdate
		if ofChange && c.waitsForWindow(m, m.asksToGo()) && !m.takesChange() && !c.skipsBudget(m) && !c.evicted(m) {
			leavers = append(leavers, m)
		}
		staying += oneIf(m.alive() && m.removeReason == "")
	}
	c.sortCandidates(leavers)
	staying += len(leavers)
	for _, m := range leavers {
		switch {
		case c.repairDue(m):
			m.removeReason, staying = model.ForRepair, staying-1
		case staying > max(held.Size, c.g.Size()):
			staying--
		default:
			m.removeReason, c.postponed = "", true
			c.scheduleRepair(m)
		}
	}
	needed := max(c.g.LeastSize()-staying, 0)
	c.growthPostponed = max(c.spec.Size-max(staying, held.Size), 0)
	c.postponed, c.lacking = c.postponed || c.lacking > needed || c.choreWaits(model.ChoreSettings), min(c.lacking, needed)
}

// postponeRestart takes back a restart that has not begun, unless it is a stop or the instance's machine needs it.
func (c classifier) postponeRestart(m *member) {
	if m.restartReason != "" && m.restartReason != model.ForStop && m.serving() && c.waitsForWindow(m, m.Asked != "") && !m.hostRestarts() && !c.lent[m.Address] {
		m.restartReason, c.postponed = "", true
	}
}

// windowDeadline returns when work that is blocked since early in its window is overdue, or else zero.
// Without it, a change whose window is shorter than its deadline would be blocked in each and never halt.
func (s *snapshot) windowDeadline(since time.Time) time.Time {
	w := s.spec.Window
	if w == nil || s.closed || s.g.Rollout.InWindow == nil {
		return time.Time{}
	}
	opening, length := w.Opening(s.now), w.For.Std()
	if s.clockStart(since).After(opening.Add(length/2)) || !w.Closed(opening.Add(length)) {
		return time.Time{}
	}
	return opening.Add(length / 10 * 9)
}

// choreWaits reports whether the flavor has a chore of this kind, which must wait for the window.
func (s *snapshot) choreWaits(kind model.ChoreKind) bool {
	if view := s.view(); !s.closed || view.Chore == "" || view.ChoreKind != kind {
		return false
	}
	return kind == model.ChoreUpkeep || s.g.Rollout.InWindow != nil && s.g.Good != nil && !bytes.Equal(s.g.Good.Flavor.Settings, s.spec.Flavor.Settings)
}

// renewalWaits reports whether certificates are due for renewal, and can do without until the window opens.
func (s *snapshot) renewalWaits() bool {
	return s.closed && s.spec.Traits.Access.Issues() && !s.g.RenewAt().After(s.now) && s.g.RenewBy().After(s.now)
}

func (s *snapshot) awaitWindow(what string, remedy advice) *hold {
	opening := s.spec.Window.Opening(s.now)
	h := s.atRest(nil, model.WaitWindow, "its window, which opens "+s.spec.Window.Format(opening)+", to "+what, remedy)
	h.wakeAt = opening
	return h
}

// awaitGrowth holds a leaver that needs the instances which come in the window.
func (s *snapshot) awaitGrowth(m *member) *hold {
	return s.awaitWindow("grow before "+m.Name+" goes", s.goOnNow())
}

func (s *snapshot) goOnNow() advice {
	return offer(model.Ebb("Go on now", "resume", string(s.g.Key), "--now"))
}

// listWindow adds what waits for the window. Of those, only a change keeps the group from settling.
func (r *reporter) listWindow() {
	if r.postponed && r.Stuck == "" {
		if r.OnlyWindow, r.Outcome, r.resting = r.Outcome == model.ChangeDone, "", false; r.in.Forecast && !r.timed {
			r.Outcome = model.ChangePaused // the forecast opens the window once the work that does not wait is over
		}
		h := r.awaitWindow("go on with its change", r.goOnNow())
		h.Since, h.advice = r.g.Edited, append(h.advice, (*adviser).giveUp)
		r.add(h)
	}
	if r.renewalWaits() {
		h := r.awaitWindow("renew its certificates", say("None is needed: at "+r.spec.Window.Format(r.g.RenewBy())+" it renews them in any case."))
		h.Since = r.g.RenewAt()
		r.add(h)
	}
	if r.choreWaits(model.ChoreUpkeep) {
		h := r.awaitWindow(r.view().Chore, noneNeeded)
		h.Since = r.facts.ChoreSince
		r.add(h)
	}
}
