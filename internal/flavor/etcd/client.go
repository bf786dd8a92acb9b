package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"example.com/ebb/internal/adapter/layout"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/etcd/builtin"
)

const (
	rootUser          = "root"
	refusedConnection = "connection refused"
)

// client talks to one member. It uses plain gRPC: etcd's own client retries, balances and logs,
// and each of these would hide which member said what.
type client struct {
	*grpc.ClientConn
	session *session
	// cluster is the ID that every answer must carry, or empty before the founding.
	cluster string
	user    string
	// passwords has the newest first. There are two while one is being changed.
	passwords []string
	owner     tokenOwner
}

// wrongCluster is the error of an answer from another cluster.
type wrongCluster struct{ got, want string }

func (e *wrongCluster) Error() string {
	return fmt.Sprintf("it belongs to cluster %s, not to %s", e.got, e.want)
}

// connector returns a client of an instance.
type connector func(*model.Cluster, *model.InstanceInfo) (*client, error)

// client uses the pool's connection.
func (f *flavor) client(c *model.Cluster, in *model.InstanceInfo) (*client, error) {
	return f.clientOver(f.session(c.Group), c, in)
}

// newConnections connects as a new client does, since a pooled connection never checks a
// certificate again. The second result closes what the first has opened.
func (f *flavor) newConnections() (connector, func()) {
	if f.TLS == nil {
		return f.client, func() {}
	}
	own := newSession()
	return func(c *model.Cluster, in *model.InstanceInfo) (*client, error) { return f.clientOver(own, c, in) }, own.closeAll
}

// clientOver takes its connection from conns, and its token from the group's session.
func (f *flavor) clientOver(conns *session, c *model.Cluster, in *model.InstanceInfo) (cl *client, err error) {
	cl = &client{session: f.session(c.Group), cluster: c.ID}
	if f.Auth != nil {
		cl.user = cmp.Or(f.Auth.User, rootUser)
		held, err := f.Auth.Passwords(c)
		if err != nil {
			return nil, err
		}
		cl.passwords = held.Accepted
		cl.owner = tokenOwner{cmp.Or(c.ID, in.ID), cl.passwords[0], cl.passwords[len(cl.passwords)-1]}
		cl.session.keepTokensOf(cl.owner.cluster)
	}
	cl.ClientConn, err = conns.conn(in.ID, layout.Endpoint(in, clientPort), func() (*grpc.ClientConn, error) { return f.dial(c, in) })
	return cl, err
}

func (f *flavor) dial(c *model.Cluster, in *model.InstanceInfo) (conn *grpc.ClientConn, err error) {
	var config *tls.Config
	if f.TLS != nil {
		if config, err = f.TLS.Config(c, in); err != nil {
			return nil, err
		}
	}
	return dialMember(c, in, config)
}

func dialMember(c *model.Cluster, in *model.InstanceInfo, config *tls.Config) (*grpc.ClientConn, error) {
	return dial(layout.Endpoint(in, clientPort), config, func(ctx context.Context) (net.Conn, error) {
		return c.Dial(ctx, in, in.Ports[clientPort])
	})
}

func target(endpoint string) string { return "passthrough:///" + endpoint }

func dial(endpoint string, config *tls.Config, connect func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	creds := insecure.NewCredentials()
	if config != nil {
		creds = credentials.NewTLS(config)
	}
	return grpc.NewClient(target(endpoint), grpc.WithTransportCredentials(creds),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return connect(ctx) }))
}

// hangUp drops the connection, so that the next call dials at once and nothing redials meanwhile.
func (cl *client) hangUp() {
	cl.session.closeIf(func(_ string, conn *grpc.ClientConn) bool { return conn == cl.ClientConn })
}

// Invoke makes a call, logs in if the member asks for that, and checks whose answer it is.
func (cl *client) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	ctx = metadata.AppendToOutgoingContext(ctx, builtin.FromEbb, "1")
	token := cl.session.tokenOf(cl.owner)
	err := cl.ClientConn.Invoke(withToken(ctx, token), method, args, reply, opts...)
	if cl.user != "" && wantsLogin(err) {
		if token, err = cl.logIn(ctx, token); err != nil {
			return &loginError{err}
		}
		err = cl.ClientConn.Invoke(withToken(ctx, token), method, args, reply, opts...)
	}
	if err != nil {
		return err
	}
	return cl.checkCluster(reply)
}

func (cl *client) checkCluster(reply any) error {
	answer, ok := reply.(interface{ GetHeader() *pb.ResponseHeader })
	if !ok || cl.cluster == "" {
		return nil
	}
	// MoveLeader's answer has no header before 3.6.
	if id := answer.GetHeader().GetClusterId(); id != 0 && hexID(id) != cl.cluster {
		return &wrongCluster{got: hexID(id), want: cl.cluster}
	}
	return nil
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
}

// is reports whether err is one of etcd's named errors.
func is(err error, kinds ...error) bool {
	err = beneathLogin(err)
	for _, kind := range kinds {
		if err != nil && errors.Is(rpctypes.Error(err), kind) {
			return true
		}
	}
	return false
}

// silent reports whether err says that the member gave no answer at all.
func silent(err error) bool {
	var login *loginError
	if errors.As(err, &login) || strings.HasPrefix(status.Convert(err).Message(), "etcdserver: ") {
		return false
	}
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// late reports whether err says that an answer did not come in time.
func late(err error) bool {
	err = beneathLogin(err)
	return status.Code(err) == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) ||
		is(err, rpctypes.ErrTimeout, rpctypes.ErrTimeoutDueToConnectionLost, rpctypes.ErrTimeoutWaitAppliedIndex, rpctypes.ErrTooManyRequests)
}

// plain words an error without gRPC's wrapping.
func plain(err error) string {
	text := status.Convert(err).Message()
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		return "no answer in time"
	case strings.Contains(text, refusedConnection):
		return refusedConnection
	}
	return strings.TrimPrefix(text, "etcdserver: ")
}
