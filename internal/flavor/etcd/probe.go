package etcd

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit"
	"example.com/ebb/internal/flavor/kit/access"
)

const (
	// probeTimeout bounds all the questions to one member. With strayTimeout it fits in the 5 s that
	// an observation has at least.
	probeTimeout = 3500 * time.Millisecond
	// recheckTime is the end of probeTimeout, kept for asking why a read got no answer.
	recheckTime = 500 * time.Millisecond
	// promptTime is how soon a member answers if neither it nor the controller is overloaded.
	promptTime = time.Second
	// changeTimeout bounds a change. A proposal that raft drops is otherwise awaited for 7 s.
	changeTimeout = 3 * time.Second
)

// cause is why a member did not serve a probe.
type cause int

const (
	// failed is any fault of the member's own, such as a refused connection.
	failed cause = iota
	// replaced means that another member or cluster answers at its address.
	replaced
	// unanswered means that nothing came back in time, and slow that something did.
	unanswered
	slow
	leaderless
	loginRefused
	// badCertificate means that ebb rejects the member's certificate, and badClientCertificate the reverse.
	badCertificate
	badClientCertificate
)

// probe is what one member says of itself.
type probe struct {
	in     *model.InstanceInfo
	client *client
	// up says that it answers, and not as a member of another cluster. prompt says that its first
	// answer came within promptTime.
	up, prompt bool
	id         uint64
	status     *pb.StatusResponse
	// roster is the membership, read after a read that took a quorum. Nil means that it cannot serve.
	roster []*pb.Member
	// lastRoster is the membership as a member without a leader last knew it.
	lastRoster []*pb.Member
	// revision is that of its data.
	revision int64
	// compacted says that it has no older revision. That is asked only under an alarm.
	compacted bool
	// open says that authentication is off.
	open bool
	// trouble says why it cannot serve, and cause means nothing without it.
	trouble string
	cause   cause
}

func (p *probe) leads() bool { return p.status != nil && p.status.Leader == p.id }

func (p *probe) has(c cause) bool { return p.trouble != "" && p.cause == c }

// lockedOut reports whether the member runs, and ebb has no way in.
func (p *probe) lockedOut() bool {
	return p.has(loginRefused) || p.has(badCertificate) || p.has(badClientCertificate)
}

func (p *probe) fail(c cause, trouble string) { p.cause, p.trouble = c, trouble }

// probe fails only where the fault is the controller's, such as a secret that cannot be read.
func (f *flavor) probe(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) (*probe, error) {
	return f.probeWith(ctx, c, in, f.client)
}

func (f *flavor) probeWith(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, connect connector) (*probe, error) {
	p := &probe{in: in}
	if !kit.HasEndpoint(in, clientPort) || in.Phase == model.Creating && in.Reached < model.Enrolled {
		p.trouble = kit.NotStarted
		return p, nil
	}
	var err error
	if p.client, err = connect(c, in); err != nil {
		if in.Reached < model.Served { // its certificate may be still to come
			p.trouble = err.Error()
			return p, nil
		}
		return p, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	early, cancelEarly := context.WithTimeout(ctx, probeTimeout-recheckTime)
	defer cancelEarly()
	if p.askStatus(early); p.trouble == "" {
		p.askQuorum(early)
	}
	if p.has(slow) {
		// A call also waits in vain if the leader is lost meanwhile.
		if status, err := pb.NewMaintenanceClient(p.client).Status(ctx, &pb.StatusRequest{}); is(err, rpctypes.ErrNoLeader) || err == nil && status.Leader == 0 {
			p.fail(leaderless, "it has no leader")
		}
	}
	if p.has(leaderless) {
		if list, err := pb.NewClusterClient(p.client).MemberList(ctx, &pb.MemberListRequest{}); err == nil {
			p.lastRoster = list.Members
		}
	}
	if !p.up && f.TLS != nil && !p.has(badCertificate) && p.trouble != refusedConnection {
		// A server may drop a client whose certificate it rejects before the reason has been read.
		if reason := f.TLS.ClientExpired(c, in); reason != "" {
			p.up = true
			p.fail(badClientCertificate, reason)
		}
	}
	return p, nil
}

// askStatus asks the member who it is.
func (p *probe) askStatus(ctx context.Context) {
	session, began := p.client.session, time.Now()
	hung := session.hungLately(p.in.ID)
	if hung { // so that a frozen member does not hold up every survey
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, promptTime)
		defer cancel()
	}
	status, err := pb.NewMaintenanceClient(p.client).Status(ctx, &pb.StatusRequest{})
	switch {
	case err != nil:
		p.explain(err, "")
	case p.in.Member != "" && p.in.Member != hexID(status.Header.MemberId):
		p.fail(replaced, "member "+hexID(status.Header.MemberId)+" answers in its place")
	default:
		p.up, p.id, p.status, p.revision = true, status.Header.MemberId, status, status.Header.Revision
	}
	p.prompt = p.up && time.Since(began) < promptTime
	if hung != p.has(unanswered) {
		session.setHung(p.in.ID, !hung)
	}
	switch {
	case p.status == nil && (!p.up || silent(err)):
		p.client.hangUp()
	case p.status == nil:
	case status.IsLearner:
		p.fail(failed, "it is a learner")
	case status.Leader == 0:
		p.fail(leaderless, "it has no leader")
	}
}

