package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

// listing makes a command that shows one list of the API, for a target or for all.
func listing[T any](a *app, cmd *cobra.Command, path string, forPeople func(*T)) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(0, 1), a.completeTargets(1, 3)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list, err := get[T](cmd.Context(), a, path, targetQuery(args))
		if err != nil {
			return err
		}
		a.noteUnknown(cmd.Context(), args)
		return show(a, list, func() { forPeople(list) })
	}
	return cmd
}

// noteUnknown says so if a target does not exist. That is not an error where history and volumes outlive
// it, but a misspelt name must not pass for one that has nothing to show.
func (a *app) noteUnknown(ctx context.Context, args []string) {
	if len(args) == 0 || a.output == "json" {
		return
	}
	if _, err := get[api.Status](ctx, a, "/v1/status", url.Values{"target": args, "limit": {"-1"}}); notFound(err) {
		a.errs.line("Nothing is named %q at present. This is what is left under that name:", args[0])
	}
}

// tableOr writes a table, or a sentence if it has no rows.
func (s *screen) tableOr(empty string, header []string, rows []row) {
	if len(rows) == 0 {
		s.line("%s", empty)
		return
	}
	s.table("", header, rows)
}

func (a *app) changesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "changes [TARGET]", Short: "List the requests that were made, and how each ended", Example: "  ebb changes kv"}
	return listing(a, cmd, "/v1/changes", func(list *api.Changes) {
		var rows []row
		for _, c := range list.Changes {
			lasted, what := "", c.Kind+" "+c.Target
			if c.State != model.ChangeRunning {
				lasted = took(c)
			}
			if c.Summary != "" {
				what += " (" + c.Summary + ")"
			}
			r := row{cells: plain(strconv.FormatUint(c.ID, 10), stamp(c.Began), lasted, string(c.State), c.By, what), note: clip(c.Reason, a.out.columns-2)}
			r.cells[3].color = map[model.ChangeState]color{model.ChangeDone: green, model.ChangeHalted: red, model.ChangeRolledBack: red}[c.State]
			rows = append(rows, r)
		}
		a.out.tableOr("There are no changes.", []string{"ID", "BEGAN", "TOOK", "STATE", "BY", "CHANGE"}, rows)
	})
}

func (a *app) cleanupsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cleanups [TARGET]", Short: "List what is left to clean up, with errors", Example: "  ebb cleanups"}
	return listing(a, cmd, "/v1/cleanups", func(list *api.Cleanups) {
		var rows []row
		for _, c := range list.Cleanups {
			rows = append(rows, row{cells: plain(c.Instance, c.Name, c.Kind, stamp(c.Since), strconv.Itoa(c.Attempts)), note: c.Error})
		}
		a.out.tableOr("Nothing is left to clean up.", []string{"INSTANCE", "CLEANUP", "KIND", "SINCE", "ATTEMPTS"}, rows)
	})
}

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	var tail int
	cmd := &cobra.Command{
		Use: "events [TARGET]", Short: "Read the audit log", Example: "  ebb events kv\n  ebb events -f -o json", Args: takes(0, 1),
		ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.noteUnknown(cmd.Context(), args)
			query := targetQuery(args)
			if tail <= 0 {
				tail = 2 * pageSize
			}
			query.Set("limit", strconv.Itoa(min(tail, 2*pageSize)))
			for {
				list, err := get[api.Events](cmd.Context(), a, "/v1/events", query)
				if err != nil {
					return ignoreInterrupt(cmd.Context(), err)
				}
				if a.output == "json" && !follow {
					return printJSON(a.raw, list)
				}
				if len(list.Events) == 0 && !follow {
					a.errs.line("There are no events.")
				}
				for _, event := range list.Events {
					if a.output != "json" {
						a.out.event(event, stamp(event.At))
					} else if err := writeJSON(a.raw, event, ""); err != nil {
						return err
					}
				}
				if !follow {
					return nil
				}
				query = url.Values{"target": {first(args)}, "after": {strconv.FormatUint(list.Last, 10)}, "wait": {"30"}, "limit": {strconv.Itoa(2 * pageSize)}}
			}
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on as new ones come; JSON is then one event a line")
	cmd.Flags().IntVarP(&tail, "tail", "n", 1000, "show only this many of the newest; 0 is all that are kept")
	return cmd
}

func (a *app) logsCommand() *cobra.Command {
	var opts model.LogOptions
	cmd := &cobra.Command{
		Use: "logs INSTANCE", Short: "Read the output of an instance", Example: "  ebb logs kv-1 -n 50\n  ebb logs web-2 --unit proxy -f", Args: takes(1, 1),
		ValidArgsFunction: a.completeTargets(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"target": {args[0]}, "unit": {opts.Unit}, "tail": {strconv.Itoa(opts.Tail)}, "follow": {strconv.FormatBool(opts.Follow)}}
			return ignoreInterrupt(cmd.Context(), a.copyLogs(cmd.Context(), query))
		},
	}
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on as more is written")
	cmd.Flags().IntVarP(&opts.Tail, "tail", "n", 0, "show only this many of the last lines")
	cmd.Flags().StringVar(&opts.Unit, "unit", "", "the unit's `name`, if it is not the main one")
	_ = cmd.RegisterFlagCompletionFunc("unit", a.completeUnits) // the flag exists
	return cmd
}

// copyLogs passes output on unchanged, unless a terminal would act on it.
func (a *app) copyLogs(ctx context.Context, query url.Values) error {
	body, err := call(ctx, a, func(c *api.Client) (io.ReadCloser, error) { return c.Open(ctx, http.MethodGet, "/v1/logs", query, nil) })
	if err != nil {
		return err
	}
	defer body.Close()
	type logLine struct {
		Line string `json:"line"`
	}
	for lines := bufio.NewReaderSize(body, 64<<10); ; {
		line, readErr := lines.ReadSlice('\n')
		switch {
		case len(line) == 0:
		case a.output == "json":
			err = writeJSON(a.raw, logLine{string(line)}, "")
		case a.out.terminal:
			_, err = io.WriteString(a.raw, harmless(string(line)))
		default:
			_, err = a.raw.Write(line)
		}
		switch {
		case err != nil || errors.Is(readErr, io.EOF):
			return err
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			return fmt.Errorf("the output broke off: %w", readErr)
		}
	}
}
