package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
	"example.com/ebb/internal/core/model"
)

// order makes a command that sends one name to the API, and says that it is done.
func (a *app) order(use, short, example, method, path, done string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Example: example, Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := send[api.Nothing](cmd.Context(), a, method, fmt.Sprintf(path, url.PathEscape(args[0])), api.Nothing{})
			if err == nil {
				a.out.line(done, args[0])
			}
			return err
		},
	}
}

func (a *app) controllersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "controllers", Short: "List the controllers that share the store", Example: "  ebb controllers"}
	remove := a.order("remove NAME", "Take a controller out of the embedded store", "  ebb controllers remove node2-k3f7qa",
		http.MethodDelete, "/v1/controllers/%s", "%s is no longer a member.")
	yes := remove.Flags().BoolP("yes", "y", false, "agree without being asked")
	remove.PreRunE = func(cmd *cobra.Command, args []string) error {
		if *yes {
			return nil
		}
		a.out.line("%s stops, and can join again only from an empty home.", args[0])
		return a.confirm(cmd.Context())
	}
	cmd.AddCommand(remove,
		a.order("lead NAME", "Hand the lead to a controller", "  ebb controllers lead node2-k3f7qa",
			http.MethodPost, "/v1/controllers/%s/lead", "The lead has been handed to %s."),
	)
	listing(a, cmd, "/v1/controllers", func(list *api.Controllers) {
		var rows []row
		for _, c := range list.Controllers {
			role := cell{text: "follower"}
			switch {
			case c.Leading:
				role = cell{"leader", green}
			case c.Learner:
				role = cell{"joining", yellow}
			case !c.Present:
				role = cell{"absent", red}
			}
			rows = append(rows, row{cells: []cell{{text: c.Name}, role, {text: c.Address}, {text: c.Peer}, {text: c.Version}}, note: c.Trouble})
		}
		a.out.table("", []string{"NAME", "ROLE", "API", "PEER", "VERSION"}, rows)
	})
	cmd.Args, cmd.ValidArgsFunction = takes(0, 0), nil
	return cmd
}

func (a *app) tokenCommand() *cobra.Command {
	const path = "/v1/admin/tokens"
	list := func(cmd *cobra.Command) *cobra.Command {
		listing(a, cmd, path, func(list *api.Tokens) {
			var rows []row
			for _, token := range list.Tokens {
				rows = append(rows, row{cells: plain(token.Name, string(token.Role), stamp(token.Created))})
			}
			a.out.tableOr("There are no tokens. Make one: ebb token create NAME", []string{"NAME", "ROLE", "CREATED"}, rows)
		})
		cmd.Args, cmd.ValidArgsFunction = takes(0, 0), nil
		return cmd
	}
	var readOnly, join bool
	create := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print it once", Args: takes(1, 1),
		Example: "  ebb token create deploy\n  ebb token create monitor --read-only",
		RunE: func(cmd *cobra.Command, args []string) error {
			role := api.Admin
			if readOnly {
				role = api.ReadOnly
			} else if join {
				role = api.Joiner
			}
			token, err := send[api.Token](cmd.Context(), a, http.MethodPost, path, api.Token{Name: args[0], Role: role})
			if err != nil {
				return err
			}
			return show(a, token, func() { a.out.line("%s", token.Secret) })
		},
	}
	create.Flags().BoolVar(&readOnly, "read-only", false, "allow it to look, and to change nothing")
	create.Flags().BoolVar(&join, "join", false, "make one for serve --join; a controller that joins can do all that an admin can")
	create.MarkFlagsMutuallyExclusive("read-only", "join")
	authority := &cobra.Command{
		Use: "ca", Short: "Print the certificate that vouches for the controllers, for other clients", Example: "  ebb token ca > ebb-ca.pem", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := get[api.Tokens](cmd.Context(), a, path, nil)
			if err == nil {
				_, err = io.WriteString(a.raw, list.Authority)
			}
			return err
		},
	}
	cmd := list(&cobra.Command{Use: "token", Short: "Make, list and revoke tokens for the remote API", Example: "  ebb token create deploy"})
	cmd.AddCommand(create, authority, list(&cobra.Command{Use: "list", Short: "List the tokens", Example: "  ebb token list"}),
		a.order("revoke NAME", "Revoke a token", "  ebb token revoke deploy", http.MethodDelete, path+"/%s", "The token %s is revoked."))
	return cmd
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Write ebb's own state to a file, while it runs", Args: takes(1, 1),
		Long:    "Write ebb's own state to a file, or to standard output for -. It holds no data of instances, but it may hold the controllers' key and OpenTofu's state: keep it private.",
		Example: "  ebb backup ebb-state.gz",
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" && a.out.terminal {
				return exitf(exitUsage, "a backup is not for a terminal; name a file, or redirect the output")
			}
			data, err := call(cmd.Context(), a, func(c *api.Client) ([]byte, error) {
				return fetch(cmd.Context(), c, http.MethodGet, "/v1/admin/backup")
			})
			if err != nil {
				return err
			}
			snapshot, err := store.ReadBackup(bytes.NewReader(data))
			if err != nil {
				return err
			}
			if args[0] == "-" {
				_, err = a.raw.Write(data)
				return err
			}
			if err := home.Dir(filepath.Dir(args[0])).Write(filepath.Base(args[0]), data); err != nil {
				return fmt.Errorf("cannot write the backup: %w", err)
			}
			a.out.line("Wrote %s: %s.", args[0], contents(snapshot))
			return nil
		},
	}
}

