package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

const (
	// Up to these many instances are listed for people: of all stacks, and of a target.
	listedOfAll    = 40
	listedOfTarget = 200
	pageSize       = 10_000
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use: "status [TARGET]", Short: "Show how stacks, groups and instances stand", Args: takes(0, 1),
		Example: "  ebb status\n  ebb status kv --watch\n  ebb status -o json", ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch {
				return a.watchStatus(cmd.Context(), args)
			}
			return a.showStatus(cmd.Context(), args)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever it changes")
	return cmd
}

func (a *app) showStatus(ctx context.Context, args []string) error {
	query, limit := targetQuery(args), listedOfAll
	if a.output == "json" {
		limit = pageSize
	} else if len(args) > 0 {
		limit = listedOfTarget
	}
	query.Set("limit", strconv.Itoa(limit))
	status, err := get[api.Status](ctx, a, "/v1/status", query)
	for err == nil && status.Next != "" && a.output == "json" {
		query.Set("cursor", status.Next)
		var page *api.Status
		if page, err = get[api.Status](ctx, a, "/v1/status", query); err == nil {
			status = withEarlier(page, status)
		}
	}
	if err != nil {
		return err
	}
	return show(a, status, func() { a.out.status(status) })
}

// withEarlier puts the instances of earlier pages in front of a page's own.
func withEarlier(page, earlier *api.Status) *api.Status {
	listed := map[model.GroupKey][]api.Instance{}
	for _, stack := range earlier.Stacks {
		for _, g := range stack.Groups {
			listed[model.KeyOf(stack.Name, g.Name)] = g.Instances
		}
	}
	for _, stack := range page.Stacks {
		for i, g := range stack.Groups {
			if before := listed[model.KeyOf(stack.Name, g.Name)]; len(before) > 0 {
				stack.Groups[i].Instances = slices.Concat(before, g.Instances)
			}
		}
	}
	return page
}

// ignoreInterrupt drops the error of a command that runs until Ctrl-C.
func ignoreInterrupt(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *screen) status(status *api.Status) {
	if status.Trouble != "" {
		s.line("%s", s.paint(red, status.Trouble))
	}
	var groups []api.Group
	for _, stack := range status.Stacks {
		for _, g := range stack.Groups {
			g.Name = stack.Name + "/" + g.Name
			groups = append(groups, g)
		}
	}
	switch {
	case len(groups) == 0:
		s.line("There are no stacks. Make one: ebb init && ebb apply")
	case status.Next != "" && len(groups) > 1 || len(groups) > listedOfAll:
		s.summary(groups)
	default:
		for i, g := range groups {
			if i > 0 {
				s.line("")
			}
			s.group(g, status.Next != "")
		}
	}
}

// stateWords is a state as it follows "is".
func stateWords(state model.State) string {
	if state == model.InMaintenance {
		return "in maintenance"
	}
	return string(state)
}

func stateText(g api.Group) string {
	if g.Life != model.Alive {
		return string(g.State) + ", " + string(g.Life)
	}
	return string(g.State)
}

// summary gives each group a line, those in trouble first, and counts the settled ones beyond a screenful.
func (s *screen) summary(groups []api.Group) {
	order := []model.State{model.Halted, model.Degraded, model.Paused, model.Working, model.Waiting, model.InMaintenance, model.StateStopped, model.Settled}
	slices.SortStableFunc(groups, func(a, b api.Group) int { return slices.Index(order, a.State) - slices.Index(order, b.State) })
	var rows []row
	instances, left := 0, map[model.State]int{}
	for _, g := range groups {
		if instances += g.Counts.Instances; len(rows) >= listedOfAll && g.State != model.Halted {
			left[g.State]++
			continue
		}
		r := row{cells: plain(g.Name, stateText(g), fmt.Sprintf("%d/%d", g.Counts.Healthy, outOf(g.Counts, g.Size)), g.Revision), note: clip(g.Reason, s.columns-2)}
		r.cells[1].color = stateColor(g.State)
		rows = append(rows, r)
	}
	s.table("", []string{"GROUP", "STATE", "HEALTHY", "REVISION"}, rows)
	for _, state := range order {
		if left[state] > 0 {
			s.line("and %d more that are %s", left[state], stateWords(state))
		}
	}
	s.line("%s", s.paint(dim, model.Count(len(groups), "group")+", "+model.Count(instances, "instance")+". See one: ebb status GROUP"))
}

