package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) runCommand() *cobra.Command {
	var flags waitFlags
	req := &api.Request{Kind: "run"}
	cmd := &cobra.Command{
		Use: "run TARGET -- CMD", Short: "Run a command on an instance, or on each of a group", ValidArgsFunction: a.completeTargets(2, 3),
		Example: "  ebb run kv-1 -- sh -c 'du -sh \"$EBB_VOLUME_DATA\"'\n  ebb run web --detach -- ./warm-cache",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" {
				return errors.New("usage: ebb run TARGET -- CMD [ARG...]")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Target, req.Command = args[0], args[1:]
			accepted, err := a.submit(cmd.Context(), req)
			if err != nil {
				return err
			}
			if flags.detach {
				return show(a, accepted, func() { a.out.line("Queued: %s", strings.Join(accepted.Actions, " ")) })
			}
			return a.awaitActions(cmd.Context(), accepted, &flags)
		},
	}
	cmd.Flags().BoolVarP(&req.Yes, "yes", "y", false, "accepted as by other commands; run never asks")
	cmd.Flags().BoolVar(&flags.detach, "detach", false, "return once it is queued")
	flags.registerTimeout(cmd)
	return cmd
}

func (a *app) awaitActions(ctx context.Context, accepted *api.Accepted, flags *waitFlags) error {
	bounded, cancel := flags.bound(ctx)
	defer cancel()
	query := url.Values{"target": {string(accepted.Change.Groups[0])}, "change": {strconv.FormatUint(accepted.Change.ID, 10)}, "wait": {"30"}}
	for {
		list, err := get[api.Actions](bounded, a, "/v1/actions", query)
		switch {
		case ctx.Err() != nil:
			return exitf(exitInterrupted, "stopped watching; the command goes on. See: ebb actions")
		case err != nil && bounded.Err() != nil:
			return exitf(exitTimeout, "%s has passed, and the command goes on. See: ebb actions", flags.timeout)
		case err != nil:
			return err
		case slices.ContainsFunc(list.Actions, (*model.Action).Open):
			continue
		}
		var failures []error
		for _, action := range list.Actions {
			if action.State != model.ActionDone {
				failures = append(failures, fmt.Errorf("%s: %s", action.Name, outcome(action)))
			}
		}
		return errors.Join(append(failures, show(a, list, func() { a.out.outputs(list.Actions) }))...)
	}
}

func (s *screen) outputs(actions []*model.Action) {
	for _, action := range actions {
		margin := ""
		if len(actions) > 1 {
			margin = action.Name + " | "
		}
		for line := range strings.Lines(action.Output) {
			fmt.Fprintln(s.w, format("%s%s", s.paint(dim, margin), strings.TrimSuffix(line, "\n"))) // not wrapped
		}
	}
}

func outcome(action *model.Action) string {
	switch {
	case action.Reason != "":
		return string(action.State) + ": " + action.Reason
	case action.ExitCode != 0:
		return "exited with " + strconv.Itoa(action.ExitCode)
	}
	return string(action.State)
}

func (a *app) actionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "actions [TARGET]", Short: "List the commands that were queued with run", Example: "  ebb actions kv\n  ebb actions kv-1 -o json"}
	req := &api.Request{Kind: "cancel"}
	cancel := &cobra.Command{Use: "cancel ID", Short: "Cancel an action, queued or running", Example: "  ebb actions cancel 3f9c1a7e5b2d48c06e11", Args: takes(1, 1)}
	cmd.AddCommand(a.changing(cancel, req, func(args []string) error {
		req.Target = args[0]
		return nil
	}))
	return listing(a, cmd, "/v1/actions", func(list *api.Actions) {
		var rows []row
		for _, action := range list.Actions {
			note := clip(lastLine(action.Output), a.out.columns-2)
			rows = append(rows, row{cells: plain(action.ID, action.Name, stamp(action.Queued), outcome(action), strings.Join(action.Command, " ")), note: note})
		}
		a.out.tableOr("There are no actions.", []string{"ID", "INSTANCE", "QUEUED", "STATE", "COMMAND"}, rows)
	})
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}
