package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/adopt/discover"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/kit/access"
)

// discoverFlags are the options of discover, as the command line has them.
type discoverFlags struct {
	discover.Options
	file string
	tls  access.TLS
	auth access.Auth
}

func (a *app) discoverCommand() *cobra.Command {
	var f discoverFlags
	cmd := &cobra.Command{
		Use: "discover HOST:PORT", Short: "Write a spec for an etcd or Valkey cluster that runs under systemd, changing nothing", Args: takes(1, 1),
		Example: "  ebb discover 10.0.0.1:2379 --unit etcd.service --ssh-user admin --sudo\n  ebb discover 127.0.0.1:7001 --unit 'valkey@*' -f -",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.discover(cmd.Context(), &f, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Unit, "unit", "", "the `name` of the members' service, or a pattern such as etcd@*.service")
	flags.StringVarP(&f.file, "file", "f", "ebb.yaml", "the `file` to write, or - for standard output")
	flags.StringVar(&f.Stack, "stack", "", "the stack's `name` (default: the flavor's)")
	flags.StringVar(&f.Group, "group", "", "the group's `name` (default: the flavor's)")
	flags.StringVar(&f.Flavor, "flavor", "", "etcd or valkey, if the program's `name` does not tell")
	flags.StringVar(&f.Manager, "manager", "system", "`which` systemd runs the services: system or user")
	flags.StringVar(&f.SSH.User, "ssh-user", "", "the `user` to log in to the members' machines as")
	flags.StringVar(&f.SSH.Key, "ssh-key", "", "the private key `file` for that")
	flags.IntVar(&f.SSH.Port, "ssh-port", 0, "the `port` of their SSH servers")
	flags.StringVar(&f.SSH.Config, "ssh-config", "", "an ssh_config `file` to read in place of your own")
	flags.BoolVar(&f.SSH.Sudo, "sudo", false, "use sudo on the members' machines")
	flags.StringVar(&f.tls.CA, "ca", "", "the `file` of the cluster's certificate authority")
	flags.StringVar(&f.tls.Cert, "cert", "", "the `file` of a certificate that the members accept")
	flags.StringVar(&f.tls.Key, "key", "", "the `file` of that certificate's key")
	flags.StringVar(&f.auth.Password.SecretFile, "password-file", "", "a `file` that holds the administrator's password")
	flags.StringVar(&f.auth.User, "user", "", "the administrator's `name`, if it is not the usual one")
	flags.StringArrayVar(&f.Skip, "skip", nil, "leave out a `setting` that the members differ in")
	_ = cmd.MarkFlagRequired("unit") // the flag exists
	cmd.MarkFlagsRequiredTogether("ca", "cert", "key")
	return cmd
}

// complete checks the flags, and makes their paths relative to the spec's folder.
func (f *discoverFlags) complete(endpoint string) (err error) {
	f.Endpoint = endpoint
	if _, bare, ok := strings.Cut(endpoint, "://"); ok {
		f.Endpoint = strings.TrimSuffix(bare, "/")
	}
	switch {
	case f.Manager != "system" && f.Manager != "user":
		return errors.New("--manager takes system or user")
	case f.auth.User != "" && !f.auth.Password.IsSecret():
		return errors.New("--user needs --password-file")
	case f.tls.CA == "" && (strings.HasPrefix(endpoint, "https:") || strings.HasPrefix(endpoint, "rediss:")):
		return errors.New("a cluster with TLS needs --ca, --cert and --key")
	}
	if f.Dir, err = filepath.Abs(filepath.Dir(f.file)); err != nil {
		return err
	}
	for _, path := range []*string{&f.SSH.Key, &f.SSH.Config, &f.tls.CA, &f.tls.Cert, &f.tls.Key, &f.auth.Password.SecretFile} {
		if *path == "" {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
		if within, err := filepath.Rel(f.Dir, *path); err == nil && filepath.IsLocal(within) {
			*path = within
		}
	}
	if f.tls.CA != "" {
		f.TLS = &f.tls
	}
	if f.auth.Password.IsSecret() {
		f.Auth = &f.auth
	}
	return f.Validate()
}

func (a *app) discover(ctx context.Context, f *discoverFlags, endpoint string) error {
	if err := f.complete(endpoint); err != nil {
		return exitf(exitUsage, "%v", err)
	}
	if _, err := os.Lstat(f.file); err == nil && f.file != "-" {
		return exitf(exitRefused, "%s exists, and is left as it is; name another file with -f", f.file)
	}
	scratch, err := os.MkdirTemp("", "ebb")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	f.Catalog, f.Runner = a.catalog, command.NewRunner(scratch)
	defer f.Runner.Close()
	result, err := discover.Run(ctx, f.Options)
	if err != nil {
		return err
	}
	if f.file == "-" {
		_, err = a.raw.Write(result.Text)
		return err
	}
	out, err := os.OpenFile(f.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = out.Write(result.Text)
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, os.Remove(f.file))
	}
	for _, note := range result.Notes {
		a.out.line("Note: %s", note)
	}
	a.out.line("Wrote %s: %s of a running %s cluster. Read it, then take them over: ebb adopt -f %[1]s", f.file, model.Count(result.Members, "member"), result.Flavor)
	return nil
}
