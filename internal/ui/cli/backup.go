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
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/control/home"
	"example.com/ebb/internal/control/store"
	"example.com/ebb/internal/core/model"
)

func (a *app) backupCommand() *cobra.Command {
	var to []string
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Write ebb's own state to a file, while it runs", Args: takes(1, 1),
		Long:    "Write ebb's own state to a file, or to standard output for -. It holds no data of instances, but it may hold the clusters' keys and passwords, the controllers' key and OpenTofu's state: encrypt it, or keep it private.",
		Example: "  ebb backup ebb-state.gz\n  ebb backup ebb-state.age --encrypt-to $AGE_RECIPIENT",
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" && a.out.terminal {
				return exitf(exitUsage, "a backup is not for a terminal; name a file, or redirect the output")
			}
			recipients, err := parseRecipients(to)
			if err != nil {
				return err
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
			if data, err = encrypt(data, recipients); err != nil {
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
			if len(recipients) == 0 && slices.ContainsFunc(snapshot.Records.Groups, func(g *model.Group) bool { return g.Spec.Generates() || g.Spec.Traits.Access.User != "" }) {
				a.out.line("It holds keys or passwords of your clusters. To encrypt it, add --encrypt-to.")
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&to, "encrypt-to", nil, "encrypt it to this age `recipient`; repeat it for several")
	return cmd
}

func contents(s *store.Snapshot) string {
	r := s.Records
	return model.Count(len(r.Groups), "group") + ", " + model.Count(len(r.Instances), "instance") + ", " + model.Count(len(r.Volumes), "volume")
}

func (a *app) restoreCommand() *cobra.Command {
	var replace, newStore, yes bool
	var identity string
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Put a backup in place of ebb's state, with every group paused", Args: takes(1, 1),
		Example: "  ebb restore ebb-state.gz\n  ebb restore ebb-state.gz --new-store --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := readBackup(args[0], identity)
			if err != nil {
				return err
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
	cmd.Flags().StringVar(&identity, "identity", "", "the `file` with the age key that an encrypted backup needs")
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
