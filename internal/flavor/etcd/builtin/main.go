// Package builtin is the etcd server inside ebb. It takes etcd's flags and variables and keeps
// etcd's data format. It adds a gate, which spares clients the errors of a change of membership.
package builtin

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/grpc"

	"example.com/ebb/internal/flavor/etcd/offline"
)

// Main runs the server until it is stopped or removed from its cluster, and then exits. The
// arguments are those after "ebb etcd".
func Main(args []string) {
	if slices.Equal(args, []string{"offline"}) {
		offline.Main()
	}
	config, err := parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		os.Exit(0)
	case errors.Is(err, errVersion):
		fmt.Println("etcd Version:", version.Version)
		os.Exit(0)
	case err != nil:
		fmt.Fprintln(os.Stderr, "etcd:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	config.SetupGlobalLoggers()
	if err = serve(ctx, config); errors.Is(err, errOvertaken) {
		err = serve(ctx, config)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "etcd:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(ctx context.Context, config *embed.Config) error {
	g := newGate()
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{
		grpc.UnaryInterceptor(g.shieldUnary), grpc.StreamInterceptor(g.shieldStream), // these go before etcd's own
		grpc.ChainUnaryInterceptor(g.unary), grpc.ChainStreamInterceptor(g.stream),
	}
	newcomer := !wal.Exist(cmp.Or(config.WalDir, datadir.ToWALDir(config.Dir)))
	e, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	g.server.Store(e.Server)
	if newcomer && overtaken(ctx, e.Server) {
		err = errOvertaken
	} else {
		select {
		case <-ctx.Done():
		case <-e.Server.StopNotify():
		case err = <-e.Err():
		}
	}
	select {
	case <-e.Server.ReadyNotify():
		g.shed()
	default:
		// Close would wait for a server that has no quorum to become ready.
		e.Server.HardStop()
	}
	// A leader would wait 7 s for a successor that is stopping too.
	defer time.AfterFunc(handOverLimit, e.Server.HardStop).Stop()
	peers := e.Peers
	if !errors.Is(err, errOvertaken) {
		e.Peers = nil // Close would give their streams a second to end, after all is done; the exit ends them
	}
	closed := make(chan struct{})
	go func() { e.Close(); close(closed) }()
	<-e.Server.StopNotify()
	for _, peer := range peers {
		_ = peer.Close() // it may be closed already
	}
	// All data is on disk now. A call that panicked may have left a lock that others wait for.
	select {
	case <-closed:
	case <-time.After(closeLimit):
	}
	return err
}

const (
	handOverLimit = time.Second
	closeLimit    = 10 * time.Second
)

var errOvertaken = errors.New("a snapshot overtook the member's announcement")

// overtaken reports whether a newcomer waits in vain. It serves once it has applied its own
// announcement, and does not notice one that came inside the leader's snapshot: it tries again
// only after 7 s. Starting afresh is quicker.
func overtaken(ctx context.Context, server *etcdserver.EtcdServer) bool {
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for announced := false; ; {
		select {
		case <-tick.C:
		case <-server.ReadyNotify():
			return false
		case <-server.StopNotify():
			return false
		case <-ctx.Done():
			return false
		}
		if announced {
			return true
		}
		self := server.Cluster().Member(server.MemberID())
		announced = self != nil && len(self.ClientURLs) > 0
	}
}