func contents(s *store.Snapshot) string {
	r := s.Records
	return model.Count(len(r.Groups), "group") + ", " + model.Count(len(r.Instances), "instance") + ", " + model.Count(len(r.Volumes), "volume")
}

func (a *app) restoreCommand() *cobra.Command {
	var replace, newStore, yes bool
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Put a backup in place of ebb's state, with every group paused", Args: takes(1, 1),
		Example: "  ebb restore ebb-state.gz\n  ebb restore ebb-state.gz --new-store --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := os.ReadFile(args[0])
			if err != nil {
				return exitf(exitUsage, "cannot read the backup: %v", err)
			}
			snapshot, err := store.ReadBackup(bytes.NewReader(data))
			if err != nil {
				return exitf(exitUsage, "%s: %v", args[0], err)
			}
			if (replace || newStore) && !yes {
				a.out.line("This puts the backup (%s) in place of the present state.", contents(snapshot))
				if err := a.confirm(cmd.Context()); err != nil {
					return err
				}
			}
			if newStore {
				if err := a.setStoreAside(cmd.Context()); err != nil {
					return err
				}
			}
			body, err := call(cmd.Context(), a, func(c *api.Client) (io.ReadCloser, error) {
				return c.Open(cmd.Context(), http.MethodPost, "/v1/admin/restore", url.Values{"replace": {strconv.FormatBool(replace)}}, data)
			})
			if err != nil {
				return err
			}
			a.out.line("Restored %s. Every group is paused, and retained volumes are kept until purged.", contents(snapshot))
			a.out.line("See how the world differs: ebb plan. Then go on: ebb resume STACK")
			a.out.line("Check which tokens work now: ebb token list")
			return body.Close()
		},
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "go on even though the store has groups")
	cmd.Flags().BoolVar(&newStore, "new-store", false, "set this home's store aside and begin a new one, after damage or a lost quorum")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "agree to --replace or --new-store")
	return cmd
}

// setStoreAside stops the home's controller and renames what ties the home to its old state.
func (a *app) setStoreAside(ctx context.Context) error {
	if a.server != "" {
		return exitf(exitUsage, "--new-store works on this machine's home, so it does not go with --server")
	}
	dir, err := home.Find()
	if err != nil {
		return err
	}
	if _, err := stopController(ctx, dir); err != nil {
		return err
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	suffix := ".before-" + time.Now().UTC().Format("20060102T150405")
	for _, path := range []string{dir.Store(), dir.Path(home.ForwardFile)} {
		if err := os.Rename(path, path+suffix); err == nil {
			a.out.line("Kept %s", path+suffix)
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
