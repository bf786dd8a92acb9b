package builtin

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A member that has been removed answers calls for a moment longer, but etcd panics at some: it
// looks for itself among the members, or reads a database that it has closed. The crash would reset
// every connection, and fail the writes on their way here that the gate would have sent elsewhere.

// noLongerAMember is etcd's panic where it does not find itself. It looks before it begins a write.
const noLongerAMember = "failed to find local ID in cluster members"

// shieldUnary and shieldStream must stand before etcd's own interceptors, which panic too.
func (g *gate) shieldUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	err = g.shield(func() (err error) {
		reply, err = handle(ctx, req)
		return err
	})
	return reply, err
}

func (g *gate) shieldStream(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return g.shield(func() error { return handle(srv, ss) })
}

// shield turns calls away from a server that is stopping, and survives those that it overtakes.
// A panic of a member in service is etcd's verdict on its own state, and stands.
func (g *gate) shield(call func() error) (err error) {
	if g.stopping() {
		return errElsewhere()
	}
	defer func() {
		switch fault := recover(); {
		case fault == nil:
		case fault == noLongerAMember:
			err = errElsewhere()
		case g.stopping():
			err = status.Error(codes.Unavailable, "the member stopped during the call")
		default:
			panic(fault)
		}
	}()
	return call()
}

func (g *gate) stopping() bool {
	server := g.server.Load()
	if server == nil {
		return false
	}
	select {
	case <-server.StoppingNotify():
		return true
	default:
		return false
	}
}
