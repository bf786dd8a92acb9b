package cli

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) volumesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "volumes [TARGET]", Short: "List volumes, attached and retained", Example: "  ebb volumes\n  ebb volumes kv -o json", Args: takes(0, 1),
		ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			list, err := a.volumes(cmd.Context(), args)
			if err != nil {
				return err
			}
			a.noteUnknown(cmd.Context(), args)
			return show(a, list, func() { a.out.volumes(list.Volumes) })
		},
	}
	for kind, short := range map[string]string{"purge": "Delete a retained volume now", "restore": "Give a retained volume to a new instance of its group"} {
		req := &api.Request{Kind: kind}
		sub := &cobra.Command{Use: kind + " ID", Short: short, Example: "  ebb volumes " + kind + " 3f9c1a7e5b2d48c06e11", Args: takes(1, 1)}
		sub.ValidArgsFunction = a.completeVolumes
		if kind == "purge" {
			sub.Flags().BoolVar(&req.Force, "force", false, "forget it if it cannot be deleted, as on a machine that is gone")
		}
		cmd.AddCommand(a.changing(sub, req, func(args []string) error {
			req.Target = args[0]
			return nil
		}))
	}
	return cmd
}

func (a *app) volumes(ctx context.Context, args []string) (*api.Volumes, error) {
	all, query := &api.Volumes{Volumes: []api.Volume{}}, targetQuery(args)
	query.Set("limit", strconv.Itoa(pageSize))
	for {
		page, err := get[api.Volumes](ctx, a, "/v1/volumes", query)
		if err != nil {
			return nil, err
		}
		if all.Volumes = append(all.Volumes, page.Volumes...); page.Next == "" {
			return all, nil
		}
		query.Set("cursor", page.Next)
	}
}

func (s *screen) volumes(volumes []api.Volume) {
	var rows []row
	for _, v := range volumes {
		r := row{cells: plain(v.ID, v.Instance, v.Name, string(v.State), v.Host, ""), note: v.Detail}
		if until, err := time.Parse(time.RFC3339, v.Until); err == nil {
			r.cells[5].text = stamp(until)
		}
		if v.State == model.Retained && v.Path != "" && v.Path != v.ID {
			r.note = v.Path + "\n" + r.note
		}
		rows = append(rows, r)
	}
	s.tableOr("There are no volumes.", []string{"ID", "INSTANCE", "NAME", "STATE", "HOST", "UNTIL"}, rows)
}

// purgeAttempts is how often a deletion may fail before the command gives up waiting for it.
const purgeAttempts = 3

// awaitPurge returns once a volume is gone.
func (a *app) awaitPurge(ctx context.Context, id string, flags *waitFlags) error {
	ctx, cancel := flags.bound(ctx)
	defer cancel()
	for pace := 5 * time.Millisecond; ; pace = min(2*pace, time.Second) {
		list, err := get[api.Cleanups](ctx, a, "/v1/cleanups", nil)
		if err == nil {
			i := slices.IndexFunc(list.Cleanups, func(c api.Cleanup) bool { return c.Name == id })
			switch {
			case i < 0:
				return a.reportPurge(ctx, id)
			case list.Cleanups[i].Attempts > purgeAttempts:
				return exitf(exitError, "volume %s is not deleted yet: %s\nebb keeps trying. See: ebb cleanups\n"+
					"If it is gone for good: ebb volumes purge %[1]s --force", id, list.Cleanups[i].Error)
			}
			err = sleep.For(ctx, pace)
		}
		if ctx.Err() == context.DeadlineExceeded {
			return exitf(exitTimeout, "%s has passed, and the deletion goes on", flags.timeout)
		} else if err != nil {
			return err
		}
	}
}

// reportPurge says what has become of a volume whose record is gone.
func (a *app) reportPurge(ctx context.Context, id string) error {
	list, err := get[api.Events](ctx, a, "/v1/events", url.Values{"limit": {strconv.Itoa(pageSize)}})
	if err != nil {
		return err
	}
	for _, event := range list.Events {
		if event.Kind == model.EventWarning && strings.Contains(event.Text, id) {
			a.out.line("The %s", event.Text)
			return nil
		}
	}
	a.out.line("Volume %s is deleted.", id)
	return nil
}
