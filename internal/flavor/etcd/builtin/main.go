// Package builtin is the etcd server inside ebb. It takes etcd's flags and variables and keeps
// etcd's data format. It adds a gate, which spares clients the errors of a change of membership.
package builtin

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
)

// Main runs the server until it is stopped or removed from its cluster, and then exits. The
// arguments are those after "ebb etcd".
func Main(args []string) {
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
	if err := serve(config); err != nil {
		fmt.Fprintln(os.Stderr, "etcd:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(config *embed.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	g := newGate()
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(g.unary), grpc.ChainStreamInterceptor(g.stream)}
	config.SetupGlobalLoggers()
	e, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	g.server.Store(e.Server)
	select {
	case <-ctx.Done():
	case <-e.Server.StopNotify():
	case err = <-e.Err():
	}
	select {
	case <-e.Server.ReadyNotify():
		g.shed()
	default:
		// Close would wait for a server that has no quorum to become ready.
		e.Server.HardStop()
	}
	e.Close()
	return err
}
