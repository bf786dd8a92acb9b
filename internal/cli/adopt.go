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
		Use: "adopt", Short: "Take over what a spec describes and already runs, restarting nothing", Args: takes(0, 0),
		Example: "  ebb adopt --dry-run\n  ebb adopt -f shop.yaml",
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be taken over")
	fill := func([]string) error { return a.specRequest(&flags, req) }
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
