package etcd

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
)

// problems returns what is wrong with a cluster that has its quorum.
func (s *survey) problems() []model.Problem {
	problems := append(s.alarmProblems(), s.accessProblems()...)
	for _, p := range s.probes {
		if m, url := s.member(p.in), s.f.peerURL(p.in); m != nil && p.in.Phase == model.Serving && !slices.Contains(m.PeerURLs, url) {
			problems = append(problems, model.Problem{
				Reason:   fmt.Sprintf("%s listens for peers at %s, and the cluster looks for it at %s", p.in.Name, url, strings.Join(m.PeerURLs, ",")),
				Remedies: model.Remedies{s.etcdctl("Correct the cluster's record", "member", "update", hexID(m.ID), "--peer-urls="+url)},
			})
		}
	}
	return problems
}

// accessProblems returns why ebb, and so any client like it, cannot get in to members that run.
func (s *survey) accessProblems() (problems []model.Problem) {
	add := func(c cause, summary string, remedies func(affected []*probe) model.Remedies) {
		var names []string
		affected := slices.DeleteFunc(slices.Clone(s.probes), func(p *probe) bool { return !p.has(c) || p.in.Reached < model.Served })
		for _, p := range affected {
			names = append(names, p.in.Name)
		}
		if len(affected) > 0 {
			reason := fmt.Sprintf("%s %s: %s", summary, strings.Join(names, ", "), affected[0].trouble)
			problems = append(problems, model.Problem{Reason: reason, Remedies: remedies(affected)})
		}
	}
	renew := func(affected []*probe) model.Remedies {
		var members []*model.InstanceInfo
		for _, p := range affected {
			members = append(members, p.in)
		}
		return s.f.TLS.Remedies(s.c, affected[0].trouble, members, s.witness != nil)
	}
	add(badCertificate, "new clients cannot connect to", renew)
	add(badClientCertificate, "ebb cannot connect to", func(affected []*probe) model.Remedies {
		if s.f.TLS.Auto {
			return renew(affected)
		}
		return model.Remedies{model.Advice("Put a valid certificate in " + cmp.Or(s.f.TLS.ClientCert, s.f.TLS.Cert) + ", and its key beside it")}
	})
	add(loginRefused, "ebb cannot log in to", func([]*probe) model.Remedies {
		if s.f.Auth == nil {
			return model.Remedies{model.Advice("Add flavor.auth with an administrator's account to the spec, and apply it")}
		}
		if s.f.TLS.Issued() && s.f.Auth.Auto {
			return model.Remedies{model.Ebb("Give it a new password", "rotate", string(s.c.Group), "password")}
		}
		return s.f.Auth.Remedies(s.c, "`etcdctl user passwd`")
	})
	return problems
}

// alarm is one that a member has raised.
type alarm struct {
	kind   string
	member uint64
}

var alarmPattern = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)`)

// alarms reads the witness's status, since asking for the list of alarms is a write.
func (s *survey) alarms() (alarms []alarm) {
	for _, match := range alarmPattern.FindAllStringSubmatch(strings.Join(s.witness.status.Errors, ","), -1) {
		member, _ := strconv.ParseUint(match[1], 10, 64) // some versions name none
		alarms = append(alarms, alarm{kind: match[2], member: member})
	}
	slices.SortFunc(alarms, func(a, b alarm) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.member, b.member)) })
	return alarms
}

func (s *survey) alarmProblems() (problems []model.Problem) {
	disarm := s.etcdctl("Last, clear the alarm", "alarm", "disarm")
	for _, a := range slices.CompactFunc(s.alarms(), func(a, b alarm) bool { return a.kind == b.kind && a.kind == pb.AlarmType_NOSPACE.String() }) {
		problem := model.Problem{Reason: "etcd has raised the alarm " + a.kind, Remedies: model.Remedies{disarm}}
		switch a.kind {
		case pb.AlarmType_NOSPACE.String():
			problem.Reason += ": its database has reached its quota, and it takes no writes"
			problem.Remedies = model.Remedies{
				s.etcdctl("Delete keys or raise ETCD_QUOTA_BACKEND_BYTES if need be, and drop the history of old values", "compact", "--physical", fmt.Sprint(s.witness.revision)),
				model.Advice("Once there is room, ebb frees it and clears the alarm."),
			}
		case pb.AlarmType_CORRUPT.String():
			problem.Reason += ": the members' data differs, and it takes no writes"
			first := model.Advice("Find the member that differs with `etcdctl endpoint hashkv --cluster`, and replace it")
			if i := slices.IndexFunc(s.probes, func(p *probe) bool { return p.in.Member == hexID(a.member) }); i >= 0 {
				first = model.Ebb("Replace the member that the alarm names", "replace", s.probes[i].in.Path())
			}
			problem.Remedies = model.Remedies{first, disarm}
		}
		problems = append(problems, problem)
	}
	return problems
}

// unsettled says why the data is not safe to rely on, or nothing. Every voter holds all of it, so
// a member that is down leaves none short of copies while there is a quorum.
func (s *survey) unsettled() string {
	if slices.ContainsFunc(s.alarms(), func(a alarm) bool { return a.kind == pb.AlarmType_CORRUPT.String() }) {
		return "the cluster has the alarm CORRUPT"
	}
	return ""
}

// etcdctl returns a remedy that runs etcdctl against the members that work. It asks for a password of the user's own.
func (s *survey) etcdctl(label string, args ...string) model.Remedy {
	if s.f.TLS.Issued() || s.c.Access.GeneratesPassword() {
		return model.Ebb(label, append([]string{"connect", string(s.c.Group), "--", "etcdctl"}, args...)...)
	}
	var endpoints []string
	for _, p := range s.probes {
		if s.fault(p) == "" {
			endpoints = append(endpoints, s.f.url(layout.Endpoint(p.in, clientPort)))
		}
	}
	command := []string{"etcdctl", "--endpoints=" + strings.Join(endpoints, ",")}
	if s.f.TLS != nil {
		ca, cert, key := s.f.TLS.ClientFiles(s.c.Spec.Dir, s.witness.in)
		command = append(command, "--cacert="+ca, "--cert="+cert, "--key="+key)
	}
	if s.f.Auth != nil {
		command = append(command, "--user="+s.witness.client.user)
	}
	return model.Remedy{Label: label, Command: append(command, args...)}
}
