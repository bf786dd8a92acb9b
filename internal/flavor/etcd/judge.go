package etcd

import (
	"fmt"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

// standing says how a member stands, and whose fault that is.
func (s *survey) standing(p *probe) model.MemberView {
	detail := s.fault(p)
	v := model.MemberView{Up: p.up, Healthy: detail == "", Leader: p.leads() && p.id == s.leader(), Version: p.status.GetVersion(), Detail: detail}
	switch {
	case v.Healthy || s.expelled(p):
	case p.lockedOut() || p.has(slow) || p.has(unanswered) && !s.othersAnswer() || p == s.alone && s.origin == unproven:
		v.Unknown = true
	case p.has(leaderless):
		// It is cut off by itself only if the others have a quorum without it.
		voters, working := s.votes(func(*model.InstanceInfo) bool { return false })
		v.Dependent = working <= voters/2
	}
	return v
}

// othersAnswer reports whether a member that gives no answer is to blame for that itself: another
// one answered promptly, and either serves or misses its leader.
func (s *survey) othersAnswer() bool {
	return slices.ContainsFunc(s.probes, func(p *probe) bool { return p.prompt && (p.roster != nil || p.has(leaderless)) })
}

// expelled reports whether the cluster has removed an instance that had joined it.
func (s *survey) expelled(p *probe) bool {
	return s.witness != nil && s.member(p.in) == nil && p.in.Member != ""
}

// fault says why the instance is not a working voter, or nothing.
func (s *survey) fault(p *probe) string {
	switch m := s.member(p.in); {
	case s.expelled(p):
		return "it is not a member of the cluster"
	case p.trouble != "":
		return p.trouble
	case p == s.alone && s.origin == refounded:
		return "it runs a cluster of its own, so it has lost its data"
	case p == s.alone && s.origin == unproven:
		return "it lists no other member, and its peer port does not say whether they were removed"
	case m == nil || m.IsLearner:
		return "it is not a voter yet"
	}
	return ""
}

// outage says why the cluster cannot change its membership, or nothing.
func (s *survey) outage() string {
	reason, _ := s.diagnose()
	return reason
}

// diagnose returns the cause of an outage, and what to do about it. Quorum is said to be lost only
// if too many voters are known to be down.
func (s *survey) diagnose() (string, model.Remedies) {
	if s.witness != nil {
		return "", nil
	}
	var faults []string
	var voters, down int
	for _, p := range s.probes {
		if p.in.Member == "" {
			continue
		}
		faults = append(faults, p.in.Name+": "+s.fault(p))
		if m := s.entry(p.in); m == nil && s.roster() != nil || m.GetIsLearner() {
			continue
		}
		voters++
		if v := s.standing(p); !v.Unknown && !v.Dependent {
			down++
		}
	}
	for _, stray := range s.strays {
		if stray.Voter {
			if voters++; !stray.answers {
				down++
				faults = append(faults, "member "+stray.ID+": "+stray.Detail)
			}
		}
	}
	details := " (" + strings.Join(faults, "; ") + ")"
	if voters-down <= voters/2 {
		return fmt.Sprintf("quorum is lost: %d of %d voters are down%s", down, voters, details), nil
	}
	if problems := s.accessProblems(); len(problems) > 0 {
		return problems[0].Reason, problems[0].Remedies
	}
	switch {
	case s.alone != nil:
		return "the membership is in doubt" + details, model.Remedies{
			model.Advice("Let the controller reach the peer port of " + s.alone.in.Name),
			model.Ebb("If the others were removed by hand, correct the records", "adopt"),
		}
	case s.anyHas(slow) || s.anyHas(unanswered):
		return "answers are slow, so it is not known whether the cluster works" + details, model.Remedies{
			model.Advice("Check the load, the disks and the network of the members and of the controller"),
		}
	}
	return "the cluster has no leader, though enough members answer" + details, model.Remedies{
		model.Advice("If this lasts, check that the members can reach each other's peer ports"),
	}
}

func (s *survey) anyHas(c cause) bool {
	return slices.ContainsFunc(s.probes, func(p *probe) bool { return p.has(c) })
}

// votes counts the voters that would remain without those that go, and how many of them work.
func (s *survey) votes(goes func(*model.InstanceInfo) bool) (voters, working int) {
	if s.witness == nil {
		return 0, 0
	}
	for _, m := range s.witness.roster {
		p := s.probeOf(m)
		if m.IsLearner || p != nil && goes(p.in) {
			continue
		}
		voters++
		if stray := s.stray(hexID(m.ID)); p != nil && s.fault(p) == "" || stray != nil && stray.Working {
			working++
		}
	}
	return voters, working
}
