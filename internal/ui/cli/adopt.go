package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
)

func (a *app) adoptCommand() *cobra.Command {
	var flags specFlags
	var dryRun bool
	req := &api.Request{Kind: "adopt"}
	cmd := &cobra.Command{
		Use: "adopt [TARGET]", Short: "Take over what runs without a record, and correct the records", Args: takes(0, 1),
		Example: "  ebb adopt --dry-run\n  ebb adopt -f shop.yaml\n  ebb adopt shop/db", ValidArgsFunction: a.completeTargets(1, 2),
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be taken over")
	fill := func(args []string) error {
		switch {
		case len(args) == 0:
			_, err := a.specRequest(&flags, req)
			return err
		case cmd.Flags().Changed("file") || cmd.Flags().Changed("var") || cmd.Flags().Changed("var-file"):
			return exitf(exitUsage, "adopt takes a spec or a target, not both: a target is adopted with its stored spec")
		}
		req.Target = args[0]
		return nil
	}
	take := a.changing(cmd, req, fill).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !dryRun {
			return take(cmd, args)
		}
		if err := fill(args); err != nil {
			return err
		}
		plan, err := send[api.Plan](cmd.Context(), a, http.MethodPost, "/v1/plan", req)
		if err != nil {
			return err
		}
		return show(a, plan, func() { a.out.plan(plan) })
	}
	return cmd
}
