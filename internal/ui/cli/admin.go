package cli

import (
	"fmt"
	"io"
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

func (a *app) tokenCommand() *cobra.Command {
	const path = "/v1/admin/tokens"
	list := func(cmd *cobra.Command) *cobra.Command {
		listing(a, cmd, path, func(list *api.Tokens) {
			var rows []row
			for _, token := range list.Tokens {
				rows = append(rows, row{cells: plain(token.Name, string(token.Role), stamp(token.Created))})
			}
			a.out.tableOr("There are no tokens. Make one: ebb token create NAME", []string{"NAME", "ROLE", "CREATED"}, rows)
		})
		cmd.Args, cmd.ValidArgsFunction = takes(0, 0), nil
		return cmd
	}
	var readOnly, join bool
	create := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print it once", Args: takes(1, 1),
		Example: "  ebb token create deploy\n  ebb token create monitor --read-only",
		RunE: func(cmd *cobra.Command, args []string) error {
			role := api.Admin
			if readOnly {
				role = api.ReadOnly
			} else if join {
				role = api.Joiner
			}
			token, err := send[api.Token](cmd.Context(), a, http.MethodPost, path, api.Token{Name: args[0], Role: role})
			if err != nil {
				return err
			}
			return show(a, token, func() { a.out.line("%s", token.Secret) })
		},
	}
	create.Flags().BoolVar(&readOnly, "read-only", false, "allow it to look, and to change nothing")
	create.Flags().BoolVar(&join, "join", false, "make one for serve --join; a controller that joins can do all that an admin can")
	create.MarkFlagsMutuallyExclusive("read-only", "join")
	authority := &cobra.Command{
		Use: "ca", Short: "Print the certificate that vouches for the controllers, for other clients", Example: "  ebb token ca > ebb-ca.pem", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := get[api.Tokens](cmd.Context(), a, path, nil)
			if err == nil {
				_, err = io.WriteString(a.raw, list.Authority)
			}
			return err
		},
	}
	cmd := list(&cobra.Command{Use: "token", Short: "Make, list and revoke tokens for the remote API", Example: "  ebb token create deploy"})
	cmd.AddCommand(create, authority, list(&cobra.Command{Use: "list", Short: "List the tokens", Example: "  ebb token list"}),
		a.order("revoke NAME", "Revoke a token", "  ebb token revoke deploy", http.MethodDelete, path+"/%s", "The token %s is revoked."))
	return cmd
}
