package plan

import (
	"cmp"
	"slices"
	"time"

	"example.com/ebb/internal/core/facts"
	"example.com/ebb/internal/core/model"
)

// snapshot is what the stages read. Its classification is fixed before any step is proposed. Its
// records and its tally follow the steps that the pass has taken, so a recorded intent counts as done.
type snapshot struct {
	in    Input
	now   time.Time
	g     *model.Group
	spec  *model.GroupSpec
	facts *facts.Group
	// members has an entry for each instance, oldest first.
	members []*member
	tally   tally
	// unobservable says that records are all there is, and hasView that a flavor or hook reports on
	// the group as a whole.
	unobservable, hasView, large bool
	// hinted holds those that their provider has told of since they were last observed.
	hinted []*member
	// needsPeers says that instances which are made together must know each other when they start.
	needsPeers bool
	digest     string
	// lent holds the addresses of the machines that another inventory has taken into maintenance.
	lent map[string]bool
	// closed says that the group has a window, which is not open.
	closed bool

	// lacking counts the instances that the group lacked when the pass began, and behindCanary those
	// that a canary keeps back.
	lacking, behindCanary int
	// shrinking says that an instance in service is to go without a replacement.
	shrinking bool
	// braked says that so many instances are lost that repair has stopped.
	braked bool
	// crowded says that more instances are on hosts that restart than the group can spare at once.
	crowded bool
	// postponed says that a change has steps left, which wait for the window. growthPostponed counts
	// the instances that it is yet to add.
	postponed       bool
	growthPostponed int
	// nextRepair is when an observation could make the next repair due.
	nextRepair time.Time
	// moved is when the group last made progress, in this pass or an earlier one.
	moved time.Time
}

// member is an instance as one pass sees it.
type member struct {
	*model.Instance
	fact *facts.Instance
	// stored is the record as it was before this pass, and nil for a new instance.
	stored *model.Instance
	// host is the instance that it runs on, and hosts the group of that.
	host  *model.Instance
	hosts *Group
	// maintained says that a host beneath it is in maintenance.
	maintained bool

	removeReason, restartReason model.Reason
	// called says that this pass has asked for a call on it. Its record must then stay as that call
	// needs it.
	called bool
}

func newSnapshot(in Input) *snapshot {
	g := in.Group
	s := &snapshot{in: in, now: in.Now, g: g.Group, spec: g.Group.Spec, facts: g.Facts, moved: g.Facts.Moved}
	s.hasView, s.unobservable, s.needsPeers = s.spec.HasView(), g.Group.Unobservable(), s.spec.NeedsPeers()
	s.large, s.closed = g.Large() && !s.unobservable, s.spec.Window.Closed(in.Now)
	s.digest, s.lent = s.newDigest(), g.sharedMachines((*model.Instance).HoldsMachine)
	all, hosts := make([]member, len(g.Instances)), hostIndex{}
	var unseen *facts.Instance
	s.members = make([]*member, len(all))
	for i, instance := range g.Instances {
		m := &all[i]
		*m, s.members[i] = member{Instance: instance, stored: instance, fact: g.Facts.Lookup(instance.ID)}, m
		if m.fact == nil && unseen == nil {
			unseen = &facts.Instance{}
		}
		if m.fact = cmp.Or(m.fact, unseen); g.Facts.Hinted(instance.ID) && instance.MayExist() {
			s.hinted = append(s.hinted, m)
		}
		if instance.Host != "" {
			m.host, m.hosts = hosts.find(g, instance)
			m.fact, m.maintained = m.factGivenHost(), m.maintainedHost() != nil
		}
	}
	return s
}

func (s *snapshot) newDigest() string {
	if !s.spec.HasFiles() && !s.spec.HasLinkHooks() && s.g.Credentials.Round == 0 {
		return ""
	}
	scene := s.in.Group.records()
	scene.Group = s.g
	return scene.Digest()
}

func (s *snapshot) anyMember(such func(*member) bool) bool {
	return slices.ContainsFunc(s.members, such)
}

func (s *snapshot) health(m *member) facts.Health {
	switch {
	case s.unobservable:
		return facts.Healthy
	case m.fact.At.IsZero():
		return facts.Unknown
	}
	return m.fact.Health
}

// view returns the cluster's own report, or a good one for a group that has none.
func (s *snapshot) view() *model.ClusterView {
	if !s.hasView {
		return &model.ClusterView{Available: true, Settled: true}
	}
	return &s.facts.View
}

// lacks returns how many instances the group still lacks.
func (s *snapshot) lacks() int { return s.lacking - (len(s.members) - len(s.in.Group.Instances)) }

// endsCluster reports whether the group is to have no instances, and its cluster ends with it.
func (s *snapshot) endsCluster() bool { return s.g.Size() == 0 && s.noneStays() }

// noneStays reports whether no other group keeps the cluster going.
func (s *snapshot) noneStays() bool {
	lead := s.in.Group.need(s.spec.Cluster)
	return lead == nil || lead.Group.Size() == 0
}

