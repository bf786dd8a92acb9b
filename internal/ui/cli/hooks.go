package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) hookCommand() *cobra.Command {
	var req api.HookRequest
	run := &cobra.Command{
		Use: "run INSTANCE HOOK", Short: "Run a hook or a flavor's step, and show its input, output and exit code", Args: takes(2, 2),
		Example: "  ebb hook run db-2 canLeave\n  ebb hook run db-2 drain --yes", ValidArgsFunction: a.completeTargets(3, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Target, req.Hook = args[0], args[1]
			ran, err := send[model.HookRun](cmd.Context(), a, http.MethodPost, "/v1/admin/hooks", req)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.Unconfirmed {
				a.errs.line("%s %s", a.errs.paint(red, "Warning:"), refusal.Message)
				if err := a.confirm(cmd.Context()); err != nil {
					return err
				}
				req.Yes = true
				ran, err = send[model.HookRun](cmd.Context(), a, http.MethodPost, "/v1/admin/hooks", req)
			}
			if err != nil {
				return err
			}
			return show(a, ran, func() { a.out.hookRun(ran) })
		},
	}
	run.Flags().BoolVarP(&req.Yes, "yes", "y", false, "agree to a hook that may change something")
	cmd := &cobra.Command{Use: "hook", Short: "Run a hook by hand", Example: run.Example}
	cmd.AddCommand(run)
	return cmd
}

func (s *screen) hookRun(ran *model.HookRun) {
	var input bytes.Buffer
	_ = json.Indent(&input, ran.Input, "", "  ") // it has been decoded
	for _, part := range [][2]string{
		{"Command", strings.Join(ran.Command, " ")}, {"Variables", strings.Join(ran.Env, "\n")}, {"Standard input", input.String()},
		{"Standard output", ran.Stdout}, {"Standard error", ran.Stderr},
	} {
		s.line("%s", s.paint(bold, part[0]+":"))
		for line := range strings.Lines(part[1]) {
			s.line("  %s", strings.TrimSuffix(line, "\n"))
		}
	}
	s.line("%s %d, so %s", s.paint(bold, "Exit code:"), ran.ExitCode, ran.Answer)
}
