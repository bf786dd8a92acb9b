package builtin

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// The flavor speaks to the gate in gRPC metadata, which any other etcd ignores.
const (
	// FromEbb marks a call of the flavor's own.
	FromEbb = "ebb-flavor"
	// Order, on a Status call by an administrator, carries Hold or Shed.
	Order = "ebb-order"
	// Hold lets the requests under way finish, and delays new ones until the leader has changed.
	Hold = "hold"
	// Shed lets the requests under way finish, and sends all later ones to other members.
	Shed = "shed"
)

const (
	// holdLimit ends a hold that no change of leader follows.
	holdLimit = 500 * time.Millisecond
	// finishLimit bounds the wait for requests under way.
	finishLimit = 250 * time.Millisecond
)

// errElsewhere has the words on which etcd's client tries a write on its next endpoint: they tell
// it that the write was not begun.
func errElsewhere() error { return status.Error(codes.Unavailable, "there is no connection available") }

// gate stands between clients and the server.
type gate struct {
	server atomic.Pointer[etcdserver.EtcdServer]
	// open ends when the member sheds its clients.
	open     context.Context
	shutDoor context.CancelFunc

	mu       sync.Mutex
	held     chan struct{} // closed when the hold ends; nil without one
	underWay int
	idle     chan struct{} // closed when underWay falls to 0; nil if nobody waits

	reconfiguring sync.Mutex
}

func newGate() *gate {
	g := &gate{}
	g.open, g.shutDoor = context.WithCancel(context.Background())
	return g
}

func (g *gate) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	server := g.server.Load()
	fromEbb := server != nil && len(metadata.ValueFromIncomingContext(ctx, FromEbb)) > 0 && isAdmin(ctx, server)
	switch req.(type) {
	case *pb.MemberAddRequest, *pb.MemberRemoveRequest, *pb.MemberPromoteRequest:
		g.reconfiguring.Lock()
		defer g.reconfiguring.Unlock()
		if fromEbb && server.Cfg.StrictReconfigCheck {
			// etcd's guard waits until peers have been connected for 5 s. The flavor has just read
			// through each voter, which proves more. Everyone else keeps the guard.
			server.Cfg.StrictReconfigCheck = false
			defer func() { server.Cfg.StrictReconfigCheck = true }()
		}
	case *pb.StatusRequest:
		switch orders := metadata.ValueFromIncomingContext(ctx, Order); {
		case fromEbb && slices.Contains(orders, Hold):
			g.hold(server.LeaderChangedNotify())
		case fromEbb && slices.Contains(orders, Shed):
			g.shed()
		}
	default:
		if !fromEbb && gated(info.FullMethod) {
			if err := g.enter(ctx); err != nil {
				return nil, err
			}
			defer g.exit()
		}
	}
	return handle(ctx, req)
}

// gated leaves out locks and elections, which may wait for ever, and maintenance.
func gated(method string) bool {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/etcdserverpb."), "/")
	return service == "KV" || service == "Lease" || service == "Auth" || method == pb.Cluster_MemberList_FullMethodName
}

func isAdmin(ctx context.Context, server *etcdserver.EtcdServer) bool {
	who, err := server.AuthInfoFromCtx(ctx)
	return err == nil && server.AuthStore().IsAdminPermitted(who) == nil
}

// stream ends watches and lease renewals when the member sheds its clients, which resume them elsewhere.
func (g *gate) stream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if info.FullMethod != pb.Watch_Watch_FullMethodName && info.FullMethod != pb.Lease_LeaseKeepAlive_FullMethodName {
		return handle(srv, ss)
	}
	if g.open.Err() == nil {
		ctx, cancel := context.WithCancel(ss.Context())
		defer cancel()
		defer context.AfterFunc(g.open, cancel)()
		if err := handle(srv, &boundStream{ss, ctx}); g.open.Err() == nil {
			return err
		}
	}
	return errElsewhere()
}

type boundStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *boundStream) Context() context.Context { return s.ctx }

func (g *gate) enter(ctx context.Context) error {
	for {
		g.mu.Lock()
		held, shut := g.held, g.open.Err() != nil
		if held == nil && !shut {
			g.underWay++
		}
		g.mu.Unlock()
		switch {
		case shut:
			return errElsewhere()
		case held == nil:
			return nil
		}
		select {
		case <-held:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (g *gate) exit() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.underWay--; g.underWay == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

func (g *gate) hold(leaderChanged <-chan struct{}) {
	g.mu.Lock()
	if g.held == nil {
		g.held = make(chan struct{})
		go func() {
			select {
			case <-leaderChanged:
			case <-time.After(holdLimit):
			}
			g.mu.Lock()
			defer g.mu.Unlock()
			close(g.held)
			g.held = nil
		}()
	}
	g.mu.Unlock()
	g.awaitIdle()
}

func (g *gate) shed() {
	g.shutDoor()
	g.awaitIdle()
}

func (g *gate) awaitIdle() {
	g.mu.Lock()
	if g.underWay == 0 {
		g.mu.Unlock()
		return
	}
	if g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	select {
	case <-idle:
	case <-time.After(finishLimit):
	}
}
