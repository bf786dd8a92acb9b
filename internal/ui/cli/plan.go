package cli

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

func (a *app) planCommand() *cobra.Command {
	var flags specFlags
	var check bool
	var out string
	req := api.Request{Kind: "apply"}
	cmd := &cobra.Command{
		Use: "plan", Short: "Show the steps that apply would take", Args: takes(0, 0),
		Example: "  ebb plan\n  ebb plan --out shop.plan -o markdown\n  ebb plan --check || echo drifted",
		RunE: func(cmd *cobra.Command, _ []string) error {
			saves := cmd.Flags().Changed("out")
			stack, err := a.specRequest(&flags, &req)
			if err == nil && saves {
				err = checkSavable(out, req.Spec, stack)
			}
			if err != nil {
				return err
			}
			plan, err := send[api.Plan](cmd.Context(), a, http.MethodPost, "/v1/plan", req)
			if err == nil && saves {
				plan.Warnings = append(plan.Warnings, uncarriedPrograms(req.Spec, stack)...)
				err = writePlan(out, req, plan)
			}
			if err == nil && a.output == "markdown" {
				_, err = fmt.Fprint(a.raw, markdown(plan))
			} else if err == nil {
				err = show(a, plan, func() { a.out.plan(plan) })
			}
			if err == nil && saves {
				a.errs.line("%s", model.Ebb("The plan is saved. Apply just that", "apply", "--plan", out))
			}
			if err == nil && check && plan.Changes {
				return &exit{code: exitWouldAct}
			}
			return err
		},
	}
	flags.register(cmd)
	applyFlags(cmd, &req)
	cmd.Flags().BoolVar(&check, "check", false, "exit with 8 if something would change")
	cmd.Flags().StringVar(&out, "out", "", "save the plan with its spec in this `file`, for apply --plan")
	cmd.Flags().BoolVar(&req.InWindow, "in-window", false, "plan a change that waits for the window of each group")
	return cmd
}

// maxPlanned bounds the groups and the steps that a plan shows to people. What cannot be undone is
// always shown.
const maxPlanned = 60

func (s *screen) additions(g api.GroupPlan) {
	s.line("  ebb adds to the unit of %s:", g.Group)
	for _, a := range g.Additions {
		switch {
		case a.New:
			s.line("    %s", s.paint(yellow, "+ "+a.Text))
		case a.Dropped:
			s.line("    %s", s.paint(yellow, "- "+a.Text))
		default:
			s.line("      %s", a.Text)
		}
	}
}

func (s *screen) plan(p *api.Plan) {
	switch {
	case !p.Changes:
		s.line("%s: nothing to change.", p.Target)
	case p.Summary != "":
		s.line("%s %s", s.paint(bold, "Plan: "+p.Kind+" "+p.Target), "("+p.Summary+")")
	default:
		s.line("%s", s.paint(bold, "Plan: "+p.Kind+" "+p.Target))
	}
	for _, warning := range p.Warnings {
		s.line("  %s %s", s.paint(red, "Warning:"), s.paint(bold, warning))
	}
	busy := map[model.GroupKey]bool{}
	for _, step := range p.Steps {
		busy[step.Group] = true
	}
	shown := 0
	for _, g := range p.Groups {
		if len(g.Diff) > 0 && shown < maxPlanned {
			s.line("  %s", g.Group)
			s.block("    ", yellow, strings.Join(g.Diff, "\n"))
			shown++
		}
		if len(g.Additions) > 0 && shown < maxPlanned {
			s.additions(g)
			shown++
		}
	}
	grave, more := len(p.Grave) > 0, 0
	for _, text := range p.Grave {
		s.line("  %s %s", s.paint(red, "!"), text)
	}
	for i, step := range p.Steps {
		mark, text := painted(" "), step.Text
		if grave = grave || step.Grave; step.Grave {
			mark = s.paint(red, "!")
		}
		if step.Blocked {
			text = "once it can go on, " + text
		}
		if len(busy) > 1 {
			text = step.Group.Name() + ": " + text
		}
		if i >= maxPlanned && !step.Grave {
			more++
		} else {
			s.line("  %s %d. %s", mark, i+1, text)
		}
	}
	if more > 0 {
		s.line("    and %d more; -o json lists them", more)
	}
	for _, g := range p.Groups {
		if busy[g.Group] && !g.New && len(busy) <= maxPlanned && !p.Truncated && p.Kind != "destroy" {
			s.line("  %s", s.paint(dim, fmt.Sprintf("%s: at least %d alive, at most %d existing", g.Group, g.FewestAlive, g.MostExisting)))
		}
	}
	if grave {
		s.line("  %s", s.paint(dim, "! cannot be undone"))
	}
	for _, note := range p.Notes {
		s.line("  %s %s", s.paint(yellow, "Note:"), strings.ReplaceAll(note, "\n", "\n    "))
	}
}

// markdown writes a plan for a pull request. Only names and numbers stand outside its block of code, so
// nothing that a spec or a hook supplies becomes markup, a link or a mention.
func markdown(p *api.Plan) string {
	var text, page strings.Builder
	(&screen{w: &text, live: true, columns: 110}).plan(p)
	steps, grave := map[model.GroupKey]int{}, len(p.Grave)
	for _, step := range p.Steps {
		if steps[step.Group] += step.Count; step.Grave {
			grave += step.Count
		}
	}
	fmt.Fprintf(&page, "### ebb plan for `%s`\n\n", p.Target)
	switch {
	case !p.Changes:
		page.WriteString("Nothing to change.")
	case grave > 0:
		fmt.Fprintf(&page, "**%s cannot be undone.**", model.Count(grave, "step"))
	default:
		page.WriteString("Each step can be undone.")
	}
	if len(p.Warnings) > 0 {
		fmt.Fprintf(&page, " **%s below.**", model.Count(len(p.Warnings), "warning"))
	}
	if page.WriteString("\n\n"); len(steps) > 0 && len(steps) <= maxPlanned && !p.Truncated {
		page.WriteString("| group | steps | fewest alive | most existing |\n|---|--:|--:|--:|\n")
		for _, g := range p.Groups {
			if steps[g.Group] > 0 {
				fmt.Fprintf(&page, "| `%s` | %d | %d | %d |\n", g.Group, steps[g.Group], g.FewestAlive, g.MostExisting)
			}
		}
		page.WriteString("\n")
	}
	fence := "```"
	for strings.Contains(text.String(), fence) {
		fence += "`"
	}
	return page.String() + fence + "text\n" + text.String() + fence + "\n"
}
