package plan

import (
	"cmp"
	"time"

	"example.com/ebb/internal/core/model"
)

// retrySnapshotAfter is the longest that a schedule waits after a failure.
const retrySnapshotAfter = 10 * time.Minute

// takeSnapshot carries out the order for a snapshot, in a paused or halted group too. Its call has a name,
// so nothing waits for it but what asks to.
func (p *pass) takeSnapshot() {
	p.scheduleSnapshot()
	due, try := p.g.Snapshots, p.facts.Tries.Find(model.OpSnapshot, string(model.OpSnapshot))
	if due.Due == "" || try != nil && try.Running {
		return
	}
	if try != nil && try.Began.Before(due.Since) {
		try = nil
	}
	switch {
	case try.Done():
		p.editGroup().Snapshots = model.Snapshots{Since: due.Since, Last: try.Result.Output, LastAt: due.Since}
		p.event(model.EventGroup, "", "snapshot "+try.Result.Output+" is stored and verified")
	case p.spec.Snapshots == nil || p.g.Loading():
		p.failSnapshot("it was called off")
	case try != nil && (try.Result.Outcome != model.Pending || !p.deadline(due.Since).After(p.now)):
		p.failSnapshot(try.Result.Message)
	default:
		p.hold(p.attempt(&hold{}, try, model.Call{Op: model.OpSnapshot, Name: string(model.OpSnapshot)}))
	}
}

func (p *pass) failSnapshot(why string) {
	s := &p.editGroup().Snapshots
	s.Due, s.Failure = "", cmp.Or(why, "no reason was given")
	p.event(model.EventWarning, "", "its snapshot failed: "+s.Failure)
}

// scheduleSnapshot orders the next one. A cluster that has yet to get its data gets none, or an empty
// snapshot would be the newest.
func (p *pass) scheduleSnapshot() {
	policy, last := p.spec.Snapshots, p.g.Snapshots
	if policy == nil || policy.Every == 0 || last.Due != "" || p.in.Forecast ||
		p.g.Good == nil || p.g.Source != nil || p.g.FromBackup || p.g.Stopped || p.g.Size() == 0 || !p.anyMember((*member).serving) {
		return
	}
	next := last.LastAt.Add(policy.Every.Std())
	if last.Failure != "" {
		next = model.Latest(next, last.Since.Add(min(policy.Every.Std(), retrySnapshotAfter)))
	}
	if next.After(p.now) {
		p.hold(&hold{wakeAt: next})
	} else {
		p.orderSnapshot(model.OnSchedule)
	}
}

func (p *pass) orderSnapshot(why model.Occasion) {
	if p.g.Snapshots.Due == "" {
		s := &p.editGroup().Snapshots
		s.Due, s.Since = why, p.now
	}
}

// snapshotTaken holds a removal or an update until there is a snapshot from after the request for it (19).
// Force, a repair and the way back from an update wait for none.
func (g guard) snapshotTaken(t takedown) *hold {
	m := t.member
	switch {
	case !g.canBeSaved(m) || g.g.Forced || m.newcomer():
	case m.removeReason == model.ForDestroy: // even if it is forced, since the first to go ends the cluster
		return g.awaitSnapshot(model.BeforeChange)
	case g.forced(m) || t.free || m.repairing() || g.outdated(m) && g.atGoodRevision():
	case t.how == model.Replace || m.restartReason == model.ForUpdate:
		return g.awaitSnapshot(model.BeforeChange)
	}
	return nil
}

// canBeSaved reports whether the instance is of a cluster that has snapshots, and can still give one.
func (s *snapshot) canBeSaved(m *member) bool {
	return s.spec.Snapshots != nil && !s.g.Loading() && m.Number > s.g.ClearUpTo && s.anyMember((*member).serving)
}

// awaitSnapshot asks for a snapshot unless there is one from after the last request, and halts if that fails.
func (s *snapshot) awaitSnapshot(why model.Occasion) *hold {
	last, since := s.g.Snapshots, s.g.Edited
	if s.g.Agreed != nil {
		since = model.Latest(since, s.g.Agreed.At)
	}
	if s.g.Rollout.InWindow != nil && s.spec.Window != nil && !s.closed { // the request may be days old
		since = model.Latest(since, s.spec.Window.Opening(s.now))
	}
	if !last.LastAt.Before(since) {
		return nil
	}
	h := s.atRest(nil, model.WaitCall, "a snapshot, before a step that cannot be undone", fixCause, (*adviser).giveUp).work()
	if last.Due == "" && last.Failure != "" && !last.Since.Before(since) {
		return h.because(last.Failure).halt("cannot take the snapshot that comes before a step which cannot be undone")
	}
	if h.Since, h.snapshot = s.now, why; last.Due != "" {
		h.Since = last.Since
		h.attempts(s.facts.Tries.Find(model.OpSnapshot, string(model.OpSnapshot)))
	}
	h.Deadline = s.deadline(h.Since).Add(s.spec.Deadline.Std()) // an attempt may begin just before the first has passed
	return h
}
