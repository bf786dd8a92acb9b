package plan

import (
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// hold is a stage's answer that a step is not done, or may not be taken. A nil hold lets it pass.
type hold struct {
	// Wait has no Kind where there is nothing to tell, as when it is a matter of turn. Its remedies
	// come from advice, and only if it is shown.
	model.Wait
	member *member
	// serving says that the member served when it was held. Such a wait ends when it is taken out of service.
	serving bool
	advice  []advice
	// working says that work is left, even if no instance is moving. fatal halts the group at once.
	working, fatal bool
	// observeBy asks for an observation of the group that begins no sooner, observeOwnBy for one that
	// covers the member at least, viewBy for one of the cluster's view at least, and wakeAt for another pass.
	observeBy, observeOwnBy, viewBy, wakeAt time.Time

	// call is to be made now, cancel is no longer wanted, and yield asks for another controller to lead.
	call   *model.Call
	cancel *facts.Try
	yield  bool
	// snapshot asks for one.
	snapshot model.Occasion
	detour   detour
	// onlyStale says that all else is permitted, and only a new observation is missing.
	onlyStale bool
}

// detour is what an instance does in place of its next step.
type detour int

const (
	// skipStep records that the step was passed over, which leaves the departure unproven.
	skipStep detour = iota + 1
	// drainAgain repeats the drain. drainAsUp and drainAsDown do so in another mode.
	drainAgain
	drainAsUp
	drainAsDown
	undo
	stayStopped
	// giveUpHost marks a dead host as one that never returns. The instance goes on waiting.
	giveUpHost
)

func (h *hold) because(detail string) *hold {
	h.Detail = detail
	return h
}

func (h *hold) advise(advice ...advice) *hold {
	h.advice = advice
	return h
}

func (h *hold) observe(t time.Time) *hold {
	h.observeBy = earliest(h.observeBy, model.Latest(t, time.Unix(0, 0)))
	return h
}

func (h *hold) observeOwn(t time.Time) *hold {
	h.observeOwnBy = earliest(h.observeOwnBy, model.Latest(t, time.Unix(0, 0)))
	return h
}

func (h *hold) observeView(t time.Time) *hold {
	h.viewBy = earliest(h.viewBy, model.Latest(t, time.Unix(0, 0)))
	return h
}

// observeAs adds the observations of the group that another hold asks for.
func (h *hold) observeAs(other *hold) *hold {
	h.observeBy, h.viewBy = earliest(h.observeBy, other.observeBy), earliest(h.viewBy, other.viewBy)
	return h
}

func (h *hold) work() *hold {
	h.working = true
	return h
}

// extend moves the deadline, if there is one.
func (h *hold) extend(d time.Duration) *hold {
	if !h.Deadline.IsZero() {
		h.Deadline = h.Deadline.Add(d)
	}
	return h
}

// halt makes the hold a failure. what follows the subject's name.
func (h *hold) halt(what string) *hold {
	h.For, h.Deadline, h.fatal = what, time.Time{}, true
	return h
}

// deadline returns when a step that began at t is overdue. A takeover or an answer restarts its clock.
func (s *snapshot) deadline(t time.Time) time.Time { return s.clockStart(t).Add(s.spec.Deadline.Std()) }

func (s *snapshot) clockStart(t time.Time) time.Time {
	return model.Latest(t, s.in.Started, s.g.Edited)
}

// afterOthers is the deadline of a wait for other instances to come into service, which have their own.
func (s *snapshot) afterOthers(t time.Time) time.Time {
	return s.deadline(t).Add(s.spec.StartDeadline.Std() * time.Duration(min(1, s.tally.coming+s.tally.restarting)))
}

// atStep is the wait of a step under way. Only a group that has halted already gives it no deadline,
// and an afterStart hook that follows a crash, which is not part of a change.
func (s *snapshot) atStep(m *member, kind model.WaitKind, what string) *hold {
	h := &hold{Wait: model.Wait{Kind: kind, Subject: m.Name, For: what, Since: m.StepAt}, member: m}
	if s.g.Halt == nil && !m.serving() {
		h.Deadline = s.clockStart(m.StepAt).Add(s.spec.DeadlineOf(m.Step).Std())
	}
	if m.Step == model.OpDrain {
		h.Since = m.Since
	}
	return h
}

// atRest is a wait that has no deadline. Without an instance, it is the group's.
func (s *snapshot) atRest(m *member, kind model.WaitKind, what string, advice ...advice) *hold {
	h := &hold{Wait: model.Wait{Kind: kind, Subject: string(s.g.Key), For: what, Since: model.Latest(s.g.Edited, s.facts.Moved)}, member: m, advice: advice}
	if m != nil {
		h.Subject = m.Name
	}
	return h
}

// blocked is the wait of work that cannot begin. While other steps are under way, theirs is the
// deadline. A repair that cannot begin has none: the group rests as degraded.
func (s *snapshot) blocked(m *member, kind model.WaitKind, what string, advice ...advice) *hold {
	h := s.atRest(m, kind, what, advice...)
	if needs := s.awaitNeeds(); needs != nil && s.lacks() > 0 {
		h.On = needs.On // its replacements cannot come yet, which is not this group's fault
	} else if s.moreThanRepair(m) && !s.anyMember((*member).moving) {
		if h.Since = model.Latest(h.Since, s.moved); s.in.Group.Status.Idle() {
			h.Since = s.now // the work is new, as when a host asks its guests to go
		}
		h.Deadline = earliest(s.deadline(h.Since), s.windowDeadline(h.Since))
	}
	return h
}

// moreThanRepair reports whether work on an instance, or the group's growth, has been asked for.
func (s *snapshot) moreThanRepair(m *member) bool {
	switch {
	case m == nil && s.postponed:
		return s.anyMember(func(m *member) bool { return m.removeReason != "" && m.removeReason != model.ForRepair })
	case m == nil:
		return len(s.g.Changes) > 0 || s.g.Good != s.spec
	}
	// A repair that cannot begin also holds up whatever is next in line, and a host that waits for its guest to stop.
	return m.removeReason != model.ForRepair || s.anyMember(func(m *member) bool {
		return m.removeReason != "" && (m.removeReason != model.ForRepair || m.hostRestarts() && m.host.Step == model.GateEvicted)
	})
}

// waitOn is a wait for another group. It has no deadline, because that group's steps have theirs.
func (s *snapshot) waitOn(m *member, other *Group, what string) *hold {
	h := s.atRest(m, model.WaitGroup, what, seeWhy(other.Group.Key))
	h.On = other.Group.Key
	return h
}

// awaitCluster is the wait of work that needs the cluster to be available.
func (s *snapshot) awaitCluster(m *member) *hold {
	return s.blocked(m, model.WaitCluster, "the cluster to be available", (*adviser).outage).because(s.view().Reason)
}

// attempt adds a call to a hold, if none is under way and the last one's backoff has passed. An answer
// from a person ends the backoff.
func (s *snapshot) attempt(h *hold, last *facts.Try, call model.Call) *hold {
	switch {
	case last != nil && last.Running:
	case last == nil || !last.Due().After(s.now) || last.Ended.Before(s.g.Edited):
		h.call = &call
	default:
		h.wakeAt = last.Due()
	}
	return h
}

// attempts adds how the attempts at a call have gone.
func (h *hold) attempts(try *facts.Try) *hold {
	if try != nil {
		h.Attempts, h.Detail = try.Count, try.Result.Message
	}
	return h
}
