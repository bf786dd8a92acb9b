package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/adapter/snapshot"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

const identityHelp = "the `FILE` with the private key of age, on the controller's machine, if the snapshot is encrypted"

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Take, list, verify and restore snapshots of a cluster's data", Args: takes(0, 0),
		Example: "  ebb snapshot take kv\n  ebb snapshot restore kv", RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	order := &api.Request{Kind: "snapshot"}
	take := a.changing(&cobra.Command{
		Use: "take GROUP", Short: "Store a snapshot, and verify it", Example: "  ebb snapshot take kv", Args: takes(1, 1), ValidArgsFunction: a.completeTargets(2, 2),
	}, order, func(args []string) error {
		order.Target = args[0]
		return nil
	})
	cmd.AddCommand(take, a.listSnapshotsCommand(), a.verifySnapshotCommand(), a.restoreSnapshotCommand())
	return cmd
}

// makeAbsolute does so to the paths among the texts, since the controller has another working folder.
func makeAbsolute(texts ...*string) (err error) {
	for _, text := range texts {
		if *text != "" && !strings.Contains(*text, "://") && err == nil {
			*text, err = filepath.Abs(*text)
		}
	}
	return err
}

func (a *app) restoreSnapshotCommand() *cobra.Command {
	req := &api.Request{Kind: "restore-snapshot"}
	cmd := &cobra.Command{
		Use: "restore GROUP [ID]", Short: "Replace a group's data with a snapshot; its old volumes are retained", Args: takes(1, 2),
		Example: "  ebb snapshot restore kv\n  ebb snapshot restore copy 20260314-020000-k3v7qa --from s3://backups/prod", ValidArgsFunction: a.completeTargets(2, 2),
	}
	cmd.Flags().StringVar(&req.From, "from", "", "look in this folder or at this s3:// `ADDRESS`, in place of the group's own")
	cmd.Flags().StringVar(&req.Identity, "identity", "", identityHelp)
	cmd.Flags().BoolVar(&req.Force, "force", false, "take no snapshot first, and accept one that has not been verified")
	return a.changing(cmd, req, func(args []string) error {
		req.Target, req.Snapshot = args[0], first(args[1:])
		return makeAbsolute(&req.From, &req.Identity)
	})
}

func (a *app) recoverCommand() *cobra.Command {
	req := &api.Request{Kind: "recover"}
	cmd := &cobra.Command{
		Use: "recover GROUP", Short: "Bring back an etcd that has lost its quorum, or a Valkey shard that has no copy left", Args: takes(1, 1),
		Example: "  ebb recover kv\n  ebb recover kv --from 3f9c1a7e5b2d48c06e11\n  ebb recover cache", ValidArgsFunction: a.completeTargets(2, 2),
	}
	cmd.Flags().StringVar(&req.Volume, "from", "", "etcd: start from the retained volume with this `ID`, also in place of a cluster that works")
	cmd.Flags().StringVar(&req.Snapshot, "snapshot", "", "Valkey: take the keys from the snapshot with this `ID`, and not from the newest")
	cmd.Flags().StringVar(&req.Identity, "identity", "", identityHelp)
	cmd.Flags().BoolVar(&req.Force, "force", false, "take no snapshot first, and accept one that has not been verified")
	return a.changing(cmd, req, func(args []string) error {
		req.Target = args[0]
		return makeAbsolute(&req.Identity)
	})
}

func (a *app) verifySnapshotCommand() *cobra.Command {
	var req api.Verification
	cmd := &cobra.Command{
		Use: "verify ID", Short: "Load a stored snapshot into a throwaway server again", Example: "  ebb snapshot verify 20260314-020000-k3v7qa", Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if req.ID = args[0]; makeAbsolute(&req.Identity) != nil {
				return exitf(exitUsage, "cannot find %s", req.Identity)
			}
			m, err := send[model.Snapshot](cmd.Context(), a, http.MethodPost, "/v1/snapshots/verify", &req)
			if err != nil {
				return err
			}
			return show(a, m, func() { a.out.line("Snapshot %s of %s is verified: %s.", m.ID, m.Group, describeContents(m)) })
		},
	}
	cmd.Flags().StringVar(&req.Identity, "identity", "", identityHelp)
	return cmd
}

