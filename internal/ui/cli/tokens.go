package cli

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
)

const tokensPath = "/v1/admin/tokens"

func (a *app) tokenCommand() *cobra.Command {
	list := func(cmd *cobra.Command) *cobra.Command {
		listing(a, cmd, tokensPath, func(list *api.Tokens) {
			var rows []row
			for _, token := range list.Tokens {
				r := row{cells: plain(token.Name, string(token.Role), token.Stack, stamp(token.Created), "")}
				if token.Expired(time.Now()) {
					r.cells[4] = cell{"expired " + stamp(token.Expires), red}
				} else if !token.Expires.IsZero() {
					r.cells[4].text = stamp(token.Expires)
				}
				rows = append(rows, r)
			}
			a.out.tableOr("There are no tokens. Make one: ebb token create NAME", []string{"NAME", "ROLE", "STACK", "CREATED", "EXPIRES"}, rows)
		})
		cmd.Args, cmd.ValidArgsFunction = takes(0, 0), nil
		return cmd
	}
	authority := &cobra.Command{
		Use: "ca", Short: "Print the certificate that vouches for the controllers, for other clients", Example: "  ebb token ca > ebb-ca.pem", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := get[api.Tokens](cmd.Context(), a, tokensPath, nil)
			if err == nil {
				_, err = io.WriteString(a.raw, list.Authority)
			}
			return err
		},
	}
	cmd := list(&cobra.Command{Use: "token", Short: "Make, list and revoke tokens for the remote API", Example: "  ebb token create deploy"})
	cmd.AddCommand(a.createTokenCommand(), authority, list(&cobra.Command{Use: "list", Short: "List the tokens", Example: "  ebb token list"}),
		a.order("revoke NAME", "Revoke a token", "  ebb token revoke deploy", http.MethodDelete, tokensPath+"/%s", "The token %s is revoked."))
	return cmd
}

func (a *app) createTokenCommand() *cobra.Command {
	var readOnly, join bool
	var role, stack string
	var life model.Duration
	roles := []string{string(api.Admin), string(api.Planner), string(api.ReadOnly), string(api.Joiner)}
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and print it once", Args: takes(1, 1),
		Example: "  ebb token create deploy\n  ebb token create review --role plan --stack shop --expires 90d\n  ebb token create monitor --role read-only",
		RunE: func(cmd *cobra.Command, args []string) error {
			token := api.Token{Name: args[0], Role: api.Role(role), Stack: stack}
			switch flags := cmd.Flags(); {
			case !slices.Contains(roles, role):
				return exitf(exitUsage, "--role takes admin, plan or read-only, and not %q", role)
			case flags.Changed("stack") && stack == "":
				return exitf(exitUsage, "--stack is empty; leave it out for a token of all stacks")
			case flags.Changed("expires") && life == 0:
				return exitf(exitUsage, "--expires must be longer than 0s; leave it out for a token that does not expire")
			case readOnly:
				token.Role = api.ReadOnly
			case join:
				token.Role = api.Joiner
			}
			if life != 0 && life != model.Forever {
				token.Expires = time.Now().Add(life.Std())
			}
			made, err := send[api.Token](cmd.Context(), a, http.MethodPost, tokensPath, token)
			if err != nil {
				return err
			}
			if stack != "" {
				if _, err := get[api.Status](cmd.Context(), a, "/v1/status", url.Values{"target": {stack}, "limit": {"-1"}}); notFound(err) {
					a.errs.line("Note: there is no stack %s yet.", stack)
				}
			}
			return show(a, made, func() { a.out.line("%s", made.Secret) })
		},
	}
	cmd.Flags().StringVar(&role, "role", string(api.Admin), "what it allows: the `role` admin, plan (to look and to plan) or read-only")
	cmd.Flags().StringVar(&stack, "stack", "", "limit it to the stack of this `name`")
	cmd.Flags().Var(durationFlag{&life}, "expires", "have it stop working after this long, as in 90d")
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "the same as --role read-only")
	cmd.Flags().BoolVar(&join, "join", false, "make one for serve --join; a controller that joins can do all that an admin can")
	cmd.MarkFlagsMutuallyExclusive("role", "read-only", "join")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(roles[:3], cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}