// askQuorum has the member serve a read that needs a quorum, and then list the members.
func (p *probe) askQuorum(ctx context.Context) {
	request := &pb.RangeRequest{Key: []byte("health"), CountOnly: true}
	read, err := pb.NewKVClient(p.client).Range(ctx, request)
	if is(err, rpctypes.ErrLeaderChanged) {
		read, err = pb.NewKVClient(p.client).Range(ctx, request)
	}
	if err != nil && !is(err, rpctypes.ErrCorrupt) { // the alarm is reported by itself
		p.explain(err, "it cannot serve a read: ")
		return
	}
	p.revision = max(p.revision, read.GetHeader().GetRevision())
	if request.Revision = p.revision - 1; len(p.status.Errors) > 0 {
		_, err := pb.NewKVClient(p.client).Range(ctx, request)
		p.compacted = is(err, rpctypes.ErrCompacted)
	}
	if p.open, err = p.client.isOpen(ctx); err != nil {
		p.explain(err, "")
		return
	}
	list, err := pb.NewClusterClient(p.client).MemberList(ctx, &pb.MemberListRequest{})
	if err != nil {
		p.explain(err, "it cannot list the members: ")
		return
	}
	p.roster = list.Members
}

// explain finds the cause of a failed call.
func (p *probe) explain(err error, prefix string) {
	var wrong *wrongCluster
	var login *loginError
	answered := p.up || errors.As(err, &login)
	switch theirs, ours := access.Rejections(err.Error()); {
	case errors.As(err, &wrong):
		p.fail(replaced, err.Error())
		return
	case theirs != "":
		p.fail(badCertificate, theirs)
	case ours != "":
		p.fail(badClientCertificate, ours)
	case is(err, rpctypes.ErrNoLeader, rpctypes.ErrLeaderChanged, rpctypes.ErrTimeoutDueToLeaderFail):
		p.fail(leaderless, "it has no leader")
	case is(err, rpctypes.ErrAuthFailed):
		p.fail(loginRefused, "etcd refuses the password of "+p.client.user)
	case wantsLogin(err) && p.client.user == "":
		p.fail(loginRefused, "authentication is on, and the spec has no auth")
	case wantsLogin(err):
		p.fail(loginRefused, "etcd refuses "+p.client.user+": "+plain(err))
	case late(err) && answered:
		p.fail(slow, "its answers are slow")
	case late(err):
		p.fail(unanswered, "no answer in time")
		return
	case silent(err):
		p.fail(failed, plain(err))
		return
	default:
		p.fail(failed, prefix+plain(err))
	}
	p.up = true
}