func (a *app) listSnapshotsCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use: "list [TARGET]", Short: "List snapshots, as they are stored", Args: takes(0, 1), ValidArgsFunction: a.completeTargets(1, 2),
		Example: "  ebb snapshot list kv\n  ebb snapshot list --from s3://backups/prod",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var list *api.Snapshots
			if from == "" {
				list, err = get[api.Snapshots](cmd.Context(), a, "/v1/snapshots", targetQuery(args))
			} else {
				list, err = listAt(cmd.Context(), model.Location{To: from}, first(args))
			}
			if err != nil {
				return err
			}
			return show(a, list, func() { a.out.snapshots(list) })
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "list this folder or s3:// `ADDRESS`, with no controller and no state")
	return cmd
}

func listAt(ctx context.Context, at model.Location, target string) (*api.Snapshots, error) {
	if _, problem := snapshot.Check(at); problem != "" {
		return nil, exitf(exitUsage, "--from: %s", problem)
	}
	store, err := snapshot.Open(at, ".", nil)
	if err != nil {
		return nil, err
	}
	found, unreadable, err := store.List(ctx, "")
	found = slices.DeleteFunc(found, func(m *model.Snapshot) bool {
		return !slices.Contains([]string{"", string(m.Group), m.Group.Stack(), m.Group.Name()}, target)
	})
	return &api.Snapshots{Snapshots: append([]*model.Snapshot{}, found...), Unreadable: unreadable}, err
}

func sizeOf(m *model.Snapshot) string {
	var size uint64
	for _, part := range m.Parts {
		size += uint64(max(part.Size, 0))
	}
	return humanize.IBytes(size)
}

func describeContents(m *model.Snapshot) string {
	if m.Keys == nil {
		return sizeOf(m)
	}
	return model.Count(int(*m.Keys), "key") + " in " + sizeOf(m)
}

func (s *screen) snapshots(list *api.Snapshots) {
	occasions := map[model.Occasion]string{model.OnRequest: "on request", model.OnSchedule: "on schedule", model.BeforeChange: "before a change", model.BeforeRestore: "before a restore"}
	var rows []row
	for _, m := range list.Snapshots {
		keys, state := "", cell{text: "verified", color: green}
		if m.Keys != nil {
			keys = strconv.FormatInt(*m.Keys, 10)
		}
		if m.Verified.IsZero() {
			state = cell{text: "NOT VERIFIED", color: red}
		}
		if m.Encrypted {
			state.text += ", encrypted"
		}
		rows = append(rows, row{cells: append(plain(m.ID, string(m.Group), span(time.Since(m.Began)), occasions[m.Occasion], keys, sizeOf(m)), state)})
	}
	s.tableOr("There are no snapshots.", []string{"ID", "GROUP", "AGE", "TAKEN", "KEYS", "SIZE", "STATE"}, rows)
	for _, text := range list.Unreadable {
		s.block("", yellow, "Warning: "+text)
	}
}

// snapshotState says how old a group's newest snapshot is, and what it is yet to load.
func (s *screen) snapshotState(g api.Group) {
	if g.Restoring != "" {
		s.line("  Getting the data of %s.", g.Restoring)
	}
	state := g.Snapshots
	if state == nil {
		return
	}
	text := "It has taken no snapshot yet."
	if state.Last != "" {
		text = fmt.Sprintf("Its last snapshot is %s old (%s).", span(time.Since(state.LastAt)), state.Last)
	}
	if state.Taking {
		text += " One is being taken."
	}
	s.line("  %s", s.paint(dim, text))
}

// awaitSnapshot returns once the snapshot that was ordered is verified, or has failed.
func (a *app) awaitSnapshot(ctx context.Context, group string, flags *waitFlags) error {
	ctx, cancel := flags.bound(ctx)
	defer cancel()
	for pace := 5 * time.Millisecond; ; pace = min(pace*5/4, 250*time.Millisecond) {
		status, err := get[api.Status](ctx, a, "/v1/status", url.Values{"target": {group}, "limit": {"-1"}})
		if err == nil {
			switch state := status.Stacks[0].Groups[0].Snapshots; {
			case state == nil:
				return exitf(exitError, "%s no longer has a place for snapshots", group)
			case state.Taking:
			case state.Failure != "":
				return exitf(exitError, "the snapshot of %s failed: %s", group, state.Failure)
			default:
				a.out.line("Snapshot %s of %s is stored in %s, and verified.", state.Last, group, state.To)
				return nil
			}
			err = sleep.For(ctx, pace)
		}
		if ctx.Err() == context.DeadlineExceeded {
			return exitf(exitTimeout, "%s has passed, and the snapshot goes on", flags.timeout)
		} else if err != nil {
			return err
		}
	}
}