func (s *screen) group(g api.Group, cut bool) {
	s.line("%s  %s  %d/%d healthy%s  %s", s.paint(bold, g.Name), s.paint(stateColor(g.State), stateText(g)), g.Counts.Healthy, outOf(g.Counts, g.Size),
		phases(g.Counts, g.Size), s.paint(dim, "revision "+g.Revision))
	if g.Reason != "" {
		s.block("  ", "", g.Reason)
	}
	s.block("  ", "", g.Remedies.Join("\n"))
	for _, warning := range g.Warnings {
		s.block("  ", yellow, "Warning: "+warning)
	}
	s.snapshotState(g)
	s.window(g)
	if s.credentials(g); len(g.Strays) > 0 {
		s.block("  ", yellow, "Listed by the provider without a record, and left alone: "+strings.Join(g.Strays, ", "))
	}
	var rows []row
	for _, in := range g.Instances {
		rows = append(rows, instanceRow(g, in, s.columns))
	}
	if len(rows) > 0 {
		s.table("  ", []string{"NAME", "PHASE", "HEALTH", "ROLE", "VERSION", "REVISION", "HOST", "ADDRESS", "PORTS"}, rows)
	}
	if more := g.Counts.Instances - len(rows); cut {
		s.line("  and %d more; name one, or use -o json", more)
	}
}

func (s *screen) window(g api.Group) {
	w := g.Window
	if w == nil {
		return
	}
	for _, wait := range w.Waits {
		if waitText(wait) != g.Reason {
			s.line("  It waits for %s.", wait.For)
		}
	}
	state := "is open"
	if !w.Open {
		state = "opens in " + span(time.Until(w.Opens))
	} else if !w.Closes.IsZero() {
		state += " for " + span(time.Until(w.Closes)) + " more"
	}
	s.line("  %s", s.paint(dim, fmt.Sprintf("Its window %s (%s).", state, w.Schedule)))
}

func instanceRow(g api.Group, in api.Instance, columns int) row {
	var role, revision string
	var ports []string
	if in.Leader {
		role = "leader"
	}
	if g.Counts.Outdated > 0 {
		revision = in.Revision
	}
	for _, name := range slices.Sorted(maps.Keys(in.Ports)) {
		ports = append(ports, name+"="+strconv.Itoa(in.Ports[name]))
	}
	r := row{cells: plain(in.Name, string(in.Phase), in.Health, role, in.Version, revision, in.Host, in.Address, strings.Join(ports, " "))}
	r.cells[2].color = map[string]color{"healthy": green, "unhealthy": red, "unknown": yellow}[in.Health]
	switch {
	case in.Life != model.Alive || in.Phase == model.Stopped || in.Phase == model.Creating:
		r.cells[2] = cell{text: "-"}
	case in.Remaining != nil:
		r.note = fmt.Sprintf("%d left to drain", *in.Remaining)
	case !in.Healthy:
		r.note = clip(in.Detail, columns-4)
	}
	return r
}

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "why [TARGET]", Short: "Explain what a target waits for, and what to do", Example: "  ebb why kv", Args: takes(0, 1),
		ValidArgsFunction: a.completeTargets(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			why, err := get[api.Why](cmd.Context(), a, "/v1/why", targetQuery(args))
			if err != nil {
				return err
			}
			return show(a, why, func() {
				unsettled := slices.DeleteFunc(slices.Clone(why.Groups), func(g api.Explained) bool {
					return g.State == model.Settled && len(g.Waits) == 0 && len(why.Groups) > 1
				})
				if len(unsettled) == 0 {
					a.out.line("All is settled, and nothing waits.")
				}
				for _, g := range unsettled {
					a.out.explain(g)
				}
			})
		},
	}
}

func (s *screen) explain(g api.Explained) {
	if len(g.Waits) == 0 {
		s.line("%s is %s, and waits for nothing.", s.paint(bold, string(g.Group)), s.paint(stateColor(g.State), string(g.State)))
		return
	}
	s.line("%s is %s.", s.paint(bold, string(g.Group)), s.paint(stateColor(g.State), stateWords(g.State)))
	if g.Reason != waitText(g.Waits[0]) && g.Reason != g.Waits[0].Detail {
		s.block("  ", "", g.Reason)
	}
	s.block("  ", "", g.Safe)
	for _, w := range g.Waits {
		s.line("  %s waits for %s", s.paint(bold, w.Subject), w.For)
		timing := fmt.Sprintf("since %s (%s ago)", stamp(w.Since), span(time.Since(w.Since)))
		if w.Attempts > 1 {
			timing += fmt.Sprintf(", %d attempts", w.Attempts)
		}
		if !w.Deadline.IsZero() {
			timing += fmt.Sprintf("; deadline %s (in %s), then it halts", stamp(w.Deadline), span(time.Until(w.Deadline)))
		}
		s.block("    ", dim, timing)
		s.block("    | ", yellow, w.Detail)
		s.block("    ", "", w.Remedies.Join("\n"))
	}
	if names := strings.Join(g.Leavers, ", "); g.MoreLeavers > 0 {
		s.line("  Next to go: %s and %d more.", names, g.MoreLeavers)
	} else if names != "" {
		s.line("  Next to go: %s.", names)
	}
	if g.More > 0 {
		s.line("  and %s", model.Count(g.More, "more wait"))
	}
}
