package etcd

import (
	"context"
	"errors"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"example.com/ebb/internal/model"
)

const (
	// probeTimeout bounds all the questions to one member.
	probeTimeout = time.Second
	// changeTimeout bounds a change. A proposal that raft drops is otherwise awaited for 7 s.
	changeTimeout = 3 * time.Second
)

// probe is what one member says of itself.
type probe struct {
	in     *model.Instance
	client *client
	// up says that it answers, and not as a member of another cluster.
	up     bool
	id     uint64
	status *pb.StatusResponse
	// roster is the membership, read after a read that took a quorum. Nil means that it cannot serve.
	roster []*pb.Member
	// open says that authentication is off.
	open    bool
	trouble string
}

func (p *probe) leads() bool { return p.status != nil && p.status.Leader == p.id }

// probe fails only where the fault is the controller's, such as a secret that cannot be read.
func (f *flavor) probe(ctx context.Context, c *model.Cluster, in *model.Instance) (*probe, error) {
	p := &probe{in: in}
	if in.Address == "" || in.Ports[clientPort] == 0 || in.Phase == model.Creating && in.Reached < model.Enrolled {
		p.trouble = "not started"
		return p, nil
	}
	var err error
	if p.client, err = f.client(c, in); err != nil {
		if in.Reached < model.Served { // its certificate may be still to come
			p.trouble = err.Error()
			return p, nil
		}
		return p, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := p.ask(ctx); err != nil {
		p.trouble = plain(err)
	}
	return p, nil
}

func (p *probe) ask(ctx context.Context) error {
	status, err := pb.NewMaintenanceClient(p.client).Status(ctx, &pb.StatusRequest{})
	var wrong *wrongCluster
	switch {
	case errors.As(err, &wrong) || silent(err):
		p.client.hangUp()
		return err
	case err != nil:
		p.up = true
		return err
	case p.in.Member != "" && p.in.Member != hexID(status.Header.MemberId):
		return errors.New("member " + hexID(status.Header.MemberId) + " answers in its place")
	}
	p.up, p.id, p.status = true, status.Header.MemberId, status
	switch {
	case status.IsLearner:
		return errors.New("it is a learner")
	case status.Leader == 0:
		return errors.New("it has no leader")
	}
	if _, err := pb.NewKVClient(p.client).Range(ctx, &pb.RangeRequest{Key: []byte("health"), CountOnly: true}); err != nil {
		return errors.New("it cannot serve a read: " + plain(err))
	}
	if p.open, err = p.client.isOpen(ctx); err != nil {
		return err
	}
	list, err := pb.NewClusterClient(p.client).MemberList(ctx, &pb.MemberListRequest{})
	if err != nil {
		return err
	}
	p.roster = list.Members
	return nil
}

// alarms returns the cluster's alarms, such as NOSPACE.
func (p *probe) alarms() string {
	return strings.Join(strings.Fields(strings.Join(p.status.GetErrors(), ", ")), " ")
}
