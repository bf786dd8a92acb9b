package plan

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

// Members take new credentials as they take any file, by a sync. This file only says when they change.

// renew issues new certificates once two thirds of their life have passed, in a halted group too.
func (p *pass) renew() {
	if !p.spec.Traits.Access.Issues() || p.g.Size() == 0 && len(p.members) == 0 {
		return
	}
	if p.renewalWaits() {
		p.hold(&hold{wakeAt: p.g.RenewBy()})
		return
	}
	if !p.g.RenewAt().After(p.now) {
		c := &p.editGroup().Credentials
		if c.Issued, c.Round = p.now, c.Round+1; len(p.members) > 0 {
			p.event(model.EventGroup, "", "renewing its certificates")
		}
		p.digest = p.newDigest()
	}
	p.hold(&hold{wakeAt: p.g.RenewAt()})
}

// rotate ends a stage of a rotation, once all have taken it and the flavor has seen that they have.
func (p *pass) rotate() {
	r := p.g.Credentials.Rotation
	if r.What == "" || p.g.Stopped || p.g.Size() == 0 || p.hold(p.awaitStage()) {
		return
	}
	if !p.groupTry(model.OpRotate, model.Latest(r.Since, p.tally.lastMove)).Done() {
		p.groupStep(model.OpRotate, "its members to be seen to "+describeStage(&r), p.tally.lastMove)
		return
	}
	g, stages := p.editGroup(), p.spec.Traits.Access.Stages(r.What)
	g.Step = ""
	p.hold(p.atRest(nil, model.WaitTime, "its next step", noneNeeded).work())
	next := slices.Index(stages, r.Stage) + 1
	if next == len(stages) {
		g.Credentials.Rotation = model.Rotation{}
		p.event(model.EventGroup, "", "has rotated its "+string(r.What))
		return
	}
	if g.Agreed != nil { // an order to restart all at once was not given for the restarts to come
		g.Agreed = new(*g.Agreed)
		g.Agreed.AllAtOnce = false
	}
	g.Begin(stages[next], p.in.Group.Instances, p.now)
	p.event(model.EventGroup, "", "rotating its "+string(r.What)+": stage "+string(stages[next]))
}

// awaitStage holds a rotation while anything runs that has yet to take its stage (18). A member that is
// stopped takes it when it starts. One that is down may come back by itself, so it is waited for.
func (s *snapshot) awaitStage() *hold {
	r := &s.g.Credentials.Rotation
	due := r.Since
	if r.Stage == model.HandOut && !s.in.Forecast {
		due = due.Add(r.Overlap.Std())
	}
	// Such a password is the cluster's and no member's, and a member that has restarted may be waiting for it.
	shared := r.What == model.Password && s.spec.Traits.Access.OnePassword
	switch {
	case shared && r.Stage == model.AcceptBoth && s.anyMember(func(m *member) bool { return m.serving() || m.restarted() }):
		return nil
	case s.anyMember((*member).moving):
		return &hold{working: true}
	case due.After(s.now):
		h := s.atRest(nil, model.WaitTime, "its clients to take the new "+string(r.What)+", for "+r.Overlap.String(),
			offer(model.Ebb("Once they have", "rotate", string(s.g.Key), string(r.What), "--overlap", "0s")))
		h.Since, h.wakeAt = r.Since, due
		return h.work()
	}
	h := s.atRest(nil, model.WaitCall, "", fixCause).work()
	h.Since, h.Deadline = r.Since, s.deadline(model.Latest(due, s.moved))
	for _, m := range s.members {
		if m.serving() && (m.Synced != s.digest || m.RestartRound < s.g.RestartRound) {
			h.Subject, h.For, h.member = m.Name, "its turn to "+describeStage(r), m
			return h.because(m.fact.Detail).advise((*adviser).repairs, fixCause)
		}
	}
	if !s.anyMember((*member).serving) {
		h.For = "a member to serve, so that it can " + describeStage(r)
		return h.advise((*adviser).start)
	}
	for _, other := range s.in.Group.Dependants {
		if in, detail := other.outOfDateAbout(s.g); in != nil && r.Stage == model.HandOut {
			h.For = in.Path() + " to get the new " + string(r.What)
			return h.because(detail)
		}
	}
	return nil
}

func describeStage(r *model.Rotation) string {
	switch r.Stage {
	case model.UseNew:
		return "use the new " + string(r.What)
	case model.DropOld:
		return "refuse the old " + string(r.What)
	default:
		return "accept the new " + string(r.What)
	}
}
