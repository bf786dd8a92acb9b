package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) checkCommand() *cobra.Command {
	var flags specFlags
	cmd := &cobra.Command{
		Use: "check", Short: "Try the hosts of a spec, changing nothing", Args: takes(0, 0),
		Long: "Try the hosts of a spec, changing nothing.\n\n" +
			"The controller logs in to each, and looks for what the spec's groups need there. The exit code is 1 if it\n" +
			"finds a problem, and 0 if it finds only warnings.",
		Example: "  ebb check\n  ebb check -f shop.yaml -o json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			var req api.Request
			if _, err := a.specRequest(&flags, &req); err != nil {
				return err
			}
			check, err := send[api.Check](cmd.Context(), a, http.MethodPost, "/v1/check", req.Spec)
			if err == nil {
				err = show(a, check, func() { a.out.check(check) })
			}
			if err == nil && check.Problems > 0 {
				return &exit{code: exitError}
			}
			return err
		},
	}
	flags.register(cmd)
	return cmd
}

func (s *screen) check(c *api.Check) {
	for _, m := range c.Machines {
		name := m.Address + " (" + m.Group + ")"
		if m.Group == "" {
			name = "the controller's machine"
		}
		if len(m.Findings) == 0 {
			s.line("%s: %s", s.paint(bold, name), s.paint(green, "ok"))
			continue
		}
		s.line("%s:", s.paint(bold, name))
		for _, f := range m.Findings {
			level := s.paint(red, "problem")
			if f.Warning {
				level = s.paint(yellow, "warning")
			}
			s.line("  %s, %s: %s", level, f.Check, f.Text)
			for _, r := range f.Remedies {
				s.line("    %s", r)
			}
		}
	}
	for _, note := range c.Notes {
		s.line("Note: %s", note)
	}
	s.line("Checked %s: %s, %s. Nothing was changed.", model.Count(len(c.Machines), "machine"), model.Count(c.Problems, "problem"), model.Count(c.Warnings, "warning"))
}
