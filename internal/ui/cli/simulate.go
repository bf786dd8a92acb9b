package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/sim"
)

// maxRuns bounds --runs.
const maxRuns = 1_000_000

func (a *app) simulateCommand() *cobra.Command {
	var flags specFlags
	var to string
	var r sim.Rehearsal
	cmd := &cobra.Command{
		Use: "simulate", Short: "Rehearse a spec's sizes and policies under faults, calling nothing real", Args: takes(0, 0),
		Long: "Rehearse a spec's sizes and policies under faults, calling nothing real.\n\n" +
			"Without --to, each group is updated, grown and shrunk, and has a member replaced. The exit code is 0 even\n" +
			"where risks are found, and 1 if ebb itself has broken a guarantee.",
		Example: "  ebb simulate\n  ebb simulate -f shop.yaml --to next.yaml --runs 1000",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case cmd.Flags().Changed("runs") && (r.Runs < 1 || r.Runs > maxRuns):
				return exitf(exitUsage, "--runs takes a number from 1 to %d", maxRuns)
			case to == "-" && flags.file == "-":
				return exitf(exitUsage, "only one of the two specs can come from standard input")
			}
			if _, r.From, err = a.readSpec(&flags); err == nil && cmd.Flags().Changed("to") {
				_, r.To, err = a.readSpec(&specFlags{file: to, vars: flags.vars})
			}
			if err != nil {
				return err
			}
			r.Cancelled = func() bool { return cmd.Context().Err() != nil }
			report, err := sim.Rehearse(r)
			if errors.Is(err, sim.CancelledError{}) {
				return err
			} else if err != nil {
				return exitf(exitUsage, "%v", err)
			}
			if err = show(a, report, func() { a.out.rehearsal(report) }); err == nil && len(report.Violations) > 0 {
				return errors.New("a guarantee was broken, which is a fault in ebb; please report it with the spec and the seed")
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&to, "to", "", "rehearse the change to this spec `file`")
	cmd.Flags().IntVar(&r.Runs, "runs", 0, "the `number` of runs under faults (default 100, and fewer for a large stack)")
	cmd.Flags().Uint64Var(&r.Seed, "seed", 1, "the `seed` of the first run; the same seed gives the same run")
	_ = cmd.MarkFlagFilename("to", "yaml", "yml", "json") // the flag exists
	return cmd
}

func (s *screen) rehearsal(r sim.Report) {
	s.line("Stack %s: %s with %s, from seed %d.", r.Stack, model.Count(r.Runs, "run"), model.Count(r.Faults, "fault"), r.Seed)
	if len(r.Changes) > 0 {
		s.line("Rehearsed: %s.", strings.Join(r.Changes, ", "))
	}
	var rows []row
	for _, g := range r.Groups {
		texts := []string{g.Name}
		for _, n := range []int{g.Size, g.FewestAlive, g.MostExisting, g.FewestUnderFaults, g.Halts, g.Stalls} {
			texts = append(texts, strconv.Itoa(n))
		}
		rows = append(rows, row{cells: plain(texts...)})
	}
	if r.Runs > 0 {
		s.line("")
		s.table("", []string{"GROUP", "SIZE", "FEWEST ALIVE", "MOST EXISTING", "FEWEST IN FAULTS", "HALTED", "STUCK"}, rows)
	}
	s.line("")
	stakes, found := map[sim.RiskKind]string{sim.DataLoss: "could lose data", sim.Outage: "could have an outage", sim.Stall: "could stall"}, len(r.Risks) > 0
	for _, risk := range r.Risks {
		s.line("%s %s", s.paint(yellow, strings.TrimSpace(risk.Group+" "+stakes[risk.Kind])+":"), indent(risk.Text))
	}
	for _, g := range r.Groups {
		if g.Stalls > 0 {
			found = true
			s.line("%s With seed %d it stayed stuck after the faults had ended: %s", s.paint(yellow, g.Name+" could stall:"), g.StallSeed, g.Stall)
		}
	}
	for _, v := range r.Violations {
		s.line("%s %s", s.paint(red, "Seed "+strconv.FormatUint(v.Seed, 10)+":"), v.Text)
		for _, line := range v.Trace {
			s.line("%s", line)
		}
	}
	if !found {
		s.line("No policy was found that could lose data or stall.")
	}
	if len(r.Violations) == 0 && r.Runs > 0 {
		s.line("Every guarantee held. HALTED counts runs in which a fault outlasted the deadline, and STUCK those that a resume did not fix.")
	}
	s.line("This vouches for sizes and policies only. No hook, command or provider was run, and each was taken to tell the truth.")
}
