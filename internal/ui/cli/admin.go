package cli

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
)

// order makes a command that sends one name to the API, and says that it is done.
func (a *app) order(use, short, example, method, path, done string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Example: example, Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := send[api.Nothing](cmd.Context(), a, method, fmt.Sprintf(path, url.PathEscape(args[0])), api.Nothing{})
			if err == nil {
				a.out.line(done, args[0])
			}
			return err
		},
	}
}

func (a *app) controllersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "controllers", Short: "List the controllers that share the store", Example: "  ebb controllers"}
	remove := a.order("remove NAME", "Take a controller out of the embedded store", "  ebb controllers remove node2-k3f7qa",
		http.MethodDelete, "/v1/controllers/%s", "%s is no longer a member.")
	yes := remove.Flags().BoolP("yes", "y", false, "agree without being asked")
	remove.PreRunE = func(cmd *cobra.Command, args []string) error {
		if *yes {
			return nil
		}
		a.out.line("%s stops, and can join again only from an empty home.", args[0])
		return a.confirm(cmd.Context())
	}
	cmd.AddCommand(remove,
		a.order("lead NAME", "Hand the lead to a controller", "  ebb controllers lead node2-k3f7qa",
			http.MethodPost, "/v1/controllers/%s/lead", "The lead has been handed to %s."),
	)
	listing(a, cmd, "/v1/controllers", func(list *api.Controllers) {
		var rows []row
		for _, c := range list.Controllers {
			role := cell{text: "follower"}
			switch {
			case c.Leading:
				role = cell{"leader", green}
			case c.Learner:
				role = cell{"joining", yellow}
			case !c.Present:
				role = cell{"absent", red}
			}
			rows = append(rows, row{cells: []cell{{text: c.Name}, role, {text: c.Address}, {text: c.Peer}, {text: c.Version}}, note: c.Trouble})
		}
		a.out.table("", []string{"NAME", "ROLE", "API", "PEER", "VERSION"}, rows)
	})
	cmd.Args, cmd.ValidArgsFunction = takes(0, 0), nil
	return cmd
}