// forced reports whether force covers the instance: its own, its group's, or that of its host.
func (s *snapshot) forced(m *member) bool {
	return m.Forced || s.g.Forced || m.host != nil && m.host.Forced && m.host.Phase == model.Draining
}

// skipsBudget reports whether the instance may go without the budget or the cluster being asked.
func (s *snapshot) skipsBudget(m *member) bool { return m.newcomer() || s.forced(m) }

// rolling reports whether instances are being restarted or replaced for a new revision.
func (s *snapshot) rolling() bool {
	return len(s.g.Older) > 0 && s.anyMember(func(m *member) bool { return s.outdated(m) && m.Phase != model.Removed })
}

func (s *snapshot) outdated(m *member) bool { return m.Revision != s.spec.Revision }

// atGoodRevision reports whether the group is to have the revision at which it last settled.
func (s *snapshot) atGoodRevision() bool {
	return s.g.Good != nil && s.g.Good.Revision == s.spec.Revision
}

// replaces reports whether an outdated instance is updated by replacing it. An update in place that
// has not ended is rolled back in place.
func (s *snapshot) replaces(m *member) bool {
	midway := m.Phase == model.Restarting && m.Reason == model.ForUpdate && s.atGoodRevision()
	return s.spec.Strategy() == model.Replace && !midway || !s.g.SpecOf(m.Instance).SameSite(s.spec)
}

func (s *snapshot) mustBeReplaced(m *member) bool { return s.outdated(m) && s.replaces(m) }

func (s *snapshot) traitsOf(m *member) *model.Traits { return &s.g.SiteOf(m.Instance).Traits }

// goingOrAbout returns the instances that are going or about to go, for a flavor to plan around.
func (s *snapshot) goingOrAbout() (leavers []*model.Instance) {
	if !s.spec.Flavored() {
		return nil
	}
	for _, m := range s.members {
		if m.removeReason != "" || m.Phase == model.Leaving || m.Phase == model.Stopping {
			leavers = append(leavers, m.Instance)
		}
	}
	return leavers
}

// try returns the attempt at the instance's present step, and busy the call that is under way on it.
func (m *member) try() *facts.Try { return m.fact.Tries.Since(m.Step, m.StepAt) }

func (m *member) busy() *facts.Try { return m.fact.Tries.Busy() }

// before reports whether the instance has yet to come to a step of its route, and past whether it has left that behind.
func (m *member) before(op model.Op) bool { return m.Route().Index(m.Step) < m.Route().Index(op) }

func (m *member) past(op model.Op) bool { return m.Route().Index(m.Step) > m.Route().Index(op) }

func (m *member) alive() bool { return m.Phase.Life() == model.Alive }

func (m *member) serving() bool { return m.Phase == model.Serving }

// newcomer reports whether the instance has never served.
func (m *member) newcomer() bool { return m.Reached < model.Served }

// inCluster reports whether the instance has served, and has not passed the point of no return.
func (m *member) inCluster() bool { return !m.newcomer() && m.alive() }

// draining reports whether the instance is in a drain that is not being taken back.
func (m *member) draining() bool { return m.Phase == model.Draining && m.Mode != model.Undo }

// asksToGo reports whether a person has named the instance for removal.
func (m *member) asksToGo() bool { return m.Asked == model.ForReplace || m.Asked == model.ForShrink }

func (m *member) stopped() bool { return m.Phase == model.Stopped }

// leavesByStopping goes by the instance's own revision, so that no edit can have it pass both places of its leave.
func (m *member) leavesByStopping(g *model.Group) bool {
	return g.SpecOf(m.Instance).Traits.LeavesByStopping
}

// mayVote reports whether the cluster may take the instance for a member: it has come to its join, and not passed its leave.
func (m *member) mayVote(g *model.Group) bool {
	return m.Reached >= model.Joined && (m.alive() || m.Phase == model.Leaving || m.Phase == model.Stopping && m.leavesByStopping(g))
}

// unchanged reports whether the instance is to stay as it is.
func (m *member) unchanged() bool { return m.removeReason == "" && m.restartReason == "" }

// free reports whether taking the instance out costs nothing.
func (m *member) free() bool { return !m.serving() && m.Phase != model.Draining || m.fact.Failing }

// wasFree reports whether it cost nothing when it was chosen.
func (m *member) wasFree() bool {
	return m.Mode == model.Failing || m.Mode == model.Down || m.Mode == model.Start || m.Mode == model.Again
}

// wasDown reports whether the instance did not run when its restart began.
func (m *member) wasDown() bool {
	return m.Mode == model.Down || m.Mode == model.Start || m.Mode == model.Together && m.fact.Dead
}

// restarted reports whether a restart has passed its stop, and taken on its revision.
func (m *member) restarted() bool {
	return m.Phase == model.Restarting && m.Mode != model.Undo && m.past(model.GateRevised)
}

// moving reports whether the instance has a step under way that has a deadline of its own.
func (m *member) moving() bool {
	switch m.Phase {
	case model.Serving:
		return m.Proving && m.unchanged()
	case model.Stopped, model.Cleaning, model.Removed:
		return false
	default:
		return true
	}
}
