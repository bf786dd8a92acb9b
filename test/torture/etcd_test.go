//go:build real && linux

package torture

import (
	"context"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

type etcd struct {
	r *rig
	// writing is the writer's client, and aimed its endpoints.
	writing *clientv3.Client
	aimed   []string
}

func newEtcd(r *rig) *etcd { return &etcd{r: r} }

func (e *etcd) connect(endpoints []string) (*clientv3.Client, error) {
	login := e.r.login.Load()
	return clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: login.TLS, Username: login.User, Password: login.Password, Logger: zap.NewNop(), DialTimeout: writeTimeout, Context: e.r.Context(),
	})
}

// with lends a new client.
func (e *etcd) with(endpoints []string, use func(*clientv3.Client) error) error {
	client, err := e.connect(endpoints)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (e *etcd) write(ctx context.Context, endpoints []string, key, value string) (err error) {
	if e.writing == nil {
		if e.writing, err = e.connect(endpoints); err != nil {
			return err
		}
	} else if !slices.Equal(endpoints, e.aimed) {
		e.writing.SetEndpoints(endpoints...)
	}
	e.aimed = endpoints
	if _, err = e.writing.Put(ctx, key, value); err != nil {
		e.writing.Close()
		e.writing = nil
	}
	return err
}

func (e *etcd) read(ctx context.Context, endpoints, _ []string) (map[string]string, error) {
	found := map[string]string{}
	return found, e.with(endpoints, func(client *clientv3.Client) error {
		if _, err := client.Put(ctx, "new client", "works"); err != nil {
			return err
		}
		all, err := client.Get(ctx, "", clientv3.WithPrefix())
		for i := 0; err == nil && i < len(all.Kvs); i++ {
			found[string(all.Kvs[i].Key)] = string(all.Kvs[i].Value)
		}
		return err
	})
}

func (e *etcd) members(ctx context.Context, endpoints []string) (members []string, err error) {
	err = e.with(endpoints, func(client *clientv3.Client) error {
		list, err := client.MemberList(ctx)
		for i := 0; err == nil && i < len(list.Members); i++ {
			_, member, _ := strings.Cut(strings.Join(list.Members[i].ClientURLs, ","), "://")
			members = append(members, member)
		}
		return err
	})
	return members, err
}

// byHand repeats what a user does with etcd's own tools until it succeeds.
func (e *etcd) byHand(what string, do func(context.Context, *clientv3.Client) error) {
	e.r.user.Await(what, func() bool {
		e.r.fetchLogin()
		ctx, cancel := context.WithTimeout(e.r.Context(), 3*time.Second)
		defer cancel()
		return e.with(e.r.endpoints(), func(client *clientv3.Client) error { return do(ctx, client) }) == nil
	})
}

func (e *etcd) addMember(voter bool) {
	e.byHand("etcd to add a member", func(ctx context.Context, client *clientv3.Client) error {
		_, err := pb.NewClusterClient(client.ActiveConnection()).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{"http://127.0.0.1:9"}, IsLearner: !voter})
		if err != nil && strings.Contains(err.Error(), "already exist") {
			return nil
		}
		return err
	})
}

// alarm raises or clears the alarm that etcd raises when it is out of space.
func (e *etcd) alarm(action pb.AlarmRequest_AlarmAction) {
	e.byHand("etcd to take an alarm", func(ctx context.Context, client *clientv3.Client) error {
		_, err := pb.NewMaintenanceClient(client.ActiveConnection()).Alarm(ctx, &pb.AlarmRequest{Action: action, Alarm: pb.AlarmType_NOSPACE, MemberID: 1})
		return err
	})
}
