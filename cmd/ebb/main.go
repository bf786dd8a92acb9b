// Command ebb grows, shrinks, rolls, repairs and tears down groups of stateful instances.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"example.com/ebb/internal/flavor/etcd/builtin"
	"example.com/ebb/internal/flavor/postgres/runner"
	"example.com/ebb/internal/ui/cli"
)

func main() {
	// "ebb etcd" is the default unit of the etcd flavor, and takes etcd's own flags.
	if len(os.Args) > 1 && os.Args[1] == "etcd" {
		builtin.Main(os.Args[2:])
	}
	if len(os.Args) > 1 && os.Args[1] == runner.Command {
		os.Exit(runner.Main(os.Args[2:]))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(cli.Main(ctx, catalog(), os.Args[1:]))
}
