package cli

import (
	"github.com/spf13/cobra"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/importer"
)

func (a *app) importCommand() *cobra.Command {
	var opts importer.Options
	cmd := &cobra.Command{
		Use: "import PATH", Short: "Print a spec for an InfraKit group file or an Inago group folder, and name what does not carry over", Args: takes(1, 1),
		Example: "  ebb import cattle.json > ebb.yaml\n  ebb import mygroup --slices 3 > ebb.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("slices") && (opts.Slices < 1 || opts.Slices > model.MaxSize) {
				return exitf(exitUsage, "--slices takes a number from 1 to %d", model.MaxSize)
			}
			result, err := importer.Import(args[0], opts)
			if err != nil {
				return exitf(exitUsage, "%v", err)
			}
			if _, err := a.raw.Write(result.Spec); err != nil {
				return err
			}
			for _, note := range result.Notes {
				a.errs.line("Note: %s", note)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.Stack, "stack", "", "the stack's `name` (default: the first group's)")
	cmd.Flags().IntVar(&opts.Slices, "slices", 0, "the `number` of slices of an Inago group (default 1)")
	return cmd
}
